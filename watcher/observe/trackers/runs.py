"""A tracker's runs, and which of them is the job's."""

import math
import os
from pathlib import Path

from msgspec import Struct

from watcher.support.errors import WatcherError

MOST_RUNS = 32  # of one tracker; the latest are looked at
_CLOCK_SLACK = 10  # seconds by which a file's date may be behind this machine's clock
_ROUNDING = 1  # an event file's name gives its start in whole seconds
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

    @property
    def parts(self) -> list[str]:
        """The paths that name it and nothing else. Two jobs may write event files in one folder."""
        return sorted(map(str, self.files)) if self.format == "tensorboard" else [self.path]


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


def choose(runs: list[TrackerRun], owner: Owner) -> list[TrackerRun]:
    """The job's runs among those of one tracker, the latest last. It raises if runs side by side leave a doubt."""
    written = [run for run in runs if owner.may_have_written(run.modified)]
    if len(runs) == 1:
        return written
    begun = [run for run in written if owner.may_have_begun(start_of(run))]
    if own := [run for run in written if run.pids & owner.pids]:
        return _with_unseen(own, begun, owner)
    if not begun:
        return []
    last = _last_of(begun, owner)
    return [*in_turn_before(last, _since_first_seen(begun, owner), []), last]


def is_a_neighbours(run: TrackerRun, owner: Owner) -> bool:
    """Another process writes it, and began it before the job. A later one may work for the job, as Ray's do."""
    if not owner.pids or run.pids & owner.pids or owner.may_have_written(start_of(run)):
        return False
    return _has_a_live_writer(run)


def in_turn_before(last: TrackerRun, runs: list[TrackerRun], proved: list[TrackerRun]) -> list[TrackerRun]:
    """A sweep's earlier runs. One that was written beside another is left out, unless it is proved to be the job's."""
    earlier = [run for run in runs if run.started and _order(run) < _order(last) and _follows(last, run)]
    return sorted((run for run in earlier if run in proved or _is_alone(run, runs)), key=_order)


def _with_unseen(own: list[TrackerRun], begun: list[TrackerRun], owner: Owner) -> list[TrackerRun]:
    """A script's run may come and go between two checks, so that its process is never seen."""
    first_live = min((start_of(run) for run in own if _has_a_live_writer(run)), default=math.inf)
    ended = [run for run in filter(_has_a_dead_writer, begun) if run not in own]
    unseen = [run for run in ended if len(owner.pids) > 1 and start_of(run) <= first_live and _is_alone(run, own)]
    last = max(own + unseen, key=_order)
    return [*in_turn_before(last, own + unseen, own), last]


def _since_first_seen(runs: list[TrackerRun], owner: Owner) -> list[TrackerRun]:
    """Where the job's start is not known, its runs are those from the one that the last check read."""
    first = min((start_of(run) for run in runs if run.path in owner.chosen), default=math.inf)
    return runs if owner.started else [run for run in runs if start_of(run) >= first]


def _has_a_live_writer(run: TrackerRun) -> bool:
    return run.host == os.uname().nodename and any(os.path.exists(f"/proc/{pid}") for pid in run.pids)


def _has_a_dead_writer(run: TrackerRun) -> bool:
    return bool(run.pids) and run.host == os.uname().nodename and not _has_a_live_writer(run)


def _is_alone(run: TrackerRun, others: list[TrackerRun]) -> bool:
    return all(other is run or _follows(run, other) or _follows(other, run) for other in others)


def _follows(run: TrackerRun, other: TrackerRun) -> bool:
    return (other.logged or other.modified) <= start_of(run) + _ROUNDING


def _order(run: TrackerRun) -> tuple[float, float]:
    return start_of(run), run.modified


def _last_of(runs: list[TrackerRun], owner: Owner) -> TrackerRun:
    """Runs that follow each other may be a sweep's. Of two that go on side by side, one is another job's."""
    last = max(runs, key=_order)
    rivals = [run for run in runs if run is last or (run.logged or run.modified) > start_of(last) + _CLOCK_SLACK]
    if len(rivals) == 1:
        return last
    if known := [run for run in rivals if run.path in owner.chosen]:
        return known[0]
    paths = " or ".join(run.path for run in rivals[:_LISTED_RIVALS])
    raise WatcherError(f"{len(rivals)} runs were written side by side; set `tracker` to the job's own, such as {paths}")


def start_of(run: TrackerRun) -> float:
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
