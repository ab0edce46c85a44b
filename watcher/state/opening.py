"""Opens one state file: takes its lease, reads it or its spare copy, and finds out whether it can be saved."""

from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field

from watcher.state import lease, mutes, spare
from watcher.state.stored import JobState, encode, read
from watcher.support import files
from watcher.support.errors import describe


class Opened(Struct):
    """What was found when a state file was opened."""

    state: JobState = field(default_factory=JobState)
    mutes: dict[str, float] = {}
    lost: str | None = None  # why it was begun afresh
    trouble: str | None = None  # why it cannot be saved
    writable: bool = False
    has_spare: bool = False
    busy: bool = False
    token: str | None = None  # of the lease


def lease_file(path: Path) -> Path:
    return path.with_suffix(".lease")


def open_state(path: Path, holder: str | None, wait: float) -> Opened:
    """With no holder, it is only read."""
    found = Opened()
    if holder:
        _take_lease(found, path, holder, wait)
    found.state, found.lost = read(path)
    found.mutes = mutes.read(path)
    if copy := spare.load(path):
        found.has_spare = True
        if copy.saves > found.state.saves:
            found.state, found.lost = copy, None
    if found.writable:
        _try_writing(found, path)
    return found


def _take_lease(found: Opened, path: Path, holder: str, wait: float) -> None:
    with suppress(OSError):  # a disk that is read-only, or has no symbolic links: a repeat is better than silence
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        found.token = lease.acquire(lease_file(path), holder, wait)
        found.busy = found.token is None
    found.writable = not found.busy


def _try_writing(found: Opened, path: Path) -> None:
    """A full disk is found now, while the message can still say so."""
    data = encode(found.state)
    try:
        files.rehearse(path, data)
    except OSError as error:
        found.trouble, found.has_spare = describe(error), spare.save(path, data)
