"""How far a run is, whether it has begun to train, and whether it has reached its last step."""

from watcher.model.series import Pacing, Progress
from watcher.observe.logs.numbers.activity import NO_ACTIVITY, read_activity
from watcher.observe.logs.numbers.completion import is_complete
from watcher.observe.logs.numbers.entries import Entry
from watcher.observe.logs.numbers.pace import read_marks, read_pace, seconds_elapsed, seconds_left
from watcher.observe.logs.numbers.scale import RunScale
from watcher.observe.logs.numbers.settings import stated_epochs, stated_steps
from watcher.observe.logs.numbers.timeline import ProgressLine, steps_restart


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
    scale = RunScale(progress, pacing.per_epoch, lines, entries, head)
    pacing.complete = pacing.began and is_complete(lines, entries, scale, head)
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
            progress.total = _total_of_bar(entries, last.step) or stated_steps(head, last.step)
    if last.epoch is not None:
        progress.epochs = last.epochs or None
        needs_epochs = per_epoch or not progress.total
        if needs_epochs and not progress.epochs:
            progress.epochs = stated_epochs(head, last.epoch)
    return progress


def _total_of_bar(entries: list[Entry], reached: int) -> int | None:
    """That of the latest bar with a loss, if the run has not passed it."""
    for entry in reversed(entries):
        if entry.bar and entry.has_training_loss and entry.total and entry.total >= reached:
            return entry.total
    return None


def _add_amount_done(progress: Progress, pacing: Pacing, lines: list[ProgressLine], scale: RunScale) -> None:
    done = scale.done(lines[-1])
    if done is None:
        return
    pacing.done = done
    done_at_first_line = scale.done(lines[0]) or 0
    if scale.length:
        done_at_start = max(0.0, done_at_first_line - scale.interval)
        progress.fraction = min(1.0, done / scale.length)
        pacing.fraction_at_start = min(1.0, done_at_start / scale.length)
    if scale.interval:
        pacing.lines = max(1.0, (done - done_at_first_line) / scale.interval + 1)


def _add_times(progress: Progress, pacing: Pacing, lines: list[ProgressLine], scale: RunScale) -> None:
    pacing.marks = read_marks(lines, scale)
    pace = read_pace(lines, scale, pacing.marks)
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
