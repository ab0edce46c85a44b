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


class Held(Struct, frozen=True):
    link: Path  # /proc/PID/fd/N
    path: Path  # the name that the file has, or last had
    deleted: bool
    identity: tuple[int, int]
    position: int
    appends: bool

    def has_written(self) -> bool:
        """A file that is opened for appending may be at its end from the start."""
        if not self.position or not self.appends:
            return self.position > 0
        with suppress(OSError, KeyError):
            return _fields(self.link.parent.with_name("io"))["wchar"] != "0"
        return False


def held_files(pids: tuple[int, ...]) -> Iterator[Held]:
    """Standard output and error come first, since the log is most often one of them."""
    for link in islice(_links(pids), _MOST_DESCRIPTORS):
        with suppress(OSError, KeyError):
            if held := _written_through(link):
                yield held


def is_closed_to_us(pids: tuple[int, ...]) -> bool:
    """Only its own user can see which files a process holds."""
    return not all(os.access(f"/proc/{pid}/fd", os.R_OK) for pid in pids)


def _links(pids: tuple[int, ...]) -> Iterator[str]:
    for pid in pids:
        yield from (f"/proc/{pid}/fd/{number}" for number in _STREAMS)
    for pid in pids:
        with suppress(OSError):
            numbers = os.listdir(f"/proc/{pid}/fd")
            yield from (f"/proc/{pid}/fd/{number}" for number in numbers if number not in _STREAMS)


def _written_through(link: str) -> Held | None:
    target = os.readlink(link)
    if not target.startswith("/") or target.startswith(("/dev/nvidia", "/dev/shm/torch_", "/memfd:")):
        return None
    # Before the file itself is looked at: a data set that is only read may be on a mount that hangs.
    info = _fields(Path(link.replace("/fd/", "/fdinfo/")))
    flags = int(info["flags"], 8)
    if not flags & (os.O_WRONLY | os.O_RDWR):
        return None
    status = os.stat(link)
    if not stat.S_ISREG(status.st_mode):
        return None
    path = Path(target.removesuffix(_DELETED))
    deleted = target.endswith(_DELETED) or path.name.startswith(".nfs")  # NFS renames what is still open
    return Held(Path(link), path, deleted, (status.st_dev, status.st_ino), int(info["pos"]), bool(flags & os.O_APPEND))


def _fields(path: Path) -> dict[str, str]:
    """Lines such as `pos:  4096`."""
    pairs = (line.partition(":") for line in path.read_text().splitlines())
    return {name: value.strip() for name, _, value in pairs}
