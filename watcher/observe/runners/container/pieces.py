"""Decodes the answer to `docker logs --timestamps`."""

import re
import struct
from collections.abc import Iterator
from itertools import pairwise

from msgspec.structs import replace

from watcher.observe.runners.tails import Piece
from watcher.support.stamps import STAMP, parse_stamp

_HEAD = struct.Struct(">BxxxI")  # the stream, and the length of what follows
_STAMPED = re.compile(rf"{STAMP} ".encode())
# With a terminal nothing frames the pieces. Within a line, only the engine's own form of a stamp begins one.
_NEXT_PIECE = re.compile(rf"(?<=\n)(?={STAMP} )|(?=\d{{4}}-\d\d-\d\dT[\d:]{{8}}(?:\.\d{{9}}Z |Z \r))".encode())
_CUT_BYTES = 16 * 1024  # Docker cuts a longer line into pieces of this size
_COUNT = re.compile(rb" (\d{1,12})/\d{1,12} \[")  # 41%|████  | 82/200 [00:09<00:13, 8.7it/s]
_ELAPSED = re.compile(rb"\[(?:(\d{1,5}):)?(\d\d):(\d\d)[<,]")


def decode(body: bytes, has_a_terminal: bool) -> list[Piece]:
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
    for found in _NEXT_PIECE.finditer(body):
        stamp = _STAMPED.match(body, starts[-1])
        if found.start() > (stamp.end() if stamp else starts[-1]):
            starts.append(found.start())
    return ((0, body[start:end]) for start, end in pairwise([*starts, len(body)]) if end > start)


def mended(pieces: list[Piece], is_podmans: bool) -> list[Piece]:
    """Each engine gets something wrong about a progress bar, which is one endless line."""
    if is_podmans:
        return [part for piece in pieces for part in _in_order(piece)]
    has_a_cut = any(len(piece.text) >= _CUT_BYTES for piece in pieces)
    return list(_with_later_stamps(pieces)) if has_a_cut else pieces


def _with_later_stamps(pieces: list[Piece]) -> Iterator[Piece]:
    """Docker gives each piece of a line the stamp of the first, however many hours later it comes.

    Adding the time that the bar shows errs on the late side, by the time that the first piece took to fill.
    """
    cut_streams: set[int] = set()
    for piece in pieces:
        is_cut = len(piece.text) >= _CUT_BYTES and not piece.text.endswith(b"\n")
        is_late = is_cut or piece.stream in cut_streams
        yield replace(piece, at=piece.at + _elapsed(piece.text)) if is_late else piece
        cut_streams = cut_streams | {piece.stream} if is_cut else cut_streams - {piece.stream}


def _in_order(piece: Piece) -> list[Piece]:
    """In a tail, older releases of Podman add a bar's frames to the line before them, the newest first."""
    line, *frames = piece.text.rstrip(b"\r\n").split(b"\r")
    if not frames or not piece.text.endswith(b"\n"):
        return [piece]
    counts = [int(count) for count in _COUNT.findall(piece.text)]
    if sum((after > before) - (after < before) for before, after in pairwise(counts)) < 0:
        frames.reverse()
    began = piece.at - _elapsed(frames[0])
    later = [Piece(frame + b"\n", max(piece.at, began + _elapsed(frame)), piece.stream) for frame in frames]
    return [replace(piece, text=line + b"\n"), *later]


def _elapsed(text: bytes) -> int:
    """The seconds that its last frame shows."""
    spans = _ELAPSED.findall(text)
    hours, minutes, seconds = spans[-1] if spans else (0, 0, 0)
    return int(hours or 0) * 3600 + int(minutes) * 60 + int(seconds)
