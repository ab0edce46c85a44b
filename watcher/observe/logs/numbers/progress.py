"""How far a run is, whether it has begun to train, and whether it has reached its last step."""

import re

from watcher.model.series import Pacing, Progress
from watcher.observe.logs.numbers.activity import NO_ACTIVITY, read_activity
from watcher.observe.logs.numbers.entries import Entry
from watcher.observe.logs.numbers.pace import read_pace, seconds_elapsed, seconds_left
from watcher.observe.logs.numbers.scale import RunScale
from watcher.observe.logs.numbers.timeline import ProgressLine, steps_restart

_WHOLE_VALUE = r"""['"]?[ .]*(?:[:=]| (?! ))[ '"]*(\d[\d,_]{0,20})(?![.\d]{0,40}[1-9e])"""  # = 5,000, but not = 0.5
_KEY_START = r"(?:^|(?<=[^\w -])|(?<=\W )|(?<=--)|(?<=\n))"  # not the end of `warmup steps`
# total optimization steps = 5,000, "max_steps": 5000 or --steps 5000
_STEPS_SETTING = (
    rf"(?:(?<![a-z_])(?:total optimization steps|(?:max|total|num|train)[_ -](?:train(?:ing)?[_ -])?"
    rf"(?:steps|iters?|iterations|updates?))|{_KEY_START}steps){_WHOLE_VALUE}"
)
# num epochs = 3, epochs: 3 or starting training for 3 epochs
_EPOCHS_SETTING = (
    rf"(?:(?<![a-z_])(?:max|total|num|n|nb|number of|num_train)[_ -]?epochs?"
    rf"|\btrain_epochs|{_KEY_START}epochs){_WHOLE_VALUE}"
    r"|training for (\d+) epochs"
)
_MOST_DIGITS_IN_TOTAL = 15
_OUTER_LOOP = r"(?i)\b(?:fold|trial|seed|stage|round|task)\W{0,2}(?P<count>\d{1,6})/(?P<total>\d{1,6})"  # Fold 2/5
_MOST_LEFT_AT_LAST_LINE = 0.1  # of the run


def read_progress(lines: list[ProgressLine], entries: list[Entry], head: bytes) -> tuple[Progress, Pacing]:
    """`head` is the text above the first step, in lower case, where the run's settings may be printed."""
    activity = read_activity(lines, entries)
    pacing = Pacing(activity=activity, active=activity != NO_ACTIVITY, preparing=any(entry.bar for entry in entries))
    if not lines:
        return Progress(), pacing

    has_loss = any(entry.has_training_loss for entry in entries)
    pacing.at_zero = not has_loss and _bar_stands_at_zero(lines)
    pacing.began = _training_started(lines, has_loss)
    pacing.per_epoch = steps_restart(lines)
    progress = _find_totals(lines[-1], pacing.per_epoch, entries, head)
    scale = RunScale(progress, pacing.per_epoch, lines, entries)
    pacing.complete = pacing.began and _reached_end(lines, scale) and not _more_may_follow(lines[-1], entries)
    _add_amount_done(progress, pacing, lines, scale)
    _add_times(progress, pacing, lines, scale)
    return progress, pacing


def _training_started(lines: list[ProgressLine], has_loss: bool) -> bool:
    last = lines[-1]
    if len(lines) == 1 and not last.has_place:
        return False
    if has_loss:
        return True
    if last.entry.bar:
        return not _bar_stands_at_zero(lines) and not _may_have_loaded_data(last)
    only_a_heading = last.step is None and _is_in_first_epoch(lines)  # Epoch 1/10
    return not only_a_heading


def _is_in_first_epoch(lines: list[ProgressLine]) -> bool:
    first, last = lines[0], lines[-1]
    return (last.epoch or 0) <= 1 and first.epoch == last.epoch


def _bar_stands_at_zero(lines: list[ProgressLine]) -> bool:
    """Epoch 1:   0%|          | 0/500 [00:00<?, ?it/s]"""
    last = lines[-1]
    if not last.entry.bar or not _is_in_first_epoch(lines) or any(line.step for line in lines):
        return False
    return last.step == 0 or not last.epoch


def _may_have_loaded_data(bar: ProgressLine) -> bool:
    """A bar with no title that has reached its end: 100%|██████████| 48/48 [00:01<00:00, 40.0it/s]"""
    return not bar.entry.phase and bar.step == bar.entry.total


def _find_totals(last: ProgressLine, per_epoch: bool, entries: list[Entry], head: bytes) -> Progress:
    """The step and the epoch, with their totals: from the line itself, else from a bar, else from the settings."""
    progress = Progress(step=last.step, epoch=last.epoch)
    if last.step is not None:
        progress.total = last.entry.total
        if not progress.total and not per_epoch:
            progress.total = _total_of_bar(entries, last.step) or _total_in_settings(_STEPS_SETTING, head, last.step)
    if last.epoch is not None:
        progress.epochs = last.epochs or None
        needs_epochs = per_epoch or not progress.total
        if needs_epochs and not progress.epochs:
            progress.epochs = _total_in_settings(_EPOCHS_SETTING, head, last.epoch)
    return progress


def _total_of_bar(entries: list[Entry], reached: int) -> int | None:
    """That of the latest bar with a loss, if the run has not passed it."""
    for entry in reversed(entries):
        if entry.bar and entry.has_training_loss and entry.total and entry.total >= reached:
            return entry.total
    return None


def _total_in_settings(pattern: str, head: bytes, reached: float) -> int | None:
    """The last one that the run has not passed."""
    if not head:
        return None
    for found in reversed(list(re.finditer(pattern.encode(), head))):
        digits = re.sub(rb"\D", b"", found[found.lastindex or 0])
        total = int(digits[:_MOST_DIGITS_IN_TOTAL])
        if total >= max(reached, 1):
            return total
    return None


def _reached_end(lines: list[ProgressLine], scale: RunScale) -> bool:
    """Has the last line that the loop would print been printed?"""
    last = lines[-1]
    done = scale.done(last)
    if done is None or not scale.length:
        return False
    left = scale.length - done
    if last.step is None or not scale.in_steps:
        return left <= 0 and _last_epoch_is_over(lines, scale)
    if left <= 0:
        return True
    return not last.entry.bar and _no_line_is_due(left, scale.length, scale.interval, lines)


def _more_may_follow(last: ProgressLine, entries: list[Entry]) -> bool:
    """Could the run go on, even though this line's count has reached its total?"""
    if last.entry.rounding:
        return True
    if last.epoch is None and any(map(_sums_up_first_epoch, entries)):
        return True  # the steps were only those of one epoch
    outer = re.search(_OUTER_LOOP, last.entry.text)
    return outer is not None and int(outer["count"]) < int(outer["total"])


def _sums_up_first_epoch(entry: Entry) -> bool:
    """`Epoch 1: loss 0.5` does. `{'loss': 0.5, 'epoch': 1.0}` is an ordinary step."""
    return entry.has_training_loss and entry.epoch in (0, 1) and "{" not in entry.text


def _last_epoch_is_over(lines: list[ProgressLine], scale: RunScale) -> bool:
    """Where steps have no total, the last epoch must be as long as the others."""
    last = lines[-1]
    only_a_heading = len(lines) == 1 and not last.entry.has_training_loss and not last.entry.bar  # Epoch 1/1
    if only_a_heading:
        return False
    steps = [line.step for line in lines if line.step is not None]
    if not scale.per_epoch or not steps:
        return True
    return steps[-1] >= max(steps)


def _no_line_is_due(left: float, length: int, interval: float, lines: list[ProgressLine]) -> bool:
    """A loop that logs every 30 steps ends with `step 990/1000`."""
    if any(line.step == 0 for line in lines):
        interval += 1  # it counts from 0, so it ends one step short of its total
    return left < interval and left <= _MOST_LEFT_AT_LAST_LINE * length


def _add_amount_done(progress: Progress, pacing: Pacing, lines: list[ProgressLine], scale: RunScale) -> None:
    done = scale.done(lines[-1])
    if done is None:
        return
    done_at_first_line = scale.done(lines[0]) or 0
    if scale.length:
        done_at_start = max(0.0, done_at_first_line - scale.interval)
        progress.fraction = min(1.0, done / scale.length)
        pacing.fraction_at_start = min(1.0, done_at_start / scale.length)
    if scale.interval:
        pacing.lines = max(1.0, (done - done_at_first_line) / scale.interval + 1)


def _add_times(progress: Progress, pacing: Pacing, lines: list[ProgressLine], scale: RunScale) -> None:
    pace = read_pace(lines, scale)
    progress.eta_seconds = seconds_left(lines[-1], scale, pace)
    pacing.elapsed = seconds_elapsed(lines, scale)
    if not pace:
        return
    pacing.line_gap = pace * _distance_to_next_line(lines[-1], scale)
    if scale.in_steps:
        progress.seconds_per_step = pace


def _distance_to_next_line(last: ProgressLine, scale: RunScale) -> float:
    if scale.interval:
        return scale.interval
    if last.entry.has_training_loss:
        return scale.done(last) or 1  # a first loss at step 50 suggests a line for every 50 steps
    return 1
