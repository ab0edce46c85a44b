"""Decodes the answer to `docker logs --timestamps`."""

import re
import struct
from collections.abc import Iterator
from itertools import pairwise

from watcher.observe.runners.tails import Piece
from watcher.support.stamps import STAMP, parse_stamp

_HEAD = struct.Struct(">BxxxI")  # the stream, and the length of what follows
_STAMPED = re.compile(rf"{STAMP} ".encode())
# With a terminal nothing frames the pieces. Within a line, only the engine's own form of a stamp begins one.
_ZONE = r"(?:Z|[+-]\d\d:\d\d)"  # Podman's stamps are in local time
_NEXT_PIECE = rf"(?<=\n)(?={STAMP} )|(?=\d{{4}}-\d\d-\d\dT[\d:]{{8}}(?:\.\d{{9}}{_ZONE} |{_ZONE} \r))".encode()
_HEAD_AND_STAMP = rf"(?s)[\x01\x02]\x00{{4}}...{STAMP} ".encode()


def decode(body: bytes, has_a_terminal: bool, is_whole: bool = True) -> list[Piece]:
    """Unless the answer `is_whole`, it begins in the middle of a piece."""
    if not is_whole:
        first = re.search(_NEXT_PIECE if has_a_terminal else _HEAD_AND_STAMP, body)
        body = body[first.start() :] if first else b""
    pieces, at = [], 0.0
    for stream, text in _unframed(body) if has_a_terminal else _framed(body):
        first_word, _, rest = text.partition(b" ")
        if stamp := parse_stamp(first_word.decode("latin-1")):
            at, text = stamp, rest
        pieces.append(Piece(text, at, stream))
    return pieces


def _framed(body: bytes) -> Iterator[tuple[int, bytes]]:
    offset = 0
    while offset + _HEAD.size <= len(body):
        stream, length = _HEAD.unpack_from(body, offset)
        offset += _HEAD.size + length
        if offset <= len(body):
            yield stream, body[offset - length : offset]


def _unframed(body: bytes) -> Iterator[tuple[int, bytes]]:
    """A line may begin with a stamp of the job's own, right after the engine's."""
    starts = [0]
    for found in re.finditer(_NEXT_PIECE, body):
        stamp = _STAMPED.match(body, starts[-1])
        if found.start() > (stamp.end() if stamp else starts[-1]):
            starts.append(found.start())
    return ((0, body[start:end]) for start, end in pairwise([*starts, len(body)]) if end > start)
