"""Bytes to lines, as a terminal would have shown them."""

import re
from collections.abc import Iterable
from itertools import accumulate

from watcher.support.redact import MASK

LONGEST = 4096  # a longer line is read in pieces, so that no pattern ever meets much text at once
HOLE = bytes(16)  # so many NULs stand where text has been lost

_ESCAPES = r"\x1b(?:\[[0-9;:?]*[ -/]?[@-~]|\][^\x07\x1b]{0,500}(?:\x07|\x1b\\)|\([A-Z]|[=>78M])"
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f\ufeff]+"
_BAR_END = re.compile(r"(?:/s|s/\w{2,8})(?:, [^\]]{0,500})?\](?= *[^\s\]])")
_PREFIX = (
    r"^(?:\[[\w ,]{0,12}\d\](?:<\w+>)?: ?|[\w.-]{0,30}\d(?:: | +\| )|\[pod/[\w/.-]+\] "
    r"|\d{4}-\d\d-\d\d[T ][\d:.,+]{8,24}Z? )"
)
_VARYING = b"0123456789 .-+#=>\xe2\x94\x95\x96" + bytes(range(0x80, 0x90)) + b"\xb8\xba"  # with bar glyphs
_BLANK = b"\x7f"  # takes the place of text without moving what follows, and `clean` drops it
_WORD = bytes(byte for byte in range(33, 127) if byte not in b"\"'(),;<>[]{}|")  # what a token or a URL is made of
_LONGEST_WORD = 256
_LAST_PIECE = 2 * _LONGEST_WORD
_SHORTEST_SECRET = 8
_SHORTEST_FRAGMENT = 4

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
        cuts = (line.rfind(gap, at + LONGEST // 2, at + LONGEST) for gap in (b", ", b" - ", b" | ", b" ", b","))
        end = next((cut for cut in cuts if cut > 0), at + LONGEST)
        if len(line) - end < _LAST_PIECE:
            end = line.rfind(b" ", at + 1, end - _LAST_PIECE) + 1 or end - _LAST_PIECE
        pieces.append(cut(line, at, end))
        at = end
    return [*pieces, cut(line, at, len(line))]


def cut(data: bytes, start: int, end: int) -> bytes:
    """`data[start:end]`, with any half word at an edge blanked: half a secret would not be recognised later."""
    piece = data[start:end]
    if _is_inside_word(data, start):
        edge = piece[:_LONGEST_WORD]
        piece = edge.lstrip(_WORD).rjust(len(edge), _BLANK) + piece[_LONGEST_WORD:]
    if _is_inside_word(data, end):
        edge = piece[-_LONGEST_WORD:]
        piece = piece[:-_LONGEST_WORD] + edge.rstrip(_WORD).ljust(len(edge), _BLANK)
    return piece


def _is_inside_word(data: bytes, at: int) -> bool:
    return 0 < at < len(data) and data[at - 1] in _WORD and data[at] in _WORD


def maskable(secrets: Iterable[str]) -> list[bytes]:
    """A short word is left for the report to mask: it may also be one that the log is understood by."""
    encoded = [secret.encode(errors="replace") for secret in secrets]
    long_enough = [secret for secret in encoded if len(secret) >= _SHORTEST_SECRET]
    plain_words = [secret for secret in long_enough if secret.isalpha() and len(secret) < 2 * _SHORTEST_SECRET]
    return sorted(set(long_enough) - set(plain_words), key=len, reverse=True)


def masked(data: bytes, secrets: list[bytes], ends_file: bool) -> bytes:
    """The same number of bytes, without the secrets. The job may be in the middle of writing one."""
    for secret in secrets:
        data = data.replace(secret, _mask(len(secret)))
    for secret in secrets if ends_file else ():
        written = next((n for n in range(len(secret), _SHORTEST_FRAGMENT - 1, -1) if data.endswith(secret[:n])), 0)
        if written:
            data = data[:-written] + _mask(written)
    return data


def _mask(length: int) -> bytes:
    return MASK.encode().ljust(length, _BLANK)


def without_holes(data: bytes) -> bytes:
    """A run of NULs becomes an empty line of the same length, so that the text behind it starts a line."""
    if b"\0" not in data:
        return data
    return re.sub(HOLE + b"+", lambda hole: b"\n".ljust(len(hole[0]) - 1) + b"\n", data)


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
