"""Bytes to lines, as a terminal would have shown them."""

import re
from collections.abc import Iterable
from itertools import accumulate

from watcher.support.redact import MASK

LONGEST = 4096  # a longer line is read in pieces, so that no pattern ever meets much text at once
HOLE = bytes(16)  # so many NULs stand where text has been lost

# Colours and cursor moves (ESC[32m, ESC[A), a window's title (ESC]0;title BEL), a character set (ESC(B) and ESC7.
_ESCAPES = r"\x1b(?:\[[0-9;:?]*[ -/]?[@-~]|\][^\x07\x1b]{0,500}(?:\x07|\x1b\\)|\([A-Z]|[=>78M])"
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f\ufeff]+"
# 30/1000 [00:30<16:10, 1.0it/s, loss=2.1]Traceback (most recent call last):
_BAR_END = re.compile(r"(?:/s|s/\w{2,8})(?:, [^\]]{0,500})?\](?= *[^\s\]])")
_PREFIX = (
    r"^(?:\[[\w ,]{0,12}\d\](?:<\w+>)?: ?"  # [rank0]: step 1, or [1,0]<stdout>:step 1
    r"|[\w.-]{0,30}\d(?:: | +\| )"  # node-3: step 1, or trainer-1  | step 1
    r"|\[pod/[\w/.-]+\] "  # [pod/train-x7k2p/main] step 1
    r"|\d{4}-\d\d-\d\d[T ][\d:.,+]{8,24}Z? )"  # 2026-01-01T12:00:00.123Z step 1
)
_BAR_GLYPHS = b"\xe2\x94\x95\x96\xb8\xba" + bytes(range(0x80, 0x90))  # the bytes of █, ▎, ━ and the like in UTF-8
_VARYING = b"0123456789 .-+#=>" + _BAR_GLYPHS
_GAPS = (b", ", b" - ", b" | ", b" ", b",")  # where a long line is cut, best first: a key should keep its value
_BLANK = b"\x7f"  # takes the place of text without moving what follows, and `clean` drops it
_VISIBLE = range(ord("!"), ord("~") + 1)
_WORD = bytes(byte for byte in _VISIBLE if byte not in b"\"'(),;<>[]{}|")  # what a token or a URL is made of
_LONGEST_WORD = 256
_SHORTEST_LAST_PIECE = 2 * _LONGEST_WORD
_SHORTEST_SECRET = 8
_SHORTEST_WORD_SECRET = 16  # of letters only
_SHORTEST_HALF_SECRET = 4

Line = tuple[int, bytes]  # where it starts in the log, and its bytes


def split(data: bytes, start: int = 0) -> list[Line]:
    """The lines that are not empty. They end in \\n, \\r or both."""
    pieces = data.splitlines(keepends=True)
    if max(map(len, pieces), default=0) > LONGEST:
        pieces = [piece for line in pieces for piece in _wrap(line)]
    offsets = accumulate(map(len, pieces), initial=start)
    return [(offset, piece) for offset, piece in zip(offsets, pieces, strict=False) if not piece.isspace()]


def last_break(data: bytes, start: int = 0, end: int | None = None) -> int:
    """The index of the last \\n or \\r, or -1."""
    return max(data.rfind(b"\n", start, end), data.rfind(b"\r", start, end))


def _wrap(line: bytes) -> list[bytes]:
    pieces, start = [], 0
    while len(line) - start > LONGEST:
        end = _end_of_piece(line, start)
        pieces.append(cut(line, start, end))
        start = end
    return [*pieces, cut(line, start, len(line))]


def _end_of_piece(line: bytes, start: int) -> int:
    end = _best_gap(line, start + LONGEST // 2, start + LONGEST)
    if len(line) - end >= _SHORTEST_LAST_PIECE:
        return end
    earlier = end - _SHORTEST_LAST_PIECE
    space = line.rfind(b" ", start + 1, earlier)
    return space + 1 if space >= 0 else earlier


def _best_gap(line: bytes, start: int, end: int) -> int:
    for gap in _GAPS:
        if (found := line.rfind(gap, start, end)) >= 0:
            return found
    return end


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
    """The secrets to mask while reading, longest first. A short one may be a word like `loss`: the report masks it."""
    encoded = [secret.encode(errors="replace") for secret in secrets]
    long_enough = [secret for secret in encoded if len(secret) >= _SHORTEST_SECRET]
    plain_words = [secret for secret in long_enough if secret.isalpha() and len(secret) < _SHORTEST_WORD_SECRET]
    return sorted(set(long_enough) - set(plain_words), key=len, reverse=True)


def masked(data: bytes, secrets: list[bytes], ends_log: bool) -> bytes:
    """The same number of bytes, without the secrets."""
    for secret in secrets:
        data = data.replace(secret, _mask(len(secret)))
    if ends_log:
        for secret in secrets:
            data = _without_half_written(data, secret)
    return data


def _without_half_written(data: bytes, secret: bytes) -> bytes:
    """The job may be in the middle of writing a secret."""
    for length in reversed(range(_SHORTEST_HALF_SECRET, len(secret) + 1)):
        if data.endswith(secret[:length]):
            return data[:-length] + _mask(length)
    return data


def _mask(length: int) -> bytes:
    return MASK.encode().ljust(length, _BLANK)


def without_holes(data: bytes) -> bytes:
    """A run of NULs becomes an empty line of the same length, so that the text behind it starts a line."""
    if b"\0" not in data:
        return data
    return re.sub(HOLE + b"+", lambda hole: b"\n".ljust(len(hole[0]) - 1) + b"\n", data)


def clean(raw: bytes) -> str:
    """Decoded, and without colours or control characters."""
    text = raw.decode(errors="replace").rstrip()
    if text.isprintable():
        return text
    return re.sub(_CONTROLS, "", without_escapes(text)).rstrip()


def without_escapes(text: str) -> str:
    return re.sub(_ESCAPES, "", text)


def unprefixed(text: str) -> str:
    """Without the rank, host or time stamp that a launcher puts before each line."""
    return re.sub(_PREFIX, "", text)


def unglue(text: str) -> list[str]:
    """Parts a progress bar from the text after it. A bar has no newline, so the next print continues its line."""
    if "]" in text and (bar := _BAR_END.search(text)):
        return [text[: bar.end()], text[bar.end() :]]
    return [text]


def shapes_of_rows(data: bytes) -> list[bytes]:
    """Of the text between each two newlines, be it empty. The carriage returns stay."""
    return data.translate(None, _VARYING).split(b"\n")


def shape(raw: bytes) -> bytes:
    """What stays the same when a line is printed again with other numbers."""
    return raw.translate(None, _VARYING).rstrip()
