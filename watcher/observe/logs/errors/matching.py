"""Matches text against the catalogue of causes."""

import re
from collections.abc import Sequence
from functools import lru_cache

from watcher.model.causes import ANY_TEXT, EXCEPTION, Cause
from watcher.model.causes.catalogue import CAUSES

_ALONE = tuple(cause for cause in CAUSES if cause.alone)
_REMEMBERED_LINES = 4096
_STARTS_ALONE = {fragment.partition(ANY_TEXT)[0] for cause in _ALONE for fragment in cause.fragments}


def identify(lines: Sequence[str], frames: Sequence[str] = (), alone: bool = False) -> tuple[Cause, str]:
    """The first cause in the catalogue that one of the lines shows, and that line.

    With `alone`, the lines are not part of any exception.
    """
    lowered = {line: f"\n{line.strip().lower()}\n" for line in lines}
    message = "".join(lowered.values())
    if alone and not any(start in message for start in _STARTS_ALONE):
        return EXCEPTION, ""  # as for nearly every line
    traceback = "\n".join(frames).lower() + message
    for cause in _ALONE if alone else CAUSES:
        if _is_within(cause, traceback) and (line := _line_that_shows(cause, lowered, message)):
            return cause, line
    return EXCEPTION, ""


def _is_within(cause: Cause, traceback: str) -> bool:
    return not cause.within or any(word in traceback for word in cause.within)


@lru_cache(maxsize=_REMEMBERED_LINES)
def cause_of_lone_line(line: str) -> Cause:
    """Each run of a sweep prints the same lines, and the text between two runs is read more than once."""
    return identify([line], alone=True)[0]


def _line_that_shows(cause: Cause, lowered: dict[str, str], message: str) -> str | None:
    """The earlier a fragment is listed, the better its line shows the cause."""
    for fragment in cause.fragments:
        parts = fragment.split(ANY_TEXT)
        if parts[0] not in message:
            continue
        for line, text in lowered.items():
            if _holds_in_order(text, parts) and _qualifies(text, cause):
                return line
    return None


def _qualifies(text: str, cause: Cause) -> bool:
    return not any(word in text for word in cause.unless) and bool(re.search(cause.pattern, text))


def _holds_in_order(text: str, parts: list[str]) -> bool:
    at = 0
    for part in parts:
        if (at := text.find(part, at)) < 0:
            return False
        at += len(part)
    return True
