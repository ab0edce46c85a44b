"""The time stamps of a log's lines."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import lru_cache

from msgspec import Struct

SECONDS_PER_DAY = 86400

# 2026-12-31 23:59:59, 12/31/2026 23:59:59, [12/31/26 23:59:59], 12/31 23:59:59 and I1231 23:59:59
_STAMP = (
    r"(?<!\d)(?P<day>(?:\d{4}[-/])?\d\d[-/]?\d\d|\d\d[-/.]\d\d[-/.]\d\d(?:\d\d)?)"
    r"[ T_]+(?P<hour>\d\d):(?P<minute>\d\d):(?P<second>\d\d)"
)
_STAMP_CUE = re.compile(r":\d\d:\d\d(?<=[ T_].{8})")  # quick to look for, and not in a bar's [10:14:20<16:47:20]
_STAMP_WITHIN = 80  # characters from the start of the line
_CENTURY = 2000
# The years of two stamps that give none: within a common year, within a leap year, and across New Year.
_POSSIBLE_YEARS = ((2001, 2001), (2004, 2004), (2001, 2002))


class Stamp(Struct, frozen=True):
    day: str  # as the log prints it
    seconds: int  # since midnight


class _Date(Struct, frozen=True):
    """One way to read a printed date. It need not exist."""

    year: int | None
    month: int
    day: int

    def in_year(self, year: int) -> date:
        return date(year, self.month, self.day)


@lru_cache(maxsize=2)  # the pace compares each line with the one before it and the one after it
def read_stamp(text: str) -> Stamp | None:
    found = _find_stamp(text[:_STAMP_WITHIN])
    if not found:
        return None
    return Stamp(found["day"], int(found["hour"]) * 3600 + int(found["minute"]) * 60 + int(found["second"]))


def _find_stamp(text: str) -> re.Match[str] | None:
    if not _STAMP_CUE.search(text):
        return None
    return re.search(_STAMP, text)


def seconds_between(earlier: Stamp, later: Stamp) -> int | None:
    """Where the dates can be read in several ways, the way that puts them closest together counts."""
    seconds = later.seconds - earlier.seconds
    if earlier.day == later.day:
        return seconds
    days = min(_days_between(earlier.day, later.day), key=abs, default=None)
    if days is None:
        return None
    return days * SECONDS_PER_DAY + seconds


def _days_between(earlier: str, later: str) -> Iterator[int]:
    for before, after in zip(_readings(earlier), _readings(later), strict=False):
        for year_before, year_after in _years(before, after):
            with suppress(ValueError):  # there is no such date, so this reading is wrong
                yield (after.in_year(year_after) - before.in_year(year_before)).days


def _years(before: _Date, after: _Date) -> tuple[tuple[int, int], ...]:
    if before.year is None or after.year is None:
        return _POSSIBLE_YEARS
    return ((before.year, after.year),)


def _readings(day: str) -> list[_Date]:
    """All that a date could mean: with the month first, with the day first, and with the year first."""
    if re.match(r"\d{4}[-/]", day):  # 2026-12-31
        return [_Date(int(day[:4]), int(day[5:7]), int(day[-2:]))]
    first, second, *rest = map(int, re.findall(r"\d\d", day))
    if not rest:  # 12/31
        return [_Date(None, first, second), _Date(None, second, first)]
    last = rest[-1]  # the 26 of 12/31/26, or of 12/31/2026
    year = _CENTURY + last
    return [_Date(year, first, second), _Date(year, second, first), _Date(_CENTURY + first, second, last)]
