"""Tells a loss that has diverged from one that rises for a while, as after a restart or a bad batch. Pure."""

import math
from itertools import dropwhile, pairwise

from msgspec import Struct

from watcher.judge.curves import beginning, levels, noise, share, values_of
from watcher.judge.points import median
from watcher.model.series import Point

DIPS = 2  # values in a row that do not end a rise
_WINDOW = 5  # values whose median is a level
_FEW = 3  # values that show where a curve starts, or where it is now

# How high. Either pair is enough: so many times the best level, and this share of the way back to the start.
_HIGH = ((2.0, 0.3), (1.5, 0.4))
_REAL_FALL = 1.5  # the start over the best level
_TIMES_WITHOUT_A_FALL = 3
_TIMES_THE_FIRST_VALUE = 5
_TIMES_FOR_ANY_LOSS = 1e6
_NOISES = 3  # and it is beyond this many usual changes

# A loss may begin orders of magnitude above the level that it has soon after.
_OPENING = 0.03  # of the run
_TIMES_THE_OPENING = 10

# How long: the number of values, times the share of the run that they span.
_LASTING = 0.4
_LEAST_VALUES = 5
_FAR = 3  # times the start. No schedule and no new task takes a loss there, so less is needed.
_LASTING_FAR = 0.06
_LEAST_VALUES_FAR = 4
_SHARE_ABOVE = 0.7  # of those values

# What explains a rise.
_CLEAR_FALL = 0.9
_STEADY_FALLS = 8  # values
_TIME_TO_FALL = 0.2  # of the run
_OFTEN = 0.08  # of the earlier values
_NEARLY = 0.7
_SMALL_LOSS = 1.0
_MISCOUNT = (0.7, 2.5)  # the first value times the logging interval, over the next values
_FALL_AFTER_A_MISCOUNT = 4  # times


class Bar(Struct, frozen=True):
    """What a loss has to stay above."""

    base: float  # the level that it rose from
    limit: float


def bars(points: list[Point], should_fall: bool) -> list[Bar]:
    """The lowest first. A ratio says little about a loss that can be negative, or that need not fall."""
    positive = [point for point in points if point.value > 0]  # 0 is a placeholder, or a batch without labels
    if len(positive) < _WINDOW:
        return []
    values = values_of(points)
    if not should_fall or min(values) < 0:
        return [Bar(values[0], _TIMES_FOR_ANY_LOSS * max(1, *map(abs, values[:_FEW])))]
    usual_ratio = math.exp(min(noise([math.log(point.value) for point in positive]), math.log(_TIMES_FOR_ANY_LOSS)))
    swing = usual_ratio**_NOISES
    found = [_above_the_best(positive, swing)]
    if not _is_miscounted(positive):
        first = positive[0].value
        found.append(Bar(first, first * max(_TIMES_THE_FIRST_VALUE, swing * usual_ratio**2)))
    return sorted(found, key=lambda bar: bar.limit)


def lasting_rise(points: list[Point], bar: Bar) -> Point | None:
    """The point at which it began."""
    high = _high_stretch(points, bar.limit)
    before = [point.value for point in points[: -len(high)] if point.value]
    if not high or not before:
        return None
    if not _has_lasted(high, points, bar, start=median(before[:_FEW])):
        return None
    if _falls_steadily(high, points) or _was_often_there(before, high, bar) or _creeps_up(points):
        return None
    return high[0]


def _has_lasted(high: list[Point], points: list[Point], bar: Bar, start: float) -> bool:
    length = len(high) * share(high, points)
    if median(values_of(high[-_FEW:])) > _FAR * max(bar.base, start):
        return length >= _LASTING_FAR
    return length >= _LASTING and len(high) >= _LEAST_VALUES and not _is_relearning(high, bar)


def _above_the_best(points: list[Point], swing: float) -> Bar:
    values = values_of(points)
    first = median(values[:_FEW])
    best = min(first, *levels(values, _WINDOW))
    after_opening = values[len(beginning(points, _OPENING)) :][:_FEW]
    start = min(first, _TIMES_THE_OPENING * max(after_opening, default=first))
    limit = _TIMES_WITHOUT_A_FALL * best
    if start >= _REAL_FALL * best:
        limit = min(max(times * best, best + part * (start - best)) for times, part in _HIGH)
    return Bar(best, max(limit, best * swing))


def _is_miscounted(points: list[Point]) -> bool:
    """Many loops divide the loss of their first step by the logging interval. The rest then falls as any loss does."""
    first, second, third = points[:_FEW]
    interval = (third.step or 0) - (second.step or 0)
    low, high = _MISCOUNT
    if low <= first.value * interval / max(second.value, third.value) <= high:
        return True
    return median(values_of(points[-_WINDOW:])) * _FALL_AFTER_A_MISCOUNT < min(second.value, third.value)


def _high_stretch(points: list[Point], limit: float) -> list[Point]:
    """The points that the curve ends in, from the first that is above the limit."""
    start, above = len(points), 0
    for at in reversed(range(len(points))):
        if start - at > DIPS + 1:
            break
        if points[at].value > limit:
            start, above = at, above + 1
    stretch = points[start:]
    return stretch if above >= max(_LEAST_VALUES_FAR, _SHARE_ABOVE * len(stretch)) else []


def _is_relearning(high: list[Point], bar: Bar) -> bool:
    """As after a restart of the learning rate, or on a new task."""
    excess = [point.value - bar.base for point in high]
    third = len(excess) // 3
    first, middle, last = median(excess[:third]), median(excess[third:-third]), median(excess[-third:])
    return last < max(_NEARLY * first, _CLEAR_FALL * middle)


def _falls_steadily(high: list[Point], points: list[Point]) -> bool:
    """As a running mean does after one bad batch. A fall that has had its time, and has levelled off, is over."""
    values = values_of(high)
    latest = values[1:][-_STEADY_FALLS:]
    if latest[-1] == latest[0] or any(after > before for before, after in pairwise(latest)):
        return False
    has_levelled = values[-1] > _CLEAR_FALL * values[len(values) // 2]
    return not has_levelled or share(high, points) < _TIME_TO_FALL


def _was_often_there(before: list[float], high: list[Point], bar: Bar) -> bool:
    """Small batches, cycles and tasks take a loss up and down again."""
    since_it_fell = list(dropwhile(lambda value: value > bar.limit * _NEARLY, before))
    level = median(values_of(high))
    return sum(value >= _NEARLY * level for value in since_it_fell) > max(DIPS - 1, _OFTEN * len(since_it_fell))


def _creeps_up(points: list[Point]) -> bool:
    """Under a curriculum, or a weight that is warmed up, a loss begins near 0 and climbs without a jump."""
    values = values_of(points)
    if max(values) >= _SMALL_LOSS or min(levels(values, _WINDOW)) * _FAR < values[0]:
        return False
    opened = max(_FEW, len(beginning(points, 1 / 4)))
    has_jumped = any(after > _FAR * before for before, after in pairwise(values[opened - 1 :]))
    return not has_jumped and max(values[:opened]) < _CLEAR_FALL * max(values[-_FEW:])
