"""Reading and writing small files without blocking on a pipe or leaving half a file."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from watcher.support.errors import WatcherError

_FILE_TYPES = {stat.S_IFIFO: "a pipe", stat.S_IFDIR: "a folder", stat.S_IFSOCK: "a socket"}
_OWNER_ONLY = 0o600
_KIB = 1024


def open_regular(path: Path) -> BinaryIO:
    # The type is checked first: opening a pipe would wake its writer, and closing it could then kill the writer.
    mode = path.stat().st_mode
    if not stat.S_ISREG(mode):
        raise WatcherError(f"{path}: it is {_FILE_TYPES.get(stat.S_IFMT(mode), 'a device')}, not a file")
    return path.open("rb", buffering=0)


def read_small(path: Path, limit: int) -> bytes:
    with open_regular(path) as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise WatcherError(f"{path}: it is larger than the limit of {limit // _KIB:,} KiB")
    return data


def replace(path: Path, data: bytes, mode: int = _OWNER_ONLY) -> None:
    """Write a file so that a reader, or a crash, finds the old content or the new."""
    with _draft(path, data, mode) as (draft, descriptor):
        os.fsync(descriptor)
        draft.replace(path)


def rehearse(path: Path, data: bytes) -> None:
    """A dry run of `replace`: it fails on a full disk or without permission, and changes nothing."""
    with _draft(path, data, _OWNER_ONLY) as (draft, _):
        draft.unlink()


@contextmanager
def _draft(path: Path, data: bytes, mode: int) -> Iterator[tuple[Path, int]]:
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            yield draft, file.fileno()
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextmanager
def scratch_file(data: bytes) -> Iterator[Path]:
    """A temporary file. It is kept in RAM where possible, so that a full disk can still be reported."""
    import tempfile

    in_ram = hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd")
    with open(os.memfd_create("watcher"), "wb") if in_ram else tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        yield Path(f"/proc/self/fd/{file.name}" if in_ram else file.name)


def absolute(path: str | Path, folder: Path = Path()) -> Path:
    return Path(os.path.abspath(folder / os.path.expanduser(path)))
