"""The training loss of a log that never calls it one: `Train: 0.31`, `total: 0.31` or `train-rmse:0.31`.

Such a name may also be that of an accuracy or a time. So it must recur beside a count, and its values must have fallen.
"""

import math
import re
from collections import defaultdict

from msgspec.structs import replace

from watcher.observe.logs.numbers.entries import Entry, Value
from watcher.observe.logs.numbers.labels import EVAL, TRAIN, tokens, word_set

_OF_TRAINING = TRAIN | {"learn"}  # CatBoost's word
_ALIASES = word_set("total l error err")  # `l` is also L1 and l2
_ALIASES_OF_TRAINING = _ALIASES | word_set("mse rmse rmsle mae smooth deviance")
_GENERATORS = word_set("g gen generator")
_DISCRIMINATORS = word_set("d dis disc discriminator")
_WITH_A_UNIT = r"\W{1,4}[\d.]+ ?(?:%|m?s\b|sec|min|[KMG]i?B)"  # what follows the name in `total: 12.1s`
_FEWEST_VALUES = 3
_MOST_COMPARED = 3  # at each end
_FALLEN_TO = 0.9  # of the early values

_Column = list[tuple[Entry, Value]]


def with_aliases_as_losses(entries: list[Entry]) -> list[Entry]:
    columns = _recurring_values(entries)
    names = _adversaries(columns) or [name for name, column in columns.items() if _is_loss(column)][:1]
    chosen = {entry.offset for name in names for entry, _ in columns[name]}
    return [_with_losses(entry, names) if entry.offset in chosen else entry for entry in entries]


def _recurring_values(entries: list[Entry]) -> dict[str, _Column]:
    columns: dict[str, _Column] = defaultdict(list)
    for entry in entries:
        for value in entry.values:
            if entry.has_count and value.kind == "other" and _is_from_training(entry, value):
                columns[value.name].append((entry, value))
    return {name: column for name, column in columns.items() if len(column) >= _FEWEST_VALUES and _measures(column)}


def _is_from_training(entry: Entry, value: Value) -> bool:
    words = tokens(value.name)
    return EVAL.isdisjoint(words) and (entry.may_be_training or not _OF_TRAINING.isdisjoint(words))


def _measures(column: _Column) -> bool:
    """It neither counts, nor has a unit."""
    entry, value = column[-1]
    has_fractions = any(value.number % 1 > 0 for _, value in column)
    return has_fractions and not re.search(re.escape(value.name) + _WITH_A_UNIT, entry.text)


def _adversaries(columns: dict[str, _Column]) -> list[str]:
    """The two losses of a GAN need not fall: `G: 1.2, D: 0.6`."""
    generators = [name for name in columns if name.lower() in _GENERATORS]
    discriminators = [name for name in columns if name.lower() in _DISCRIMINATORS]
    return generators + discriminators if generators and discriminators else []


def _is_loss(column: _Column) -> bool:
    _, value = column[-1]
    return _may_name_a_loss(value.name) and _has_fallen([value.number for _, value in column])


def _may_name_a_loss(name: str) -> bool:
    words = tokens(name)
    others = [word for word in words if word not in _OF_TRAINING]
    if others == words:
        return len(words) == 1 and words[0] in _ALIASES
    return not others or (others[0] in _ALIASES_OF_TRAINING and "time" not in others)


def _has_fallen(numbers: list[float]) -> bool:
    """From the first few to the last few. One slow first step does not make a time look so."""
    finite = list(filter(math.isfinite, numbers))
    if len(finite) < _FEWEST_VALUES:
        return False
    few = min(len(finite) // _FEWEST_VALUES, _MOST_COMPARED)
    return 0 <= _median(finite[-few:]) < _FALLEN_TO * _median(finite[:few])


def _median(numbers: list[float]) -> float:
    return sorted(numbers)[(len(numbers) - 1) // 2]


def _with_losses(entry: Entry, names: list[str]) -> Entry:
    """A copy, since more lines may yet be sampled that show a loss by its own name."""
    values = [replace(value, kind="component") if value.name in names else value for value in entry.values]
    return replace(entry, values=values, has_training_loss=True, phase="train")
