"""Most rows differ only in their words. Once a row is found good, the others of its shape need no check.

A shape must hold all that `cells.py` and `column_types.py` look at. Where it cannot, the row has none.
"""

from collections.abc import Hashable
from typing import Any

from watcher.doctor.dataset import conversations
from watcher.doctor.dataset.layout import Cells, Layout, is_blank

_PLAIN_KEYS = 2  # a role and its content


def shape_of(cells: Cells, layout: Layout) -> Hashable | None:
    if layout.parsers or "tools" in cells:
        return None  # their text is parsed
    shape: list[Hashable] = [*cells, *map(_kind, cells.values())]
    try:
        for column, name in layout.names.items():
            shape.append(_cell_shape(cells[name], column))
    except (KeyError, TypeError, AttributeError):
        return None  # a column is missing, or holds more than text or plain messages
    if "chosen" in layout.names:
        shape.append(cells[layout.names["chosen"]] == cells[layout.names["rejected"]])
    if layout.answer:
        shape.append(is_blank(cells.get(layout.answer)))
    return tuple(shape)


def _kind(value: Any) -> Any:
    """A column of whole numbers can take 2.0, but not 2.5."""
    return value.is_integer() if isinstance(value, float) else type(value)


def _cell_shape(value: Any, column: str) -> Hashable:
    if column == "label" and isinstance(value, int):
        return value
    if not isinstance(value, list):
        return not value.strip()
    role, content = conversations.keys_of(column)
    return tuple([_message_shape(message, role, content) for message in value])


def _message_shape(message: Any, role: str, content: str) -> Hashable:
    if len(message) != _PLAIN_KEYS or not isinstance(message[role], str):
        raise TypeError
    return message[role], not message[content].strip()
