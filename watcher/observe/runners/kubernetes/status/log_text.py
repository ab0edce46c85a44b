"""Cuts the text that the API gives for a log into lines, and the frames of bars. Pure."""

import re

from msgspec.structs import replace

from watcher.observe.runners.tails import Piece
from watcher.support.stamps import parse_stamp

_STAMPED = re.compile(rb"(\d{4}-\d\d-\d\dT[\d:.]{8,18}(?:Z|[+-]\d\d:\d\d)) ")  # 2026-01-01T11:33:55.123456789Z step 1
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")
_FRAME = re.compile(rb"[ \t\r]*[^\r\n]*(?:\r\n|\r|\n|\Z)")
LOST = (b"unable to retrieve container logs", b"failed to try resolving symlinks")  # these come with status 200
_ENTRY_BYTES = 16 * 1024  # containerd cuts a longer line into such entries
_HALF_A_FRAME = re.compile(rb"(?<=\r)[^\r]{0,400}\Z")
_REST_OF_A_FRAME = re.compile(rb"[^\r\n]*\] *(?=\r[^\n])")  # 24/3000 [00:01<00:09, 1.00it/s], of step 324


def has_stamps(text: bytes) -> bool:
    return bool(_STAMPED.search(text))


def stamped_lines(text: bytes, started: float) -> list[Piece]:
    """The first line has lost its stamp if the answer was cut."""
    lines, at = [], started
    for line in _LINE.findall(text):
        if match := _STAMPED.match(line):
            at, line = parse_stamp(match[1].decode()) or at, line[match.end() :]
        elif line.startswith(LOST):
            continue
        if b"\r" in line:
            lines += [Piece(part, at) for part in _unglued(line)]
        else:
            lines.append(Piece(line, at))
    return lines


def pieces(lines: list[Piece], seen: float | None, is_over: bool) -> list[Piece]:
    """A bar is one line that grows from check to check. Cut into its frames, it can be read on where it was left."""
    if not lines:
        return []
    first, last = lines[0], lines[-1]
    if seen and first.at > seen and b"\r" in first.text:  # its start is out of reach by now, and with it its stamp
        lines = [replace(first, at=seen), *lines[1:]]
    frames = [frame for line in lines for frame in _frames(line)]
    if is_over or last.text.endswith(b"\n"):
        return frames
    return frames[:-1]  # it may be half a frame


def _frames(line: Piece) -> list[Piece]:
    if b"\r" not in line.text:
        return [line]
    start = rest.end() if (rest := _REST_OF_A_FRAME.match(line.text)) else 0
    return [replace(line, text=frame) for frame in _FRAME.findall(line.text, start) if frame]


def _unglued(line: bytes) -> list[bytes]:
    """The API joins an entry of an unfinished bar to whichever line comes next, even from the other stream.

    `| 323/3000 [00:01<00:09, 1.00it/s]\\r 10%|# | 3{'loss': 0.859}` has half a frame in it, which is left out.
    """
    cut = len(line) - len(line) % _ENTRY_BYTES
    bar, rest = line[:cut], line[cut:]
    is_the_bars_own = b"\r" in rest or rest.rstrip().endswith(b"]") or not rest.endswith(b"\n")
    if is_the_bars_own or not (half := _HALF_A_FRAME.search(bar)):
        return [line]
    return [bar[: half.start()], rest]
