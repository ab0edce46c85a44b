"""Makes a log of the bounded tails that an engine gives, check after check.

tail = Tail(f"pod {uid}, restart {count}", past, job.secrets)
output = tail.extended(pieces, is_whole=len(pieces) < MOST_PIECES, started=started, is_over=False)
"""

import math
import re
import time
import zlib
from collections.abc import Iterator, Sequence
from itertools import accumulate, takewhile
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from watcher.model.run import RunState
from watcher.model.runner import Output, Transcript
from watcher.observe.logs import window
from watcher.observe.logs.reading.text import cut, without_escapes
from watcher.support.redact import redact

MOST_PIECES = 5000  # to ask for
MOST_BYTES = 2**20  # of the newest pieces, that are read

_BUFFER_BYTES = 4096  # so much at once has waited in a buffer
_AT_ONCE_SECONDS = 1
_ESTIMATE_SECONDS = 30
_MOST_TIMES = 64
_SOME_BYTES = 1  # how many came before a tail is not known
_WHOLE_PART = re.compile(rb"(?s).*[\r\n]")
_FRAME = re.compile(rb"\d%\||\d \[\d+:\d\d|\d/\d+ \[")  # 41%|████  | 82/200 [00:09<00:13, 8.7it/s], or its beginning
_STEP_OR_LOSS = re.compile(rb"(?i)(?:loss|step|iter)\w*\W{0,4}\d")  # step 82, or {'loss': 0.4}
_FIRST_FRAME = re.compile(rb"[^\r\n]*(?=\r(?!\n))")

T = TypeVar("T")


class Piece(Struct, frozen=True, gc=False):
    """One entry of an engine's log: a line with its line break, or a part of a long one with none."""

    text: bytes
    at: float  # the engine's stamp
    stream: int = 0  # the parts of one stream's line may have another stream's lines between them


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
        lines = [line for index, line in _lines(newest, is_whole, is_over) if index >= first_new]
        if not lines:
            return self.unchanged(started)
        kept, has_gap = self._kept, not is_whole and not first_new
        if has_gap and not kept.text:
            kept = replace(kept, start=kept.start + _SOME_BYTES)
        skips_frames = not in_order and (kept.skips_frames or _has_lines_of_steps(lines))
        lines = [line if _is_plain(line) else replace(line, text=_as_lines(line.text, skips_frames)) for line in lines]
        kept = replace(
            _written_by(kept, min(max(line.at for line in lines), time.time())),
            marks=(_mark(newest[-1]),),
            stamp=newest[-1].at,
            comes_in_bursts=_is_a_burst(newest[first_new:]),
            skips_frames=skips_frames,
            frame_at=_last_frame_at(lines) or kept.frame_at,
        )
        text = self._masked(lines)
        kept = replace(kept, times=_times(kept, lines, len(text.encode())))
        return replace(_as_output(window.with_text(kept, text, kept.modified)), has_gap=has_gap)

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
        return next((index for index, piece in near if _mark(piece) in marks and _FRAME.search(piece.text)), None)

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


def _lines(pieces: Sequence[Piece], is_whole: bool, is_over: bool) -> Iterator[tuple[int, Piece]]:
    """Whole lines, and whole frames of bars, each with the index of the piece that completes it.

    Half a frame must never be read: `345/1000` would be step 5, or step 345 of 10.
    """
    rests: dict[int, tuple[int, bytes]] = {}
    for index, piece in enumerate(pieces):
        _, rest = rests.get(piece.stream) or (0, None)
        if rest == b"" and piece.text.endswith(b"\n"):  # as nearly all are
            yield index, piece
            continue
        text = _without_first_frame(piece.text) if rest is None and not is_whole else (rest or b"") + piece.text
        whole = match[0] if (match := _WHOLE_PART.match(text)) else b""
        rests[piece.stream] = index, text[len(whole) :]
        if whole:
            yield index, replace(piece, text=whole)
    for index, rest in sorted(rests.values()):
        if rest and (is_over or len(pieces[index].text) < _BUFFER_BYTES):  # else the engine has cut it
            yield index, replace(pieces[index], text=rest)


def _without_first_frame(text: bytes) -> bytes:
    match = _FIRST_FRAME.match(text)
    return text[match.end() :] if match else text


def _has_lines_of_steps(lines: list[Piece]) -> bool:
    return any(_STEP_OR_LOSS.search(line.text) and not _FRAME.search(line.text) for line in lines)


def _is_plain(line: Piece) -> bool:
    return line.text.endswith(b"\n") and b"\r" not in line.text


def _as_lines(text: bytes, skips_frames: bool) -> bytes:
    """Only the last frame of a late bar is up to date. The others would look like a run that begins again."""
    parts = text.splitlines()
    if len(parts) > 1:
        parts = [part for part in parts if part.strip()] or [b""]
    if skips_frames:
        stale = set([index for index, part in enumerate(parts) if _FRAME.search(part)][:-1])
        parts = [part for index, part in enumerate(parts) if index not in stale]
    return b"".join(part + b"\n" for part in parts)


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


def _last_frame_at(lines: list[Piece]) -> float | None:
    """A bar's own stamp may only be an estimate, and it has come before the lines that follow it."""
    earliest = math.inf
    for line in reversed(lines):
        if line.at < earliest:
            earliest = line.at
        if b"[" in line.text and _FRAME.search(line.text):
            return earliest
    return None


def _is_a_burst(pieces: Sequence[Piece]) -> bool:
    last = takewhile(lambda piece: abs(pieces[-1].at - piece.at) < _AT_ONCE_SECONDS, reversed(pieces))
    return any(size >= _BUFFER_BYTES for size in accumulate(len(piece.text) for piece in last))
