"""The rows of JSON lines, of a JSON array, or of an array inside an object. The content tells which it is."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from watcher.doctor.dataset import formats
from watcher.doctor.dataset.json_cursor import JsonCursor, Malformed, RowTooLong
from watcher.doctor.dataset.rows import TOO_LONG, FileRow, Loading, kind_of, literal
from watcher.doctor.dataset.text import Text, Unreadable
from watcher.doctor.traps import Trap

_LENIENT = json.JSONDecoder(strict=False)  # as load_dataset is with an array
_NEXT_ROW = re.compile(r"\n[^ \t}\]]")  # the other lines belong to a row that was printed with indents
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")  # \ud83d
_USUAL_FIELDS = ("data", "train", "rows", "records", "examples")
_WRITE_JSON = "write each row with json.dumps, or remove this one"
_COMMA = Trap("critical", "a comma follows the row", "remove it: JSON lines have no commas between rows")
_NOT_A_NUMBER = Trap(
    "warning", "NaN and Infinity are not JSON, and newer releases of pyarrow refuse them", "write null"
)
_HALF_CHARACTER = Trap(
    "critical", "a string holds half of a character, such as \\ud83d", "remove it: the text was cut inside an emoji"
)
_COLUMNS = Trap(
    "critical",
    "it holds a list for each column, which load_dataset takes for one row",
    'save it by rows, as with to_json(path, orient="records", lines=True)',
)


def read(text: Text, loading: Loading) -> Iterator[FileRow]:
    cursor = JsonCursor(text.stream)
    try:
        yield from _rows(text.head, cursor, loading)
    except RowTooLong:
        yield FileRow(cursor.line, trap=TOO_LONG)
    except Malformed as error:
        summary = f"not valid JSON: {error}. The rest is not checked"
        yield FileRow(error.line, trap=Trap("critical", summary, "correct it, or write the file again with json.dump"))


def _rows(head: str, cursor: JsonCursor, loading: Loading) -> Iterator[FileRow]:
    first, is_followed = _first_value(head)
    if is_followed:
        yield from _lines(cursor)
    elif cursor.peek() == "[" and not _is_stray_line(head):
        loading.is_array = True
        yield from _array(cursor)
        _expect(cursor, "", "more text follows the array")
    elif (field := _field_with_rows(head)) is not None:
        loading.is_array = True
        loading.arguments["field"] = literal(field)
        yield from _wrapped(cursor, field)
    elif _holds_columns(first):
        raise Unreadable(_COLUMNS)
    else:
        yield from _lines(cursor)


def _first_value(head: str) -> tuple[Any, bool]:
    """The first value, if it is short, and whether another follows it."""
    cursor = JsonCursor(io.StringIO(head))
    try:
        value, _ = cursor.value(_LENIENT)
    except Malformed:
        return None, False
    return value, cursor.peek() in ("{", "[") or (not isinstance(value, list) and bool(cursor.peek()))


def _is_stray_line(head: str) -> bool:
    """A line such as `[INFO] saving`, above JSON lines."""
    return bool(re.match(r"\s*\[\w.*\n\{", head))


def _holds_columns(value: Any) -> bool:
    """{"text": ["a", "b"]}, or as pandas writes by default, {"text": {"0": "a", "1": "b"}}."""
    if not isinstance(value, dict) or not value.keys() & formats.TEXT_COLUMNS:
        return False
    by_index = all(isinstance(column, dict) and "0" in column for column in value.values())
    return by_index or all(map(_is_list_of_cells, value.values()))


def _is_list_of_cells(column: Any) -> bool:
    return isinstance(column, list) and bool(column) and not isinstance(column[0], dict)


class _LineDecoder(json.JSONDecoder):
    """Notes what Python reads and pyarrow, which loads JSON lines, does not."""

    def __init__(self) -> None:
        super().__init__(object_pairs_hook=self._object, parse_constant=self._constant)
        self.trap: Trap | None = None

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        cells = dict(pairs)
        if len(cells) < len(pairs):
            self.trap = Trap("critical", "an object has the same key twice", "remove one of them")
        return cells

    def _constant(self, name: str) -> float:
        self.trap = self.trap or _NOT_A_NUMBER
        return float(name)


def _lines(cursor: JsonCursor) -> Iterator[FileRow]:
    decoder = _LineDecoder()
    while cursor.peek():
        line, decoder.trap = cursor.line, None
        try:
            value, source = cursor.value(decoder)
        except Malformed as error:
            cursor.skip_to(_NEXT_ROW)
            yield FileRow(line, trap=_broken_row(error, line, cursor.line))
            continue
        row = _row(line, value, source, decoder.trap)
        if row.cells is None:
            cursor.skip_to(_NEXT_ROW)
        elif cursor.take(","):
            row.trap = _COMMA
        elif cursor.line == line and cursor.peek() not in ("{", ""):
            row.trap = Trap("critical", "not valid JSON: more text follows the row", _WRITE_JSON)
            cursor.skip_to(_NEXT_ROW)
        yield row


def _broken_row(error: Malformed, first_line: int, last_line: int) -> Trap:
    """A row that is not closed takes in the next, where the parser then finds some other fault."""
    why = str(error)
    if error.line > last_line:
        why = "the row is cut off"
    elif error.line > first_line:
        why += f", on line {error.line}"
    return Trap("critical", f"not valid JSON: {why}", _WRITE_JSON)


def _row(line: int, value: Any, source: str, trap: Trap | None = None) -> FileRow:
    if not isinstance(value, dict):
        fix = 'name its columns, as in {"text": …} or {"messages": […]}'
        return FileRow(line, None, source, Trap("critical", f"the row is {kind_of(value)}, not an object", fix))
    if _SURROGATE.search(source) and _has_half_character(source):
        trap = _HALF_CHARACTER
    return FileRow(line, value, source, trap)


def _has_half_character(source: str) -> bool:
    whole = r"\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F].."  # an escaped backslash, or a pair: \ud83d\ude00
    return bool(_SURROGATE.search(re.sub(whole, "", source)))


def _array(cursor: JsonCursor) -> Iterator[FileRow]:
    """load_dataset takes an array of strings for the column `text`."""
    of_strings = None
    for line, value, source in _elements(cursor):
        if of_strings is None:
            of_strings = isinstance(value, str)
        yield _row(line, {"text": value} if of_strings and isinstance(value, str) else value, source)


def _elements(cursor: JsonCursor) -> Iterator[tuple[int, Any, str]]:
    cursor.take("[")
    if cursor.take("]"):
        return
    while True:
        cursor.peek()
        yield cursor.line, *cursor.value(_LENIENT)
        end_line = cursor.line
        if not cursor.peek():
            raise Malformed("the file is cut off", end_line)
        if cursor.take("]"):
            return
        _expect(cursor, ",", "a comma is missing before this row")
        if cursor.peek() == "]":
            raise Malformed("a comma follows the last row", end_line)


def _keys(cursor: JsonCursor) -> Iterator[str]:
    """An object's keys. The caller reads each value before it asks for the next key."""
    _expect(cursor, "{", "an object is expected")
    while True:
        key, _ = cursor.value(_LENIENT)
        _expect(cursor, ":", "a colon is missing")
        yield str(key)
        if cursor.take("}"):
            return
        _expect(cursor, ",", "a comma is missing")


def _expect(cursor: JsonCursor, character: str, otherwise: str) -> None:
    line = cursor.line
    if cursor.take(character):
        return
    if not cursor.peek():
        raise Malformed("the file is cut off", line)
    raise Malformed(otherwise, cursor.line)


def _field_with_rows(head: str) -> str | None:
    """The `data` of {"version": 1, "data": [{…}, {…}]}."""
    cursor = JsonCursor(io.StringIO(head))
    with suppress(Malformed):
        for key in _keys(cursor):
            if key in formats.COLUMNS:
                return None  # the object is itself a row
            if cursor.peek() != "[":
                cursor.value(_LENIENT)
            elif any(_is_row(value, key) for _, value, _ in _elements(cursor)):
                return key
    return None


def _is_row(value: Any, field: str) -> bool:
    return isinstance(value, dict) and (field in _USUAL_FIELDS or formats.are_telling(value))


def _wrapped(cursor: JsonCursor, field: str) -> Iterator[FileRow]:
    for key in _keys(cursor):
        if key == field:
            yield from _array(cursor)
        elif cursor.peek() == "[":
            for _ in _elements(cursor):  # another split, which may be as large
                pass
        else:
            cursor.value(_LENIENT)
    _expect(cursor, "", "more text follows the object")
