"""What `watcher mute` has silenced, and until when. Checks only read this file, so that none can undo a mute."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from watcher.deliver.decide import EVERY_RULE
from watcher.state import lease
from watcher.state.stored import command_line, job_id
from watcher.support import files
from watcher.support.errors import WatcherError

_LARGEST_BYTES = 64 * 1024
_WAIT_SECONDS = 10
_YEAR_3000 = 32_503_680_000

Mutes = dict[str, float]  # when each ends, by the rule's id


def mute_file(state_file: Path) -> Path:
    return state_file.with_suffix(".mute")


def read(state_file: Path) -> Mutes:
    """Those that hold now. A file that cannot be read silences nothing."""
    with suppress(OSError, WatcherError, msgspec.DecodeError, UnicodeError):
        mutes = msgspec.json.decode(files.read_small(mute_file(state_file), _LARGEST_BYTES), type=Mutes)
        return {rule: until for rule, until in mutes.items() if time.time() < until < _YEAR_3000}
    return {}


def add(state_file: Path, rule: str, until: float) -> None:
    state_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _alone(state_file):
        files.replace(mute_file(state_file), msgspec.json.encode(read(state_file) | {rule: until}))


def remove(state_file: Path) -> None:
    mute_file(state_file).unlink(missing_ok=True)


@contextmanager
def _alone(state_file: Path) -> Iterator[None]:
    """Two commands at once would lose one of their mutes."""
    path, token = state_file.with_suffix(".muting"), None
    with suppress(OSError):  # a disk with no symbolic links
        token = lease.acquire(path, lease.holder_name(os.getpid()), _WAIT_SECONDS)
    try:
        yield
    finally:
        if token:
            lease.release(path, token)


def describe(rule: str, until: float) -> str:
    from watcher.present.filters import clock

    return f"{'everything but its end' if rule == EVERY_RULE else rule} is muted until {clock(until)}"


def command(name: str, state_file: Path, rule: str) -> str | None:
    """What mutes the rule for this job alone. None if it cannot be written on one line."""
    text = command_line(["mute", job_id(name, state_file), rule, "--for", "8h"], state_file)
    return text if text.isprintable() else None
