"""Entries to series: the training loss, its parts, α, the gradient norm and what the job names."""

import math
import re
from bisect import bisect_right
from collections import defaultdict
from functools import lru_cache
from itertools import pairwise

from watcher.model.series import ANNOUNCED, Numbers, Point, Series
from watcher.observe.logs.numbers.entries import Entry, Value, Vocabulary
from watcher.observe.logs.numbers.labels import closeness, tokens
from watcher.observe.logs.numbers.timeline import ProgressLine
from watcher.support.redact import MASK, redact

_NOISY = frozenset(["reward", "rewards", "rew", "return", "policy", "pg", "actor", "critic", "advantages", "episode"])
_USUAL_NAMES = frozenset(["loss", "step", "epoch", "lr", "learning_rate", "grad_norm", "alpha"])
_TIERS = {"loss": 3, "average": 2, "part": 1}

_Found = list[tuple[Entry, Value]]


def read_metrics(entries: list[Entry], marks: list[ProgressLine], vocabulary: Vocabulary, read_to: int) -> Numbers:
    by_name: dict[tuple[str, str], _Found] = defaultdict(list)
    for entry in entries:
        for key, value in {(value.kind, value.name): value for value in reversed(entry.values)}.items():
            if entry.step != 0 or not math.isinf(value.number):  # a bar may start with `loss=inf`
                by_name[key].append((entry, value))
    offsets = [mark.offset for mark in marks]

    def series(found: _Found) -> Series:
        points = []
        for entry, value in found:
            above = marks[index - 1] if (index := bisect_right(offsets, entry.offset)) else None
            step = entry.step if entry.step is not None or not above else above.step
            epoch = entry.epoch if entry.epoch is not None or not above else above.epoch
            points.append(Point(value.number, entry.offset, step, epoch, entry.text, entry.offset >= read_to))
        return Series(_shown_name(*found[-1]), points)

    def of_kind(*kinds: str) -> list[_Found]:
        return [found for (kind, _), found in by_name.items() if kind in kinds]

    losses = sorted(of_kind(*_TIERS), key=lambda found: _merit(found, entries), reverse=True)
    chosen = {
        "loss": losses[0] if losses else [],
        "alpha": max((_logged(found, entries) for found in of_kind("alpha")), key=_recency, default=[]),
        "grad_norm": max(of_kind("grad_norm"), key=len, default=[]),
    }
    for wanted in vocabulary.others:
        named = [(closeness(wanted, name), len(found), found) for (_, name), found in by_name.items()]
        close, _, found = max(named, key=lambda item: item[:2], default=(0, 0, []))
        chosen[wanted] = chosen.get(wanted) or (found if close else [])
    names = [_shown_name(*found[-1]) for found in by_name.values() if any(e.trains or e.counts for e, _ in found)]
    return Numbers(
        series={name: series(found) for name, found in chosen.items() if found},
        other_losses=[series(found) for found in losses[1:]],
        steady_loss=bool(losses) and _is_steady(losses, names),
        names=names[:200],
    )


def _shown_name(entry: Entry, value: Value) -> str:
    """A name is cut from the words before a number, and those may be the end of a secret."""
    if value.name in _USUAL_NAMES:
        return value.name
    shown = _redacted(entry.text)
    words = [word for word in value.name.split() if word in shown or word not in entry.text]
    return " ".join(words) or MASK


@lru_cache(maxsize=64)
def _redacted(line: str) -> str:
    return redact(line)


def _is_steady(losses: list[_Found], names: list[str]) -> bool:
    """Is the loss one that ought to fall? One part of several need not, nor need the loss of RL."""
    words = tokens(" ".join(names))
    is_whole = losses[0][0][1].kind != "part" or len(losses) == 1
    return is_whole and not _is_running_sum(losses[0]) and (_NOISY.isdisjoint(words) or "chosen" in words)


def _is_running_sum(found: _Found) -> bool:
    """It rises with nearly every line, and by less each time in proportion."""
    values = [value.number for _, value in found]
    rises = sum(after > before > 0 for before, after in pairwise(values))
    return len(values) > 7 and rises >= 0.85 * (len(values) - 1) and values[-1] < 1.3 * values[-2]


def _merit(found: _Found, entries: list[Entry]) -> tuple[object, ...]:
    """The total before an average before a part; then the one printed most, and first on its line."""
    entry, value = found[-1]
    recurs = len(found) > 1 or (entry.counts and "runtime" not in entry.text)
    stale = sum(later.trains for later in entries if later.offset > entry.offset) > 40
    tier = _TIERS[value.kind] + 0.5 * ("total" in tokens(value.name))
    often = min(len(found), 8)
    return (
        value.name != ANNOUNCED,
        not ("total" in value.name.lower() and _is_running_sum(found)),
        recurs,
        not stale,
        tier,
        often,
        entry.offset,
        -entry.values.index(value),
    )


def _recency(found: _Found) -> int:
    return found[-1][0].offset if found else -1


def _logged(found: _Found, entries: list[Entry]) -> _Found:
    """Without settings: a value that stands alone counts if training is under way, or if it changes."""
    training = [entry for entry in entries if entry.trains]
    began = next((entry.offset for entry in training if entry.counts), training[0].offset if training else None)
    began = next((entry.offset for entry in entries if entry.step), None) if began is None else began
    changes = len({value.number for _, value in found}) > 1

    def is_logged(entry: Entry, value: Value) -> bool:
        if entry.trains or (
            entry.counts and (len(found) > 1 or (entry.step is not None if began is None else entry.offset > began))
        ):
            return True
        if re.search(r"(?:alpha|α)\W+\d+(?![\d.e])", entry.text):
            return False  # a whole number
        if began is not None:
            return entry.offset > began
        return not re.search(r"^\s| = ", entry.text) and ("α" in value.name or changes)

    return [(entry, value) for entry, value in found if is_logged(entry, value)]
