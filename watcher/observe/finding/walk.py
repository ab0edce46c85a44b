"""A bounded search of some folders for the files that trackers have written lately. It loads no decoder."""

import heapq
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct

from watcher.observe.tracker_files import format_by_name

# These are tried by name, since a listing of a large folder is cut short.
_USUAL = ("runs", "wandb", "lightning_logs", "mlruns", "mlflow.db", "logs", "outputs", "output", "tensorboard", "tb")
_NEVER = ("__pycache__", "site-packages", "node_modules", "venv", "artifacts", "media")
_NAMES = ("metrics.csv", "results.csv", "meta.yaml")
_DATABASES = (".db", ".sqlite", ".sqlite3")
_DEEPEST = 7  # as in outputs/2026-12-25/11-39-12/lightning_logs/version_0
_MOST_SUBFOLDERS = 2000  # of one folder
_MOST_FILES = 200
_MOST_SECONDS = 3  # a network disk may be slow


class Reach(Struct, frozen=True):
    folders: int
    entries: int  # in all
    entries_of_a_root: int
    entries_of_a_folder: int


GLANCE = Reach(folders=60, entries=6000, entries_of_a_root=1500, entries_of_a_folder=1500)
THOROUGH = Reach(folders=600, entries=200_000, entries_of_a_root=150_000, entries_of_a_folder=5000)


class _Folder(Struct, order=True):
    """The least is read first."""

    is_unlikely: bool
    age: float
    depth: int
    path: str


def may_be_a_trackers(name: str) -> bool:
    return name in _NAMES or name.endswith(_DATABASES) or bool(format_by_name(name))


def recent_files(roots: Iterable[str], since: float, reach: Reach) -> list[Path]:
    files = (path for path in _Walk(roots, since, reach).files() if _last_write(path) >= since)
    return list(map(Path, islice(files, _MOST_FILES)))


def _last_write(path: str) -> float:
    """A database may be written only in its log, and MLflow's `meta.yaml` stands for a whole run."""
    writes = [0.0]
    for each in (path, f"{path}-wal") if path.endswith(_DATABASES) else (path,):
        with suppress(OSError):
            if os.path.isfile(each):
                writes.append(os.path.getmtime(each))
    return max(writes)


class _Walk:
    """First the roots, the usual names and what has changed during the job. Among the others, the latest first."""

    def __init__(self, roots: Iterable[str], since: float, reach: Reach) -> None:
        self._since, self._reach, self._entries_left = since, reach, reach.entries
        self._roots = list(dict.fromkeys(roots))
        self._waiting: list[_Folder] = []
        self._seen = set(self._roots)

    def files(self) -> Iterator[str]:
        deadline = time.monotonic() + _MOST_SECONDS
        for root in self._roots:
            yield from self._in_root(root)
        for _ in range(self._reach.folders):
            if not self._waiting or self._entries_left <= 0 or time.monotonic() > deadline:
                return
            folder = heapq.heappop(self._waiting)
            yield from self._read(folder.path, folder.depth, self._reach.entries_of_a_folder)

    def _in_root(self, root: str) -> Iterator[str]:
        for path in (root, *(os.path.join(root, name) for name in _USUAL)):
            if path.endswith(_DATABASES):
                yield path
            elif os.path.isdir(path):
                self._add(os.path.realpath(path), depth=1)
        yield from self._read(root, 0, min(self._reach.entries_of_a_root, self._entries_left // 2))

    def _read(self, folder: str, depth: int, most_entries: int) -> Iterator[str]:
        below = []
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in islice(entries, most_entries):
                self._entries_left -= 1
                if entry.is_dir(follow_symlinks=False):
                    below.append(entry)
                elif may_be_a_trackers(entry.name) and not entry.is_symlink():
                    yield entry.path
        wanted = [entry.path for entry in below if not entry.name.startswith(".") and entry.name not in _NEVER]
        for path in sorted(wanted)[-_MOST_SUBFOLDERS:] if depth < _DEEPEST else ():  # names often begin with a date
            self._add(path, depth + 1)

    def _add(self, folder: str, depth: int) -> None:
        if folder in self._seen:
            return
        self._seen.add(folder)
        with suppress(OSError):
            changed = os.path.getmtime(folder)
            is_likely = changed >= self._since or os.path.basename(folder) in _USUAL
            heapq.heappush(self._waiting, _Folder(not is_likely, -changed, depth, folder))
