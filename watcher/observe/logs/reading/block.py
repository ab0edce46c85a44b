"""A part of a log, which can be searched without being split into lines."""

from collections.abc import Iterator

from watcher.observe.logs.reading import text
from watcher.observe.logs.reading.source import Source
from watcher.observe.logs.reading.text import Line


class Block:
    """The whole lines between two offsets. `floor` is an offset at which a line is known to start."""

    def __init__(self, source: Source, start: int, end: int, floor: int, secrets: list[bytes]) -> None:
        data = read_masked(source, start, end, secrets)
        first, last = 0, len(data)
        if start > floor and (line_end := _line_end(data, 0)) < text.LONGEST:
            first = line_end + 1
        if end < source.size and (line_start := _line_start(data, len(data))) > first:
            last = line_start
        self.start = start + first
        self.data = text.cut(data, first, last)
        self.lowered = self.data.lower()

    def lines(self, start: int = 0, end: int | None = None) -> list[Line]:
        """The lines that touch a range. Its bounds count from the start of the block."""
        start = _line_start(self.data, max(0, start))
        end = len(self.data) if end is None else _line_end(self.data, end)
        return text.split(text.cut(self.data, start, end), self.start + start)

    def lines_with(self, word: bytes) -> Iterator[Line]:
        """The lines that hold a word in any case, from the first on."""
        searched_to = 0
        while (at := self.lowered.find(word, searched_to)) >= 0:
            start, raw = self._line_at(at)
            yield self.start + start, raw
            searched_to = start + len(raw) + 1

    def last_lines_with(self, word: bytes) -> Iterator[Line]:
        """The same, from the last backwards."""
        start = len(self.data)
        while (at := self.lowered.rfind(word, 0, start)) >= 0:
            start, raw = self._line_at(at)
            yield self.start + start, raw

    def _line_at(self, at: int) -> tuple[int, bytes]:
        start = _line_start(self.data, at)
        return start, text.cut(self.data, start, _line_end(self.data, at))


def read_masked(source: Source, start: int, end: int, secrets: list[bytes]) -> bytes:
    """A part of the log as text, masked before it is cut out. Every byte keeps its offset."""
    margin = max(map(len, secrets), default=1)
    before = min(start, margin)
    data = text.without_holes(source.read(start - before, end + margin))
    data = text.masked(data, secrets, ends_log=end + margin >= source.size)
    return text.cut(data, before, before + max(0, end - start))


def _line_start(data: bytes, at: int) -> int:
    """In a very long line, the start of a word some way back."""
    floor = max(0, at - text.LONGEST // 2)
    found = text.last_break(data, floor, at)
    if found >= 0 or not floor:
        return found + 1
    space = data.find(b" ", floor, at)
    return space + 1 if space >= 0 else floor


def _line_end(data: bytes, at: int) -> int:
    end = min(len(data), at + text.LONGEST)
    for line_break in (b"\n", b"\r"):
        if (found := data.find(line_break, at, end)) >= 0:
            end = found
    return end
