"""One line to its metrics and counters. Keys and values, dicts, JSON and bars are all read the same way."""

import math
import re
from functools import lru_cache

from msgspec import Struct, field
from msgspec.structs import astuple

from watcher.model.series import ANNOUNCED
from watcher.observe.logs.numbers import phrases
from watcher.observe.logs.numbers.counters import Counters, read_counters
from watcher.observe.logs.numbers.labels import LOSS_KINDS, PROSE, Kind, Label, match_name, read_label
from watcher.observe.logs.numbers.numerals import NUMBER, read_number

_NUMBERS = re.compile(rf"(?<![\w.@])(?=[-+.\dnNiI∞])({NUMBER})")  # the 0.5 of `top1=0.5 acc@5`, but not the 1 or the 5
_PADDING = r" {3,}"
_WHOLE_LOSS_KINDS = ("loss", "average")
_NAN_GUARD_WORDS = ("check", "count", "filter", "detect", "guard")  # loss nan check is on
# With more words of prose than this, a line is a sentence, and its numbers are not metrics.
_MOST_PROSE = 1
_MOST_PROSE_BESIDE_A_COUNT = 3


class Value(Struct, frozen=True):
    name: str
    kind: Kind
    number: float


class Entry(Counters, kw_only=True):
    """A parsed line."""

    offset: int
    text: str
    values: list[Value] = field(default_factory=list)
    has_training_loss: bool = False  # it holds a training loss

    @property
    def has_count(self) -> bool:
        """It gives a step or an epoch."""
        return self.step is not None or self.epoch is not None

    @property
    def losses(self) -> list[float]:
        return [value.number for value in self.values if value.kind in LOSS_KINDS]

    @property
    def has_nan_loss(self) -> bool:
        return not all(map(math.isfinite, self.losses))

    @property
    def may_be_training(self) -> bool:
        """It is not known to come from an evaluation, a download or the like."""
        return self.phase not in ("unrelated", "eval")


class Vocabulary(Struct, frozen=True):
    """The names that the job file gives for this log's metrics."""

    loss: str | None = None
    alpha: str | None = None
    others: tuple[str, ...] = ()


def parse(offset: int, text: str, vocabulary: Vocabulary) -> Entry:
    if "   " in text:
        text = re.sub(_PADDING, "  ", text)
    line = phrases.plain(text)
    lowered = line.lower()
    entry = Entry(*astuple(read_counters(line)), offset=offset, text=text)
    if entry.bar and not _bar_shows_values(lowered):
        return entry  # which is most lines of most logs

    labelled = _labelled_numbers(line)
    if _is_setting(entry, labelled, lowered):
        return Entry(offset=offset, text=text)
    is_sentence = _is_sentence(entry, lowered)
    evaluating = entry.phase == "eval" or phrases.names_evaluation(lowered)
    entry.values, evaluating = _read_values(entry, labelled, vocabulary, evaluating)
    if is_sentence:
        entry.values = []
    if not evaluating and _announces_nan(entry, lowered):
        entry.values.append(Value(ANNOUNCED, "component", math.nan))
    entry.has_training_loss = bool(entry.losses)
    _settle_phase(entry, labelled, evaluating, is_sentence)
    return entry


def _bar_shows_values(lowered: str) -> bool:
    """One colon may be the end of the bar's title."""
    return "=" in lowered or "loss" in lowered or lowered.count(": ") > 1


# A number's label, the number as it is printed, and the text from there to the next number.
_Labelled = tuple[Label, str, str]


def _labelled_numbers(line: str) -> list[_Labelled]:
    pieces = _NUMBERS.split(line)  # text, number, text, ..., number, text
    labelled = []
    for index in range(1, len(pieces), 2):
        starts_line = index == 1
        labelled.append((read_label(pieces[index - 1], starts_line), pieces[index], pieces[index + 1]))
    return labelled


def _is_setting(entry: Entry, labelled: list[_Labelled], lowered: str) -> bool:
    if entry.bar or entry.total:
        return False
    has_counted_loss = entry.has_count and any(label.kind in LOSS_KINDS for label, _, _ in labelled)
    return phrases.is_setting(lowered, [label.name for label, _, _ in labelled], has_counted_loss)


def _is_sentence(entry: Entry, lowered: str) -> bool:
    prose = len(PROSE.intersection(lowered.split()))
    if entry.has_count:
        return prose > _MOST_PROSE_BESIDE_A_COUNT
    return prose > _MOST_PROSE


def _read_values(
    entry: Entry, labelled: list[_Labelled], vocabulary: Vocabulary, evaluating: bool
) -> tuple[list[Value], bool]:
    """The values, and whether the line ends in an evaluation: `train: loss 0.5 | val: loss 0.9` does."""
    values = []
    for label, number, following in labelled:
        if label.sets_phase:
            evaluating = label.sets_phase == "eval"
        if label.name and _is_value(entry, label, number, following):
            kind = kind_of(label, vocabulary, evaluating and not label.training)
            values.append(Value(label.name, kind, read_number(number)))
    return values, evaluating


def _is_value(entry: Entry, label: Label, number: str, following: str) -> bool:
    """Is this number the label's value, and not part of a sentence or a path?"""
    if label.wordy and not (entry.has_count and label.kind in _WHOLE_LOSS_KINDS):
        return False
    if label.kind in LOSS_KINDS and not entry.has_count and _is_listed(entry, label, number):
        return False
    if following.startswith("/"):
        return not _is_fraction_or_path(label, following)
    if following.startswith(" "):
        return not _goes_on_as_sentence(label, number, following)
    return True


def _is_listed(entry: Entry, label: Label, number: str) -> bool:
    """A round number in a list of layers, of settings or of code: `| MSELoss | 0 |`, or `    box_loss: 5.0`."""
    if not number.lstrip("-").removesuffix(".0").isdecimal():
        return False
    if label.kind == "component" and label.name.endswith("Loss") and label.name.isalnum():
        return number.isdecimal()
    return entry.text.startswith("  ") and (label.kind == "component" or " = " in entry.text)


def _is_fraction_or_path(label: Label, following: str) -> bool:
    """`step 3/10`, or `runs/alpha=3/model.pt`."""
    return label.bare or (label.kind == "alpha" and following[1:2].isalpha())


def _goes_on_as_sentence(label: Label, number: str, following: str) -> bool:
    """`alpha 3 was chosen`, or `loss nan check is on`."""
    words = following.split(maxsplit=1)
    if not words:
        return False
    is_bare_nan = label.bare and number[-1].isalpha()
    return words[0] in PROSE or (is_bare_nan and words[0].startswith(_NAN_GUARD_WORDS))


@lru_cache(maxsize=4096)
def kind_of(label: Label, vocabulary: Vocabulary, evaluating: bool) -> Kind:
    """The job file's names come before what the label looks like."""
    if vocabulary.loss and match_name(vocabulary.loss, label.name) and not evaluating:
        return "loss"
    if vocabulary.alpha and match_name(vocabulary.alpha, label.name):
        return "alpha"
    if evaluating or label.evaluation:
        return "other"
    return _kind_unless_named(label.kind, vocabulary)


def _kind_unless_named(kind: Kind, vocabulary: Vocabulary) -> Kind:
    """Where the job file names the loss or α, no other value can be it."""
    if vocabulary.alpha and kind == "alpha":
        return "other"
    if vocabulary.loss and kind in _WHOLE_LOSS_KINDS:
        return "component"
    return kind


def _announces_nan(entry: Entry, lowered: str) -> bool:
    """Do the line's words report a NaN that its values do not show?"""
    if not phrases.announces_nan(lowered) or entry.has_nan_loss:
        return False
    # Megatron counts NaN iterations beside its loss, and leaves the loss out once all of them are NaN.
    return not (entry.losses and "nan iter" in lowered)


def _settle_phase(entry: Entry, labelled: list[_Labelled], evaluating: bool, is_sentence: bool) -> None:
    if entry.text.startswith("wandb:"):  # its summary repeats old values
        entry.phase = "unrelated"
    elif entry.has_training_loss:
        entry.phase = "train"
    elif entry.bar and not entry.may_be_training:
        return  # the bar's title has settled it
    elif evaluating or any(label.evaluation and label.kind in LOSS_KINDS for label, _, _ in labelled):
        entry.phase = "eval"
    elif is_sentence:
        entry.step = entry.epoch = None  # it only mentions them
