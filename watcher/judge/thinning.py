"""The bounded copy of each series that the state file keeps. Pure."""

import math
from itertools import pairwise

from watcher.model import meanings
from watcher.model.series import KeptPoint, KeptSeries, Numbers, Point, Series

MOST_POINTS = 128
_LATEST = 24  # kept with none left out


def keep(numbers: Numbers, before: dict[str, KeptSeries]) -> dict[str, KeptSeries]:
    """A series that this check has not read stays as it was."""
    kept = dict(before)
    for name, series in numbers.series.items():
        earlier = _before_the_first(before[name], series) if name in before and not numbers.pacing.per_epoch else []
        points = [KeptPoint.of(point) for point in _thinned(earlier + series.points)]
        kept[name] = KeptSeries(series.name, points, series.source)
    return kept


def keep_evaluations(numbers: Numbers) -> dict[str, KeptSeries]:
    """Each source has already joined its new evaluations to those that were kept. Thinning spares the best point."""
    kept = {}
    for name, series in numbers.evaluations.items():
        spared = {id(point) for point in (*_thinned(series.points), series.best(meanings.better(name)))}
        points = [KeptPoint.of(point) for point in series.points if id(point) in spared and not point.provisional]
        if points:
            kept[name] = KeptSeries(series.name, points, series.source, series.sampled)
    return kept


def _before_the_first(kept: KeptSeries, series: Series) -> list[Point]:
    """The start of a run may be gone from its source, as after a log's rotation."""
    first = series.points[0].step or 0
    return [point for point in kept.restored().points if point.step is not None and point.step < first]


def _thinned(points: list[Point]) -> list[Point]:
    """The latest points, and the first of each even stretch before them. A NaN takes its stretch."""
    if len(points) <= MOST_POINTS:
        return points
    older, latest = points[:-_LATEST], points[-_LATEST:]
    places = _places(older)
    span = places[-1] - places[0] + 1
    by_stretch: dict[int, Point] = {}
    for point, place in zip(older, places, strict=True):
        stretch = (place - places[0]) * (MOST_POINTS - _LATEST) // span
        if stretch not in by_stretch or (math.isfinite(by_stretch[stretch].value) and not math.isfinite(point.value)):
            by_stretch[stretch] = point
    return [*by_stretch.values(), *latest]


def _places(points: list[Point]) -> list[int]:
    """The steps, or else the positions, or else the order: the first of these that never goes back."""
    steps = [point.step for point in points if point.step is not None]
    for places in (steps, [point.position for point in points]):
        if len(places) == len(points) and all(before <= after for before, after in pairwise(places)):
            return places
    return list(range(len(points)))
