"""The job's log as a series source. It is read once, for its errors and its numbers together."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model.log import Log
from watcher.model.series import Point, Reading, Series
from watcher.model.snapshot import Snapshot

_NAME = "log"  # among the series sources


class LogSeries(Struct):
    log: Log
    kept: dict[str, Series]  # the evaluations that earlier checks read

    def read(self, wanted: Sequence[str], cursor: str | None) -> Reading:
        """The whole run is sampled at each check, so there is no cursor to go on from."""
        numbers = self.log.numbers
        first = [series.points[0] for series in (*numbers.series.values(), *numbers.evaluations.values())]
        evaluations = {name: kept for name, kept in self.kept.items() if _goes_on_from(kept, first)}
        for name, series in numbers.evaluations.items():
            evaluations[name] = _joined(evaluations.get(name), series)
        return Reading(replace(numbers, evaluations=evaluations))


def find(job: Job, snapshot: Snapshot) -> LogSeries | None:
    if not snapshot.log:
        return None
    kept = snapshot.last_check.evaluations if snapshot.last_check else {}
    return LogSeries(snapshot.log, {name: series.restored() for name, series in kept.items() if series.source == _NAME})


def _goes_on_from(kept: Series, first: list[Point]) -> bool:
    """`first` are the run's first points. If all are new, the log was emptied or training has begun again."""
    return not all(point.new for point in first) or all(_is_later(point, kept.last) for point in first)


def _joined(kept: Series | None, read: Series) -> Series:
    """Earlier checks have read all of the text before the new points, and this one may have only sampled it."""
    if not kept:
        is_all_new = read.follows_on and all(point.new for point in read.points)
        return replace(read, sampled=read.sampled and not is_all_new)
    if not read.sampled and not _is_later(read.points[0], kept.points[0]):
        return read
    new = [point for point in read.points if _is_news(point, kept.last, read.sampled)]
    return replace(read, points=kept.points + new, sampled=kept.sampled or not read.follows_on)


def _is_news(point: Point, last_kept: Point, is_sampled: bool) -> bool:
    if point.new:  # a last line with no line break is read by two checks
        return (point.position, point.step) != (last_kept.position, last_kept.step)
    is_late_frame = is_sampled and point.value == last_kept.value  # of a bar that still shows the value
    return _is_later(point, last_kept) and not is_late_frame


def _is_later(point: Point, other: Point) -> bool:
    if point.epoch is not None and other.epoch is not None and point.epoch != other.epoch:
        return point.epoch > other.epoch
    return point.step is not None and other.step is not None and point.step > other.step
