"""Has the run reached its last step?

A count that reaches its total shows that only if it is the run's own count. So it must be training's, it must have
been seen to rise, it must span the whole run, and training must not go on after it.
"""

import re

from watcher.observe.logs.numbers.entries import Entry
from watcher.observe.logs.numbers.scale import RunScale
from watcher.observe.logs.numbers.settings import stated_epochs, stated_steps
from watcher.observe.logs.numbers.sifting import MOST_CLOSING_LOSSES, losses_after
from watcher.observe.logs.numbers.timeline import ProgressLine

_MOST_LEFT_AT_LAST_LINE = 0.1  # of the run
_LEAST_SHARE_OF_AN_EPOCH = 0.8
_MOST_STAGES = 9  # Step 3/3: train the model
_TRAINERS_STEP = r"\{['\"]loss['\"]"  # {'loss': 0.5, 'epoch': 1.0}


def is_complete(lines: list[ProgressLine], entries: list[Entry], scale: RunScale, head: bytes) -> bool:
    """`head` is the text above the first step, in lower case."""
    return (
        _is_at_its_total(lines, entries, scale)
        and _counts_training(lines, entries)
        and _has_risen(lines)
        and not _repeats_its_only_epoch(entries)
        and not _may_count_one_epoch(lines[-1], entries, head)
        and not _training_went_on(lines[-1], entries)
    )


def _is_at_its_total(lines: list[ProgressLine], entries: list[Entry], scale: RunScale) -> bool:
    """Has the last line that the loop would print been printed?"""
    last = lines[-1]
    done = scale.done(last)
    if done is None or not scale.length or last.entry.rounding:
        return False
    left = scale.length - done
    if last.step is None:
        return left <= 0 and _epoch_without_steps_is_over(lines, entries)
    if not scale.in_steps:
        return left <= 0 and last.step >= _highest_step(lines)
    return left <= 0 or _no_line_is_due(left, scale.length, scale.interval, lines)


def _highest_step(lines: list[ProgressLine]) -> int:
    """Where steps have no total, the last epoch must be as long as the others."""
    return max(line.step or 0 for line in lines)


def _no_line_is_due(left: float, length: int, interval: float, lines: list[ProgressLine]) -> bool:
    """A loop that logs every 30 steps ends with `step 990/1000`."""
    if lines[-1].entry.bar:
        return False
    if any(line.step == 0 for line in lines):
        interval += 1  # it counts from 0, so it ends one step short of its total
    return left < interval and left <= _MOST_LEFT_AT_LAST_LINE * length


def _epoch_without_steps_is_over(lines: list[ProgressLine], entries: list[Entry]) -> bool:
    """`Epoch 5/5` alone may be its heading. And if an epoch takes many lines, the last one must take as many."""
    last = lines[-1]
    if last.entry.bar:
        return True
    if not any(map(_shows_a_result, (entry for entry in entries if entry.offset >= last.offset))):
        return False
    previous = next((line for line in reversed(lines) if line.epoch != last.epoch), None)
    if not previous:
        return True
    return _epoch_so_far(last, entries) >= _LEAST_SHARE_OF_AN_EPOCH * _epoch_so_far(previous, entries)


def _shows_a_result(entry: Entry) -> bool:
    return any(value.name.lower() not in ("epoch", "lr") for value in entry.values)


def _epoch_so_far(line: ProgressLine, entries: list[Entry]) -> int:
    """In bytes, from the line that began its epoch."""
    began = line.offset
    for entry in reversed(entries):
        if entry.offset > line.offset or entry.epoch is None or not entry.may_be_training:
            continue
        if entry.epoch != line.epoch:
            break
        began = entry.offset
    return line.offset - began


def _counts_training(lines: list[ProgressLine], entries: list[Entry]) -> bool:
    """A bar with no numbers of its own does if losses were logged while it ran."""
    first, last = lines[0], lines[-1]
    if last.entry.has_training_loss or last.entry.epoch is not None or last.step is None:
        return True
    if not last.entry.bar:
        return last.step > _MOST_STAGES
    if last.entry.phase == "train" and (last.entry.values or last.epochs):
        return True
    return any(entry.has_training_loss and first.offset < entry.offset < last.offset for entry in entries)


def _has_risen(lines: list[ProgressLine]) -> bool:
    """`Update 1/1` belongs to an inner loop, and so does a full count that is printed again and again."""
    last = lines[-1]
    if last.epoch is not None:
        return True
    if len(lines) == 1:  # a short run may log only its last step
        return last.entry.has_training_loss and last.step != 1
    return len({line.step for line in lines}) > 1


def _repeats_its_only_epoch(entries: list[Entry]) -> bool:
    """A loop around Keras's `fit(epochs=1)` prints `Epoch 1/1` for each pass. Ranks print theirs side by side."""
    headings = [entry.offset for entry in entries if entry.epochs == 1 and entry.step is None and not entry.values]
    if not headings:
        return False
    return any(entry.has_training_loss and headings[0] < entry.offset < headings[-1] for entry in entries)


def _may_count_one_epoch(last: ProgressLine, entries: list[Entry], head: bytes) -> bool:
    """The steps name no epoch, but another count or the settings show that the run has several."""
    if last.epoch is not None:
        return False
    if last.entry.inner:
        return True
    mentions = [entry for entry in entries if entry.epoch is not None and not re.search(_TRAINERS_STEP, entry.text)]
    if mentions:
        return mentions[-1].epoch in (0, 1) and mentions[-1].epochs != 1
    epochs, total = stated_epochs(head, 1), last.entry.total
    if epochs in (None, 1, total) or not total:
        return False
    return stated_steps(head, total) != total


def _training_went_on(last: ProgressLine, entries: list[Entry]) -> bool:
    """Do more losses follow, or another bar that is under way?"""
    later = [entry for entry in entries if entry.offset > last.offset and entry.may_be_training]
    bars = [entry for entry in later if entry.bar and entry.total not in (None, last.entry.total)]
    if bars and bars[-1].step != bars[-1].total:
        return True
    return losses_after(later, last.offset) > MOST_CLOSING_LOSSES
