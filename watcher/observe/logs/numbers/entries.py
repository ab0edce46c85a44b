"""One line to its metrics and counters. Keys and values, dicts, JSON and bars are all the same shape here."""

import math
import re
from functools import lru_cache

from msgspec import Struct, field
from msgspec.structs import astuple

from watcher.model.series import ANNOUNCED
from watcher.observe.logs.numbers import phrases
from watcher.observe.logs.numbers.counters import Counters, read_counters
from watcher.observe.logs.numbers.labels import LOSS_KINDS, PROSE, Kind, Label, closeness, read_label

NUMBER = (
    r"[-+]?(?:\d{1,3}(?:,\d{3}){1,8}(?![\d,])(?:\.\d+)?|\d+(?:_\d{3})*(?:\.\d+|\.(?!\.))?|\.\d+)(?:[eE][-+]?\d{1,3})?"
    r"|[-+]?(?:(?:nan|NaN|Nan|inf|Inf)(?:inity)?(?![a-z_/-])|(?:NAN|INF)(?![A-Za-z_/-]))(?:\.0+)?"
)
_NUMBERS = re.compile(rf"(?<![\w.@])(?=[-+.\dnNiI])({NUMBER})")


class Value(Struct, frozen=True):
    name: str
    kind: Kind
    number: float


class Entry(Counters, kw_only=True):
    offset: int
    text: str
    values: list[Value] = field(default_factory=list)
    trains: bool = False  # it holds a training loss

    @property
    def counts(self) -> bool:
        return self.step is not None or self.epoch is not None

    @property
    def has_nan_loss(self) -> bool:
        return any(value.kind in LOSS_KINDS and not math.isfinite(value.number) for value in self.values)

    @property
    def may_be_training(self) -> bool:
        """It is not known to be an evaluation's or a chore's."""
        return self.phase not in ("aside", "eval")


class Vocabulary(Struct, frozen=True):
    """What the job file says that this log calls things."""

    loss: str | None = None
    alpha: str | None = None
    others: tuple[str, ...] = ()


def parse(offset: int, text: str, vocabulary: Vocabulary) -> Entry:
    line = phrases.plain(text := re.sub(r" {3,}", "  ", text) if "   " in text else text)
    lowered, counters = line.lower(), read_counters(line)
    entry = Entry(*astuple(counters), offset=offset, text=text)
    if counters.bar and "=" not in line and line.count(": ") < 2 and "loss" not in lowered:
        return entry  # a bar with no values, which is most lines of most logs

    pieces = _NUMBERS.split(line)
    labels = [read_label(piece, first=not index) for index, piece in enumerate(pieces[:-1:2])]
    counted_loss = entry.counts and any(label.kind in LOSS_KINDS for label in labels)
    if not (entry.bar or entry.total) and phrases.is_setting(lowered, [label.name for label in labels], counted_loss):
        return Entry(offset=offset, text=text)
    sentence = len(PROSE.intersection(lowered.split())) > (3 if entry.counts else 1)
    evaluating = counters.phase == "eval" or phrases.names_evaluation(lowered)
    for index, label in enumerate(labels):
        evaluating = label.sets_phase == "eval" if label.sets_phase else evaluating
        number, following = pieces[2 * index + 1 : 2 * index + 3]
        if label.name and not sentence and _is_value(label, number, following, entry):
            entry.values.append(
                Value(label.name, _kind(label, vocabulary, evaluating and not label.training), _float(number))
            )
    losses = [value.number for value in entry.values if value.kind in LOSS_KINDS]
    # Megatron counts NaN iterations beside its loss, and leaves the loss out once all of them are.
    if (
        not evaluating
        and all(map(math.isfinite, losses))
        and not (losses and "nan iter" in lowered)
        and phrases.announces_nan(lowered)
    ):
        entry.values.append(Value(ANNOUNCED, "part", math.nan))
    entry.trains = any(value.kind in LOSS_KINDS for value in entry.values)

    if text.startswith("wandb:"):  # a tracker's summary repeats old values
        entry.phase = "aside"
    elif entry.trains:
        entry.phase = "train"
    elif not entry.bar or entry.may_be_training:
        if evaluating or any(label.evaluation and label.kind in LOSS_KINDS for label in labels):
            entry.phase = "eval"
        elif sentence:
            entry.step = entry.epoch = None
    return entry


def _float(number: str) -> float:
    return float(number.partition(".")[0] if "n" in number.lower() else number.replace(",", ""))


def _is_value(label: Label, number: str, following: str, entry: Entry) -> bool:
    """Is this number the label's value, and not part of a sentence or a path?"""
    if label.wordy and not (entry.counts and label.kind in ("loss", "average")):
        return False
    if following[:1] == "/" and (label.bare or (following[1:2].isalpha() and label.kind == "alpha")):
        return False
    next_word = following.split(None, 1)[0] if following[:1] == " " and following.strip() else ""
    if label.bare and number[-1].isalpha() and next_word.startswith(("check", "count", "filter", "detect", "guard")):
        return False  # `loss nan check is on`
    return next_word not in PROSE


@lru_cache(maxsize=4096)
def _kind(label: Label, vocabulary: Vocabulary, evaluating: bool) -> Kind:
    if vocabulary.loss and closeness(vocabulary.loss, label.name) and not evaluating:
        return "loss"
    if vocabulary.alpha and closeness(vocabulary.alpha, label.name):
        return "alpha"
    if evaluating or label.evaluation or (vocabulary.alpha and label.kind == "alpha"):
        return "other"
    return "part" if vocabulary.loss and label.kind in ("loss", "average") else label.kind
