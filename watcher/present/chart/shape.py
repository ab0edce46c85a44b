"""Keeps the shape of a line with few points and few digits. It never makes a point up."""

import math
from bisect import insort
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from watcher.judge.points import median

Dot = tuple[float, float | None]  # x and y; a y of None breaks the line

_LARGEST = 1e300  # beyond it, an axis cannot be scaled
_FEWEST_DIGITS, _MOST_DIGITS = 3, 15
_SPIKE_RATIO = 8  # of the highest value to the usual one
_WIDE_RATIO = 200  # of the highest value to the lowest
_MOST_GAPS = 3
_MOST_CANDIDATES = 160
_PULL_TO_THE_MIDDLE = 0.5  # at 0, only bends count, and a noisy line is drawn by its extremes alone


def is_drawable(value: float) -> bool:
    return math.isfinite(value) and abs(value) < _LARGEST


def needs_logarithm(values: Sequence[float]) -> bool:
    """Would the highest values flatten the rest on a linear axis?"""
    if not values or min(values) <= 0:
        return False
    return max(values) > _SPIKE_RATIO * median(values) or max(values) > _WIDE_RATIO * min(values)


def rounded(value: float, span: float) -> float:
    """To a hundredth of the line's span or finer, so that a narrow curve keeps its shape."""
    digits = _FEWEST_DIGITS
    if value and span:
        digits += max(0, _magnitude(value) - _magnitude(span))
    return float(f"{value:.{min(digits, _MOST_DIGITS)}g}")


def _magnitude(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def by_importance(dots: Sequence[Dot], logarithmic: bool, count: int) -> tuple[list[Dot], list[Dot]]:
    """The dots that a line cannot do without, and up to `count` more, of which the first add most to its shape."""
    finite = [(x, y) for x, y in dots if y is not None]
    gaps = [after for before, after in pairwise(dots) if before[1] is not None and after[1] is None]
    extremes = [choose(finite, key=lambda dot: dot[1]) for choose in (min, max)]
    needed = {finite[0], finite[-1], *extremes}
    candidates = sorted({*needed, *finite[:: math.ceil(len(finite) / _MOST_CANDIDATES)]})
    taken = [index for index, dot in enumerate(candidates) if dot in needed]
    more = islice(_splits(_in_a_unit_square(candidates, logarithmic), taken), count)
    return [*needed, *gaps[:_MOST_GAPS]], [candidates[index] for index in more]


def _in_a_unit_square(dots: list[tuple[float, float]], logarithmic: bool) -> list[tuple[float, float]]:
    heights = [math.log(y) if logarithmic else y for _, y in dots]
    return list(zip(_from_0_to_1([x for x, _ in dots]), _from_0_to_1(heights), strict=True))


def _from_0_to_1(values: list[float]) -> list[float]:
    low, high = min(values), max(values)
    return [(value - low) / (high - low or 1) for value in values]


def _splits(dots: list[tuple[float, float]], taken: list[int]) -> Iterator[int]:
    """Again and again, the dot that changes the line most when it is added to those taken so far."""
    waiting: list[tuple[float, int, int, int]] = []

    def offer(left: int, right: int) -> None:
        gains = [(_gain(dots[left], dots[index], dots[right]), index) for index in range(left + 1, right)]
        if gains:
            gain, index = max(gains)
            insort(waiting, (gain, left, index, right))

    for left, right in pairwise(taken):
        offer(left, right)
    while waiting:
        _, left, index, right = waiting.pop()
        yield index
        offer(left, index)
        offer(index, right)


def _gain(left: tuple[float, float], dot: tuple[float, float], right: tuple[float, float]) -> float:
    """The area that the dot adds or removes, plus a share for filling a wide gap near its middle."""
    before, after = dot[0] - left[0], right[0] - dot[0]
    area = abs(after * (dot[1] - left[1]) - before * (right[1] - dot[1]))
    return area + _PULL_TO_THE_MIDDLE * before * after
