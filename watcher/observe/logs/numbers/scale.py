"""Measures a whole run in one unit: steps where that is possible, and otherwise epochs."""

import re
from itertools import pairwise

from watcher.model.series import Progress
from watcher.observe.logs.numbers.entries import Entry
from watcher.observe.logs.numbers.settings import stated_epochs
from watcher.observe.logs.numbers.timeline import ProgressLine

_LINES_FOR_INTERVAL = 12
_ROUND_NUMBER = 5
_COUNTS_TO_LAST_INDEX = (
    r"\d:\d\d •"  # Lightning's rich bar: Epoch 0/3 ━━━━━━━━━━ 40/40 0:00:02 • 0:00:00 20.0it/s
    r"|^\s*\d+/\d+ +[\d.]+G "  # YOLO's row: 0/3  2.10G  0.1102
)


class RunScale:
    """`length` is that of the whole run, and `interval` is how far it moves between two progress lines."""

    def __init__(
        self, progress: Progress, per_epoch: bool, lines: list[ProgressLine], entries: list[Entry], head: bytes
    ) -> None:
        with_epoch = [entry for entry in entries if entry.epoch is not None and entry.phase != "unrelated"]
        self.per_epoch = per_epoch  # the steps start again with each epoch
        self._steps_per_epoch = progress.total if per_epoch else None
        self.in_steps = progress.step is not None and (not per_epoch or bool(self._steps_per_epoch))
        self._first_epoch = _first_epoch(with_epoch)
        self._has_bar_of_epochs = any(entry.bar and entry.step is None for entry in with_epoch)
        self.length = self._length(progress, with_epoch, head)
        self.interval = self._interval(lines)

    def done(self, line: ProgressLine) -> float | None:
        """How much of the run is done at a line."""
        if self.in_steps and not self.per_epoch:
            return line.step
        if line.epoch is None:
            return None
        earlier_epochs = line.epoch - self._first_epoch
        if self._steps_per_epoch:
            return earlier_epochs * self._steps_per_epoch + (line.step or 0)
        if self._has_bar_of_epochs or line.epoch != int(line.epoch):
            return line.epoch  # a bar, and a fraction such as 2.5, count the epochs that are finished
        return earlier_epochs + 1

    def _length(self, progress: Progress, with_epoch: list[Entry], head: bytes) -> int | None:
        if self.in_steps and not self.per_epoch:
            return progress.total
        if not progress.epochs:
            return None
        epochs = progress.epochs
        if self._first_epoch == 0 and not self._has_bar_of_epochs and _is_last_index(epochs, with_epoch, head):
            epochs += 1
        return epochs * (self._steps_per_epoch or 1)

    def _interval(self, lines: list[ProgressLine]) -> float:
        places = [done for line in lines[-_LINES_FOR_INTERVAL:] if (done := self.done(line)) is not None]
        gaps = [after - before for before, after in pairwise(places) if after > before]
        if not gaps:
            return lines[-1].entry.rounding
        return lower_median(gaps)


def _first_epoch(with_epoch: list[Entry]) -> int:
    if any(entry.epoch == 0 for entry in with_epoch):
        return 0
    return 1


def _is_last_index(total: int, with_epoch: list[Entry], head: bytes) -> bool:
    """Do the epochs run from 0/3 to 3/3, so that there are four? Most loops that count from 0 would end at 3/4."""
    if not any(entry.epochs for entry in with_epoch):
        return False  # the total is from the settings
    if stated := stated_epochs(head, total):
        return stated == total + 1
    is_one_short_of_round = (total + 1) % _ROUND_NUMBER == 0 and total > _ROUND_NUMBER  # 0/24, or 0/299
    return is_one_short_of_round or bool(re.search(_COUNTS_TO_LAST_INDEX, with_epoch[-1].text))


def lower_median(values: list[float]) -> float:
    """As `statistics.median_low`, which is slow to import."""
    return sorted(values)[(len(values) - 1) // 2]
