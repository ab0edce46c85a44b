"""The shape of a curve: its levels and its noise. Pure."""

from itertools import pairwise

from watcher.judge.points import is_finite, median
from watcher.model.series import Point, Series


def distinct(series: Series | None) -> list[Point]:
    """The finite points, once each. A bar that is redrawn repeats its value, and so does each rank."""
    points = {}
    for point in series.points if series else []:
        if is_finite(point) and not point.provisional:
            place = point.position if point.step is None else point.step
            points[point.value, point.epoch, place] = point
    return list(points.values())


def values_of(points: list[Point]) -> list[float]:
    return [point.value for point in points]


def levels(values: list[float], window: int) -> list[float]:
    """The median of each `window` values in a row."""
    return [median(values[at : at + window]) for at in range(len(values) - window + 1)]


def noise(values: list[float]) -> float:
    """The usual change from one value to the next."""
    return median([abs(after - before) for before, after in pairwise(values)] or [0.0])


def share(part: list[Point], whole: list[Point]) -> float:
    """How much of the run so far some points span. The latest are denser than the rest, so a count would not tell."""
    return (part[-1].position - part[0].position) / (whole[-1].position - whole[0].position or 1)
