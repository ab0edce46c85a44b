"""Numbers, sizes and durations, as people type and read them.

A parser raises ValueError with the likely mend.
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


def parse_number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError("write a number with a decimal point, such as 2.0 or 3e-4")
    return value


def parse_count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,15}", text):
        raise ValueError("write a whole number" + (f", or a list: [{text[:30]}]" if "," in text else ""))
    return int(text)


def parse_share(text: str) -> float:
    """Read `95%` or `0.95` as a fraction."""
    match = re.fullmatch(rf"{_DECIMAL}\s*(%?)", text)
    if match and not match[2] and (float(match[1]) > 1 or match[1] == "1"):
        raise ValueError(f"it has no unit: write {text}%")
    if not match or not 0 < (share := float(match[1]) / (100 if match[2] else 1)) <= 1:
        raise ValueError("write a share above 0% and up to 100%, such as 95%")
    return share


def parse_size(text: str) -> int:
    """Read `10GB` (powers of 1,000) or `10 GiB` (powers of 1,024) as bytes."""
    match = re.fullmatch(rf"{_DECIMAL}\s*(?:([kmgt])(i?)b?|(b))?", text.lower())
    if not match or len(text) > 30:
        raise ValueError("write a size, such as 10GB or 512MiB")
    if not match[2] and not match[4] and float(match[1]):
        raise ValueError(f"it has no unit: write {text}GB or {text}MB")
    power = " kmgt".index(match[2] or " ")
    return round(float(match[1]) * math.pow(1024 if match[3] else 1000, power))


def parse_duration(text: str) -> float:
    """Read `90s`, `1h30m` or `15 minutes` as seconds."""
    if re.fullmatch(_DECIMAL, text):
        raise ValueError(f"it has no unit: write {text}m for minutes or {text}s for seconds")
    part = rf"{_DECIMAL}\s*([a-z]+)\s*"
    parts = re.findall(part, text.lower()) if len(text) < 50 else []
    if not parts or re.sub(part, "", text.lower()) or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError("write a duration, such as 90s, 15m or 1h30m")
    if not (seconds := sum(float(amount) * _SECONDS[unit] for amount, unit in parts)):
        raise ValueError("write a duration above zero")
    return seconds


def size(count: float) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.0f} MiB"


def duration(seconds: float) -> str:
    """The two largest units: `2h 14m`."""
    minutes, second = divmod(max(0, round(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    parts = [(days, "d"), (hour, "h"), (minute, "m"), (second, "s")]
    while len(parts) > 1 and not parts[0][0]:
        del parts[0]
    return " ".join(f"{amount}{unit}" for amount, unit in parts[:2] if amount) or "0s"


def number(value: float | str) -> str:
    value = float(value)
    if math.isnan(value):
        return "NaN"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def place(step: int | None, total: int | None = None, epoch: float | None = None, epochs: int | None = None) -> str:
    """Where a run stands: `epoch 3 of 6, step 22 of 40`. Empty if that is not known."""
    counters = (("epoch", epoch, epochs), ("step", step, total))
    return ", ".join(
        f"{name} {count:,.10g}" + (f" of {end:,}" if end else "") for name, count, end in counters if count is not None
    )
