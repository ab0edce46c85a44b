"""The files that a job's processes hold open for writing. A deleted log can still be read through them."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct

_DELETED = " (deleted)"
_STREAMS = ("1", "2")
_MOST_DESCRIPTORS = 4096
_NEVER_LOGS = ("/dev/nvidia", "/dev/shm/torch_", "/memfd:")  # a training job holds thousands of these


class Held(Struct, frozen=True):
    descriptor: Path  # /proc/PID/fd/N
    path: Path  # the name that the file has, or last had
    deleted: bool
    identity: tuple[int, int]  # device and inode
    position: int
    appends: bool

    def has_written(self) -> bool:
        """A file that is opened for appending may be at its end from the start."""
        if not self.position or not self.appends:
            return self.position > 0
        with suppress(OSError, KeyError):
            return _fields(self.descriptor.parent.with_name("io"))["wchar"] != "0"
        return False


def held_files(pids: tuple[int, ...]) -> Iterator[Held]:
    """Standard output and error come first, since the log is most often one of them."""
    for descriptor in islice(_descriptors(pids), _MOST_DESCRIPTORS):
        with suppress(OSError, KeyError):
            if held := _written_through(descriptor):
                yield held


def hides_its_files(pids: tuple[int, ...]) -> bool:
    """Only the user who owns a process can see which files it holds."""
    return not all(os.access(f"/proc/{pid}/fd", os.R_OK) for pid in pids)


def _descriptors(pids: tuple[int, ...]) -> Iterator[str]:
    for pid in pids:
        yield from (f"/proc/{pid}/fd/{number}" for number in _STREAMS)
    for pid in pids:
        with suppress(OSError):
            numbers = os.listdir(f"/proc/{pid}/fd")
            yield from (f"/proc/{pid}/fd/{number}" for number in numbers if number not in _STREAMS)


def _written_through(descriptor: str) -> Held | None:
    target = os.readlink(descriptor)
    if not target.startswith("/") or target.startswith(_NEVER_LOGS):
        return None
    # The flags come before `stat`: a data set that is only read may be on a mount that hangs.
    info = _fields(Path(descriptor.replace("/fd/", "/fdinfo/")))
    flags = int(info["flags"], base=8)
    if not flags & (os.O_WRONLY | os.O_RDWR):
        return None
    status = os.stat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        return None
    path = Path(target.removesuffix(_DELETED))
    deleted = target.endswith(_DELETED) or path.name.startswith(".nfs")  # NFS renames what is still open
    identity = (status.st_dev, status.st_ino)
    return Held(Path(descriptor), path, deleted, identity, position=int(info["pos"]), appends=bool(flags & os.O_APPEND))


def _fields(path: Path) -> dict[str, str]:
    """Lines such as `pos:  4096`."""
    pairs = (line.partition(":") for line in path.read_text().splitlines())
    return {name: value.strip() for name, _, value in pairs}
