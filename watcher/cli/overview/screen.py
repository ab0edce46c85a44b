"""Text for a screen of 80 columns, on which some characters take two and some take none."""

import os
import re
import sys
import unicodedata

from watcher.model.severity import Severity

WIDTH = 80

_COLOURS: dict[Severity, int] = {"ok": 32, "unknown": 35, "warning": 33, "critical": 31}
_ZERO_WIDTH = ("Mn", "Me", "Cf")
_AS_EMOJI = "\N{VARIATION SELECTOR-16}"  # makes the sign before it two columns wide


def width(text: str) -> int:
    return sum(map(_columns, text))


def _columns(character: str) -> int:
    if character != _AS_EMOJI and unicodedata.category(character) in _ZERO_WIDTH:
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def padded(text: str, columns: int) -> str:
    return text + " " * (columns - width(text))


def clipped(text: str, columns: int) -> str:
    """For text that has been masked."""
    if width(text) <= columns:
        return text
    return _head(text, columns - 1).rstrip() + "…"


def clipped_at_start(text: str, columns: int) -> str:
    """For a path that has been masked."""
    if width(text) <= columns:
        return text
    return "…" + _head(text[::-1], columns - 1)[::-1]


def _head(text: str, columns: int) -> str:
    for index, character in enumerate(text):
        columns -= _columns(character)
        if columns < 0:
            return text[:index]
    return text


def wrapped(line: str, indent: int) -> list[str]:
    """Breaks at spaces where it can. Each line after the first is indented."""
    rest, lines = line.expandtabs(4).rstrip(), []
    while width(rest) > WIDTH:
        head = _head(rest, WIDTH)
        next_word = re.match(r"\S*", rest[head.rfind(" ") + 1 :])
        fits_a_line = next_word and indent + width(next_word[0]) <= WIDTH
        if fits_a_line and rest[len(head)] != " " and head.rfind(" ") > indent:
            head = head[: head.rfind(" ")]
        lines.append(head.rstrip())
        rest = " " * indent + rest[len(head) :].lstrip()
    return [*lines, rest]


def coloured(text: str, severity: Severity) -> str:
    """Only on a terminal. https://no-color.org"""
    if not (sys.stdout and sys.stdout.isatty()) or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return f"\x1b[{_COLOURS[severity]}m{text}\x1b[0m"
