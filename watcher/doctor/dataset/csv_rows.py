"""The rows of a CSV file, as pandas reads them for load_dataset."""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, TextIO

from msgspec import Struct

from watcher.doctor.dataset import formats
from watcher.doctor.dataset.rows import MAX_ROW_CHARACTERS, TOO_LONG, FileRow, Loading, literal
from watcher.doctor.dataset.text import Text
from watcher.doctor.traps import Trap

_SEPARATORS = ",;\t|"
_MAX_TITLE_ROWS = 20
_TYPED_BY_ROWS = 10_000  # load_dataset takes each column's type from this many
_NUMBER = re.compile(r"\s*(?:[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|true|false)\s*", re.IGNORECASE)  # -1.5e3, TRUE
_LABELS = {"true": True, "false": False, "1": True, "0": False, "1.0": True, "0.0": False}
_READ_AS_NONE = {"None", "null", "NULL", "NA", "N/A", "n/a", "<NA>", "#N/A", "#NA", "NaN", "nan", "-NaN", "-nan"}
_CLOSE_IT = 'close the quote, and write a " inside a cell as ""'
_OPEN_QUOTE = Trap("critical", "a quote is not closed before the file ends", _CLOSE_IT)


class _Header(Struct):
    cells: list[str]
    separator: str = ","
    rows_above: int = 0
    has_title: bool = False  # whether any of those rows is more than a blank line

    @property
    def is_padded(self) -> bool:
        """prompt, completion"""
        return len(self.cells) > 1 and all(cell.startswith(" ") for cell in self.cells[1:])


class _Lines:
    """Feeds the CSV reader, and keeps the lines of the row that it is reading."""

    def __init__(self, stream: TextIO) -> None:
        self.ended = False
        self._stream = stream
        self._held: list[str] = []
        self._room = MAX_ROW_CHARACTERS

    def __iter__(self) -> Iterator[str]:
        while line := self._stream.readline(self._room + 1):
            self._room -= len(line)
            if self._room < 0:
                raise csv.Error
            self._held.append(line.replace("\0", ""))  # which the reader of Python 3.10 refuses
            yield self._held[-1]
        self.ended = True

    def take(self) -> list[str]:
        held, self._held, self._room = self._held, [], MAX_ROW_CHARACTERS
        return held


def read(text: Text, loading: Loading) -> Iterator[FileRow]:
    csv.field_size_limit(MAX_ROW_CHARACTERS)
    header = _find_header(text.head)
    _note_dialect(header, loading)
    table = _Table(loading)
    lines = _Lines(text.stream)
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=header.is_padded)
    line = 1
    try:
        for index, cells in enumerate(reader):
            source = lines.take()
            if lines.ended:
                yield FileRow(line, trap=_OPEN_QUOTE)
            elif index == header.rows_above:
                table.name_columns(cells)
            elif index > header.rows_above and (row := table.row(line, cells, source)):
                yield row
            line += len(source)
    except csv.Error:
        yield FileRow(line, trap=TOO_LONG)
    table.finish()


def _find_header(head: str) -> _Header:
    """The row and the separator that give the most known columns. Failing that, the first row at its widest."""
    declared = re.match(r'"?sep=(.)', head)  # as Excel reads it: sep=;
    separators = declared[1].strip('"') if declared else ""
    candidates = [header for each in separators or _SEPARATORS for header in _candidates(head, each, bool(declared))]
    header = max(candidates, key=_likelihood, default=_Header([]))
    if len(header.cells) == 1 and not declared:
        header.separator = _separator_of_one_column(head)
    return header


def _separator_of_one_column(head: str) -> str:
    """Its header shows none. If no cell is quoted for its commas, it was saved with another."""
    if re.search(r'^"(?:[^",]|"")*,', head, re.MULTILINE):  # "Yes, please"
        return ","
    return next((each for each in ",\t;|" if each not in head), ",")


def _likelihood(header: _Header) -> tuple[int, int, int]:
    known = sum(formats.is_known(cell.strip(' "')) for cell in header.cells)
    return known, -header.rows_above, len(header.cells)


def _candidates(head: str, separator: str, skip_first: bool) -> Iterator[_Header]:
    """A header has more cells than any title above it."""
    reader = csv.reader(io.StringIO(head.replace("\0", "")), delimiter=separator)
    widest, has_title = 0, False
    with suppress(csv.Error):
        for index, cells in enumerate(islice(reader, _MAX_TITLE_ROWS)):
            width = 0 if skip_first and not index else sum(bool(cell.strip()) for cell in cells)
            if width > widest:
                yield _Header(cells, separator, index, has_title)
            widest, has_title = max(widest, width), has_title or bool(cells)


def _note_dialect(header: _Header, loading: Loading) -> None:
    if header.separator != ",":
        loading.arguments["sep"] = json.dumps(header.separator)
    if header.has_title:
        loading.arguments["skiprows"] = str(header.rows_above)
    if header.is_padded:
        loading.arguments["skipinitialspace"] = "True"


class _Table:
    """Makes rows of cells, and notes the arguments without which pandas would change them."""

    def __init__(self, loading: Loading) -> None:
        self._loading = loading
        self._names: list[str] = []
        self._count = 0
        self._numeric: set[str] = set()  # the columns that have held no text so far
        self._filled: set[str] = set()
        self._mistyped: set[str] = set()

    def name_columns(self, cells: list[str]) -> None:
        """Of two columns with one name, the first keeps it."""
        first = {name: index for index, name in reversed(list(enumerate(cells)))}
        self._names = [name if first[name] == index else f"{name}.{index}" for index, name in enumerate(cells)]
        self._numeric = set(self._names)

    def row(self, line: int, cells: list[str], lines: list[str]) -> FileRow | None:
        source = "".join(lines)
        if not source.strip(" \n\x1a"):
            return None
        if any(map(str.strip, cells[len(self._names) :])):
            summary = f"the row has {len(cells):,} cells, and the header has {len(self._names):,}"
            return FileRow(
                line, None, source, Trap("critical", summary, "put quotes around a cell that holds the separator")
            )
        if len(cells) > len(self._names):
            self._loading.arguments["usecols"] = f"list(range({len(self._names)}))"
        if not any(map(str.strip, cells)):
            self._loading.empty_rows += 1
            return None
        named = dict(zip(self._names, cells, strict=False))
        self._note_types(named)
        return FileRow(line, _values(named), source, _swallowed_lines(line, cells, source))

    def finish(self) -> None:
        mistyped = self._mistyped | (self._numeric & self._filled & formats.TEXT_COLUMNS)
        if mistyped:
            pairs = ", ".join(f"{literal(name)}: str" for name in sorted(mistyped))
            self._loading.arguments["converters"] = f"{{{pairs}}}"

    def _note_types(self, cells: dict[str, str]) -> None:
        self._count += 1
        for name in [name for name in self._numeric if cells.get(name) and cells[name] not in _READ_AS_NONE]:
            self._filled.add(name)
            if _NUMBER.fullmatch(cells[name]):
                continue
            self._numeric.remove(name)
            if self._count > _TYPED_BY_ROWS:
                self._mistyped.add(name)
        if not _READ_AS_NONE.isdisjoint(map(cells.get, formats.TEXT_COLUMNS)):
            self._loading.arguments["keep_default_na"] = "False"


def _swallowed_lines(line: int, cells: list[str], source: str) -> Trap | None:
    """A quote that is left open ends at a later row's quote. The cell is then not as a writer would have quoted it."""
    for cell in cells:
        if "\n" in cell and '"{}"'.format(cell.replace('"', '""')) not in source:
            last = line + source.count("\n", 0, -1)
            return Trap("warning", f"a stray quote joins the lines up to {last} into one row", _CLOSE_IT)
    return None


def _values(cells: dict[str, str]) -> dict[str, Any]:
    """An empty cell loads as None."""
    values: dict[str, Any] = {name: cell or None for name, cell in cells.items()}
    if label := cells.get("label"):
        values["label"] = _LABELS.get(label.strip().lower(), label)
    return values
