"""What the job leaves behind: its exit file, and the files and Hub repositories that it should save."""

import glob
import os
from collections.abc import Mapping
from pathlib import Path

from watcher.model.host import Artifact
from watcher.observe import hub
from watcher.observe.hub import HUB, hub_home, hub_token
from watcher.support.errors import WatcherError, describe

__all__ = ["HUB", "hub_home", "hub_token", "read_artifact"]


def read_artifact(name: str, environ: Mapping[str, str]) -> Artifact:
    try:
        if name.startswith(HUB):
            return Artifact(name, hub.last_write(name, environ))
        return Artifact(name, _last_write(name))
    except hub.NotVisible:
        return Artifact(name, None, maybe_private=True)
    except (OSError, WatcherError) as error:
        return Artifact(name, None, describe(error))


def _last_write(pattern: str) -> float | None:
    """Of a file, a glob's matches, or the files in a folder."""
    times = []
    for match in map(Path, [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)):
        files = match.rglob("*") if match.is_dir() else [match]
        times += [file.stat().st_mtime for file in files if file.is_file()]
    return max(times, default=None)
