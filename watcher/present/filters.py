"""The filters that templates can use."""

import json
import re
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from watcher.support import units
from watcher.support.redact import clip

_LARGEST = 1e300
_NEARLY_DONE = 0.99
_GIB = 2**30
_LINE_WIDTH = 100


def clock(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().strftime("%b %d %H:%M %Z")


def wrap(text: str, indent: int, width: int = _LINE_WIDTH) -> str:
    import textwrap

    lines = textwrap.wrap(text, width - indent, break_long_words=False, break_on_hyphens=False)
    return ("\n" + " " * indent).join(lines)


def progress(known: Mapping[str, Any]) -> str:
    """`1,240 / 5,000 (25%), 6.5 s/step, 6h 47m left`. Any of the values may be unknown."""
    known = {name: _finite(value) for name, value in known.items()}
    share = "" if known["fraction"] is None else f"({percent(known['fraction'])})"
    place = f"{_place(known)} {share}".strip()
    left = f"{units.duration(known['eta_seconds'])} left" if known["eta_seconds"] else ""
    return ", ".join(part for part in (place, _pace(known["seconds_per_step"]), left) if part)


def _finite(value: float | None) -> float | None:
    return value if value is not None and abs(value) < _LARGEST else None


def _place(known: Mapping[str, Any]) -> str:
    step, total, epoch = known["step"], known["total"], known["epoch"]
    if step is not None and total:
        counts_whole_run = epoch is None or epoch != int(epoch) or known["fraction"] == step / total
        if counts_whole_run:
            return f"{step:,} / {total:,}"
    return units.place(step, total, epoch, known["epochs"])


def percent(fraction: float) -> str:
    if fraction >= _NEARLY_DONE:  # rounded down, so that a run which is not over never shows 100%
        return f"{int(fraction * 100)}%"
    return f"{int(fraction * 100 + 0.5)}%"


def _pace(seconds_per_step: float | None) -> str:
    if not seconds_per_step:
        return ""
    if seconds_per_step >= 1:
        return f"{seconds_per_step:.3g} s/step"
    return f"{1 / seconds_per_step:,.1f} steps/s"


def process(known: Mapping[str, Any], state: str) -> str:
    """`12345 exited with status 1 after 2h 14m`"""
    if state == "running":
        how, preposition = "running", "for"
    elif known["exit_code"] is None:
        how, preposition = "has ended", "after"
    else:
        how, preposition = f"exited with status {known['exit_code']}", "after"
    text = f"{known['pid'] or ''} {how}".strip()
    if known["seconds"]:
        text += f" {preposition} {units.duration(known['seconds'])}"
    return text


def allocation(details: Mapping[str, Any]) -> str:
    """`4821 RUNNING on n[1-2], limit 4h`, from any runner's details. Each of the keys may be missing."""
    text = " ".join(map(str, filter(None, (details.get("name") or details.get("id"), details.get("state")))))
    if details.get("nodes"):
        text += f" on {details['nodes']}"
    if details.get("limit_seconds"):
        text += f", limit {units.duration(details['limit_seconds'])}"
    return text.lstrip(", ")


def gpu(card: Mapping[str, Any]) -> str:
    """`RTX 2080 Ti, 0.3 of 11.0 GiB, 41 °C`"""
    parts = [(card["name"] or "not readable").removeprefix("NVIDIA ").removeprefix("GeForce ")]
    if card["total_bytes"] and card["used_bytes"] is not None:
        parts.append(f"{card['used_bytes'] / _GIB:.1f} of {card['total_bytes'] / _GIB:.1f} GiB")
    if card["utilization"] is not None:
        parts.append(f"{card['utilization']}% busy")
    if card["temperature"] is not None:
        parts.append(f"{card['temperature']} °C")
    return ", ".join(parts)


def markup(text: str) -> str:
    """The three entities that Slack and Telegram know."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def fence(text: str) -> str:
    """A zero-width space between backticks keeps them from closing the fence."""
    return "```\n" + re.sub("`(?=`)", "`\u200b", text) + "\n```"


def unmarkdown(text: str) -> str:
    """Escape what Markdown would read as formatting."""
    return re.sub(r"([\\`*_~|\[\]<>#])", r"\\\1", text)


def json_text(text: str) -> str:
    """A JSON string with no opening brace in it: apprise would take `{{app_id}}` for its own."""
    return json.dumps(text).replace("{", r"\u007b")


def label(text: str) -> str:
    """A Prometheus label's value."""
    text = text.encode(errors="replace").decode()  # a path need not be UTF-8, and the whole file must be
    return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")


_DEFINED_HERE = (clock, wrap, progress, process, allocation, gpu, markup, fence, unmarkdown, json_text, label)
FILTERS: dict[str, Callable[..., str]] = {
    function.__name__: function for function in (*_DEFINED_HERE, clip, units.size, units.duration, units.number)
}
