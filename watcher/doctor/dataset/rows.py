"""What the readers of JSON and CSV give."""

import json
from typing import Any

from msgspec import Struct

from watcher.doctor.traps import Trap
from watcher.support.redact import shorten

MAX_ROW_CHARACTERS = 64 * 10**6
TOO_LONG = Trap(
    "unknown",
    f"the row is longer than {MAX_ROW_CHARACTERS:,} characters, so the rest is not checked",
    "look for a quote or a bracket that is not closed",
)

_NAME_WIDTH = 40
_KINDS = {str: "text", int: "a number", float: "a number", bool: "true or false", list: "a list", dict: "an object"}


class FileRow(Struct):
    line: int  # where it begins
    cells: dict[str, Any] | None = None  # None if it cannot be read
    source: str = ""  # as the file has it
    trap: Trap | None = None


class Loading(Struct):
    """How `load_dataset` must be called for a file. Its reader fills this in as it goes."""

    builder: str
    arguments: dict[str, str] = {}  # each value is Python source
    empty_rows: int = 0  # those of separators alone, which load as rows of None
    is_array: bool = False  # which is loaded whole, where JSON lines are loaded in parts


def kind_of(value: object) -> str:
    return _KINDS.get(type(value), "null")


def literal(name: str) -> str:
    """A column's name or a role, in quotes, on one line and safe to show."""
    return json.dumps(shorten(name, _NAME_WIDTH), ensure_ascii=False)
