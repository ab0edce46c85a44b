"""What the job leaves behind: its exit file, and the files and Hub repositories that it should save."""

import glob
import os
import re
from collections.abc import Mapping
from pathlib import Path

from watcher.model.host import Artifact
from watcher.observe import hub
from watcher.observe.hub import HUB, hub_home, hub_token
from watcher.observe.tree import shell_status
from watcher.support.errors import WatcherError, describe
from watcher.support.files import read_small

__all__ = ["HUB", "hub_home", "hub_token", "read_artifact", "read_exit_file"]


def read_exit_file(path: Path, not_before: float) -> int | None:
    """None while there is none from this run."""
    try:
        text = read_small(path, 4096).decode("utf-8-sig", "replace").strip()
    except FileNotFoundError:
        return None
    if not text or path.stat().st_mtime < not_before:
        return None
    # 0, "exit code: 137", "EXIT=-9"
    if not (match := re.fullmatch(r"[A-Za-z_ ]{0,30}[:=]?\s*(-?\d{1,5})", text)):
        raise WatcherError(f"{path}: it should hold an exit status, such as 0")
    return shell_status(int(match[1]))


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
