"""A row under a header, rewritten as keys and values. This covers CSV and YOLO's columns alike."""

import re
from itertools import accumulate

from msgspec import Struct

from watcher.observe.logs.numbers.entries import NUMBER
from watcher.observe.logs.reading.text import LONGEST, clean, unprefixed

LONGEST_ROW = 16 * 1024
_MOST_LINES = 100  # in one row
_MOST_MISSES = 10  # after so many lines that are in no row, the file is an ordinary log
_CELL = rf"(?:{NUMBER})(?:/\d+|[a-zA-Z%]{{0,3}})|\d[\d:. TZ+-]+|-*|N/A|None|True|False"
_DELIMITERS = (",", ";", "\t", "|", "│", "┃")
_RULES = "|│┃"
_QUOTED = r'"[^"]*"'
_WORD_OR_TENSOR = r"[\w./+-]*$|(?:np\.)?(?:tensor|float\d\d)\("  # val, or tensor(0.5, device='cuda:0')


class Row(Struct, frozen=True):
    start: int
    end: int
    text: str
    pairs: str


class Table:
    def __init__(self, names: list[str], delimiter: str | None) -> None:
        self.names, self.delimiter = names, delimiter
        self.is_csv = False  # the file holds nothing else
        self._misses = 0  # lines since the last row
        if {"obj", "cls"} <= set(names):  # older YOLO versions leave "loss" out of their header
            self.names = [f"{name}_loss" if name in ("box", "obj", "cls", "total") else name for name in names]

    def pairs(self, text: str) -> str | None:
        """The row as `name=value` text, or None if it is no row of this table."""
        row, bar = unprefixed(text), ""
        if self.delimiter is None and (glued := re.search(r":\s+(?=\d+%)", row)):
            row, bar = row[: glued.start()], row[glued.end() :]
        if self.is_csv and row.count('"') % 2 and f'{self.delimiter}"' in row:
            return None  # a quoted cell goes on in another line
        cells = self._filled(_cells(row, self.delimiter))
        if not self._fits(cells):
            return None
        self._misses = 0
        named = [f"{name}={cell}" for name, cell in zip(self.names, cells, strict=False) if name and _is_value(cell)]
        return ", ".join([*named, bar] if bar else named) or None

    def row_across_lines(self, data: bytes, start: int, offset: int) -> Row | None:
        """The row that covers an offset, where cells hold line breaks or are long. `data` begins at `start`."""
        self._misses += 1
        if self._misses > _MOST_MISSES:
            return None
        lines = data.splitlines(keepends=True)
        starts = list(accumulate(map(len, lines), initial=start))
        at = sum(begin <= offset for begin in starts[1:-1])
        for first in range(at, max(-1, at - _MOST_LINES), -1):
            count = _lines_in_row(lines[first : first + _MOST_LINES])
            if first + count <= at:
                continue
            text = " ".join(map(clean, lines[first : first + count]))
            if pairs := self.pairs(text):
                return Row(starts[first], starts[first + count], text, pairs[:LONGEST])
        return None

    def _filled(self, cells: list[str]) -> list[str]:
        if self.delimiter in (";", "\t") or self.is_csv:  # as a spreadsheet with a decimal comma saves it
            pointed = [self._with_decimal_point(cell) for cell in cells]
            if pointed != cells:  # beside 0,25, the points of 1.400 group thousands
                pointed = [_ungrouped(cell) if cell == was else cell for cell, was in zip(pointed, cells, strict=True)]
            cells = pointed
        if self.delimiter == "\t" and len(cells) > 1:  # empty last cells look like trailing white space
            cells += [""] * (len(self.names) - len(cells))
        return cells

    def _with_decimal_point(self, cell: str) -> str:
        if "," not in cell or (self.delimiter == "," and re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell)):
            return cell  # "1,200" among commas has a thousands separator
        return re.sub(r"^(-?\d+),(?=\d+(?:[eE]\S+)?$)", r"\1.", cell)

    def _fits(self, cells: list[str]) -> bool:
        # A plain table may have more cells than its header names, but a torn row has fewer.
        if len(cells) < len(self.names) or (self.delimiter and any(cells[len(self.names) :])):
            return False
        numeric = [bool(re.fullmatch(_CELL, cell)) for cell in cells]
        if all(numeric) or (self.delimiter and sum(numeric) * 2 > len(cells)):
            return True
        losses = [is_number for name, is_number in zip(self.names, numeric, strict=False) if "loss" in name.lower()]
        return self.is_csv and any(losses)


def _ungrouped(cell: str) -> str:
    return re.sub(r"\D", "", cell) if re.fullmatch(r"[1-9]\d{0,2}(?:[.\s]\d{3}){1,4}", cell) else cell


def _is_value(cell: str) -> bool:
    """Free text and lists are left out, since what they hold is no value of their column."""
    return bool(cell and (re.match(_WORD_OR_TENSOR, cell) or re.fullmatch(_CELL, cell)))


def _lines_in_row(lines: list[bytes]) -> int:
    """A row ends with the first line that leaves no quote open. 0 if there is none."""
    quotes = accumulate(line.count(b'"') for line in lines)
    return next((count for count, total in enumerate(quotes, start=1) if total % 2 == 0), 0)


def _cells(text: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return text.split()
    if delimiter in _RULES:
        cells = re.split(f"[{_RULES}]", text)
    elif '"' in text:
        cells = _quoted_cells(text, delimiter)
    else:
        cells = text.split(delimiter)
    return [cell.strip(" \t\"'") for cell in cells]


def _quoted_cells(text: str, delimiter: str) -> list[str]:
    import csv

    try:
        return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []


def header(text: str, cues: tuple[str, ...]) -> Table | None:
    """The table that this line heads, if it is a list of names with one of the cues among them."""
    text = unprefixed(text).removeprefix("# ")
    lowered = text.lower()
    if not any(cue in lowered for cue in cues) or any(mark in text for mark in "=:{"):
        return None
    unquoted = re.sub(_QUOTED, "", text)
    delimiter = max(_DELIMITERS, key=unquoted.count)
    if delimiter in unquoted:
        names = _cells(text, delimiter)
        while names and not names[-1]:
            names.pop()
        table = Table(names, delimiter)
    else:
        spaced = re.split(r"\s{2,}", text.strip())
        table = Table(spaced if len(spaced) > 1 else text.split(), None)
    short = all(
        len(name.split()) <= 4
        and not re.search(r"^[-+.]?\d|\d\.\d+$|^(?:epoch|step) \d", name.lower().replace("@0.", ""))
        for name in table.names
    )
    return table if short and (len(table.names) > 1 or lowered.strip() in cues) else None
