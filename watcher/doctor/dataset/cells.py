"""What can be wrong with one row, given the file's layout. It is critical if a trainer would stop at it."""

import json
from collections.abc import Iterator
from typing import Any

from watcher.doctor.dataset import conversations, formats
from watcher.doctor.dataset.conversations import FILL_IN
from watcher.doctor.dataset.layout import Cells, Layout, is_blank, value_of
from watcher.doctor.dataset.rows import kind_of, literal
from watcher.doctor.traps import Trap

_ALWAYS_CONVERSATIONS = ("messages", "conversations")
_TOKENS: tuple[str, set[type]] = ("token ids", {int})
_LISTS: dict[str, tuple[str, set[type]]] = {
    "input_ids": _TOKENS,
    "chosen_ids": _TOKENS,
    "rejected_ids": _TOKENS,
    "completions": ("texts", {str}),
    "labels": ("true or false", {bool, int, float}),
}
_SAME_LENGTH = (("completions", "labels"), ("input_ids", "labels"), ("input_ids", "attention_mask"))


def traps(cells: Cells, layout: Layout) -> Iterator[Trap]:
    values = {column: value_of(cells, name, layout) for column, name in layout.names.items()}
    for column, name in layout.names.items():
        if name not in cells:
            yield Trap("critical", f"the column {literal(name)} is missing", "add it, or remove the row")
        elif values[column] is None:
            yield Trap("critical", f"{literal(name)} is empty, and loads as None", FILL_IN)
        else:
            yield from _cell_traps(values[column], column, layout)
    yield from _traps_between(values, cells)
    if layout.answer and is_blank(cells.get(layout.answer)):
        yield Trap("warning", f"{literal(layout.answer)} is empty or missing", FILL_IN)
    if layout.conversational and cells.get("tools") is not None and not _are_tools(cells["tools"]):
        yield Trap("critical", '"tools" is neither a list nor a list in JSON', "give the tools' JSON schemas, or null")


def _cell_traps(value: Any, column: str, layout: Layout) -> Iterator[Trap]:
    name = layout.names[column]
    if name in layout.parsers and isinstance(value, str):
        yield Trap("critical", f"{literal(name)} cannot be read with {layout.parsers[name]}", "correct its syntax")
    elif column in _LISTS:
        yield from _list_traps(value, name, *_LISTS[column])
    elif column == "label":
        yield from _label_traps(value, name)
    elif column in _ALWAYS_CONVERSATIONS or (layout.conversational and column in formats.TEXT_OR_CONVERSATION):
        yield from _conversation_traps(value, column, name)
    else:
        yield from _text_traps(value, name)


def _text_traps(value: Any, name: str) -> Iterator[Trap]:
    if not isinstance(value, str):
        yield _wrong_kind(value, name, "text")
    elif not value.strip():
        yield Trap("warning", f"{literal(name)} is empty", FILL_IN)


def _conversation_traps(value: Any, column: str, name: str) -> Iterator[Trap]:
    if isinstance(value, list):
        yield from conversations.traps(value, column, name)
    else:
        yield _wrong_kind(value, name, "a list of messages")


def _label_traps(value: Any, name: str) -> Iterator[Trap]:
    if value not in (True, False):  # 1 and 0 are equal to them
        yield _wrong_kind(value, name, "true or false")


def _list_traps(value: Any, name: str, words: str, types: set[type]) -> Iterator[Trap]:
    if not isinstance(value, list) or not types.issuperset(map(type, value)):
        yield Trap("critical", f"{literal(name)} is not a list of {words}", "correct it, or remove the row")
    elif not value or (str in types and not all(map(str.strip, value))):
        yield Trap("warning", f"{literal(name)} is empty, or has an empty step", FILL_IN)


def _wrong_kind(value: Any, name: str, wanted: str) -> Trap:
    return Trap("critical", f"{literal(name)} is {kind_of(value)}, not {wanted}", f"write it as {wanted}")


def _traps_between(values: Cells, cells: Cells) -> Iterator[Trap]:
    if values.get("chosen") and values["chosen"] == values["rejected"]:
        yield Trap("warning", '"chosen" and "rejected" are the same', "remove the row, which teaches nothing")
    for first, second in _SAME_LENGTH:
        one, other = values.get(first), values.get(second, cells.get(second))
        if isinstance(one, list) and isinstance(other, list) and len(one) != len(other):
            summary = f'"{first}" has {len(one):,} items, and "{second}" has {len(other):,}'
            yield Trap("critical", summary, "give them the same length")


def _are_tools(value: Any) -> bool:
    if not isinstance(value, str):
        return isinstance(value, list)
    try:
        return isinstance(json.loads(value), list | None)
    except (ValueError, RecursionError):
        return False
