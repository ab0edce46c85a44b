"""Several ranks that write one log.

Each writes through a buffer of its own, so the count goes back wherever one buffer follows another. That place is
called a seam here. It must not be taken for the start of a new run.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Protocol

from watcher.observe.logs.numbers.entries import Entry
from watcher.observe.logs.numbers.timeline import ProgressLine, is_before, steps_restart

_RANK = (
    r"""(?i)(?<![a-z_])(?:(?:local_|global_)?rank|worker)['"]?[ :=_-]{0,2}(\d{1,5})(?![\d.])"""  # [rank1]: or rank=1
    r"|^\[(?:[a-z]{0,12} ?|\d{1,5},)(\d{1,5})\](?:<\w{1,8}>)?:"  # torchrun's [default1]: and mpirun's [1,1]<stdout>:
    r"|\[gpu ?(\d{1,5})\]"  # [GPU1]
    r"|^ {0,3}(\d{1,4}): (?!\d)"  # 1: step 5
)
_RANK_WITHIN = 200  # characters from the start of the line
_NARROW = 1024  # few enough bytes to parse each line
_REACHES = (24 * 1024, 2 * 1024, 128 * 1024)  # bytes that hold a few buffers, of the usual size first
_SAMPLES_PER_REACH = 20
_MOST_SEAMS = 16  # a count that goes back more often than this is taken to come from ranks


class _HasSize(Protocol):
    @property
    def size(self) -> int: ...


class Peekable(Protocol):
    """A log whose lines can be parsed at any offset."""

    @property
    def start(self) -> int: ...

    @property
    def source(self) -> _HasSize: ...

    def peek(self, start: int, end: int) -> Iterator[Entry]: ...


def rank_of(text: str) -> str | None:
    if found := re.search(_RANK, text[:_RANK_WITHIN]):
        return found[found.lastindex or 0]
    return None


def last_step_of(rank: str, lines: list[ProgressLine]) -> int | None:
    """Within the latest epoch, and only if the lines name their ranks."""
    own = (line for line in reversed(lines) if line.epoch == lines[-1].epoch and rank_of(line.entry.text) == rank)
    return next((line.step for line in own), None)


class Seams:
    """Distinguishes a seam from a restart, in lines that name no rank.

    A job that starts again prints something before its first step, or begins from the start.
    Buffers meet with nothing between them, and do so again and again.
    """

    def __init__(self, log: Peekable, lines: list[ProgressLine], restart: bool) -> None:
        self._log, self._lines, self._restart = log, lines, restart
        self._examined = 0
        self._found_ranks = False

    def is_between_ranks(self, before: ProgressLine, after: ProgressLine) -> bool:
        """The count goes back somewhere between these two lines. Is that a seam?"""
        if after.entry.bar or after.step is None or rank_of(after.entry.text):  # a bar is not buffered
            return False
        self._examined += 1
        if self._examined > _MOST_SEAMS:
            return True
        seam = self._find_seam(*self._narrowed(before, after))
        if not seam:
            return False
        if not self._found_ranks and is_before(self._lines[0], seam, self._restart):
            self._found_ranks = any(self._has_another_seam(seam.offset, reach) for reach in _REACHES)
        return self._found_ranks

    def _narrowed(self, before: ProgressLine, after: ProgressLine) -> tuple[ProgressLine, ProgressLine]:
        """Two lines that are close together, and between which the count still goes back."""
        while after.offset - before.offset > _NARROW:
            middle = self._step_near((before.offset + after.offset) // 2, after.offset)
            if not middle:
                break
            if is_before(middle, before, self._restart):
                after = middle
            else:
                before = middle
        return before, after

    def _find_seam(self, before: ProgressLine, after: ProgressLine) -> ProgressLine | None:
        """The line at which the count goes back, if the line above it is a step too."""
        last_start = min(after.offset, before.offset + 2 * _NARROW)
        end = last_start + len(after.entry.text.encode()) + _NARROW
        for above, line in pairwise(self._steps_from(before.offset, end)):
            if above and line and is_before(line, above, self._restart):
                return line
        return None

    def _has_another_seam(self, seam: int, reach: int) -> bool:
        start, end = max(self._log.start, seam - reach), min(self._log.source.size, seam + reach)
        return self._count_goes_back(start, seam) or self._count_goes_back(seam, end)

    def _count_goes_back(self, start: int, end: int) -> bool:
        gap = max(1, (end - start) // _SAMPLES_PER_REACH)
        samples = filter(None, (self._step_near(offset, end) for offset in range(start, end, gap)))
        return any(is_before(later, earlier, self._restart) for earlier, later in pairwise(samples))

    def _step_near(self, offset: int, end: int) -> ProgressLine | None:
        """The first step at or just after an offset, and before an end."""
        for line in self._steps_from(offset, offset + _NARROW):
            if line and offset <= line.offset < end:
                return line
        return None

    def _steps_from(self, start: int, end: int) -> Iterator[ProgressLine | None]:
        """One item for each line, which is None unless the line has a step and a loss."""
        for entry in self._log.peek(start - 1, end):  # with the line break before `start`, so that its line is whole
            if entry.step is not None and entry.has_training_loss:
                yield ProgressLine(entry, entry.step, entry.epoch, entry.epochs)
            else:
                yield None


def without_lagging_ranks(entries: list[Entry], lines: list[ProgressLine]) -> list[Entry]:
    """Leaves out earlier steps that a slower rank wrote after a NaN. Their finite losses would look like a recovery."""
    last_nan = next((line for line in reversed(lines) if line.entry.has_nan_loss), None)
    if not last_nan:
        return entries
    later = [line for line in lines if line.offset > last_nan.offset]
    if not _are_all_before(later, last_nan, steps_restart(lines)):
        return entries
    lagging = {line.offset for line in later}
    return [entry for entry in entries if entry.offset not in lagging]


def _are_all_before(lines: list[ProgressLine], other: ProgressLine, restart: bool) -> bool:
    return all(is_before(line, other, restart) for line in lines)
