"""A row under a header, rewritten as keys and values. This covers CSV and YOLO's columns alike."""

import re
from itertools import accumulate

from msgspec import Struct

from watcher.observe.logs.numbers.labels import EVAL, TRAIN, has_cue
from watcher.observe.logs.numbers.numerals import NUMBER
from watcher.observe.logs.reading.text import LONGEST, clean, unprefixed

LONGEST_ROW = 16 * 1024  # bytes
_MOST_LINES = 100  # in one row
_MOST_MISSES = 10  # after so many lines that are in no row, the file is an ordinary log
_MOST_WORDS_IN_NAME = 4

_DELIMITERS = (",", ";", "\t", "|", "│", "┃")
_BORDERS = "|│┃"  # a drawn table may mix them
_YOLO_SCORES = {"Box(P": "precision", "P": "precision", "R": "recall", "mAP50-95)": "mAP50-95"}
_YOLO_LOSSES = ("box", "obj", "cls", "total")

# 0.5, 3/100, 2.61G, 2026-12-31 23:59:59, or a cell that is empty or says so
_DATA_CELL = rf"(?:{NUMBER})(?:/\d+|[a-zA-Z%]{{0,3}})|\d[\d:. TZ+-]+|-*|N/A|None|True|False"
_WORD_OR_TENSOR = r"[\w./+-]*$|(?:np\.)?(?:tensor|float\d\d)\("  # val, or tensor(0.5, device='cuda:0')
_QUOTED = r'"[^"]*"'  # "note, free"
_BEFORE_BAR = r":\s+(?=\d+%)"  # YOLO's row is the title of a bar: 1.192  81  640:  50%|█████     | 4/8
_DECIMAL_COMMA = r"^(-?\d+),(?=\d+(?:[eE]\S+)?$)"  # 0,25 or 2,5e-03
_COMMA_THOUSANDS = r"-?[1-9]\d{0,2},\d{3}"  # 1,200
_POINT_THOUSANDS = r"[1-9]\d{0,2}(?:[.\s]\d{3}){1,4}"  # 1.400 or 1 400
_VALUE_IN_NAME = r"^[-+.]?\d|\d\.\d+$|^(?:epoch|step) \d"  # 3/100, loss 0.5 or epoch 3


class TableRow(Struct, frozen=True):
    start: int
    end: int
    text: str
    pairs: str


class Table:
    def __init__(self, names: list[str], delimiter: str | None) -> None:
        """With no delimiter, the cells are separated by white space."""
        self.names, self.delimiter = _with_yolo_names(list(map(_with_loss_last, names))), delimiter
        self.lists_classes = names[:1] in (["Class"], ["class"])  # only its row `all` is about the whole set
        self._row_labels = {"all"} if self.lists_classes else TRAIN | EVAL
        self.is_csv = False  # the file holds nothing else
        self._misses = 0  # lines since the last row

    def pairs(self, text: str) -> str | None:
        """The row as `name=value` text, or None if it is not a row of this table."""
        row, bar = self._split_off_bar(unprefixed(text))
        if self._has_open_quote(row):
            return None
        cells = self._padded(self._with_decimal_points(_cells(row, self.delimiter)))
        if not self._has_all_columns(cells) or not self._holds_data(cells):
            return None
        self._misses = 0
        pairs = [f"{name}={cell}" for name, cell in zip(self.names, cells, strict=False) if name and _is_value(cell)]
        if bar:
            pairs.append(bar)
        return ", ".join(pairs) or None

    def row_across_lines(self, data: bytes, start: int, offset: int) -> TableRow | None:
        """The row that covers an offset, where cells hold line breaks or are long. `data` begins at `start`."""
        self._misses += 1
        if self._misses > _MOST_MISSES:
            return None
        lines = data.splitlines(keepends=True)
        starts = list(accumulate(map(len, lines), initial=start))  # and, last, the end of the data
        covered = sum(line_start <= offset for line_start in starts[1:-1])  # the index of the offset's line
        earliest = max(0, covered - _MOST_LINES + 1)
        for first in reversed(range(earliest, covered + 1)):
            end = first + _lines_in_row(lines[first : first + _MOST_LINES])
            if end <= covered:
                continue
            text = " ".join(map(clean, lines[first:end]))
            if pairs := self.pairs(text):
                return TableRow(starts[first], starts[end], text, pairs[:LONGEST])
        return None

    def _split_off_bar(self, row: str) -> tuple[str, str]:
        if self.delimiter is None and (gap := re.search(_BEFORE_BAR, row)):
            return row[: gap.start()], row[gap.end() :]
        return row, ""

    def _has_open_quote(self, row: str) -> bool:
        """Does a quoted cell go on in another line?"""
        return self.is_csv and row.count('"') % 2 == 1 and f'{self.delimiter}"' in row

    def _with_decimal_points(self, cells: list[str]) -> list[str]:
        """A spreadsheet may save 0.25 as 0,25. It then writes 1400 as 1.400."""
        if not self.is_csv and self.delimiter not in (";", "\t"):
            return cells
        converted = [self._with_decimal_point(cell) for cell in cells]
        if converted == cells:
            return cells
        return [_ungrouped(old) if new == old else new for old, new in zip(cells, converted, strict=True)]

    def _with_decimal_point(self, cell: str) -> str:
        if "," not in cell or (self.delimiter == "," and re.fullmatch(_COMMA_THOUSANDS, cell)):
            return cell
        return re.sub(_DECIMAL_COMMA, r"\1.", cell)

    def _padded(self, cells: list[str]) -> list[str]:
        """Between tabs, empty last cells have been stripped as trailing white space."""
        if self.delimiter == "\t" and len(cells) > 1:
            return cells + [""] * (len(self.names) - len(cells))
        return cells

    def _has_all_columns(self, cells: list[str]) -> bool:
        """A half-written row has too few cells. Only a table with no delimiter may have more than its header."""
        if len(cells) < len(self.names):
            return self.delimiter is None and self._has_its_losses(cells)
        extra_cells = cells[len(self.names) :]
        return self.delimiter is None or not any(extra_cells)

    def _has_its_losses(self, cells: list[str]) -> bool:
        """A terminal's width may cut off the last column. That does no harm if a whole cell follows the losses."""
        lost = self.names[len(cells) - 1 :]
        return (
            len(cells) == len(self.names) - 1 > 1
            and "loss" in " ".join(self.names)
            and "loss" not in " ".join(lost).lower()
        )

    def _holds_data(self, cells: list[str]) -> bool:
        """All cells must be data. With a delimiter most will do, and in a CSV file a loss is enough."""
        is_data = [bool(re.fullmatch(_DATA_CELL, cell)) for cell in cells]
        if all(is_data[1:]) and (is_data[0] or cells[0].lower() in self._row_labels):
            return True
        if self.delimiter and sum(is_data) > len(cells) / 2:
            return True
        columns = zip(self.names, is_data, strict=False)
        return self.is_csv and any(has_data and "loss" in name.lower() for name, has_data in columns)


def header(text: str, cues: tuple[str, ...]) -> Table | None:
    """The table that this line heads, if it is a list of names with one of the cues among them."""
    if "=" in text or "{" in text or not has_cue(text.lower(), cues):
        return None  # as for nearly every line
    text = unprefixed(text).removeprefix("# ")
    lowered = text.lower()
    if ":" in text or not has_cue(lowered, cues):
        return None
    table = _table_under(text)
    if not all(map(_is_column_name, table.names)):
        return None
    if len(table.names) > 1 or lowered.strip() in cues:
        return table
    return None


def may_be_a_row(text: str) -> bool:
    """It has more digits than letters."""
    return sum(map(str.isdigit, text)) > sum(map(str.isalpha, text))


def _table_under(text: str) -> Table:
    unquoted = re.sub(_QUOTED, "", text)
    delimiter = max(_DELIMITERS, key=unquoted.count)
    if delimiter not in unquoted:
        return Table(_spaced_names(text), None)
    names = _cells(text, delimiter)
    while names and not names[-1]:
        names.pop()
    return Table(names, delimiter)


def _spaced_names(text: str) -> list[str]:
    """Where wide gaps separate the names, a name may have several words: `Epoch  Training Loss`."""
    names = re.split(r"\s{2,}", text.strip())
    if len(names) > 1:
        return names
    return text.split()


def _is_column_name(name: str) -> bool:
    without_threshold = re.sub(r"[@_]0?\.\d.*", "", name.lower())  # mAP@0.5
    return len(name.split()) <= _MOST_WORDS_IN_NAME and not re.search(_VALUE_IN_NAME, without_threshold)


def _with_loss_last(name: str) -> str:
    """spaCy's `LOSS NER` is a part of the loss."""
    return f"{name.removeprefix('LOSS ')} LOSS" if name.startswith("LOSS ") else name


def _with_yolo_names(names: list[str]) -> list[str]:
    """Older YOLO versions leave "loss" out of their header: `Epoch  gpu_mem  box  obj  cls  total`."""
    if "R" in names:  # Class  Images  P  R  mAP@.5 mAP@.5-.95
        return [_YOLO_SCORES.get(name, name) for name in " ".join(names).split()]
    if "obj" not in names or "cls" not in names:
        return names
    return [f"{name}_loss" if name in _YOLO_LOSSES else name for name in names]


def _ungrouped(cell: str) -> str:
    if re.fullmatch(_POINT_THOUSANDS, cell):
        return re.sub(r"\D", "", cell)
    return cell


def _is_value(cell: str) -> bool:
    """Free text and lists are left out, since a number in them is not the value of their column."""
    return bool(cell and (re.match(_WORD_OR_TENSOR, cell) or re.fullmatch(_DATA_CELL, cell)))


def _lines_in_row(lines: list[bytes]) -> int:
    """A row ends with the first line that leaves no quote open. It is 0 if there is no such line."""
    quotes = 0
    for count, line in enumerate(lines, start=1):
        quotes += line.count(b'"')
        if quotes % 2 == 0:
            return count
    return 0


def _cells(text: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return text.split()
    if delimiter in _BORDERS:
        cells = re.split(f"[{_BORDERS}]", text)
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
