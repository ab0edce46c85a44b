"""How fast a run goes, and how long it has left, by the log's own clock."""

import re
from contextlib import suppress
from itertools import pairwise

from msgspec import Struct

from watcher.observe.logs.numbers import clock
from watcher.observe.logs.numbers.numerals import MULTIPLES
from watcher.observe.logs.numbers.scale import RunScale, lower_median
from watcher.observe.logs.numbers.timeline import ProgressLine
from watcher.support import units
from watcher.support.timing import Mark, latest_change

_SPAN = r"(?:(?P<days>\d+) days?, )?(?P<clock>(?:\d+:)?\d+:\d\d)"  # 04:56, or 2 days, 1:04:56
_BAR_ELAPSED = rf"\[{_SPAN}[<,]"  # [01:23<04:56, 2.0it/s]
_TIME_LEFT = rf"(?i)(?:<|\beta:? *){_SPAN}"  # [01:23<04:56, 2.0it/s], or eta: 0:04:56
_TIME_LEFT_IN_UNITS = r"(?i)\beta\W+((?:\d{1,4} ?[dhms] ?){1,4})\b"  # ETA: 1h 5m
_RATE = r"(?<![\d.])(?P<rate>\d{1,9}(?:\.\d+)?)"
_TIME_PER_STEP = rf"{_RATE} ?(?P<milli>m?)s(?:ec)? ?/ ?(?:it|step|batch|epoch)"  # 6.50s/it, or 500ms/step
_STEPS_PER_SECOND = rf"{_RATE} ?(?P<multiple>[kM]?)(?:it|steps?|batch|epoch)/s"  # 120it/s, or 1.20kit/s
_MILLISECONDS_PER_STEP = rf"(?:per iteration \(ms\):|ms/batch) *{_RATE}"  # elapsed time per iteration (ms): 512.3
_MOST_DIGITS = 9  # in one part of a span
_MILLISECONDS = 1000  # in a second

_WARM_UP_DIVISOR = 3  # the first third of the lines is left out
_FEWEST_LINES = 6  # so that one jump of the clock is outnumbered
_ENOUGH_LINES = 12
_FEWEST_SECONDS = 2
_FEWEST_SECONDS_OF_A_BAR = 10
_SMALLEST_JUMP = 5  # seconds
_JITTER = 0.25  # the share by which a stretch may differ from the usual pace without a jump in it

_Placed = tuple[ProgressLine, float]  # a line, and how much of the run is done there


class _Stretch(Struct, frozen=True):
    """From one progress line to a later one."""

    seconds: float
    steps: float


def read_marks(lines: list[ProgressLine], scale: RunScale) -> list[Mark]:
    """The last mark is at the last line. What could not be timed is left out, along with its steps."""
    placed = _distinct_places(lines, scale)
    if not placed:
        return []
    marks = [Mark(0, placed[-1][1])]
    for earlier, later in reversed(list(pairwise(placed))):
        if stretch := _timed(earlier, later, scale):
            marks.append(Mark(marks[-1].seconds - stretch.seconds, marks[-1].done - stretch.steps))
    return marks[::-1]


def _timed(earlier: _Placed, later: _Placed, scale: RunScale) -> _Stretch | None:
    """By the log's clock, or else by the pace that the later line prints."""
    (before, done_before), (line, done) = earlier, later
    seconds, steps = _seconds_between(before, line, scale), done - done_before
    if seconds is not None:
        return _Stretch(seconds, steps)
    if not scale.in_steps:
        return None
    if (elapsed := _bar_elapsed(line)) is not None and scale.per_epoch:
        return _within_epoch(before, line, elapsed)
    pace = _printed_pace(line.entry.text)
    return _Stretch(pace * steps, steps) if pace else None


def _within_epoch(before: ProgressLine, line: ProgressLine, elapsed: float) -> _Stretch:
    """Each epoch's bar has a clock of its own."""
    if before.epoch != line.epoch:
        return _Stretch(elapsed, line.step or 0)
    return _Stretch(elapsed - (_bar_elapsed(before) or 0), (line.step or 0) - (before.step or 0))


def read_pace(lines: list[ProgressLine], scale: RunScale, marks: list[Mark]) -> float | None:
    """The seconds for one unit of the scale. A printed rate comes second, since it jumps after each evaluation."""
    if change := latest_change(marks):
        recent = [line for line in lines if (scale.done(line) or 0) >= change.since.start.done]
        return _measured_pace(recent, scale) or change.recent
    pace = _measured_pace(lines, scale)
    last = lines[-1]
    rate_has_the_same_unit = scale.in_steps or last.step is None
    if pace is None and rate_has_the_same_unit:
        return _printed_pace(last.entry.text)
    return pace


def seconds_left(last: ProgressLine, scale: RunScale, pace: float | None) -> float | None:
    done = scale.done(last)
    if pace and scale.length and done is not None:
        return max(0.0, scale.length - done) * pace
    if scale.per_epoch:
        return None  # the line gives only the time left in this epoch
    return _printed_seconds_left(last.entry.text)


def seconds_elapsed(lines: list[ProgressLine], scale: RunScale) -> float | None:
    first, last = lines[0], lines[-1]
    seconds = _seconds_between(first, last, scale)
    if seconds is None or seconds < 0:
        return None
    if last.entry.bar:
        return _bar_elapsed(last)
    return seconds


def _measured_pace(lines: list[ProgressLine], scale: RunScale) -> float | None:
    stretches = _without_jumps(_stretches(_after_warm_up(lines), scale))
    seconds = sum(stretch.seconds for stretch in stretches)
    steps = sum(stretch.steps for stretch in stretches)
    fewest_seconds = _FEWEST_SECONDS_OF_A_BAR if lines[-1].entry.bar else _FEWEST_SECONDS
    if seconds < fewest_seconds or not steps:
        return None
    return seconds / steps


def _after_warm_up(lines: list[ProgressLine]) -> list[ProgressLine]:
    warm_up = (len(lines) - 1) // _WARM_UP_DIVISOR
    to_spare = max(0, len(lines) - _FEWEST_LINES)
    return lines[min(warm_up, to_spare) :]


def _stretches(lines: list[ProgressLine], scale: RunScale) -> list[_Stretch]:
    stretches = []
    for (earlier, done_earlier), (later, done_later) in pairwise(_thinned(_distinct_places(lines, scale))):
        seconds = _seconds_between(earlier, later, scale)
        if seconds is not None:
            stretches.append(_Stretch(seconds, done_later - done_earlier))
    return stretches


def _distinct_places(lines: list[ProgressLine], scale: RunScale) -> list[_Placed]:
    """Of lines that repeat a step, only the first: a bar is redrawn, and each rank prints it."""
    placed = []
    previous = None
    for line in lines:
        done = scale.done(line)
        if done is not None and done != previous:
            placed.append((line, done))
            previous = done
    return placed


def _thinned(placed: list[_Placed]) -> list[_Placed]:
    """Evenly, and with the last one kept."""
    stride = max(1, len(placed) // _ENOUGH_LINES)
    first = (len(placed) - 1) % stride
    return placed[first::stride]


def _without_jumps(stretches: list[_Stretch]) -> list[_Stretch]:
    """Without those in which the clock was set, or the machine slept.

    Only the worst on each side is left out. Pauses that recur, such as evaluations, are part of the pace.
    """
    kept = [stretch for stretch in stretches if stretch.seconds >= 0 and stretch.steps >= 0]
    paces = [stretch.seconds / stretch.steps for stretch in kept if stretch.steps]
    if len(paces) <= 1:
        return kept
    usual = lower_median(paces)
    kept.sort(key=lambda stretch: stretch.seconds - usual * stretch.steps)
    if _is_jump(kept[-1], usual):
        kept.pop()
    if _is_jump(kept[0], usual):
        kept.pop(0)
    return kept


def _is_jump(stretch: _Stretch, usual_pace: float) -> bool:
    expected = usual_pace * stretch.steps
    return abs(stretch.seconds - expected) > max(_SMALLEST_JUMP, _JITTER * expected)


def _seconds_between(earlier: ProgressLine, later: ProgressLine, scale: RunScale) -> float | None:
    """By a bar's elapsed time, or by the lines' time stamps."""
    if earlier.entry.bar or later.entry.bar:
        return _bar_seconds_between(earlier, later, scale)
    before, after = clock.read_stamp(earlier.entry.text), clock.read_stamp(later.entry.text)
    if not before or not after:
        return None
    return clock.seconds_between(before, after)


def _bar_seconds_between(earlier: ProgressLine, later: ProgressLine, scale: RunScale) -> float | None:
    if scale.per_epoch:
        return None  # each epoch's bar has a clock of its own
    start, end = _bar_elapsed(earlier), _bar_elapsed(later)
    if start is None or end is None:
        return None
    return end - start


def _bar_elapsed(line: ProgressLine) -> float | None:
    if span := re.search(_BAR_ELAPSED, line.entry.text):
        return _seconds_of(span)
    return None


def _printed_pace(text: str) -> float | None:
    if found := re.search(_TIME_PER_STEP, text):
        if found["milli"]:
            return float(found["rate"]) / _MILLISECONDS
        return float(found["rate"])
    if (found := re.search(_STEPS_PER_SECOND, text)) and float(found["rate"]):
        return 1 / (float(found["rate"]) * MULTIPLES[found["multiple"]])
    if found := re.search(_MILLISECONDS_PER_STEP, text):
        return float(found["rate"]) / _MILLISECONDS
    return None


def _printed_seconds_left(text: str) -> float | None:
    if "<" not in text and "eta" not in text.lower():
        return None
    if span := re.search(_TIME_LEFT, text):
        return _seconds_of(span)
    if duration := re.search(_TIME_LEFT_IN_UNITS, text):
        with suppress(ValueError):
            return units.parse_duration(duration[1].strip())
    return None


def _seconds_of(span: re.Match[str]) -> float:
    seconds = 0.0
    for part in span["clock"].split(":"):
        seconds = seconds * 60 + float(part[:_MOST_DIGITS])
    days = span["days"] or "0"
    return float(days[:_MOST_DIGITS]) * clock.SECONDS_PER_DAY + seconds
