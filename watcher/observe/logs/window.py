"""Makes a log of output that is seen through a sliding window: a pane of tmux or screen.

A window has no offsets. Its top is lost as it fills, and its last lines may be drawn again. So each check finds the
place where the last one stopped, and adds what follows to a transcript, whose offsets never change:

    seen = seen_before(kept, lines)
    output = extended(name, kept, lines, lines[seen or 0 :], modified, secrets)
"""

import zlib
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from watcher.model.runner import Output, Transcript
from watcher.support.redact import redact

_KEPT_BYTES = 32 * 1024
_MARKED_LINES = 64
_MOST_REDRAWN = 24  # lines
_LINES_TO_BE_SURE = 3
_MARK_BITS = 0xFFFF  # so few say nothing about a line that somebody typed


def seen_before(kept: Transcript, lines: Sequence[str]) -> int | None:
    """How many of the window's lines the last check saw as they are now. None if its place cannot be found."""
    marks = [_mark(line) for line in lines[: kept.marks_at + len(kept.marks)]]
    longest, seen = 0, None
    for place in range(kept.marks_at, -len(kept.marks), -1):  # text only moves up, and the least move is likeliest
        expected, top = kept.marks[max(0, -place) :], max(0, place)
        same = _common_length(expected, marks[top : top + len(expected)])
        is_sure = same >= _LINES_TO_BE_SURE or place == kept.marks_at
        if same > longest and is_sure and len(expected) - same <= _MOST_REDRAWN:
            longest, seen = same, top + same
    return seen


def extended(
    name: str, kept: Transcript, lines: Sequence[str], new: Sequence[str], modified: float, secrets: Iterable[str]
) -> Output:
    """The transcript with the `new` lines added. `lines` are the whole window, last written at `modified`."""
    output = with_text(kept, redact("".join(f"{line}\n" for line in new), secrets), modified)
    marks = tuple(map(_mark, lines[-_MARKED_LINES:]))
    transcript = replace(output.transcript or kept, marks=marks, marks_at=len(lines) - len(marks))
    return replace(output, name=name, transcript=transcript)


def with_text(kept: Transcript, masked: str, modified: float) -> Output:
    """This check reads all of the text, and its end is kept for the next."""
    text = (kept.text + masked).encode()
    dropped = text.find(b"\n", len(text) - _KEPT_BYTES) + 1 if len(text) > _KEPT_BYTES else 0
    transcript = replace(kept, text=text[dropped:].decode(), start=kept.start + dropped, modified=modified)
    return Output(kept.source, text, modified, kept.start, transcript)


def unchanged(name: str, kept: Transcript) -> Output:
    """For a window that can no longer be seen."""
    return Output(name, kept.text.encode(), kept.modified, kept.start, kept)


def _mark(line: str) -> int:
    """Spaces come and go where a terminal wraps a line anew."""
    return zlib.crc32(line.replace(" ", "").encode(errors="replace")) & _MARK_BITS


def _common_length(one: Sequence[int], other: Sequence[int]) -> int:
    for index, (first, second) in enumerate(zip(one, other, strict=False)):
        if first != second:
            return index
    return min(len(one), len(other))
