"""Gathers a run's numbers from its series sources."""

from collections.abc import Sequence
from importlib import import_module
from typing import Protocol

from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model.run import RunState
from watcher.model.series import Numbers, Pacing, Progress, Reading
from watcher.model.snapshot import Snapshot

# Each module has `find(job, snapshot)`, which gives a SeriesSource or None. It runs at every check, so it imports its
# decoder only once it has found a file. A later source fills in what the earlier ones lack.
SOURCES = {"log": "watcher.observe.logs.series"}


class SeriesSource(Protocol):
    def read(self, wanted: Sequence[str], cursor: str | None) -> Reading:
        """`cursor` is the one that it gave at the last check of this run."""


def add_source(name: str, job: Job, snapshot: Snapshot) -> tuple[Numbers, dict[str, str]] | None:
    """The snapshot's numbers and cursors, with this source's added. None if the job does not have this source."""
    source: SeriesSource | None = import_module(SOURCES[name]).find(job, snapshot)
    if not source:
        return None
    before = snapshot.last_check or RunState()
    cursor = before.series_cursors.get(name) or None
    reading = source.read(job.wanted_series, cursor)
    own = _whole_run(reading.numbers, name, before if cursor else RunState())
    if reading.cursor:
        own = _with_progress(own)
    return _filled_in(snapshot.numbers, own), {**snapshot.series_cursors, name: reading.cursor or ""}


def _whole_run(numbers: Numbers, source: str, before: RunState) -> Numbers:
    """A source that goes on from a cursor gives only what is new. The state file has the rest."""
    series = {name: kept.restored() for name, kept in before.series.items() if kept.source == source}
    for name, new in numbers.series.items():
        earlier = series[name].points if name in series else []
        series[name] = replace(new, points=earlier + new.points, source=source)
    return replace(numbers, series=series)


def _with_progress(numbers: Numbers) -> Numbers:
    """Where a source says nothing of progress, as when it has nothing new, its latest point does."""
    steps = [series.last.step for series in numbers.series.values() if series.last.step is not None]
    if numbers.pacing.active or not steps:
        return numbers
    pacing = Pacing(began=True, active=True, activity=f"step {max(steps)}")
    return replace(numbers, progress=Progress(step=max(steps)), pacing=pacing)


def _filled_in(numbers: Numbers, more: Numbers) -> Numbers:
    if numbers == Numbers():
        return more
    counting = numbers if numbers.pacing.began else more
    with_loss = numbers if "loss" in numbers.series else more
    return replace(
        with_loss,
        series=more.series | numbers.series,
        names=numbers.names + more.names,
        progress=counting.progress,
        pacing=counting.pacing,
    )
