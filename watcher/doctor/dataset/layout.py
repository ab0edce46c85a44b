"""Which format a file's rows have. The majority decides, since any one row may be bad."""

import ast
import json
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import Struct

from watcher.doctor.dataset import formats
from watcher.doctor.dataset.formats import TrlFormat

Cells = dict[str, Any]

_SHARE_FOR_MORE_COLUMNS = 1 / 4


class Layout(Struct):
    format: TrlFormat
    names: dict[str, str]  # the file's name for each of the format's columns
    present: list[str]  # all the file's columns
    conversational: bool = False
    parsers: dict[str, str] = {}  # for each column that holds its lists as text, the function that reads them
    sharegpt_roles: bool = False
    label_kinds: int = 0  # how many values `label` has, where they are not true and false
    answer: str | None = None  # the column of a prompt-only file that holds answers, as for a reward function

    @property
    def renames(self) -> dict[str, str]:
        return {name: column for column, name in self.names.items() if name != column}

    @property
    def has_idle_prompt(self) -> bool:
        return "prompt" in self.present and "prompt" not in self.names and "input_ids" not in self.names


def columns_of(sample: Iterable[Cells]) -> list[str]:
    return list(dict.fromkeys(name for cells in sample for name in cells))


def find(sample: list[Cells]) -> Layout | None:
    present = columns_of(sample)
    layout = _by_names(sample, present, {name: name for name in present if name in formats.COLUMNS})
    layout = layout or _by_names(sample, present, formats.counterparts(present))
    if not layout:
        return None
    layout.parsers = dict(_parsers(layout.names, sample))
    values = {column: [value_of(cells, name, layout) for cells in sample] for column, name in layout.names.items()}
    _settle_format(layout, values)
    layout.conversational = _is_conversational(layout, values)
    if layout.format is formats.PROMPT_ONLY:
        layout.answer = _answer_column(sample, present)
    return layout


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def value_of(cells: Cells, name: str, layout: Layout) -> Any:
    value = cells.get(name)
    if name in layout.parsers and isinstance(value, str):
        parsed = _parsed(value, layout.parsers[name])
        return value if parsed is None else parsed
    return value


def _by_names(sample: list[Cells], present: list[str], names: dict[str, str]) -> Layout | None:
    shapes = Counter(frozenset(column for column, name in names.items() if name in cells) for cells in sample)
    votes: Counter[TrlFormat | None] = Counter()
    for columns, count in shapes.items():
        votes[formats.format_of(columns)] += count
    chosen = max(formats.FORMATS, key=votes.__getitem__)
    if votes[chosen] <= votes[None] * _SHARE_FOR_MORE_COLUMNS:
        return None
    chosen = _with_more_columns(chosen, votes)
    return Layout(chosen, {column: names[column] for column in chosen.columns}, present)


def _with_more_columns(chosen: TrlFormat, votes: Counter[TrlFormat | None]) -> TrlFormat:
    """Where many rows have a completion, the rest lack theirs. They are not a prompt-only dataset."""
    enough = votes.total() * _SHARE_FOR_MORE_COLUMNS
    wider = (each for each in formats.FORMATS if set(each.columns) > set(chosen.columns) and votes[each] >= enough)
    return next(wider, chosen)


def _settle_format(layout: Layout, values: dict[str, list[Any]]) -> None:
    """What the columns hold may overrule what they are called."""
    if layout.format is formats.SHAREGPT:
        _settle_sharegpt(layout, values["conversations"])
    if layout.format is formats.PREFERENCE and _repeats_prompt_as_text(values):
        layout.format = formats.IMPLICIT_PREFERENCE
        del layout.names["prompt"], values["prompt"]
    if layout.format is formats.UNPAIRED and not _mostly(values["label"], lambda label: label in (True, False)):
        layout.format, layout.label_kinds = formats.PROMPT_COMPLETION, len(set(map(str, values["label"])))
        del layout.names["label"]


def _answer_column(sample: list[Cells], present: list[str]) -> str | None:
    name = formats.counterparts(present).get("completion")
    if name and sum(is_blank(cells.get(name)) for cells in sample) * 2 <= len(sample):
        return name
    return None


def _is_conversational(layout: Layout, values: dict[str, list[Any]]) -> bool:
    either = [value for column in formats.TEXT_OR_CONVERSATION for value in values.get(column, [])]
    return layout.format is formats.MESSAGES or _mostly(either, _is_list)


def _settle_sharegpt(layout: Layout, conversations: list[Any]) -> None:
    messages = [message for each in conversations for message in _messages(each)]
    if _mostly(messages, lambda message: "role" in message):  # TRL reads this column only with `from` and `value`
        layout.format, layout.names = formats.MESSAGES, {"messages": layout.names["conversations"]}
    layout.sharegpt_roles = any(message.get("from") in ("human", "gpt") for message in messages)


def _repeats_prompt_as_text(values: dict[str, list[Any]]) -> bool:
    """As UltraFeedback does: `chosen` and `rejected` are whole conversations, and `prompt` is their first words."""
    return not _mostly(values["prompt"], _is_list) and _mostly(values["chosen"], lambda each: len(_messages(each)) > 1)


def _parsers(names: dict[str, str], sample: list[Cells]) -> Iterator[tuple[str, str]]:
    for column, name in names.items():
        if parser := _parser_for(column, [cells.get(name) for cells in sample]):
            yield name, parser


def _parser_for(column: str, values: list[Any]) -> str | None:
    """A CSV cell can hold a list only as text. An answer may be a list in JSON too, so it must hold roles."""
    if column == "text":
        return None
    is_meant = _has_roles if column in formats.TEXT_OR_CONVERSATION else _is_list
    texts = [value for value in values if isinstance(value, str) and value.lstrip().startswith("[")]
    counts = {parser: sum(is_meant(_parsed(text, parser)) for text in texts) for parser in _PARSERS}
    best = max(counts, key=counts.__getitem__)
    return best if counts[best] * 2 >= max(sum(value is not None for value in values), 1) else None


def _python_literal(text: str) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.literal_eval(text)


_PARSERS: dict[str, Callable[[str], Any]] = {"json.loads": json.loads, "ast.literal_eval": _python_literal}


def _parsed(text: str, parser: str) -> Any:
    try:
        return _PARSERS[parser](text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _mostly(values: list[Any], test: Callable[[Any], bool]) -> bool:
    """A tie goes to the first value."""
    results = Counter(test(value) for value in values if value is not None)
    return max(results, key=results.__getitem__, default=False)


def _is_list(value: Any) -> bool:
    return isinstance(value, list)


def _messages(value: Any) -> list[Cells]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _has_roles(value: Any) -> bool:
    return any("role" in message for message in _messages(value))
