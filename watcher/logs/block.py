"""Some of a log, to be searched without being split into lines."""

from collections.abc import Iterator

from watcher.logs import text
from watcher.logs.source import Source
from watcher.logs.text import Line


class Block:
    def __init__(self, source: Source, start: int, end: int, floor: int) -> None:
        data = source.read(start, end)
        self.start = start
        if start > floor and (cut := _line_end(data, 0)) < text.LONGEST:
            data, self.start = data[cut + 1 :], start + cut + 1
        if end < source.size and (cut := _line_start(data, len(data))) > 0:
            data = data[:cut]
        self.data, self.lowered = data, data.lower()

    def lines(self, start: int = 0, end: int | None = None) -> list[Line]:
        start = _line_start(self.data, max(0, start))
        end = len(self.data) if end is None else _line_end(self.data, end)
        return text.split(self.data[start:end], self.start + start)

    def line_at(self, at: int) -> Line:
        start = _line_start(self.data, at)
        return self.start + start, self.data[start : _line_end(self.data, at)]

    def holding(self, needle: bytes, backwards: bool = False) -> Iterator[Line]:
        at = self.lowered.rfind(needle) if backwards else self.lowered.find(needle)
        while at >= 0:
            offset, raw = self.line_at(at)
            yield offset, raw
            start = offset - self.start
            at = self.lowered.rfind(needle, 0, start) if backwards else self.lowered.find(needle, start + len(raw) + 1)


def _line_start(data: bytes, at: int) -> int:
    floor = max(0, at - text.LONGEST // 2)
    found = max(data.rfind(b"\n", floor, at), data.rfind(b"\r", floor, at))
    return found + 1 if found >= 0 or not floor else data.find(b" ", floor, at) + 1 or floor


def _line_end(data: bytes, at: int) -> int:
    ceiling = min(len(data), at + text.LONGEST)
    newline = data.find(b"\n", at, ceiling)
    ceiling = newline if newline >= 0 else ceiling
    return found if (found := data.find(b"\r", at, ceiling)) >= 0 else ceiling
