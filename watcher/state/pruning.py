"""Each launch leaves a state file behind. Those that no check has saved for long are deleted."""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from watcher.observe.tree import still_running
from watcher.state import mutes
from watcher.state.stored import read, state_files_in
from watcher.support import isolate

_KEPT_SECONDS = 30 * 86400
_SECONDS = 2


def prune(folder: Path) -> None:
    """What there is no time for is left for the next call."""
    isolate.call(partial(_prune, folder), _SECONDS)


def _prune(folder: Path) -> None:
    for path in state_files_in(folder):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _KEPT_SECONDS and not _may_be_needed(path):
                mutes.remove(path)
                path.unlink()


def _may_be_needed(path: Path) -> bool:
    state, trouble = read(path)
    return bool(trouble or state.undelivered or any(map(still_running, state.past.members)))
