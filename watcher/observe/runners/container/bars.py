"""Mends what each engine gets wrong about a progress bar, which is one endless line."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile

from msgspec.structs import replace

from watcher.observe.runners.tails import Piece

_CUT_BYTES = 16 * 1024  # Docker cuts a longer line into pieces of this size
_COUNT = re.compile(rb" (\d{1,12})/(\d{1,12}) \[")  # 41%|████  | 82/200 [00:09<00:13, 8.7it/s]
_ELAPSED = re.compile(rb"\[(?:(\d{1,5}):)?(\d\d):(\d\d)[<,]")
_MOST_STRIDES = 3  # between two frames of one bar, by its average stride


def mended(pieces: list[Piece], is_podmans: bool) -> list[Piece]:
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
    """In a tail, Podman before 4.7 adds a bar's frames to the line before them, the newest first."""
    if b"\r" not in piece.text or not piece.text.endswith(b"\n"):
        return [piece]
    line, *frames = piece.text.rstrip(b"\r\n").split(b"\r")
    if not frames:
        return [piece]
    own = [] if line else _end_of_an_earlier_bar(frames)
    frames = frames[len(own) :]
    if _count_down(frames):
        frames = list(_only_forward(frames[::-1]))
    began = piece.at - _elapsed(frames[0])
    later = [Piece(frame + b"\n", max(piece.at, began + _elapsed(frame)), piece.stream) for frame in frames]
    return [replace(piece, text=b"\r".join([line, *own]) + b"\n"), *later]


def _count_down(frames: list[bytes]) -> bool:
    counts = [count for count, total in map(_count_in, frames) if total]
    return sum((after > before) - (after < before) for before, after in pairwise(counts)) < 0


def _only_forward(frames: list[bytes]) -> Iterator[bytes]:
    """Frames that Podman had read at once were in order. A count that falls by more than half is a new bar's."""
    last_count = last_total = 0
    for frame in frames:
        count, total = _count_in(frame)
        if total != last_total or not last_count / 2 <= count < last_count:
            last_count, last_total = count, total
            yield frame


def _end_of_an_earlier_bar(frames: list[bytes]) -> list[bytes]:
    """The line itself may be the last frame of a bar. A full frame that the others lead up to is their newest."""
    full = list(takewhile(_is_full, frames))
    if not full or len(full) == len(frames):
        return []
    count, total = _count_in(frames[len(full)])
    stride = max(1, count / (len(frames) - len(full)))
    leads_up_to_it = total == _count_in(full[-1])[1] and total - count <= _MOST_STRIDES * stride
    return [frame for frame in full if not leads_up_to_it or _count_in(frame)[1] != total]


def _is_full(frame: bytes) -> bool:
    count, total = _count_in(frame)
    return 0 < total == count


def _count_in(frame: bytes) -> tuple[int, int]:
    """With its total, which is 0 for any other text."""
    found = _COUNT.search(frame)
    return (int(found[1]), int(found[2])) if found else (0, 0)


def _elapsed(text: bytes) -> int:
    """The seconds that its last frame shows."""
    spans = _ELAPSED.findall(text)
    hours, minutes, seconds = spans[-1] if spans else (0, 0, 0)
    return int(hours or 0) * 3600 + int(minutes) * 60 + int(seconds)
