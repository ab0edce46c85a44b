"""Bytes to lines, as a terminal would have shown them."""

import re
from itertools import accumulate

LONGEST = 4096  # a longer line is read in pieces, so that no pattern ever meets much text at once

_ESCAPES = r"\x1b(?:\[[0-9;:?]*[ -/]?[@-~]|\][^\x07\x1b]{0,500}(?:\x07|\x1b\\)|\([A-Z]|[=>78M])"
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f\ufeff]+"
_BAR_END = re.compile(r"(?:/s|s/\w{2,8})(?:, [^\]]{0,500})?\](?= *[^\s\]])")
_PREFIX = (
    r"^(?:\[[\w ,]{0,12}\d\](?:<\w+>)?: ?|[\w.-]{0,30}\d(?:: | +\| )|\[pod/[\w/.-]+\] "
    r"|\d{4}-\d\d-\d\d[T ][\d:.,+]{8,24}Z? )"
)
_VARYING = b"0123456789 .-+#=>\xe2\x94\x95\x96" + bytes(range(0x80, 0x90)) + b"\xb8\xba"  # with bar glyphs

Line = tuple[int, bytes]  # where it starts in the file, and its bytes


def split(data: bytes, start: int = 0) -> list[Line]:
    """The lines that are not empty. They end in \\n, \\r or both."""
    pieces = data.splitlines(keepends=True)
    if max(map(len, pieces), default=0) > LONGEST:
        pieces = [piece for line in pieces for piece in _wrap(line)]
    offsets = accumulate(map(len, pieces), initial=start)
    return [line for line in zip(offsets, pieces, strict=False) if not line[1].isspace()]


def _wrap(line: bytes) -> list[bytes]:
    pieces, at = [], 0
    while len(line) - at > LONGEST:
        # Between two pairs if possible, so that a key keeps its value.
        cuts = (line.rfind(gap, at + LONGEST // 2, at + LONGEST) for gap in (b", ", b" - ", b" | ", b" "))
        cut = next((cut for cut in cuts if cut > 0), at + LONGEST)
        if len(line) - cut < 200:
            cut = line.rfind(b" ", at + 1, cut - 200) + 1 or cut - 200
        pieces.append(line[at:cut])
        at = cut
    return [*pieces, line[at:]]


def clean(raw: bytes) -> str:
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        text = raw.decode("utf-8", "replace")
    text = text.rstrip()
    return text if text.isprintable() else re.sub(_CONTROLS, "", re.sub(_ESCAPES, "", text)).rstrip()


def unprefixed(text: str) -> str:
    """Without the rank, host or time stamp that a launcher puts before each line."""
    return re.sub(_PREFIX, "", text)


def unglue(text: str) -> list[str]:
    """A progress bar ends in no newline, so the next print continues its line."""
    end = _BAR_END.search(text) if "]" in text else None
    return [text[: end.end()], text[end.end() :]] if end else [text]


def shape(raw: bytes) -> bytes:
    """What stays the same when a line is printed again with other numbers."""
    return raw.translate(None, _VARYING).rstrip()
