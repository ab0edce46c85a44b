"""Tells a loss that has diverged from one that rises for a while, as after a restart or a bad batch. Pure."""

import math
from itertools import dropwhile, pairwise

from msgspec import Struct

from watcher.judge.curves import beginning, levels, noise, share, values_of
from watcher.judge.points import median, trailing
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

# An explosion is so far beyond anything before it that a few values are enough, however long the run.
_TIMES_FOR_AN_EXPLOSION = 100  # the usual loss or 1, whichever is more: a new stage may take a tiny loss to about 1
_TIMES_BELOW_ZERO = 1000
_LATEST = 24  # values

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
    telling = [point for point in points if point.value]  # 0 is a placeholder, or a batch without labels
    if len(telling) < _WINDOW:
        return []
    values = values_of(telling)
    for_any_loss = Bar(values[0], _TIMES_FOR_ANY_LOSS * max(1, *map(abs, values[:_FEW])))
    if not should_fall:
        return [for_any_loss]
    if min(values) < 0:
        return [*_beyond_the_start(values), for_any_loss]
    usual_ratio = _usual_ratio(values)
    swing = usual_ratio**_NOISES
    found = [_above_the_best(telling, swing)]
    if not _is_miscounted(telling):
        found.append(Bar(values[0], values[0] * max(_TIMES_THE_FIRST_VALUE, swing * usual_ratio**2)))
    return sorted(found, key=lambda bar: bar.limit)


def explosion(points: list[Point], should_fall: bool, is_language_model: bool) -> tuple[Bar, Point] | None:
    """What the loss has left far behind, and the point at which it did. In a game, it may rise far and be well."""
    telling = [point for point in points if point.value]
    if len(telling) < _WINDOW:
        return None
    times = _TIMES_FOR_AN_EXPLOSION if should_fall or is_language_model else _TIMES_FOR_ANY_LOSS
    limit = times * max(1, _usual_size(values_of(telling)))
    high = trailing(telling, lambda point: point.value > limit)
    before = values_of(telling[: -len(high)])
    if len(high) < _FEW or high[-1] is not points[-1]:
        return None
    bar = Bar(median(before[-_WINDOW:]), limit)
    return None if _is_explained(points, before, high, bar) else (bar, high[0])


def runaway_below_zero(points: list[Point]) -> Point | None:
    """The first value under 0 of a loss that falls without bound, as a cross-entropy does on labels out of range."""
    negative = trailing(points, lambda point: point.value < 0)
    if len(negative) < _WINDOW:
        return None
    limit = -max(_TIMES_FOR_ANY_LOSS, _TIMES_BELOW_ZERO * median(map(abs, values_of(points[:_FEW]))))
    return negative[0] if max(values_of(points[-_FEW:])) < limit else None


def _usual_size(values: list[float]) -> float:
    """At the start, or before the latest values if the loss was larger there."""
    sizes = [abs(value) for value in values]
    return max(median(sizes[:_FEW]), median(sizes[:-_LATEST] or [0.0]))


def _usual_ratio(values: list[float]) -> float:
    """From one value to the next. A steady climb is no noise."""
    changes = [math.log(after) - math.log(before) for before, after in pairwise(values)]
    climb = max(0, median(changes))
    usual = min(median(map(abs, changes)), median(abs(change - climb) for change in changes))
    return math.exp(min(usual, math.log(_TIMES_FOR_ANY_LOSS)))


def _beyond_the_start(values: list[float]) -> list[Bar]:
    """For a loss that can be negative: it has lost all that it gained, and as much again."""
    start, best = median(values[:_FEW]), min(levels(values, _WINDOW))
    gain = start - best
    return [Bar(best, start + gain)] if gain > _NOISES * noise(values) else []


def lasting_rise(points: list[Point], bar: Bar) -> Point | None:
    """The point at which it began."""
    high = _high_stretch(points, bar.limit)
    before = [point.value for point in points[: -len(high)] if point.value]
    if not high or not before:
        return None
    if not _has_lasted(high, points, bar, start=median(before[:_FEW])):
        return None
    return None if _is_explained(points, before, high, bar) else high[0]


def _is_explained(points: list[Point], before: list[float], high: list[Point], bar: Bar) -> bool:
    return _falls_steadily(high, points) or _was_often_there(before, high, bar) or _creeps_up(points)


def _has_lasted(high: list[Point], points: list[Point], bar: Bar, start: float) -> bool:
    length = len(high) * share(high, points)
    if median(values_of(high[-_FEW:])) > _FAR * max(bar.base, start):
        return length >= _LASTING_FAR
    is_past_its_start = min(values_of(high[-_FEW:])) > start
    return length >= _LASTING and (len(high) >= _LEAST_VALUES or is_past_its_start) and not _is_relearning(high, bar)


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
    """Small batches, cycles and tasks take a loss up and down again. The way up to where it is now does not count."""
    nearly_there = _NEARLY * median(values_of(high))
    since_it_fell = list(dropwhile(lambda value: value > bar.limit * _NEARLY, before))
    visits = [value >= nearly_there for value in reversed(since_it_fell)]
    earlier_visits = sum(dropwhile(bool, visits))
    return earlier_visits > max(DIPS - 1, _OFTEN * len(visits))


def _creeps_up(points: list[Point]) -> bool:
    """Under a curriculum, or a weight that is warmed up, a loss begins near 0 and climbs without a jump."""
    values = values_of(points)
    if max(values) >= _SMALL_LOSS or min(levels(values, _WINDOW)) * _FAR < values[0]:
        return False
    opened = max(_FEW, len(beginning(points, 1 / 4)))
    has_jumped = any(after > _FAR * before for before, after in pairwise(values[opened - 1 :]))
    return not has_jumped and max(values[:opened]) < _CLEAR_FALL * max(values[-_FEW:])
