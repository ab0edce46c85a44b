"""The formats of trackers, and the runs that a path holds."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Protocol, cast

from watcher.model.tracker import TrackerReading
from watcher.observe.logs.reading.source import resolve
from watcher.observe.tracker_files import format_by_name, format_of, mlflow_run_of
from watcher.observe.trackers.runs import TrackerRun, latest
from watcher.observe.trackers.streams import TrackerQuery
from watcher.support.errors import WatcherError

# Each is a module of this package. Where a job has several, a later one fills in what the earlier ones lack.
FORMATS = ("tensorboard", "wandb", "mlflow_database", "mlflow_files", "trackio", "csv_table", "trainer_state")

_RECORD_AN_END = ("wandb", "mlflow_database", "mlflow_files")
_DATABASES = ("mlflow_database", "trackio")
_DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3")
_TABLES = ("metrics.csv", "results.csv")  # Lightning's and Ultralytics'
_DEEPEST = 4  # folders below the one that is given
_MOST_FOLDERS = 200
_MOST_ENTRIES = 2000  # in one folder


class Format(Protocol):
    TITLE: str  # as in "the numbers come from W&B"

    def runs(self, files: list[Path]) -> list[TrackerRun]:
        """The runs in some files of this format. It reads no more than their first and last records."""

    def read(self, run: TrackerRun, query: TrackerQuery) -> TrackerReading: ...


def load(name: str) -> Format:
    return cast(Format, import_module(f"{__package__}.{name}"))


def best_for_a_sweep(names: Iterable[str]) -> str | None:
    """Of a job's trackers, the one that tells the most about its earlier runs."""
    return min(names, key=lambda name: (name not in _RECORD_AN_END, FORMATS.index(name)), default=None)


def runs_in(path: str) -> dict[str, list[TrackerRun]]:
    """By format, for a file, a folder or a glob. Empty if it is no tracker's. `PATH#RUN` gives only that run."""
    if os.path.lexists(path) or "#" not in path:
        return _runs_at(resolve(path))
    store, _, wanted = path.rpartition("#")
    found = _runs_at(resolve(store))
    named = {name: [run for run in runs if wanted in (run.id, run.name)] for name, runs in found.items()}
    if not any(named.values()):
        raise WatcherError(f"{store}: none of its latest runs has the id or the name {wanted}")
    return named


def formats_of(file: Path) -> tuple[str, ...]:
    """Those that a file may have, by its name alone. Only a database's tables tell whose it is."""
    if known := format_by_name(file.name):
        return (known,)
    if file.name.endswith(_DATABASE_SUFFIXES):
        return _DATABASES
    if file.name in _TABLES:
        return ("csv_table",)
    return ("mlflow_files",) if file.name == "meta.yaml" and mlflow_run_of(file) else ()


def _runs_at(path: Path) -> dict[str, list[TrackerRun]]:
    path.stat()  # so that a missing one is reported as such
    files: dict[str, list[Path]] = defaultdict(list)
    if not path.is_dir():
        files |= {name: [path] for name in _formats_of_named_file(path)}
    for file in _files_under(path.resolve()):
        for name in formats_of(file):
            files[name].append(file)
    return {name: load(name).runs(files[name]) for name in FORMATS if name in files}


def _formats_of_named_file(file: Path) -> tuple[str, ...]:
    known = format_of(file)
    if known == "sqlite":
        from watcher.observe.trackers.database import has_metrics

        return _DATABASES if has_metrics(file) else ()
    if known:
        return (known,)
    return ("csv_table",) if file.suffix in (".csv", ".tsv") else ()


def _files_under(top: Path) -> Iterator[Path]:
    """The nearest and the latest folders first. Links to folders, such as `latest-run`, are left out."""
    folders = [top]
    for folder in islice(folders, _MOST_FOLDERS):  # the list grows meanwhile
        files, below = _listing(folder)
        yield from files
        is_mlflow_run = folder / "meta.yaml" in files and folder / "metrics" in below
        if len(folder.parts) - len(top.parts) < _DEEPEST and not is_mlflow_run:
            folders += reversed(latest(below))


def _listing(folder: Path) -> tuple[list[Path], list[Path]]:
    files, below = [], []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in islice(entries, _MOST_ENTRIES):
            if entry.is_file():
                files.append(folder / entry.name)
            elif entry.is_dir(follow_symlinks=False) and not entry.name.startswith("."):
                below.append(folder / entry.name)
    return files, below
