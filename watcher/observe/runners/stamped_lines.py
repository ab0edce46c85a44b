"""Joins the pieces of an engine's log into whole lines, with a line for each frame of a bar. Pure.

Half a frame must never be read: `345/1000` would be step 5, or step 345 of 10.
"""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

BUFFER_BYTES = 4096  # so much at once has waited in a buffer

_FRAME = re.compile(rb"\d%\||\d \[\d+:\d\d|\d/\d+ \[")  # 41%|████  | 82/200 [00:09<00:13, 8.7it/s], or its beginning
_STEP_OR_LOSS = re.compile(rb"(?i)(?:loss|step|iter)\w*\W{0,4}\d")  # step 82, or {'loss': 0.4}
_WHOLE_PART = re.compile(rb"(?s).*[\r\n]")
_FIRST_FRAME = re.compile(rb"[^\r\n]*(?=\r(?!\n))")


class Piece(Struct, frozen=True, gc=False):
    """One entry of an engine's log: a line with its line break, or a part of a long one with none."""

    text: bytes
    at: float  # the engine's stamp
    stream: int = 0  # the parts of one stream's line may have another stream's lines between them


_Rests = dict[int, tuple[int, bytes]]  # by stream: the text after its last break, and the index of its piece


def joined(pieces: Sequence[Piece], first_new: int, is_whole: bool, is_over: bool) -> list[Piece]:
    """What the pieces from `first_new` on complete. Without `is_whole`, they may begin within a frame."""
    rests: _Rests = {}
    lines = [*_up_to_breaks(pieces, is_whole, rests), *_unbroken_ends(pieces, is_over, rests)]
    return [line for index, line in lines if index >= first_new]


def one_frame_a_line(lines: list[Piece], skips_frames: bool) -> list[Piece]:
    """Only the last frame of a late bar is up to date. The others would look like a run that begins again."""
    if skips_frames:
        lines = _rejoined(lines)
    return [line if _is_plain(line) else replace(line, text=_parted(line.text, skips_frames)) for line in lines]


def has_lines_of_steps(lines: list[Piece]) -> bool:
    return any(_STEP_OR_LOSS.search(line.text) and not has_a_frame(line.text) for line in lines)


def has_a_frame(text: bytes) -> bool:
    return bool(_FRAME.search(text))


def last_frame_at(lines: list[Piece]) -> float | None:
    """A bar's own stamp may only be an estimate, and it has come before the lines that follow it."""
    earliest = math.inf
    for line in reversed(lines):
        if line.at < earliest:
            earliest = line.at
        if b"[" in line.text and has_a_frame(line.text):
            return earliest
    return None


def _up_to_breaks(pieces: Sequence[Piece], is_whole: bool, rests: _Rests) -> Iterator[tuple[int, Piece]]:
    """Each with the index of the piece that completes it. What is left over goes into `rests`."""
    for index, piece in enumerate(pieces):
        _, rest = rests.get(piece.stream, (0, None))
        if rest == b"" and piece.text.endswith(b"\n"):  # as nearly all are
            yield index, piece
            continue
        text = _first_text(piece.text, is_whole) if rest is None else rest + piece.text
        whole = match[0] if (match := _WHOLE_PART.match(text)) else b""
        rests[piece.stream] = index, text[len(whole) :]
        if whole:
            yield index, replace(piece, text=whole)


def _unbroken_ends(pieces: Sequence[Piece], is_over: bool, rests: _Rests) -> Iterator[tuple[int, Piece]]:
    for index, rest in sorted(rests.values()):
        if rest and (is_over or len(pieces[index].text) < BUFFER_BYTES):  # else the engine has cut it
            yield index, replace(pieces[index], text=rest)


def _first_text(text: bytes, is_whole: bool) -> bytes:
    half_frame = None if is_whole else _FIRST_FRAME.match(text)
    return text[half_frame.end() :] if half_frame else text


def _rejoined(lines: list[Piece]) -> list[Piece]:
    """The frames of one line as one piece, where they have come apart."""
    groups = [[first] for first in lines[:1]]
    for before, line in pairwise(lines):
        if before.text.endswith(b"\r") and (before.at, before.stream) == (line.at, line.stream):
            groups[-1].append(line)
        else:
            groups.append([line])
    return [
        replace(group[0], text=b"".join(line.text for line in group)) if group[1:] else group[0] for group in groups
    ]


def _is_plain(line: Piece) -> bool:
    return line.text.endswith(b"\n") and b"\r" not in line.text


def _parted(text: bytes, skips_frames: bool) -> bytes:
    parts = text.splitlines()
    if len(parts) > 1:
        parts = [part for part in parts if part.strip()] or [b""]
    if skips_frames:
        parts = _with_last_frame_only(parts)
    return b"".join(part + b"\n" for part in parts)


def _with_last_frame_only(parts: list[bytes]) -> list[bytes]:
    frames = [index for index, part in enumerate(parts) if has_a_frame(part)]
    stale = set(frames[:-1])
    return [part for index, part in enumerate(parts) if index not in stale]
