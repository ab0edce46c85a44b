"""Time stamps as engines write them. `fromisoformat` takes neither a Z nor nanoseconds before Python 3.11."""

import re
from datetime import datetime

# 2026-12-25T11:30:50.640073783Z, or 2026-12-25T12:30:50+01:00
STAMP = r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(\.\d{1,9})?(Z|[+-]\d\d:\d\d)"


def parse_stamp(text: object) -> float | None:
    """The Unix time. None for anything else, and for the year 1, which stands for "never"."""
    match = re.fullmatch(STAMP, text) if isinstance(text, str) else None
    if not match:
        return None
    try:
        seconds = datetime.fromisoformat(match[1] + match[3].replace("Z", "+00:00")).timestamp()
    except ValueError:
        return None
    return seconds + float(match[2] or 0) if seconds > 0 else None
