"""Arithmetic on the points of a series."""

import math
from collections.abc import Callable, Iterable
from itertools import dropwhile, takewhile

from watcher.model.series import Point

Test = Callable[[Point], bool]


def is_finite(point: Point) -> bool:
    return math.isfinite(point.value)


def is_not_finite(point: Point) -> bool:
    return not math.isfinite(point.value)


def median(values: Iterable[float]) -> float:
    """`statistics` would cost each check more to import than the rules take to run."""
    ordered = sorted(values)
    return ordered[len(ordered) // 2]


def trailing(points: list[Point], holds: Test) -> list[Point]:
    """The unbroken stretch at the end for which the test holds."""
    return list(takewhile(holds, reversed(points)))[::-1]


def unreported(points: list[Point], is_bad: Test) -> list[Point]:
    """The bad points since the last check, without those that go on from a stretch which that check saw."""
    new = [point for point in points if point.new]
    old = [point for point in points if not point.new]
    if old and is_bad(old[-1]):
        new = list(dropwhile(is_bad, new))
    reported = _steps_of(filter(is_bad, old))  # another rank may log the same step only now
    return [point for point in filter(is_bad, new) if (point.epoch, point.step) not in reported]


def _steps_of(points: Iterable[Point]) -> set[tuple[float | None, int | None]]:
    return {(point.epoch, point.step) for point in points if point.step is not None}
