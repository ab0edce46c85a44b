"""Gathers a run's numbers from its series sources."""

from collections.abc import Sequence
from importlib import import_module
from typing import Protocol

from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model.run import RunState
from watcher.model.series import KeptSeries, Numbers, Pacing, Progress, Reading, Series
from watcher.model.snapshot import Snapshot
from watcher.model.tracker import TrackerReading
from watcher.observe.filling import filled_in
from watcher.observe.summaries import has_a_curve, is_wandbs_summary

# Each module has `find(job, snapshot)`, which gives a SeriesSource or None. It runs at every check, so it imports its
# decoder only once it has found a file. A later source fills in what the earlier ones lack.
SOURCES = {"log": "watcher.observe.logs.series", "the tracker": "watcher.observe.tracker_paths"}


class SeriesSource(Protocol):
    def read(self, wanted: Sequence[str], cursor: str | None) -> Reading:
        """`cursor` is the one that it gave at the last check of this run."""


def add_source(name: str, job: Job, snapshot: Snapshot) -> dict[str, object]:
    """The fields of the snapshot that this source changes. There are none if the job does not have it."""
    source: SeriesSource | None = import_module(SOURCES[name]).find(job, snapshot)
    if not source:
        return {}
    before = snapshot.last_check or RunState()
    cursor = before.series_cursors.get(name) or None
    reading = source.read(job.wanted_series, cursor)
    cursors = {**snapshot.series_cursors, name: reading.cursor or ""}
    if isinstance(reading, TrackerReading):
        return {**_with_tracker(reading, name, snapshot), "series_cursors": cursors}
    own = _whole_run(reading.numbers, name, before if cursor else RunState())
    if reading.cursor:
        own = _with_progress(own)
    return {"numbers": filled_in(snapshot.numbers, own), "series_cursors": cursors}


def _with_tracker(reading: TrackerReading, name: str, snapshot: Snapshot) -> dict[str, object]:
    own = _whole_run(reading.numbers, name, RunState())
    logged = snapshot.numbers
    if is_wandbs_summary(logged) and (own.series or reading.label):  # in a sweep, it is that of an earlier run
        logged = replace(logged, series={}, other_losses=[], evaluations={})
    leads = reading.leads or _only_sums_up(logged, own)
    first, second = (own, logged) if leads else (logged, own)
    return {
        "numbers": filled_in(first, second),
        "tracker": replace(reading, numbers=Numbers()),  # they are passed on once, combined
        "same_run": snapshot.same_run and not _has_begun_again(own, snapshot),
    }


def _only_sums_up(logged: Numbers, tracked: Numbers) -> bool:
    """A loss that is printed as the job ends must not take the place of the tracker's curve."""
    return "loss" in logged.series and not has_a_curve(logged) and has_a_curve(tracked)


def _whole_run(numbers: Numbers, source: str, before: RunState) -> Numbers:
    """A source that goes on from a cursor gives only what is new. The state file has the rest."""
    series = _after_kept(numbers.series, source, before.series)
    return replace(numbers, series=series, evaluations=_after_kept(numbers.evaluations, source, before.evaluations))


def _after_kept(read: dict[str, Series], source: str, kept: dict[str, KeptSeries]) -> dict[str, Series]:
    whole = {name: series.restored() for name, series in kept.items() if series.source == source}
    for name, new in read.items():
        earlier = whole.get(name) or Series(name, [])
        whole[name] = replace(
            new, points=earlier.points + new.points, source=source, sampled=earlier.sampled or new.sampled
        )
    return whole


def _has_begun_again(numbers: Numbers, snapshot: Snapshot) -> bool:
    """Where neither a process nor a log can tell, steps after a run's end are those of the next run."""
    past = snapshot.last_check
    if not past or not past.ending or snapshot.log or not snapshot.runner or snapshot.runner.phase != "untracked":
        return False
    return numbers.pacing.active and numbers.pacing.activity != past.activity


def _with_progress(numbers: Numbers) -> Numbers:
    """Where a source says nothing of progress, as when it has nothing new, its latest point does."""
    steps = [series.last.step for series in numbers.series.values() if series.last.step is not None]
    if numbers.pacing.active or not steps:
        return numbers
    pacing = Pacing(began=True, active=True, activity=f"step {max(steps)}")
    return replace(numbers, progress=Progress(step=max(steps)), pacing=pacing)
