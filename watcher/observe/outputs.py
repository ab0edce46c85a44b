"""When the files and Hub repositories that a job should save were last written."""

import glob
import os
from collections.abc import Mapping
from pathlib import Path

from watcher.model.host import Artifact
from watcher.observe import hub
from watcher.support.errors import WatcherError, describe


def read_artifact(name: str, environ: Mapping[str, str]) -> Artifact:
    try:
        if name.startswith(hub.HUB):
            return Artifact(name, hub.last_write(name, environ))
        return Artifact(name, _last_write(name))
    except hub.NotVisible:
        return Artifact(name, None, maybe_private=True)
    except (OSError, WatcherError) as error:
        return Artifact(name, None, describe(error))


def _last_write(pattern: str) -> float | None:
    """`pattern` is a file, a folder or a glob."""
    matches = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
    times = []
    for match in map(Path, matches):
        files = match.rglob("*") if match.is_dir() else [match]
        times += [file.stat().st_mtime for file in files if file.is_file()]
    return max(times, default=None)
