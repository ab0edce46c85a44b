"""Lightning's `metrics.csv` and Ultralytics' `results.csv`. They are text, which the log reader knows."""

import re
from pathlib import Path

import msgspec

from watcher.model.log import Cursor, Log
from watcher.model.series import Progress
from watcher.model.tracker import TrackerReading
from watcher.observe.logs.reader import Request, read_source
from watcher.observe.logs.reading.source import opened
from watcher.observe.trackers.runs import TrackerRun, last_write, latest
from watcher.observe.trackers.streams import TrackerQuery, head_of
from watcher.support.errors import WatcherError

TITLE = "a table of metrics"

_SETTINGS_FILES = ("args.yaml", "opt.yaml", "hparams.yaml")  # each is written as its run starts
_LIGHTNINGS_STEPS_A_SAVE = 100
_SNIFFED = 64  # bytes
_CONTROL_CHARACTER = rb"[\x00-\x08\x0e-\x1f]"
_EPOCHS = rb"(?m)^epochs: (\d{1,6})\r?$"  # epochs: 100


def runs(files: list[Path]) -> list[TrackerRun]:
    return [
        TrackerRun("csv_table", str(file), (file,), last_write(file), _started(file), name=file.parent.name)
        for file in latest(files)
    ]


def read(run: TrackerRun, query: TrackerQuery) -> TrackerReading:
    [file] = run.files
    if _is_junk(head_of(file)):
        raise WatcherError(f"{file}: it is not a table")
    stored = query.cursors.get(run.path)
    cursor = msgspec.json.decode(stored, type=Cursor) if stored else None
    with opened(file) as source:
        log = read_source(source, Request.for_job(query.job, over=False), cursor)
    _add_epochs(log.numbers.progress, file)
    cursors = {run.path: msgspec.json.encode(log.cursors[0]).decode()}
    return TrackerReading(log.numbers, cursors=cursors, modified=log.modified, lag=_lag(run, log, query))


def _is_junk(head: bytes) -> bool:
    """Damage further on is skipped, as in a log."""
    return bool(re.search(_CONTROL_CHARACTER, head[:_SNIFFED]))


def _lag(run: TrackerRun, log: Log, query: TrackerQuery) -> float:
    """A table has no clock, so the run's age gives the time between two saves."""
    progress, began = log.numbers.progress, run.started or query.owner.started or log.modified
    is_lightnings = run.files[0].name == "metrics.csv"
    saves = (progress.step or 0) / _LIGHTNINGS_STEPS_A_SAVE if is_lightnings else progress.epoch or 0
    return 2 * max(0, log.modified - began) / max(1, saves)


def _started(file: Path) -> float | None:
    return max(last_write(file.with_name(name)) for name in _SETTINGS_FILES) or None


def _add_epochs(progress: Progress, file: Path) -> None:
    """Ultralytics keeps their number beside the table."""
    planned = re.search(_EPOCHS, head_of(file.with_name("args.yaml")))
    if planned and progress.epoch and progress.epoch <= int(planned[1]):
        progress.epochs = int(planned[1])
        progress.fraction = progress.epoch / progress.epochs
