"""A part of a log, which can be searched without being split into lines."""

from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, chain, compress, count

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


class ShapedLines:
    """A block's lines, which are found by their shapes.

    It works on rows, which end in a newline and hold all the frames of a bar. They are far fewer than the lines.
    """

    def __init__(self, block: Block) -> None:
        self._block = block
        self._row_shapes = text.shapes_of_rows(block.lowered)
        self._in_row = {row: row.split(b"\r") for row in dict.fromkeys(self._row_shapes)}
        self.shapes = list(dict.fromkeys(chain.from_iterable(self._in_row.values())))  # each once, in order

    def of_shapes(self, wanted: set[bytes]) -> dict[bytes, list[Line]]:
        """A very long line is cut."""
        lines: dict[bytes, list[Line]] = {}
        for offset, row, shapes in self._rows_with(wanted) if wanted else ():
            for shape, raw in zip(shapes, row.split(b"\r"), strict=True):
                if shape in wanted:
                    shown = text.cut(raw, 0, text.LONGEST) if len(raw) > text.LONGEST else raw
                    lines.setdefault(shape, []).append((offset, shown))
                offset += len(raw) + 1
        return lines

    def _rows_with(self, wanted: set[bytes]) -> Iterator[tuple[int, bytes, list[bytes]]]:
        """Each with its offset, and the shapes of its lines. No Python code runs for the other rows."""
        holding = {row for row, shapes in self._in_row.items() if not wanted.isdisjoint(shapes)}
        rows, text_before = self._rows
        for number in compress(count(), map(holding.__contains__, self._row_shapes)):
            offset = self._block.start + text_before[number] + number  # each row above has a newline
            yield offset, rows[number], self._in_row[self._row_shapes[number]]

    @cached_property
    def _rows(self) -> tuple[list[bytes], list[int]]:
        rows = self._block.data.split(b"\n")
        return rows, list(accumulate(map(len, rows), initial=0))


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
