"""The time between two lines of a log, by the log's own clock, and the pace that follows from it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import lru_cache

from msgspec import Struct

# 2026-12-31 23:59:59, 12/31/2026 23:59:59, [12/31/26 23:59:59], 12/31 23:59:59 and I1231 23:59:59
_STAMP = r"(?<!\d)((?:\d{4}[-/])?\d\d[-/]?\d\d|\d\d[-/.]\d\d[-/.]\d\d(?:\d\d)?)[ T_]+(\d\d):(\d\d):(\d\d)"
_STAMP_WITHIN = 80
_DAY = 86400
# For stamps with no year: within a common year, within a leap year, and across New Year.
_POSSIBLE_YEARS = ((2001, 2001), (2004, 2004), (2001, 2002))
_SMALLEST_JUMP = 5  # seconds
_JITTER = 0.25  # the share by which a stretch may differ from the usual pace without a jump in it


class Stamp(Struct, frozen=True):
    day: str  # as the log prints it
    seconds: int  # since midnight


class Stretch(Struct, frozen=True):
    """From one progress line to a later one."""

    seconds: float
    steps: float


@lru_cache(maxsize=2)  # each line ends one stretch and begins the next
def read_stamp(text: str) -> Stamp | None:
    if not (found := re.search(_STAMP, text[:_STAMP_WITHIN])):
        return None
    hour, minute, second = map(int, found.groups()[1:])
    return Stamp(found[1], hour * 3600 + minute * 60 + second)


def seconds_between(earlier: Stamp, later: Stamp) -> int | None:
    """Where the dates can be read in several ways, the way that puts them closest together counts."""
    days = 0 if earlier.day == later.day else min(_days_between(earlier.day, later.day), key=abs, default=None)
    if days is None:
        return None
    return days * _DAY + later.seconds - earlier.seconds


def _days_between(earlier: str, later: str) -> Iterator[int]:
    for before, after in zip(_readings(earlier), _readings(later), strict=False):
        years = _POSSIBLE_YEARS if before[0] is None or after[0] is None else ((before[0], after[0]),)
        for first_year, last_year in years:
            with suppress(ValueError):  # there is no such date, so this reading is wrong
                yield (date(last_year, *after[1:]) - date(first_year, *before[1:])).days


def _readings(day: str) -> list[tuple[int | None, int, int]]:
    """Each year, month and day that a date could mean."""
    if re.match(r"\d{4}[-/]", day):
        return [(int(day[:4]), int(day[5:7]), int(day[-2:]))]
    first, second, *rest = map(int, re.findall(r"\d\d", day))
    if not rest:
        return [(None, first, second), (None, second, first)]
    year = 2000 + rest[-1]
    return [(year, first, second), (year, second, first), (2000 + first, second, rest[-1])]


def without_jumps(stretches: list[Stretch]) -> Stretch:
    """Their sum, without those in which the clock was set, or the machine slept.

    Only the worst on each side is left out. Pauses that recur, such as evaluations, are part of the pace.
    """
    kept = [stretch for stretch in stretches if stretch.seconds >= 0 and stretch.steps >= 0]
    paces = sorted(stretch.seconds / stretch.steps for stretch in kept if stretch.steps)
    if len(paces) > 1:
        usual = paces[(len(paces) - 1) // 2]
        kept.sort(key=lambda stretch: stretch.seconds - usual * stretch.steps)
        if _is_jump(kept[-1], usual):
            kept.pop()
        if _is_jump(kept[0], usual):
            kept.pop(0)
    return Stretch(sum(stretch.seconds for stretch in kept), sum(stretch.steps for stretch in kept))


def _is_jump(stretch: Stretch, usual_pace: float) -> bool:
    expected = usual_pace * stretch.steps
    return abs(stretch.seconds - expected) > max(_SMALLEST_JUMP, _JITTER * expected)
