"""Numbers, sizes and durations, as people type and read them.

A parser raises ValueError with the likely fix.
"""

import math
import re

_DECIMAL = r"(\d+(?:\.\d*)?|\.\d+)"
_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
_SHARE = rf"{_DECIMAL}\s*(%?)"  # 95% or 0.95
_SIZE = rf"{_DECIMAL}\s*(?:([kmgt])(i?)b?|(b))?"  # 10gb, 10 gib, 10g or 512b
_DURATION_PART = rf"{_DECIMAL}\s*([a-z]+)\s*"  # the 1h or the 30m of 1h30m
_POWERS = {"k": 1, "m": 2, "g": 3, "t": 4}
_MIB, _GIB = 2**20, 2**30
_LONGEST_SIZE = 30  # in characters, as are the next two
_LONGEST_DURATION = 49
_LONGEST_SHOWN_LIST = 30
_SHOWN_UNITS = 2
_GROUPED_FROM, _GROUPED_BELOW = 1e4, 1e9  # numbers that are shown as 12,345


def parse_number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError("write a number with a decimal point, such as 2.0 or 3e-4")
    return value


def parse_count(text: str) -> int:
    if re.fullmatch(r"[0-9]{1,15}", text):
        return int(text)
    if "," in text:
        raise ValueError(f"write a whole number, or a list: [{text[:_LONGEST_SHOWN_LIST]}]")
    raise ValueError("write a whole number")


def parse_share(text: str) -> float:
    """Read `95%` or `0.95` as a fraction."""
    if match := re.fullmatch(_SHARE, text):
        digits, percent_sign = match.groups()
        share = float(digits)
        if percent_sign:
            share /= 100
        elif share > 1 or digits == "1":
            raise ValueError(f"it has no unit: write {text}%")
        if 0 < share <= 1:
            return share
    raise ValueError("write a share above 0% and up to 100%, such as 95%")


def parse_size(text: str) -> int:
    """Read `10GB` (powers of 1,000) or `10 GiB` (powers of 1,024) as bytes."""
    match = re.fullmatch(_SIZE, text.lower())
    if not match or len(text) > _LONGEST_SIZE:
        raise ValueError("write a size, such as 10GB or 512MiB")
    digits, prefix, is_binary, is_bytes = match.groups()
    amount = float(digits)
    if prefix:
        base = 1024 if is_binary else 1000
        return round(amount * math.pow(base, _POWERS[prefix]))
    if amount and not is_bytes:
        raise ValueError(f"it has no unit: write {text}GB or {text}MB")
    return round(amount)


def parse_duration(text: str) -> float:
    """Read `90s`, `1h30m` or `15 minutes` as seconds."""
    if re.fullmatch(_DECIMAL, text):
        raise ValueError(f"it has no unit: write {text}m for minutes or {text}s for seconds")
    parts = _duration_parts(text)
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError("write a duration, such as 90s, 15m or 1h30m")
    seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in parts)
    if not seconds:
        raise ValueError("write a duration above zero")
    return seconds


def _duration_parts(text: str) -> list[tuple[str, str]]:
    """Each amount with its unit. Empty if the text holds anything else."""
    if len(text) > _LONGEST_DURATION or re.sub(_DURATION_PART, "", text.lower()):
        return []
    return re.findall(_DURATION_PART, text.lower())


def size(count: float) -> str:
    if count >= _GIB:
        return f"{count / _GIB:,.1f} GiB"
    return f"{count / _MIB:,.0f} MiB"


def duration(seconds: float) -> str:
    """The two largest units: `2h 14m`."""
    rest = max(0, round(seconds))
    parts: list[tuple[int, str]] = []
    for unit in ("d", "h", "m", "s"):
        amount, rest = divmod(rest, _SECONDS[unit])
        if amount or parts:
            parts.append((amount, unit))
    return " ".join(f"{amount}{unit}" for amount, unit in parts[:_SHOWN_UNITS] if amount) or "0s"


def number(value: float | str) -> str:
    value = float(value)
    if math.isnan(value):
        return "NaN"
    if _GROUPED_FROM <= abs(value) < _GROUPED_BELOW:
        return f"{value:,.0f}"
    return f"{value:.4g}"


def place(step: int | None, total: int | None = None, epoch: float | None = None, epochs: int | None = None) -> str:
    """Where a run stands: `epoch 3 of 6, step 22 of 40`. Empty if that is not known."""
    parts = []
    for name, count, end in (("epoch", epoch, epochs), ("step", step, total)):
        if count is not None:
            of_end = f" of {end:,}" if end else ""
            parts.append(f"{name} {count:,.10g}{of_end}")
    return ", ".join(parts)
