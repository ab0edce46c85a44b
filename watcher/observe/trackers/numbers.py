"""A run's streams to its series."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

from msgspec import Struct

from watcher.model.series import Numbers, Point, Series
from watcher.model.tracker import TrackerReading
from watcher.observe.trackers import progress
from watcher.observe.trackers.choice import Choice, Chosen
from watcher.observe.trackers.runs import Owner
from watcher.observe.trackers.sampling import WORK_OF_A_WHOLE_READ, Sampler
from watcher.observe.trackers.streams import Logged, Row, Stream, TrackerQuery
from watcher.support.redact import shorten

_MOST_NAMES = 200
_LONGEST_NAME = 120
_MICROSECONDS = 10**6

Metrics = dict[str, list[Logged]]
Stepped = TypeVar("Stepped", Logged, Point)


class StreamReading(Struct):
    """What was read of one stream."""

    stream: Stream
    rows: list[Row]
    metrics: Metrics
    is_whole: bool
    is_earlier: bool  # it was last written before the job began

    @property
    def cursor(self) -> str:
        return str(self.rows[-1].end if self.rows else 0)


def read_streams(
    streams: Sequence[Stream], query: TrackerQuery, settings: dict[str, float], all_names: Sequence[str] = ()
) -> TrackerReading:
    """`settings` are the numbers in the run's configuration. `all_names` are needed where not all are in streams."""
    choice = Choice(query.job)
    earlier, work = _of_earlier_jobs(streams, query.owner), WORK_OF_A_WHOLE_READ // max(1, len(streams))
    parts = [_read(stream, query, choice, work, stream in earlier) for stream in streams]
    cursors = {part.stream.name: part.cursor for part in parts}
    parts = _of_this_job(parts, choice)
    metrics = _merged(parts)
    is_complete = progress.take_summary(metrics)
    chosen = choice.among(metrics)
    metrics = _since_restarts(metrics, chosen, parts)
    numbers = _numbers(metrics, chosen, sampled=not all(part.is_whole for part in parts))
    numbers.names = [_shown(name) for name in (all_names or list(metrics))[:_MOST_NAMES]]
    moving = progress.moving(metrics, chosen.names)
    numbers.progress, numbers.pacing = progress.read_progress(metrics, moving, settings, is_complete)
    modified = max(filter(None, (_last_write(part, moving) for part in parts)), default=None)
    return TrackerReading(numbers, cursors=cursors, modified=modified)


def without_superseded(points: list[Stepped]) -> list[Stepped]:
    """Where the steps go back, the run was started again, and what it had logged from there on no longer counts."""
    kept: list[Stepped] = []
    for point in points:
        if kept and _goes_back(kept[-1], point):
            while kept and (kept[-1].step or 0) >= (point.step or 0):
                kept.pop()
        kept.append(point)
    return kept


def _goes_back(before: Stepped, after: Stepped) -> bool:
    return before.step is not None and after.step is not None and after.step < before.step


def _of_earlier_jobs(streams: Sequence[Stream], owner: Owner) -> list[Stream]:
    """Those last written before the job began. Where that is all of them, they may be copies that kept their dates."""
    old = [stream for stream in streams if stream.modified and not owner.may_have_written(stream.modified)]
    if len(old) < len(streams):
        return old
    return [stream for stream in old if not owner.may_have_written(stream.changed or 0)]


def _read(stream: Stream, query: TrackerQuery, choice: Choice, most_work: int, is_earlier: bool) -> StreamReading:
    read_to = _read_to(stream, query)
    sampler = Sampler(stream, choice)
    sampler.read(read_to, most_work)
    new_from = stream.size if is_earlier else read_to or 0
    rows = sampler.rows
    return StreamReading(stream, rows, _metrics_in(rows, new_from), sampler.is_whole, is_earlier)


def _read_to(stream: Stream, query: TrackerQuery) -> int | None:
    """None at the first look. A stream that has been begun or written anew since then is all new."""
    if not query.cursors:
        return None
    offset = int(query.cursors.get(stream.name, 0))
    return offset if offset <= stream.size else 0


def _metrics_in(rows: list[Row], new_from: int) -> Metrics:
    """A position is a time, since that orders several streams, plus the offset, since times repeat or are missing."""
    metrics: Metrics = defaultdict(list)
    latest = 0.0
    for row in rows:
        if row.values:
            latest = max(latest, row.time or 0)
        position = int(latest * _MICROSECONDS) + row.offset
        for name, value in row.values.items():
            metrics[name].append(Logged(value, position, row.step, row.time, row.end > new_from))
    return metrics


def _of_this_job(parts: list[StreamReading], choice: Choice) -> list[StreamReading]:
    """Until the job has logged something, it is not known whether it resumes what an earlier one wrote."""
    own = [part for part in parts if not part.is_earlier]
    return parts if any(choice.watched(part.metrics) for part in own) else own


def _merged(parts: list[StreamReading]) -> Metrics:
    metrics: Metrics = defaultdict(list)
    for part in parts:
        for name, values in part.metrics.items():
            metrics[name] += values
    return {name: sorted(values, key=lambda each: each.position) for name, values in metrics.items() if name.strip()}


def _since_restarts(metrics: Metrics, chosen: Chosen, parts: list[StreamReading]) -> Metrics:
    """A new file whose loss goes back supersedes the later steps of every metric, even of one that it still lacks."""
    loss = chosen.series.get("loss", "")
    firsts = {part.metrics[loss][0].position for part in parts if loss in part.metrics}
    for before, first in pairwise(metrics.get(loss, [])):
        if first.position in firsts and _goes_back(before, first):
            metrics = {name: _outliving(values, before, first) for name, values in metrics.items()}
    return {name: without_superseded(values) for name, values in metrics.items() if values}


def _outliving(values: list[Logged], last: Logged, restart: Logged) -> list[Logged]:
    """A metric that was written just before the loss of the restart's first step is of that step too."""
    between = (last.position + restart.position) // 2
    return [each for each in values if each.position > between or (each.step or 0) < (restart.step or 0)]


def _numbers(metrics: Metrics, chosen: Chosen, sampled: bool) -> Numbers:
    epochs = {each.step: each.value for each in progress.epochs_in(metrics)}
    built = {name: _series(name, metrics[name], epochs, sampled) for name in chosen.names if name in metrics}
    return Numbers(
        series={key: built[name] for key, name in chosen.series.items() if name in built},
        other_losses=[built[name] for name in chosen.other_losses if name in built],
        evaluations={built[name].name: built[name] for name in chosen.evaluations if name in built},
        steady_loss=chosen.steady_loss,
    )


def _series(name: str, values: list[Logged], epochs: dict[int | None, float], sampled: bool) -> Series:
    shown, points = _shown(name), []
    for each in values:
        place = "" if each.step is None else f"step {each.step}: "
        line = f"{place}{shown} = {each.value:.6g}"
        points.append(Point(each.value, each.position, each.step, epochs.get(each.step), line, each.new, each.time))
    return Series(shown, points, sampled=sampled)


def _shown(name: str) -> str:
    return shorten(name, _LONGEST_NAME)


def _last_write(part: StreamReading, moving: list[str]) -> float | None:
    """The file's own time, less the time for which only other rows, such as system metrics, have followed."""
    lasts = [progress.last_news(part.metrics[name]) for name in moving if name in part.metrics]
    if not lasts:
        return None
    logged = max(each.time or 0 for each in lasts)
    if part.stream.modified is None:
        return logged
    end = next((row.time for row in reversed(part.rows) if row.time), 0)
    return part.stream.modified - (max(0, end - logged) if logged else 0)
