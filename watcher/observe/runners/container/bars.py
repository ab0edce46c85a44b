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
    """In a tail, Podman before 4.7 adds a bar's frames to the line before them, the newest first.

    Each part must come out the same whatever is added later, or the next check would not find its place.
    """
    if b"\r" not in piece.text or not piece.text.endswith(b"\n"):
        return [piece]
    line, *rest = piece.text.removesuffix(b"\n").split(b"\r")
    own, later = _own_and_later([frame for frame in rest if frame])
    parts = [Piece(text + b"\n", piece.at, piece.stream) for text in (line, *own)]
    began = piece.at - _elapsed(b"".join(later[:1]))
    return parts + [Piece(frame + b"\n", max(piece.at, began + _elapsed(frame)), piece.stream) for frame in later]


def _own_and_later(frames: list[bytes]) -> tuple[list[bytes], list[bytes]]:
    """Those that were printed as part of the line, and those that have been added to it."""
    if not frames:
        return [], []
    own = _frames_of_the_line(frames) or _end_of_an_earlier_bar(frames)
    later = frames[len(own) :]
    return own, list(_only_forward(later[::-1])) if _count_down(later) else later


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


def _frames_of_the_line(frames: list[bytes]) -> list[bytes]:
    """A line that is printed beside a bar begins with the frame of that moment, which is older than all the rest."""
    oldest, total = _count_in(frames[-1])
    counts = takewhile(lambda each: each[1] == total and oldest / 2 <= each[0] <= oldest, map(_count_in, frames))
    own = frames[: len(list(counts))]
    return own if len(own) < len(frames) else []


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
