"""The x axis: what it counts, and where each point lies on it."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

from msgspec import Struct

from watcher.judge.points import is_finite
from watcher.model.series import Numbers, Point, Series

_EPOCH_DECIMALS = 3
_PERCENT_DECIMALS = 2


class Ruler(Struct):
    unit: str
    place: Callable[[Point], float | None]  # None for a point that does not say where it is
    source: str | None = None  # given where it reads positions, which compare only within one source

    def placed(self, series: Series) -> dict[float, Point]:
        """From left to right. Where ranks or a resumed run give a place several points, the last finite one holds."""
        finite_last = sorted(_without_echoes(series.points), key=is_finite)
        points = {place: point for point in finite_last if (place := self.place(point)) is not None}
        return dict(sorted(points.items()))

    def fits(self, series: Series) -> bool:
        """It places most of the points, and not all on one spot."""
        if self.source not in (None, series.source):
            return False
        places = [place for place in map(self.place, series.points) if place is not None]
        return 2 * len(places) >= len(series.points) and len(set(places)) >= min(2, len(series.points))


def _without_echoes(points: list[Point]) -> list[Point]:
    """Lightning sets its bar back to step 0 while it still shows the last epoch and the last loss."""
    return points[:1] + [point for before, point in pairwise(points) if not _is_echo(before, point)]


def _is_echo(before: Point, point: Point) -> bool:
    is_same = point.value == before.value or not (is_finite(point) or is_finite(before))
    return is_same and point.step == 0 and bool(before.step)


def choose(drawn: Sequence[Series], numbers: Numbers) -> Ruler:
    """Steps or else epochs, whichever fits more of the series. With neither, the place in the log."""
    if any(_steps_restart(series, numbers.pacing.per_epoch) for series in drawn):
        rulers = [_epochs_with_steps(drawn, numbers.progress.total)]
    else:
        rulers = [Ruler("step", lambda point: point.step), Ruler("epoch", _epoch)]
    best = max(rulers, key=lambda ruler: (sum(map(ruler.fits, drawn)), ruler.fits(drawn[0])))
    if any(_gives_a_line(best, series) for series in drawn):
        return best
    return _share_of_the_log(drawn)


def _gives_a_line(ruler: Ruler, series: Series) -> bool:
    return ruler.fits(series) and sum(map(is_finite, ruler.placed(series).values())) > 1


def _steps_restart(series: Series, per_epoch: bool) -> bool:
    """Even where steps count within an epoch, they serve as an axis until the first epoch ends."""
    counted = [point for point in _without_echoes(series.points) if point.step is not None]
    return any(_is_restart(before, point, per_epoch) for before, point in pairwise(counted))


def _is_restart(before: Point, point: Point, per_epoch: bool) -> bool:
    is_next_epoch = (point.epoch or 0) >= (before.epoch or 0) + 1
    if point.step == before.step:
        return per_epoch and is_next_epoch
    return (point.step or 0) < (before.step or 0) and (per_epoch or is_next_epoch)


def _epoch(point: Point) -> float | None:
    return None if point.epoch is None else round(point.epoch, _EPOCH_DECIMALS)


def _epochs_with_steps(drawn: Sequence[Series], total: int | None) -> Ruler:
    points = [point for series in drawn for point in series.points]
    length = max(total or 1, *(point.step or 1 for point in points))
    first = 0 if any(point.epoch == 0 for point in points) else 1
    return Ruler("epoch", partial(_epochs_done, first=first, length=length))


def _epochs_done(point: Point, first: int, length: int) -> float | None:
    """A point with no step sums its epoch up, and so stands at its end."""
    if point.epoch is None or point.epoch % 1:
        return _epoch(point)
    share = 1 if point.step is None else point.step / length
    return round(point.epoch - first + share, _EPOCH_DECIMALS)


def _share_of_the_log(drawn: Sequence[Series]) -> Ruler:
    source = drawn[0].source
    positions = [point.position for series in drawn if series.source == source for point in series.points]
    first, span = min(positions), (max(positions) - min(positions)) or 1
    return Ruler("% of the log", lambda point: round(100 * (point.position - first) / span, _PERCENT_DECIMALS), source)
