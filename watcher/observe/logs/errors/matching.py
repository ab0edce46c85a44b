"""Matches text against the catalogue of causes."""

from collections.abc import Sequence

from watcher.model.causes import CAUSES, EXCEPTION, Cause

_ALONE = tuple(cause for cause in CAUSES if cause.alone)


def identify(lines: Sequence[str], frames: Sequence[str] = (), alone: bool = False) -> tuple[Cause, str]:
    """The first cause in the catalogue that one of the lines shows, and that line.

    With `alone`, the lines are not part of any exception.
    """
    lowered = [f"\n{line.strip().lower()}\n" for line in lines]
    whole = "".join(lowered)
    context = "\n".join(frames).lower() + whole if frames else whole
    for cause in _ALONE if alone else CAUSES:
        for fragment in cause.fragments:
            parts = fragment.split("…")
            if parts[0] not in whole or (cause.within and not any(cue in context for cue in cause.within)):
                continue
            for line, text in zip(lines, lowered, strict=True):
                if _holds(text, parts) and not any(cue in text for cue in cause.unless):
                    return cause, line
    return EXCEPTION, ""


def _holds(text: str, parts: list[str]) -> bool:
    at = 0
    for part in parts:
        if (at := text.find(part, at)) < 0:
            return False
        at += len(part)
    return True
