"""A tracker's runs, and which of them is the job's."""

import os
from pathlib import Path

from msgspec import Struct

from watcher.support.errors import WatcherError

MOST_RUNS = 32  # of one tracker; the latest are looked at
_CLOCK_SLACK = 10  # seconds by which a file's date may be behind this machine's clock
_LISTED_RIVALS = 3


class TrackerRun(Struct, frozen=True):
    """What tells one run from another. A format leaves out what it does not record."""

    format: str  # its module in this package
    path: str  # it names this run alone, and works as the `tracker` key: a run in a database is FILE#ID
    files: tuple[Path, ...]
    modified: float
    started: float | None = None
    logged: float | None = None  # the time in its last record, which a copy keeps
    id: str = ""
    name: str = ""
    host: str = ""
    pids: frozenset[int] = frozenset()
    command: str = ""  # it may hold a secret, so it is for comparing only
    output_log: Path | None = None  # the tracker's copy of what the job has printed


class Owner(Struct, frozen=True):
    """What is known of the job whose run is looked for."""

    started: float | None = None
    ended: float | None = None
    pids: frozenset[int] = frozenset()
    chosen: frozenset[str] = frozenset()  # the paths of the runs that its last check read

    def may_have_written(self, modified: float) -> bool:
        return self.started is None or modified >= self.started - _CLOCK_SLACK

    def may_have_begun(self, started: float) -> bool:
        return self.may_have_written(started) and (self.ended is None or started <= self.ended + _CLOCK_SLACK)


def choose(runs: list[TrackerRun], owner: Owner) -> TrackerRun | None:
    """The job's latest run, among those of one tracker. It raises if runs side by side cannot be told apart."""
    written = [run for run in runs if owner.may_have_written(run.modified)]
    if len(runs) == 1:
        return next(iter(written), None)
    if own := [run for run in written if run.pids & owner.pids]:
        return max(own, key=_start)
    begun = [run for run in written if owner.may_have_begun(_start(run))]
    return _last_of(begun, owner) if begun else None


def _last_of(runs: list[TrackerRun], owner: Owner) -> TrackerRun:
    """Runs that follow each other may be a sweep's. Of two that go on side by side, one is another job's."""
    last = max(runs, key=_start)
    rivals = [run for run in runs if run is last or (run.logged or run.modified) > _start(last) + _CLOCK_SLACK]
    if len(rivals) == 1:
        return last
    if known := [run for run in rivals if run.path in owner.chosen]:
        return known[0]
    paths = " or ".join(run.path for run in rivals[:_LISTED_RIVALS])
    raise WatcherError(f"{len(rivals)} runs were written side by side; set `tracker` to the job's own, such as {paths}")


def _start(run: TrackerRun) -> float:
    return run.started or run.modified


def last_write(file: Path) -> float:
    """A copy may keep its original's date, but not that of its last change. 0 for a file that has gone."""
    try:
        status = os.stat(file)
    except OSError:
        return 0
    return max(status.st_mtime, status.st_ctime)


def latest(files: list[Path]) -> list[Path]:
    return sorted(files, key=last_write)[-MOST_RUNS:]
