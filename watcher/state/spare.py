"""A second place for a state file while its own disk is full or read-only, so that an end is still sent only once."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from watcher.jobfile.schema import job_key
from watcher.state.stored import JobState, read
from watcher.support import files

_IN_RAM = "/dev/shm"


def load(original: Path) -> JobState | None:
    path = _path(original)
    if not os.path.exists(path) or not _is_private(path.parent):
        return None
    state, trouble = read(path)
    return None if trouble else state


def save(original: Path, data: bytes) -> bool:
    path = _path(original)
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        if _is_private(path.parent):
            files.replace(path, data)
            return True
    return False


def discard(original: Path) -> None:
    path = _path(original)
    with suppress(OSError):
        if _is_private(path.parent):
            path.unlink()


def _path(original: Path) -> Path:
    scratch = next(filter(os.path.isdir, [os.environ.get("TMPDIR", ""), _IN_RAM]), "/tmp")
    return Path(scratch, f"watcher-state-{os.getuid()}", f"{job_key(original)}.json")


def _is_private(folder: Path) -> bool:
    """Anyone can make a folder of this name."""
    status = folder.lstat()
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077
