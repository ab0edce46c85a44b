"""Reads a file's first rows to find its layout, and then every row to find the bad ones."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct, field

from watcher.doctor.dataset import cells, csv_rows, json_rows
from watcher.doctor.dataset.column_types import ColumnTypes
from watcher.doctor.dataset.layout import Cells, Layout
from watcher.doctor.dataset.rows import FileRow, Loading
from watcher.doctor.dataset.shapes import shape_of
from watcher.doctor.dataset.text import open_text
from watcher.doctor.traps import Trap
from watcher.model.severity import Severity

_SAMPLE_ROWS = 2000
_SAMPLE_CHARACTERS = 8 * 10**6
_MAX_NAMED = 8  # of each severity
_MAX_SHAPES = 1000
_NOT_UTF8 = Trap("critical", "the row is not UTF-8, as the others are", "save the whole file as UTF-8")
_NOT_IN_CP1252 = re.compile("[\udc81\udc8d\udc8f\udc90\udc9d]")
_NOT_WESTERN = re.compile(r"[^\x00-\x7f]{4}")  # a word of Russian or Chinese, where French has an accent or two


class FirstRows(Struct):
    rows: list[Cells]
    unreadable: int
    loading: Loading
    head: str


class BadRow(Struct):
    line: int
    number: int | None  # given where the line alone may not find it
    trap: Trap


class Tally(Struct):
    counts: Counter[Severity] = field(default_factory=Counter)
    first: list[BadRow] = []

    def add(self, row: BadRow) -> None:
        self.counts[row.trap.severity] += 1
        if self.counts[row.trap.severity] <= _MAX_NAMED:
            self.first.append(row)


class Scan(Struct):
    loading: Loading
    rows: int = 0
    bytes: int = 0
    bad: Tally = field(default_factory=Tally)
    encoding: str | None = None  # if it is not UTF-8
    is_western: bool = True  # whether that guess can be right


def sample(path: Path, is_csv: bool) -> FirstRows:
    with _reading(path, is_csv) as (rows, loading, head):
        found, characters = FirstRows([], 0, loading, head), 0
        for row in rows:
            if row.cells is None:
                found.unreadable += 1
            else:
                found.rows.append(row.cells)
            characters += len(row.source)
            if len(found.rows) >= _SAMPLE_ROWS or characters > _SAMPLE_CHARACTERS or found.unreadable >= _SAMPLE_ROWS:
                break
        return found


def scan(path: Path, is_csv: bool, layout: Layout | None, takes_mixed_types: bool) -> Scan:
    checker = _Checker(layout, takes_mixed_types) if layout else None
    with _reading(path, is_csv) as (rows, loading, _):
        found, encodings, previous_line = Scan(loading), _Encodings(), 0
        for row in rows:
            found.rows += 1
            traps = [row.trap] if row.trap else []
            if checker and row.cells is not None:
                traps += checker.traps(row.cells, found)
            shares_line = row.line == previous_line or (loading.is_array and row.line == 1)
            number = found.rows if shares_line else None
            if traps:
                found.bad.add(BadRow(row.line, number, min(traps, key=lambda trap: trap.severity != "critical")))
            found.bytes += encodings.measure(row, number, bool(traps))
            previous_line = row.line
    encodings.settle(found)
    return found


class _Checker:
    def __init__(self, layout: Layout, takes_mixed_types: bool) -> None:
        self._layout = layout
        self._types = ColumnTypes(set(layout.names.values()), takes_mixed_types)
        self._good_shapes: set[Hashable] = set()

    def traps(self, row: Cells, so_far: Scan) -> list[Trap]:
        shape = shape_of(row, self._layout)
        if shape in self._good_shapes:
            return []
        found = list(self._traps(row, so_far))
        if shape and not found and len(self._good_shapes) < _MAX_SHAPES:
            self._good_shapes.add(shape)
        return found

    def _traps(self, row: Cells, so_far: Scan) -> Iterator[Trap]:
        found = list(cells.traps(row, self._layout))
        yield from found
        if any(trap.severity == "critical" for trap in found):
            return  # its types would make the good rows after it look wrong
        loading = so_far.loading
        if loading.builder == "json" and (trap := self._types.trap(row, 0 if loading.is_array else so_far.bytes)):
            yield trap


@contextmanager
def _reading(path: Path, is_csv: bool) -> Iterator[tuple[Iterator[FileRow], Loading, str]]:
    with open_text(path) as text:
        is_csv = is_csv and not re.match(r'\s*(?:\[\s*)?\{\s*"', text.head)  # JSON under the wrong name
        loading = Loading("csv" if is_csv else "json")
        if not text.encoding.startswith("utf-8"):
            loading.arguments["encoding"] = f'"{text.encoding}"'
        reader = csv_rows if is_csv else json_rows
        yield reader.read(text, loading), loading, text.head


class _Encodings:
    """Tells a file in an older encoding from UTF-8 with a few damaged rows. Its first accent may come at its end."""

    def __init__(self) -> None:
        self._in_utf8 = 0
        self._in_other = 0
        self._in_other_script = 0
        self._otherwise_good = Tally()
        self._guess = "cp1252"

    def measure(self, row: FileRow, number: int | None, is_bad: bool) -> int:
        """The row's size in bytes."""
        if row.source.isascii():
            return len(row.source)
        try:
            size = len(row.source.encode())
        except UnicodeEncodeError:
            self._note_other(row, number, is_bad)
            return len(row.source)
        self._in_utf8 += 1
        return size

    def _note_other(self, row: FileRow, number: int | None, is_bad: bool) -> None:
        self._in_other += 1
        self._in_other_script += bool(_NOT_WESTERN.search(row.source))
        if not is_bad:
            self._otherwise_good.add(BadRow(row.line, number, _NOT_UTF8))
        if _NOT_IN_CP1252.search(row.source):
            self._guess = "latin-1"

    def settle(self, found: Scan) -> None:
        if self._in_other > self._in_utf8:
            found.encoding = self._guess
            found.is_western = self._in_other_script * 2 <= self._in_other
            found.loading.arguments["encoding"] = f'"{self._guess}"' if found.is_western else "…"
            return
        found.bad.counts += self._otherwise_good.counts
        found.bad.first += self._otherwise_good.first
