"""Which entries mark training's progress."""

from collections import Counter
from itertools import pairwise

from msgspec import Struct

from watcher.observe.logs.numbers.entries import Entry


class ProgressLine(Struct):
    """A place in the run. An epoch that the line itself does not give is the last one given above it."""

    entry: Entry
    step: int | None
    epoch: float | None
    epochs: int | None

    @property
    def offset(self) -> int:
        return self.entry.offset

    @property
    def place(self) -> tuple[float | None, int | None]:
        return (self.entry.epoch, self.step) if self.step is not None else (self.epoch, None)


def find_marks(entries: list[Entry]) -> list[ProgressLine]:
    training = [entry for entry in entries if entry.may_be_training]
    is_main = _main_counter(training)
    marks = []
    epoch = epochs = None
    for entry in training:
        if entry.epoch is not None and (entry.trains or entry.epochs or _is_heading(entry) or is_main(entry)):
            epoch, epochs = entry.epoch, entry.epochs or epochs
        if is_main(entry):
            marks.append(ProgressLine(entry, entry.step, epoch, epochs))
    return marks


def _is_heading(entry: Entry) -> bool:
    return len(entry.text.split()) < 12 and not any(word in entry.text.lower() for word in ("best", "load", "sav"))


class _Counter(Struct, frozen=True):
    """Tells the counter of training from those of evaluations and of chores."""

    steps: bool  # otherwise there are only epochs
    total: int | None = None
    with_loss: bool = False

    def __call__(self, entry: Entry) -> bool:
        if not self.steps:
            return entry.trains if self.with_loss else entry.epoch is not None and _is_heading(entry)
        if self.total is not None:
            return entry.step is not None and entry.total == self.total
        return entry.step is not None and entry.total is None and (entry.trains or not self.with_loss)


def _main_counter(entries: list[Entry]) -> _Counter:
    """The counter beside the training loss. Failing that, the one that looks most like training."""
    votes = []
    bar = None
    for entry in entries:
        bar = entry if entry.bar and entry.step is not None else bar
        if entry.trains and entry.step is not None:
            votes.append(_Counter(True, entry.total, with_loss=True))
        elif entry.trains and entry.epoch is not None and entry.epoch % 1 == 0 and "{'loss'" not in entry.text:
            votes.append(_Counter(False, with_loss=True))
        elif entry.trains and bar and entry.offset - bar.offset < 1024:
            votes.append(_Counter(True, bar.total))
    if votes:
        # An epoch's summary is no vote against the steps that the same run logs.
        counted = [vote for vote in votes if vote.steps == any(last.steps for last in votes[-6:])]
        return Counter(reversed(counted[-9:])).most_common(1)[0][0]

    trains = any(entry.trains for entry in entries)
    counters: dict[int | None, list[Entry]] = {}
    for entry in entries:
        if entry.step is not None:
            counters.setdefault(entry.total, []).append(entry)
    plausible = {
        total: seen
        for total, seen in counters.items()
        if seen[-1].bar or total is not None or len({entry.step for entry in seen}) > 1
    }
    epochs = {entry.epoch for entry in entries if entry.epoch is not None}
    if plausible and not (trains and epochs):
        return _Counter(True, max(plausible, key=lambda total: _likeness(plausible[total])))
    if trains or len(epochs) > 1 or any(entry.epochs for entry in entries):
        return _Counter(False, with_loss=trains)
    return _Counter(True, -1)


def _likeness(seen: list[Entry]) -> tuple[bool, bool, int]:
    """An evaluation's bar runs to its end while training's waits, and so it spans less of the log."""
    last = seen[-1]
    unfinished = last.total is None or (last.step or 0) < last.total
    return last.phase == "train", unfinished and len(seen) > 1, last.offset - seen[0].offset


def steps_restart(marks: list[ProgressLine]) -> bool:
    """Do the steps start again with each epoch?"""
    counted = [mark for mark in marks if mark.step is not None and mark.epoch is not None]
    if not counted or any(mark.epoch != int(mark.epoch or 0) for mark in counted):
        return False
    if any((b.epoch or 0) > (a.epoch or 0) and (b.step or 0) <= (a.step or 0) for a, b in pairwise(counted)):
        return True
    return len({mark.epoch for mark in counted}) < 2 or len({mark.step for mark in counted}) < len(counted) / 2


def is_before(mark: ProgressLine, other: ProgressLine, restart: bool) -> bool:
    if mark.step is not None and other.step is not None and not restart:
        return mark.step < other.step
    if mark.epoch is None or other.epoch is None:
        return False
    same_epoch = mark.entry.epoch == other.entry.epoch is not None
    return mark.epoch < other.epoch or (same_epoch and 0 < (mark.step or 0) < (other.step or 0))


def advanced_after(marks: list[ProgressLine], offset: int) -> int:
    """How often training moved on after an offset. A bar lags, so its first redraw there does not count."""
    earlier = [mark for mark in marks if mark.offset <= offset]
    later = marks[len(earlier) :]
    seen = {earlier[-1].place} if earlier else set()
    if later and later[0].entry.bar and earlier:
        seen.add(later[0].place)
    stepless = sum(mark.place == (None, None) for mark in later)
    return stepless or len({mark.place for mark in later} - seen)
