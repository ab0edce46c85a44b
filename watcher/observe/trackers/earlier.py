"""A sweep's runs before the latest, where only a tracker shows them."""

import math
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from os import fsencode

from watcher.jobfile.schema import Job
from watcher.model.log import Failure, Log
from watcher.model.run import RunState
from watcher.model.series import Numbers
from watcher.model.snapshot import Snapshot
from watcher.model.tracker import EarlierTrackerRun, RecordedEnd, TrackerReading
from watcher.observe.logs.fetched_log import read_fetched
from watcher.observe.logs.reader import Request, read_source
from watcher.observe.logs.reading.source import opened
from watcher.observe.summaries import has_a_curve
from watcher.observe.trackers.runs import MOST_RUNS, TrackerRun
from watcher.support.errors import WatcherError

_ID = "tracker "
_STEPS_AT_A_START = 3  # times the usual distance between two values
_MOST_SECONDS = 3
_OUT_OF_TIME = "there was no time to read all of the tracker's earlier runs; with --state, the next check goes on"

Reader = Callable[[TrackerRun], TrackerReading | None]


class Sweep:
    def __init__(self, job: Job, snapshot: Snapshot, read: Reader, last_read: list[str], passed: list[str]) -> None:
        """`last_read` are the paths of the runs that the last check read, and `passed` the ids that it passed over."""
        self._job, self._snapshot, self._read, self._last_read = job, snapshot, read, last_read
        self._before = snapshot.last_check or RunState()
        self._kept = {run.id for run in self._before.runs if run.id.startswith(_ID)}
        self._passed = list(passed)

    def unread_among(self, runs: Iterable[tuple[str, ...]]) -> list[list[str]]:
        """Each is given by its parts, so that one which has been read is not even opened."""
        return [list(parts) for parts in runs if self._lacks(parts[0])]

    def _lacks(self, path: str) -> bool:
        return _id_of(path) not in {*self._kept, *self._passed}

    def add_to(self, whole: TrackerReading, latest: TrackerRun, earlier: Iterable[TrackerRun]) -> list[str]:
        """Gives the ids that have been passed over."""
        whole.ids = list(map(_id_of, latest.parts))  # a run may gain event files, so any may have been its first
        is_over = self._before.ending and not self._snapshot.live
        if not is_over and (whole.leads or not self._log_tells_them()):
            self._read_in_turn(whole, earlier)
        if whole.earlier or self._kept.difference(whole.ids):
            whole.label, whole.resumes = _label_of(latest), _resumes(whole.numbers)
        return [id for id in self._passed if id not in whole.ids][-MOST_RUNS:]

    def _read_in_turn(self, whole: TrackerReading, earlier: Iterable[TrackerRun]) -> None:
        deadline = time.monotonic() + _MOST_SECONDS
        for run in earlier:
            if time.monotonic() > deadline:
                whole.notes.append(_OUT_OF_TIME)
                return
            path = run.parts[0]
            if not self._lacks(path) or not (reading := self._read(run)):
                continue
            if self._is_worth_listing(reading):
                whole.earlier.append(_as_earlier(run, reading, self._job, run.path in self._last_read))
            else:
                self._passed.append(_id_of(path))

    def _log_tells_them(self) -> bool:
        """A log with losses of its own is split into runs, and they must not be counted twice."""
        log = self._snapshot.log or Log()
        in_earlier = any("loss" in run.log.numbers.series for run in log.earlier)
        in_kept = any(run.loss and run.id not in self._kept for run in self._before.runs)
        return in_earlier or in_kept or has_a_curve(log.numbers)

    def _is_worth_listing(self, reading: TrackerReading) -> bool:
        """A writer that only evaluates is no run. Where the log lists runs with no loss, only a NaN is news."""
        losses = list(filter(None, [reading.numbers.series.get("loss"), *reading.numbers.other_losses]))
        if (self._snapshot.log and self._snapshot.log.earlier) or len(self._before.runs) > len(self._kept):
            return not all(math.isfinite(loss.last.value) for loss in losses)
        return bool(losses or (reading.end and reading.end.failed))


def _id_of(path: str) -> str:
    """A checksum, since it is stored and a path may hold a secret."""
    return f"{_ID}{zlib.crc32(fsencode(path)):08x}"


def _resumes(numbers: Numbers) -> bool:
    loss = numbers.series.get("loss")
    steps = [point.step for point in loss.points[:2] if point.step is not None] if loss else []
    return len(steps) == 2 and 0 < _STEPS_AT_A_START * (steps[1] - steps[0]) < steps[0]


def _label_of(run: TrackerRun) -> str | None:
    """`lr=2` for a run in `runs/lr=2`."""
    if run.format == "tensorboard" and len(run.files) == 1:
        return run.files[0].parent.name
    return run.name or run.id or None


def _as_earlier(run: TrackerRun, reading: TrackerReading, job: Job, was_latest: bool) -> EarlierTrackerRun:
    end = reading.end
    log = Log(modified=run.modified, numbers=reading.numbers, label=_label_of(run), resumes=_resumes(reading.numbers))
    if end and end.failed:
        log.failure = _printed_failure(run, job)
    elif end:  # a mere hint will do, since the job has gone on
        end = RecordedEnd(end.evidence)
    id = _id_of(run.parts[0])
    return EarlierTrackerRun(id, log, offset=0, watched=True, new=True, was_latest=was_latest, end=end)


def _printed_failure(run: TrackerRun, job: Job) -> Failure | None:
    """W&B keeps a copy of what the run has printed."""
    if run.format != "wandb":
        return None
    from watcher.observe.trackers.wandb import last_words

    request = Request.for_job(job, over=True)
    if run.output_log:
        with suppress(OSError, WatcherError), opened(run.output_log) as source:
            return read_source(source, request, None).failure
    words = last_words(run)
    return read_fetched(words, request, Snapshot(run.modified)).failure if words else None
