"""Finds the progress lines: the entries that carry training's own count of steps or epochs."""

from collections import Counter
from itertools import pairwise

from msgspec import Struct

from watcher.observe.logs.numbers.entries import Entry
from watcher.observe.logs.numbers.sifting import training_entries

_MOST_WORDS_IN_HEADING = 11
_NOT_IN_HEADING = ("best", "load", "sav")  # Saving the model of epoch 3
_BAR_REACH = 1024  # a loss that follows a bar within so many bytes belongs to it
_VOTES_FOR_STEPS = 6  # if one of so many latest losses has a step, the run counts steps
_VOTES_COUNTED = 9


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
        """The epoch and the step. Beside a step, an epoch from above is left out, since it depends on the sampling."""
        if self.step is None:
            return self.epoch, None
        return self.entry.epoch, self.step

    @property
    def has_place(self) -> bool:
        return self.step is not None or self.epoch is not None


class _StepCounter(Struct, frozen=True):
    """A log may count the steps of training, of evaluations and of downloads. Their totals differ."""

    total: int | None
    with_loss: bool = False

    def is_in(self, entry: Entry) -> bool:
        if entry.step is None or entry.total != self.total:
            return False
        return self.total is not None or entry.has_training_loss or not self.with_loss


class _EpochCounter(Struct, frozen=True):
    """For a log that has no steps."""

    with_loss: bool

    def is_in(self, entry: Entry) -> bool:
        if self.with_loss:
            return entry.has_training_loss
        return entry.epoch is not None and _is_heading(entry)


_AnyCounter = _StepCounter | _EpochCounter


def find_progress_lines(entries: list[Entry]) -> list[ProgressLine]:
    lines = _training_lines(training_entries(entries))
    if not lines:
        results = list(filter(_is_result, entries))
        return _epochs_of(results) or _steps_of(results)
    if lines[-1].step is None and not lines[-1].epochs:
        return _continued_by_evaluations(lines, entries)
    return lines


def _continued_by_evaluations(lines: list[ProgressLine], entries: list[Entry]) -> list[ProgressLine]:
    """A run, or its later stage, may give its epoch only beside an evaluation: `Epoch 3 | test acc 0.6`."""
    after = lines[-1].offset if lines[-1].has_place else -1
    later = _epochs_of([entry for entry in entries if entry.offset > after and _is_result(entry)])
    if not later:
        return lines
    return [line for line in lines if is_before(line, later[0], restart=True)] + later


def _epochs_of(results: list[Entry]) -> list[ProgressLine]:
    with_epoch = [entry for entry in results if entry.epoch is not None]
    return _if_moving([ProgressLine(entry, None, entry.epoch, entry.epochs) for entry in with_epoch])


def _steps_of(results: list[Entry]) -> list[ProgressLine]:
    """A step with a total is the evaluation's own."""
    with_step = [entry for entry in results if entry.step and not entry.total]
    return _if_moving([ProgressLine(entry, entry.step, None, None) for entry in with_step])


def _if_moving(lines: list[ProgressLine]) -> list[ProgressLine]:
    return lines if len({line.place for line in lines}) > 1 else []


def _is_result(entry: Entry) -> bool:
    return entry.phase == "eval" and not entry.bar and not entry.text.lower().lstrip().startswith("best")


def _training_lines(training: list[Entry]) -> list[ProgressLine]:
    counter = _counter_beside_loss(training) or _likeliest_counter(training)
    if not counter:
        return []
    lines = []
    epoch = epochs = None
    for entry in training:
        is_progress = counter.is_in(entry)
        if _sets_epoch(entry, is_progress):
            epoch, epochs = entry.epoch, entry.epochs or epochs
        if is_progress:
            lines.append(ProgressLine(entry, entry.step, epoch, epochs))
    return lines


def _sets_epoch(entry: Entry, is_progress: bool) -> bool:
    """Does the line give the current epoch, and not just mention one?"""
    if entry.epoch is None:
        return False
    return is_progress or entry.has_training_loss or bool(entry.epochs) or _is_heading(entry)


def _is_heading(entry: Entry) -> bool:
    """----- Epoch 3 -----"""
    lowered = entry.text.lower()
    return len(lowered.split()) <= _MOST_WORDS_IN_HEADING and not any(word in lowered for word in _NOT_IN_HEADING)


def _counter_beside_loss(entries: list[Entry]) -> _AnyCounter | None:
    """The counter that most of the latest losses stand beside. In a tie, it is the one seen last."""
    votes = _votes(entries)
    if not votes:
        return None
    # A run that logs its steps may also sum up each epoch. Those summaries do not count.
    counts_steps = any(isinstance(vote, _StepCounter) for vote in votes[-_VOTES_FOR_STEPS:])
    counted = [vote for vote in votes if isinstance(vote, _StepCounter) == counts_steps]
    [(winner, _)] = Counter(reversed(counted[-_VOTES_COUNTED:])).most_common(1)
    return winner


def _votes(entries: list[Entry]) -> list[_AnyCounter]:
    """For each training loss, the counter on its line, or that of the bar just above it."""
    votes: list[_AnyCounter] = []
    bar = None
    for entry in entries:
        if entry.bar and entry.step is not None:
            bar = entry
        if not entry.has_training_loss:
            continue
        if entry.step is not None:
            votes.append(_StepCounter(entry.total, with_loss=True))
        elif _sums_up_an_epoch(entry):
            votes.append(_EpochCounter(with_loss=True))
        elif bar and entry.offset - bar.offset < _BAR_REACH:
            votes.append(_StepCounter(bar.total))
    return votes + _bar_below_summary(entries)


def _bar_below_summary(entries: list[Entry]) -> list[_AnyCounter]:
    """Trainer closes its own bar just after `{'train_runtime': 812.4}`. A copy of a terminal has no other frame."""
    pairs = pairwise(entries)
    return [_StepCounter(bar.total) for above, bar in pairs if bar.bar and "'train_runtime'" in above.text]


def _sums_up_an_epoch(entry: Entry) -> bool:
    """`Epoch 3: loss 0.5` does. Trainer's `{'loss': 0.5, 'epoch': 3.0}` is an ordinary step."""
    return entry.epoch is not None and entry.epoch % 1 == 0 and "{'loss'" not in entry.text


def _likeliest_counter(entries: list[Entry]) -> _AnyCounter | None:
    """Where no loss stands beside a counter, the one that looks most like training."""
    has_loss = any(entry.has_training_loss for entry in entries)
    with_epoch = [entry for entry in entries if entry.epoch is not None]
    if has_loss and with_epoch:
        return _counter_beside_epoch(with_epoch)
    if candidates := _step_candidates(entries):
        likeliest = max(candidates, key=_likeness_to_training)
        return _StepCounter(likeliest[-1].total)
    if has_loss or _counts_epochs(entries):
        return _EpochCounter(with_loss=has_loss)
    return None


def _counter_beside_epoch(with_epoch: list[Entry]) -> _AnyCounter:
    """A line such as `[step=10/500,epoch=1]` may head the values of its step."""
    headings = _step_candidates([entry for entry in with_epoch if not entry.bar])
    if len(headings) == 1:
        return _StepCounter(headings[0][-1].total)
    return _EpochCounter(with_loss=True)


def _counts_epochs(entries: list[Entry]) -> bool:
    """One epoch with no total may be a mere mention."""
    epochs = {entry.epoch for entry in entries if entry.epoch is not None}
    return len(epochs) > 1 or any(entry.epochs for entry in entries)


def _step_candidates(entries: list[Entry]) -> list[list[Entry]]:
    """The entries of each step counter. One with no bar and no total must have been seen to move."""
    by_total: dict[int | None, list[Entry]] = {}
    for entry in entries:
        if entry.step is not None:
            by_total.setdefault(entry.total, []).append(entry)
    return [group for total, group in by_total.items() if total is not None or group[-1].bar or _moves(group)]


def _moves(group: list[Entry]) -> bool:
    return len({entry.step for entry in group}) > 1


def _likeness_to_training(group: list[Entry]) -> tuple[bool, bool, int]:
    """An evaluation's bar runs to its end while the training bar waits, and so it spans less of the log."""
    first, last = group[0], group[-1]
    is_titled_training = last.phase == "train"
    is_under_way = len(group) > 1 and (last.total is None or (last.step or 0) < last.total)
    return is_titled_training, is_under_way, last.offset - first.offset


def steps_restart(lines: list[ProgressLine]) -> bool:
    """Do the steps start again with each epoch? Until a second epoch shows otherwise, they are taken to."""
    places = _epochs_and_steps(lines)
    epochs = {epoch for epoch, _ in places}
    if not places or any(epoch != int(epoch) for epoch in epochs):
        return False
    if len(epochs) == 1 or _step_falls_as_epoch_rises(places):
        return True
    steps = {step for _, step in places}
    return len(steps) < len(places) / 2  # most steps are repeats


def _epochs_and_steps(lines: list[ProgressLine]) -> list[tuple[float, int]]:
    return [(line.epoch, line.step) for line in lines if line.epoch is not None and line.step is not None]


def _step_falls_as_epoch_rises(places: list[tuple[float, int]]) -> bool:
    return any(next_epoch > epoch and next_step <= step for (epoch, step), (next_epoch, next_step) in pairwise(places))


def is_before(line: ProgressLine, other: ProgressLine, restart: bool) -> bool:
    """Is `line` at an earlier place in the run? `restart` says whether the steps start again with each epoch."""
    if not restart and line.step is not None and other.step is not None:
        return line.step < other.step
    if line.epoch is None or other.epoch is None:
        return False
    return line.epoch < other.epoch or _is_earlier_in_same_epoch(line, other)


def _is_earlier_in_same_epoch(line: ProgressLine, other: ProgressLine) -> bool:
    """Both must give the epoch themselves. Step 0 does not count: a bar may be reset before its title changes."""
    if line.entry.epoch is None or line.entry.epoch != other.entry.epoch:
        return False
    return 0 < (line.step or 0) < (other.step or 0)


def advanced_after(lines: list[ProgressLine], offset: int) -> int:
    """How often training moved on after an offset."""
    earlier = [line for line in lines if line.offset <= offset]
    later = lines[len(earlier) :]
    if bare_losses := sum(not line.has_place for line in later):
        return bare_losses
    places = {line.place for line in later}
    if earlier and later:
        places.discard(earlier[-1].place)
        if later[0].entry.bar:  # a bar lags, so its first redraw may show an earlier step
            places.discard(later[0].place)
    return len(places)
