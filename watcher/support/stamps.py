"""Time stamps as engines write them. `fromisoformat` takes neither a Z nor nanoseconds before Python 3.11."""

import re
from datetime import datetime
from functools import lru_cache

# 2026-12-25T11:30:50.640073783Z, or 2026-12-25T12:30:50+01:00
STAMP = r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(\.\d{1,9})?(Z|[+-]\d\d:\d\d)"

_WHOLE_STAMP = re.compile(STAMP)
_SECONDS_REMEMBERED = 1024  # a log has many lines in each


def parse_stamp(text: object) -> float | None:
    """The Unix time. None for anything else, and for the year 1, which stands for "never"."""
    match = _WHOLE_STAMP.fullmatch(text) if isinstance(text, str) else None
    if not match:
        return None
    clock, fraction, zone = match.groups()
    seconds = _whole_seconds(clock, zone)
    return seconds + float(fraction or 0) if seconds > 0 else None


@lru_cache(maxsize=_SECONDS_REMEMBERED)
def _whole_seconds(clock: str, zone: str) -> float:
    try:
        return datetime.fromisoformat(clock + zone.replace("Z", "+00:00")).timestamp()
    except ValueError:
        return 0
