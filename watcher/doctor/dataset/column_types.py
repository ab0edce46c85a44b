"""Columns of JSON whose type load_dataset cannot settle. It takes the types from the start of a file of lines."""

from collections.abc import Iterator
from itertools import chain

from watcher.doctor.dataset.layout import Cells
from watcher.doctor.dataset.rows import kind_of, literal
from watcher.doctor.traps import Trap

_TYPED_BY_BYTES = 10 * 2**20
_MAX_COLUMNS = 1000
_IN_LIST = "[]."  # messages[].content
_GIVE_FEATURES = "give load_dataset the types with features=, or move this row to the top"


class ColumnTypes:
    def __init__(self, judged_elsewhere: set[str], takes_mixed_types: bool) -> None:
        self._takes_mixed_types = takes_mixed_types
        self._types: dict[str, type] = {}
        self._settled = set(judged_elsewhere)  # each column is reported once
        self._conversations = judged_elsewhere

    def trap(self, cells: Cells, offset: int) -> Trap | None:
        """`offset` is where the row begins, in bytes. It is 0 in a file that is loaded whole."""
        found = None
        for name, value in chain(cells.items(), self._message_keys(cells)):
            if self._types.get(name) is type(value) or name in self._settled or len(self._types) > _MAX_COLUMNS:
                continue
            trap = self._late(name, value) if offset > _TYPED_BY_BYTES else self._early(name, value)
            if trap:
                self._settled.add(name)
                found = trap
        return found

    def _message_keys(self, cells: Cells) -> Iterator[tuple[str, object]]:
        """Each key of a conversation's messages has a type too."""
        for name in self._conversations:
            messages = cells.get(name)
            if isinstance(messages, list) and messages and isinstance(messages[0], dict):
                objects = (message for message in messages if isinstance(message, dict))
                yield from ((f"{name}{_IN_LIST}{key}", value) for each in objects for key, value in each.items())

    def _early(self, name: str, value: object) -> Trap | None:
        before = self._types.get(name, type(None))
        if before is type(None) or (before is int and isinstance(value, float)):
            self._types[name] = type(value)
            return None
        if value is None or kind_of(value) == kind_of(before()):
            return None
        if self._takes_mixed_types:
            self._settled.add(name)
            return None
        summary = f"{_change(name, value, before)}, and `datasets` before 4.7 cannot load that"
        return Trap("warning", summary, "give the column one type, or upgrade `datasets`")

    def _late(self, name: str, value: object) -> Trap | None:
        before = self._types.get(name)
        if before is None or (before is type(None) and value is not None):
            summary = f"{literal(name)} first appears after the 10 MiB from which load_dataset takes the columns"
            # Newer releases keep messages as JSON if their keys vary from the start, and then take any key.
            return Trap("warning" if _IN_LIST in name else "critical", summary, _GIVE_FEATURES)
        if _can_be_cast(value, before):
            return None
        if before is int and isinstance(value, float):
            return Trap("critical", f"{literal(name)} is a fraction, after 10 MiB of whole numbers", _GIVE_FEATURES)
        return Trap("warning", f"{_change(name, value, before)}, so load_dataset may fail", "give the column one type")


def _can_be_cast(value: object, to: type) -> bool:
    if isinstance(value, float) and to is int:
        return value.is_integer()
    return value is None or (isinstance(value, int) and to is float)


def _change(name: str, value: object, before: type) -> str:
    return f"{literal(name)} is {kind_of(value)} here and {kind_of(before())} above"
