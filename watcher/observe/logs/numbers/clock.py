"""The time stamps of a log's lines."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone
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
_AFTER_STAMP = (
    r"(?P<fraction>\.\d{1,9}|,\d{3}(?!\d))?"  # 23:59:59.25 or 23:59:59,250
    r"(?: ?(?P<half>[AP]M)\b)?"  # 11:59:59 PM
    r"(?: ?(?P<zone>Z|UTC|GMT|[ECMP][SD]T|[CEW]ES?T|[BIJK]ST|AE[SD]T)\b)?"  # 23:59:59Z or 23:59:59 CET
    r"(?: ?(?P<sign>[-+])(?P<hours>[01]\d):?(?P<minutes>00|30|45)(?![\w.]))?"  # 23:59:59+01:00 or 23:59:59 -0500
)
_UTC_NAMES = ("Z", "UTC", "GMT")
_FORECAST = r"(?i)(?<![a-z])(?:eta|ends?|finish|finishes|done|until)(?:[ _](?:at|time))?\W*$"  # ETA: 2026-12-31 ...
_LONGEST_FORECAST_KEY = 20  # characters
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


def unix_time(text: str) -> float | None:
    """When the line was written, if its first stamp leaves no doubt. One with no zone is in local time."""
    stamp = _find_stamp(text)
    if not stamp or not (day := _only_date(stamp["day"])) or _is_forecast(text[: stamp.start()]):
        return None
    suffix = re.match(_AFTER_STAMP, text[stamp.end() :])
    if not suffix or suffix["zone"] not in (None, *_UTC_NAMES, *time.tzname):
        return None  # the same letters stand for different zones around the world
    hour = _hour_of_24(int(stamp["hour"]), suffix["half"])
    try:
        moment = datetime(day.year, day.month, day.day, hour, int(stamp["minute"]), int(stamp["second"]))
        return moment.replace(tzinfo=_zone(suffix)).timestamp() + _fraction(suffix)
    except (ValueError, OverflowError, OSError):  # 25:61:00, or the year 1
        return None


@lru_cache(maxsize=16)
def _only_date(day: str) -> date | None:
    """None for a date with no year, and for 03/04/2026, which may be in March or in April."""
    readings = _readings(day)
    if re.search(r"[-/.]\d\d[-/.]\d{4}$", day):  # 31/12/2026 or 31.12.2026
        month_first, day_first, _ = readings
        readings = [day_first] if "." in day else [month_first, day_first]
    dates = set()
    for reading in readings:
        if reading.year is not None:
            with suppress(ValueError):
                dates.add(reading.in_year(reading.year))
    if len(dates) != 1:
        return None
    return dates.pop()


def _is_forecast(before_stamp: str) -> bool:
    key = before_stamp[-_LONGEST_FORECAST_KEY:]
    return any(map(str.isalpha, key)) and bool(re.search(_FORECAST, key))


def _hour_of_24(hour: int, half: str | None) -> int:
    if half == "AM":
        return hour % 12
    if half == "PM":
        return hour % 12 + 12
    return hour


def _zone(suffix: re.Match[str]) -> timezone | None:
    """None stands for local time."""
    if suffix["sign"]:
        offset = timedelta(hours=int(suffix["hours"]), minutes=int(suffix["minutes"]))
        return timezone(-offset if suffix["sign"] == "-" else offset)
    if suffix["zone"] in _UTC_NAMES:
        return timezone.utc
    return None


def _fraction(suffix: re.Match[str]) -> float:
    return float((suffix["fraction"] or "0").replace(",", "."))
