"""A series as a line of text, for where no picture can go."""

from bisect import bisect_left

from watcher.model.series import Point
from watcher.present.chart.shape import is_drawable

_WIDTH = 12
_BLOCKS = "▁▂▃▄▅▆▇█"
_UNDRAWABLE = "×"


def sparkline(points: list[Point], width: int = _WIDTH) -> str:
    if len(points) > width:
        points = _spread(points, width)
    if len(points) < 2:
        return ""
    drawable = [point.value for point in points if is_drawable(point.value)]
    low, high = min(drawable, default=0), max(drawable, default=0)
    return "".join(_block(point.value, low, high) for point in points)


def _spread(points: list[Point], count: int) -> list[Point]:
    """At most `count` points at even positions, which are even stretches of the run."""
    first, span = points[0].position, points[-1].position - points[0].position
    positions = [first + span * index // (count - 1) for index in range(count)]
    return list(dict.fromkeys(_nearest(points, position) for position in positions))


def _nearest(points: list[Point], position: int) -> Point:
    after = bisect_left(points, position, key=lambda point: point.position)
    neighbours = points[max(0, after - 1) : after + 1]
    return min(neighbours, key=lambda point: abs(point.position - position))


def _block(value: float, low: float, high: float) -> str:
    if not is_drawable(value):
        return _UNDRAWABLE
    height = (value - low) / (high - low or 1)
    return _BLOCKS[round(height * (len(_BLOCKS) - 1))]
