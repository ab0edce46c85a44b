"""Makes a log of the bounded tails that an engine gives, check after check."""

import time
import zlib
from collections.abc import Sequence
from itertools import accumulate, takewhile
from typing import TypeVar

from msgspec.structs import replace

from watcher.model.run import RunState
from watcher.model.runner import Output, Transcript
from watcher.observe.logs import window
from watcher.observe.logs.reading.text import cut, without_escapes
from watcher.observe.runners import stamped_lines
from watcher.observe.runners.stamped_lines import BUFFER_BYTES, Piece, has_a_frame
from watcher.support.redact import redact

__all__ = ["MOST_BYTES", "MOST_PIECES", "Piece", "Tail"]

MOST_PIECES = 5000  # to ask for
MOST_BYTES = 2**20  # of the newest pieces, that are read

_AT_ONCE_SECONDS = 1
_ESTIMATE_SECONDS = 30
_MOST_TIMES = 64
_SOME_BYTES = 1  # how many came before a tail is not known

T = TypeVar("T")


class Tail:
    def __init__(self, name: str, past: RunState | None, secrets: Sequence[str]) -> None:
        """`name` must change with the log, as after a restart."""
        is_known = past and past.transcript.source == name
        self._kept = past.transcript if past and is_known else Transcript(source=name)
        self._secrets = secrets
        self.is_kept = past is not None  # for the next check

    @property
    def seen_until(self) -> float | None:
        """The stamp of the last piece that an earlier check has read."""
        return self._kept.stamp or None

    def reaches_back(self, pieces: Sequence[Piece]) -> bool:
        """Do they go back to where the last check stopped?"""
        return self._last_seen(pieces) is not None

    def unchanged(self, started: float | None = None) -> Output:
        """For a log that cannot be read, or is gone."""
        return _as_output(window.unchanged(self._kept.source, _written_by(self._kept, started or 0)))

    def extended(
        self, pieces: Sequence[Piece], *, is_whole: bool, started: float, is_over: bool, in_order: bool = False
    ) -> Output:
        """`pieces` are in the log's order. `is_whole`: none has been left out before them, unless it was seen.

        `in_order`: a bar's frames stand where they were printed, and not after the lines that were printed meanwhile.
        """
        newest = _newest(pieces)
        is_whole = is_whole and len(newest) == len(pieces)
        first_new = self._first_new(newest)
        lines = stamped_lines.joined(newest, first_new, is_whole, is_over)
        if not lines:
            return self.unchanged(started)
        kept, has_gap = self._moved_past(newest[first_new:]), not is_whole and not first_new
        if has_gap and not kept.text:
            kept = replace(kept, start=kept.start + _SOME_BYTES)
        return replace(self._with_lines(kept, lines, in_order), has_gap=has_gap)

    def _moved_past(self, new: Sequence[Piece]) -> Transcript:
        return replace(self._kept, marks=(_mark(new[-1]),), stamp=new[-1].at, comes_in_bursts=_is_a_burst(new))

    def _with_lines(self, kept: Transcript, lines: list[Piece], in_order: bool) -> Output:
        skips_frames = not in_order and (kept.skips_frames or stamped_lines.has_lines_of_steps(lines))
        lines = stamped_lines.one_frame_a_line(lines, skips_frames)
        text = self._masked(lines)
        kept = replace(
            _written_by(kept, min(max(line.at for line in lines), time.time())),
            skips_frames=skips_frames,
            frame_at=stamped_lines.last_frame_at(lines) or kept.frame_at,
            times=_times(kept, lines, len(text.encode())),
        )
        return _as_output(window.with_text(kept, text, kept.modified))

    def _masked(self, lines: list[Piece]) -> str:
        return redact(without_escapes(b"".join(line.text for line in lines).decode(errors="replace")), self._secrets)

    def _last_seen(self, pieces: Sequence[Piece]) -> int | None:
        kept = self._kept
        same_stamp = [index for index, piece in enumerate(pieces) if piece.at == kept.stamp]
        seen = next((index for index in reversed(same_stamp) if _mark(pieces[index]) in kept.marks), None)
        return self._same_frame(pieces) if seen is None else seen

    def _same_frame(self, pieces: Sequence[Piece]) -> int | None:
        """A frame's stamp may be the engine's own at one check, and an estimate at the next."""
        near = (each for each in enumerate(pieces) if abs(each[1].at - self._kept.stamp) < _ESTIMATE_SECONDS)
        marks = self._kept.marks
        return next((index for index, piece in near if _mark(piece) in marks and has_a_frame(piece.text)), None)

    def _first_new(self, pieces: Sequence[Piece]) -> int:
        """By place rather than by stamp: Docker gives each part of a long line the stamp of the first."""
        if (seen := self._last_seen(pieces)) is not None:
            return seen + 1
        return next((index for index, piece in enumerate(pieces) if piece.at >= self._kept.stamp), len(pieces))


def _written_by(kept: Transcript, moment: float) -> Transcript:
    return replace(kept, modified=max(kept.modified, moment))


def _as_output(output: Output) -> Output:
    return replace(output, is_held_back=True, skips_frames=bool(output.transcript and output.transcript.skips_frames))


def _mark(piece: Piece) -> int:
    return zlib.crc32(piece.text.strip(b"\r\n"))


def _newest(pieces: Sequence[Piece]) -> Sequence[Piece]:
    """Of a piece that is too long by itself, the end."""
    if sum(len(piece.text) for piece in pieces) <= MOST_BYTES:
        return pieces
    room = MOST_BYTES
    for index in reversed(range(len(pieces))):
        piece = pieces[index]
        if len(piece.text) > room:
            return [replace(piece, text=cut(piece.text, len(piece.text) - room, len(piece.text))), *pieces[index + 1 :]]
        room -= len(piece.text)
    return pieces


def _times(kept: Transcript, lines: list[Piece], size: int) -> tuple[tuple[int, float], ...]:
    """Evenly spread. `size` is that of the lines once they are masked."""
    offset = kept.start + len(kept.text.encode())
    lengths = list(accumulate(len(line.text) for line in lines))
    sampled = _thinned(range(len(lines)))
    new = [(offset + lengths[index] * size // lengths[-1], lines[index].at) for index in sampled]
    return tuple(_thinned([each for each in kept.times if each[0] >= kept.start] + new))


def _thinned(items: Sequence[T]) -> Sequence[T]:
    """With the last one kept."""
    return items[:: -(len(items) // _MOST_TIMES + 1)][::-1]


def _is_a_burst(pieces: Sequence[Piece]) -> bool:
    last = takewhile(lambda piece: abs(pieces[-1].at - piece.at) < _AT_ONCE_SECONDS, reversed(pieces))
    return any(size >= BUFFER_BYTES for size in accumulate(len(piece.text) for piece in last))
