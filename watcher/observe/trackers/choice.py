"""Which of a tracker's metrics matter. A name means the same here as in a log."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct

from watcher.jobfile.schema import Job
from watcher.model import meanings
from watcher.model.series import Series
from watcher.observe.logs.names import vocabulary_of
from watcher.observe.logs.numbers.entries import Entry, Value, Vocabulary, kind_of
from watcher.observe.logs.numbers.labels import LOSS_KINDS, Kind, match_name, read_label
from watcher.observe.logs.numbers.metrics import read_metrics
from watcher.observe.trackers.streams import Logged

_ALWAYS_READ = ("alpha", "grad_norm")
_MOST_LOSSES = 16
_MOST_OTHERS = 32
_MOST_EVALUATIONS = 16
_MOST_NAMES = 400
_LONGEST_NAME = 200
_VALUES_OF_A_LOSS = 48  # the latest; they show whether it recurs, has gone stale, or is a running sum
_VALUES_OF_OTHERS = 2
_NOT_IN_A_WORD = r"[^\w/]+"  # `loss (avg)` and `train | loss` are one name each


class Chosen(Struct):
    """The names of the metrics behind `Numbers`."""

    series: dict[str, str]
    other_losses: list[str]
    evaluations: list[str]
    steady_loss: bool

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.series.values(), *self.other_losses, *self.evaluations]))


class Choice:
    def __init__(self, job: Job) -> None:
        self.vocabulary = vocabulary_of(job)

    @property
    def named(self) -> list[str]:
        """By the job file."""
        return [name for name in (self.vocabulary.loss, self.vocabulary.alpha, *self.vocabulary.others) if name]

    def kind(self, name: str) -> Kind:
        return _kind(name, self.vocabulary)

    def losses(self, names: Iterable[str]) -> list[str]:
        """Whole losses come before components."""
        losses = [name for name in names if self.kind(name) in LOSS_KINDS]
        return sorted(losses, key=lambda name: LOSS_KINDS.index(self.kind(name)))[:_MOST_LOSSES]

    def evaluations(self, names: Iterable[str]) -> list[str]:
        """The most important first."""
        results = [name for name in names if self.kind(name) == "other" and _is_result(name)]
        return sorted(results, key=meanings.rank)[:_MOST_EVALUATIONS]

    def others(self, names: Iterable[str]) -> list[str]:
        """α, the gradient norm, and the metrics that the job names."""
        return [name for name in names if self.kind(name) in _ALWAYS_READ or self._is_named(name)][:_MOST_OTHERS]

    def _is_named(self, name: str) -> bool:
        return any(match_name(wanted, name) for wanted in self.vocabulary.others)

    def watched(self, names: Iterable[str]) -> list[str]:
        names = list(names)
        return list(dict.fromkeys([*self.losses(names), *self.others(names), *self.evaluations(names)]))

    def among(self, logged: dict[str, list[Logged]]) -> Chosen:
        """The log reader chooses, from the latest values of each metric."""
        names = list(dict.fromkeys([*self.watched(logged), *logged]))[:_MOST_NAMES]
        numbers = read_metrics(self._entries({name: logged[name] for name in names}), [], self.vocabulary, 0)
        as_read = {" ".join(name.split()): name for name in names}

        def name_of(series: Series) -> str:
            return as_read[series.name]

        return Chosen(
            series={key: name_of(series) for key, series in numbers.series.items()},
            other_losses=list(map(name_of, numbers.other_losses))[:_MOST_LOSSES],
            evaluations=self.evaluations(logged),
            steady_loss=numbers.steady_loss,
        )

    def _entries(self, logged: dict[str, list[Logged]]) -> list[Entry]:
        """The values of one step make up one line."""
        lines: dict[tuple[int | None, int], list[tuple[int, Value]]] = defaultdict(list)
        for name, values in logged.items():
            kind = self.kind(name)
            repeats: Counter[int | None] = Counter()
            for each in reversed(values[-(_VALUES_OF_A_LOSS if kind in LOSS_KINDS else _VALUES_OF_OTHERS) :]):
                repeats[each.step] += 1
                lines[each.step, repeats[each.step]].append((each.position, Value(name, kind, each.value)))
        return sorted((_entry(step, line) for (step, _), line in lines.items()), key=lambda entry: entry.offset)


def matching(wanted: str, names: Iterable[str]) -> list[str]:
    """Those that a name in the job file may stand for."""
    return [name for name in names if match_name(wanted, name)]


def _entry(step: int | None, line: list[tuple[int, Value]]) -> Entry:
    """The order within one of W&B's rows is random, and must not decide."""
    line.sort(key=lambda each: (each[0], len(each[1].name), each[1].name))
    entry = Entry(step=step or 1, offset=line[-1][0], text="", values=[value for _, value in line])
    entry.has_training_loss = bool(entry.losses)
    return entry


@lru_cache(maxsize=4096)
def _kind(name: str, vocabulary: Vocabulary) -> Kind:
    if len(name) > _LONGEST_NAME:
        return "other"
    if vocabulary.loss and match_name(vocabulary.loss, name):
        return "loss"
    if vocabulary.alpha and match_name(vocabulary.alpha, name):
        return "alpha"
    label = read_label(f"{re.sub(_NOT_IN_A_WORD, '_', name)}=", starts_line=True)
    return kind_of(label, vocabulary, meanings.names_a_split(name))


@lru_cache(maxsize=4096)
def _is_result(name: str) -> bool:
    return len(name) <= _LONGEST_NAME and meanings.is_result(name)
