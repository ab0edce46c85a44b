"""JSON has no NaN, so many writers put `null` in its place."""

from itertools import takewhile

from watcher.observe.logs.numbers.entries import Entry, Vocabulary, parse
from watcher.observe.logs.reading.text import shape

_IN_A_ROW = 3


def with_nulls_as_nan(entries: list[Entry], vocabulary: Vocabulary) -> list[Entry]:
    """Only where lines that always had a loss now always have `null`. Otherwise it means that none was logged."""
    alike = _like_the_last_loss(entries)
    nulls = list(takewhile(lambda entry: not entry.has_training_loss, reversed(alike)))
    if len(nulls) < _IN_A_ROW or not all(entry.has_training_loss for entry in alike[: -len(nulls)]):
        return entries
    read_again = {entry.offset: _as_nan(entry, vocabulary) for entry in nulls}
    return [read_again.get(entry.offset, entry) for entry in entries]


def _like_the_last_loss(entries: list[Entry]) -> list[Entry]:
    with_loss = [entry for entry in entries if entry.has_training_loss]
    if not with_loss:
        return []
    form = _form(with_loss[-1])
    return [entry for entry in entries if _form(entry) == form]


def _form(entry: Entry) -> bytes:
    """The same whether a value is 0.5, 5e-05 or null."""
    return shape(entry.text.replace("null", "").replace("e-", "").encode())


def _as_nan(entry: Entry, vocabulary: Vocabulary) -> Entry:
    parsed = parse(entry.offset, entry.text.replace("null", "NaN"), vocabulary)
    parsed.text = entry.text
    return parsed
