"""Sets aside the counts that a line alone cannot tell from training's, but the whole log can."""

from bisect import bisect
from itertools import pairwise

from watcher.observe.logs.numbers.entries import Entry

MOST_CLOSING_LOSSES = 2  # after the last step: that of the last step, and a summary


def training_entries(entries: list[Entry]) -> list[Entry]:
    """Those that may be training's. A count that turns out to be none is removed from its entry."""
    _drop_doubtful_counts(entries)
    training = _without_side_bars([entry for entry in entries if entry.may_be_training])
    _drop_length_of_epoch(training)
    return training


def losses_after(entries: list[Entry], offset: int) -> int:
    """How many different training losses follow an offset."""
    return len({str(entry.losses) for entry in entries if entry.offset > offset and entry.has_training_loss})


def _drop_doubtful_counts(entries: list[Entry]) -> None:
    """They stay only if they keep rising, and no loss has a surer count beside it."""
    counted = [entry for entry in entries if entry.has_count]
    doubtful = [entry for entry in counted if entry.doubtful]
    has_surer = any(entry.has_training_loss and not entry.doubtful for entry in counted)
    if has_surer or not _keep_rising(doubtful):
        for entry in doubtful:
            entry.step = entry.epoch = None


def _keep_rising(entries: list[Entry]) -> bool:
    counts = [entry.step or entry.epoch or 0 for entry in entries]
    return len(set(counts)) > 1 and counts == sorted(counts)


def _without_side_bars(entries: list[Entry]) -> list[Entry]:
    """A nameless bar that ran out while the run went on has loaded data, or has evaluated."""
    bars: dict[int | None, list[Entry]] = {}
    for entry in entries:
        if entry.bar and not entry.phase:
            bars.setdefault(entry.total, []).append(entry)
    aside = {frame.offset for frames in bars.values() if _is_side_bar(frames, entries) for frame in frames}
    return [entry for entry in entries if entry.offset not in aside]


def _is_side_bar(frames: list[Entry], entries: list[Entry]) -> bool:
    """Losses that all come after the bar do not show that: they may have waited in a buffer."""
    if frames[-1].step != frames[-1].total:
        return False
    losses = [entry.offset for entry in entries if entry.has_training_loss]
    began_in_mid_run = bisect(losses, frames[0].offset) > 0
    if not began_in_mid_run or any(_rises_across_a_loss(before, after, losses) for before, after in pairwise(frames)):
        return False
    first_full = next(frame for frame in frames if frame.step == frame.total)
    return losses_after(entries, first_full.offset) > MOST_CLOSING_LOSSES


def _rises_across_a_loss(before: Entry, after: Entry, losses: list[int]) -> bool:
    return (before.step or 0) < (after.step or 0) and bisect(losses, before.offset) < bisect(losses, after.offset)


def _drop_length_of_epoch(entries: list[Entry]) -> None:
    """In `Epoch: 2, Steps: 80`, a count that is the same in each epoch is not where the run is."""
    summaries = [entry for entry in entries if entry.step and not entry.total and "steps" in entry.text.lower()]
    if len({entry.step for entry in summaries}) == 1 and len({entry.epoch for entry in summaries}) > 1:
        for entry in summaries:
            entry.step = None
