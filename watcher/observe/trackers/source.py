"""A job's trackers as one series source."""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model.found import Found
from watcher.model.run import RunState
from watcher.model.runner import Output
from watcher.model.series import Numbers, Series
from watcher.model.snapshot import Snapshot
from watcher.model.tracker import TrackerReading
from watcher.observe.filling import filled_in
from watcher.observe.trackers import formats
from watcher.observe.trackers.numbers import without_superseded
from watcher.observe.trackers.runs import Owner, TrackerRun, choose, is_a_neighbours
from watcher.observe.trackers.streams import TrackerQuery
from watcher.support.errors import WatcherError, describe

_NAME = "the tracker"  # among the series sources
_MOST_READ = 3  # runs, each of another tracker


class TrackerCursor(Struct):
    runs: list[str] = []  # their paths
    streams: dict[str, str] = {}
    passed: list[str] = []  # the ids of earlier runs that were read, and are not listed


class TrackerSource:
    def __init__(self, paths: list[str], job: Job, snapshot: Snapshot) -> None:
        self._paths, self._job, self._snapshot = paths, job, snapshot
        self._before = snapshot.last_check or RunState()
        self._cursor = _decoded(self._before.series_cursors.get(_NAME))
        pids = snapshot.pids | {member.pid for member in self._before.members}
        if snapshot.process:
            pids.add(snapshot.process.pid)
        self._owner = Owner(snapshot.started, snapshot.ended, frozenset(pids), frozenset(self._cursor.runs))
        self._problems: list[str] = []
        self._earlier: dict[str, list[TrackerRun]] = {}  # by format; those in the paths that the job file names

    def read(self, wanted: Sequence[str], cursor: str | None) -> TrackerReading:
        """The job gives the names, and the snapshot the cursor, since `output` needs that too."""
        runs = self._runs(self._paths)[:_MOST_READ]
        readings = list(filter(None, map(self._read_run, runs)))
        if self._problems and not readings:
            raise WatcherError("; ".join(self._problems))
        whole = _as_one(readings)
        whole.notes += [f"a tracker cannot be read: {problem}" for problem in self._problems]
        if not readings:
            whole.notes.append(f"nothing has been logged to {self._paths[0]} since the job began")
        if whole.numbers.series and not self._snapshot.numbers.series:
            whole.notes.append(f"the numbers come from {whole.title}")
        if whole.cursors.keys() & self._cursor.streams.keys():
            self._add_kept_evaluations(whole.numbers)
        passed = self._add_earlier_runs(whole, runs)
        whole.cursor = msgspec.json.encode(TrackerCursor(whole.paths, whole.cursors, passed)).decode()
        return whole

    def output(self) -> list[str] | Output:
        """W&B's copy of what the job has printed: a file, or text. What cannot be read is left for `read` to report."""
        paths = [path for path in self._paths if os.path.isdir(path) or "wandb" in path]  # no database is opened twice
        for run in self._runs(paths):
            if run.format == "wandb":
                from watcher.observe.trackers.wandb import last_words

                return [str(run.output_log)] if run.output_log else last_words(run) or []
        return []

    def _runs(self, paths: list[str]) -> list[TrackerRun]:
        """The job's run in each format that each path holds."""
        chosen = []
        for path in paths:
            try:
                chosen += self._runs_in(path)
            except (OSError, WatcherError) as error:
                self._problems.append(describe(error))
        return sorted(_with_event_files_joined(chosen), key=lambda run: formats.FORMATS.index(run.format))

    def _runs_in(self, path: str) -> list[TrackerRun]:
        found = formats.runs_in(path)
        if not found:
            raise WatcherError(f"{path}: it is no tracker's file, and holds none")
        known = [run for runs in found.values() for run in runs if run.path in self._owner.chosen]
        if known and self._before.ending and self._snapshot.live is False:  # a run that begins now is another job's
            return known
        return list(filter(None, (self._latest_of(path, runs) for runs in found.values())))

    def _latest_of(self, path: str, runs: list[TrackerRun]) -> TrackerRun | None:
        if self._is_foreign(path, runs) or not (own := choose(runs, self._owner)):
            return None
        *earlier, last = own
        if earlier:
            self._earlier[last.format] = earlier
        return last

    def _is_foreign(self, path: str, runs: list[TrackerRun]) -> bool:
        """The only run so far in a folder for many may be a neighbour's."""
        if len(runs) != 1 or not is_a_neighbours(runs[0], self._owner):
            return False
        return os.path.isdir(path) and not os.path.samefile(path, runs[0].files[0].parent)

    def _add_earlier_runs(self, whole: TrackerReading, latest: list[TrackerRun]) -> list[str]:
        """Gives the ids of those that need not be read again, though they are not listed."""
        by_format = {run.format: run for run in latest}
        name = formats.best_for_a_sweep(by_format)
        found = () if self._job.named_tracker else (self._snapshot.found or Found()).earlier
        if not name or not (found or self._earlier or self._before.runs):
            return []
        from watcher.observe.trackers.earlier import Sweep  # most jobs are one run

        sweep = Sweep(self._job, self._snapshot, self._read_run, self._cursor.runs, self._cursor.passed)
        unread = chain.from_iterable(map(self._runs, sweep.unread_among(found)))
        return sweep.add_to(whole, by_format[name], chain(self._earlier.get(name, []), unread))

    def _read_run(self, run: TrackerRun) -> TrackerReading | None:
        module = formats.load(run.format)
        try:
            reading = module.read(run, TrackerQuery(self._job, self._owner, self._cursor.streams))
        except (OSError, WatcherError) as error:
            self._problems.append(describe(error))
            return None
        reading.paths, reading.title = [run.path], module.TITLE
        _time_by_age(reading, self._owner.started or run.started)
        logs = self._snapshot.log.cursors if self._snapshot.log else []
        reading.leads = any(log.path in (run.path, str(run.output_log)) for log in logs)
        return reading

    def _add_kept_evaluations(self, numbers: Numbers) -> None:
        """Earlier checks have read what this one has only sampled."""
        for name, kept in self._before.evaluations.items():
            read = numbers.evaluations.get(name)
            if kept.source == _NAME and read and read.sampled:
                numbers.evaluations[name] = _joined(kept.restored(), read)


def _decoded(cursor: str | None) -> TrackerCursor:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(cursor or "", type=TrackerCursor)
    return TrackerCursor()


def _with_event_files_joined(runs: list[TrackerRun]) -> list[TrackerRun]:
    """Event files that are given one by one belong together, as Keras's two do."""
    events = [run for run in runs if run.format == "tensorboard"]
    if len(events) < 2:
        return runs
    from watcher.observe.trackers.tensorboard import run_of

    files = dict.fromkeys(file for run in events for file in run.files)
    return [run_of(list(files)), *(run for run in runs if run not in events)]


def _time_by_age(reading: TrackerReading, started: float | None) -> None:
    """Where the values have no times, or there is only one, the next may take as long as each has so far."""
    pacing = reading.numbers.pacing
    if pacing.began and pacing.line_gap is None and started and reading.modified:
        pacing.line_gap = max(0, reading.modified - started) / (pacing.lines or 1)


def _as_one(readings: list[TrackerReading]) -> TrackerReading:
    whole = TrackerReading(Numbers())
    for reading in readings:
        whole.numbers = filled_in(whole.numbers, reading.numbers)
        whole.paths += reading.paths
        whole.cursors |= reading.cursors
        whole.end = whole.end or reading.end
        whole.leads |= reading.leads
    whole.modified = max(filter(None, (reading.modified for reading in readings)), default=None)
    with_values = [reading for reading in readings if reading.modified] or readings
    whole.title = " and ".join(dict.fromkeys(reading.title for reading in with_values))
    whole.lag = min((reading.lag for reading in with_values), default=0)
    return whole


def _joined(kept: Series, read: Series) -> Series:
    by_position = {point.position: point for point in (*kept.points, *read.points)}
    return replace(read, points=without_superseded([by_position[position] for position in sorted(by_position)]))
