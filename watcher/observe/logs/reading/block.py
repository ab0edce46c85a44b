"""Some of a log, to be searched without being split into lines."""

from collections.abc import Iterator

from watcher.observe.logs.reading import text
from watcher.observe.logs.reading.source import Source
from watcher.observe.logs.reading.text import Line


class Block:
    def __init__(self, source: Source, start: int, end: int, floor: int, secrets: list[bytes]) -> None:
        data = read_masked(source, start, end, secrets)
        first, last = 0, len(data)
        if start > floor and (line_end := _line_end(data, 0)) < text.LONGEST:
            first = line_end + 1
        if end < source.size and (line_start := _line_start(data, len(data))) > first:
            last = line_start
        self.start, self.data = start + first, text.cut(data, first, last)
        self.lowered = self.data.lower()

    def lines(self, start: int = 0, end: int | None = None) -> list[Line]:
        start = _line_start(self.data, max(0, start))
        end = len(self.data) if end is None else _line_end(self.data, end)
        return text.split(text.cut(self.data, start, end), self.start + start)

    def line_at(self, at: int) -> Line:
        start = _line_start(self.data, at)
        return self.start + start, text.cut(self.data, start, _line_end(self.data, at))

    def holding(self, needle: bytes, backwards: bool = False) -> Iterator[Line]:
        at = self.lowered.rfind(needle) if backwards else self.lowered.find(needle)
        while at >= 0:
            offset, raw = self.line_at(at)
            yield offset, raw
            start = offset - self.start
            at = self.lowered.rfind(needle, 0, start) if backwards else self.lowered.find(needle, start + len(raw) + 1)


def read_masked(source: Source, start: int, end: int, secrets: list[bytes]) -> bytes:
    """A part of the log as text, masked before it is cut out. Every byte keeps its offset."""
    margin = max(map(len, secrets), default=1)
    before = min(start, margin)
    data = text.without_holes(source.read(start - before, end + margin))
    data = text.masked(data, secrets, ends_file=end + margin >= source.size)
    return text.cut(data, before, before + max(0, end - start))


def _line_start(data: bytes, at: int) -> int:
    floor = max(0, at - text.LONGEST // 2)
    found = max(data.rfind(b"\n", floor, at), data.rfind(b"\r", floor, at))
    return found + 1 if found >= 0 or not floor else data.find(b" ", floor, at) + 1 or floor


def _line_end(data: bytes, at: int) -> int:
    ceiling = min(len(data), at + text.LONGEST)
    newline = data.find(b"\n", at, ceiling)
    ceiling = newline if newline >= 0 else ceiling
    return found if (found := data.find(b"\r", at, ceiling)) >= 0 else ceiling
