"""Ranks that write one log, each through a buffer of its own, make the count go back within one run."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Protocol

from watcher.observe.logs.numbers.entries import Entry
from watcher.observe.logs.numbers.timeline import ProgressLine, is_before, steps_restart

# [rank1]:, rank=1, "local_rank": 1, [GPU1], torchrun's [default1]:, mpirun's [1,1]<stdout>: and srun's 1:
_RANK = (
    r"""(?i)(?<![a-z_])(?:(?:local_|global_)?rank|worker)['"]?[ :=_-]{0,2}(\d{1,5})(?![\d.])"""
    r"|^\[(?:[a-z]{0,12} ?|\d{1,5},)(\d{1,5})\](?:<\w{1,8}>)?:|\[gpu ?(\d{1,5})\]|^ {0,3}(\d{1,4}): (?!\d)"
)
_NARROW = 1024  # few enough bytes to parse each line
_REACHES = (24 * 1024, 2 * 1024, 128 * 1024)  # room for a few buffers, of the usual size first
_PROBES = 20
_MOST_SEAMS = 16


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
    found = re.search(_RANK, text[:200])
    return found[found.lastindex or 0] if found else None


class Seams:
    """Tells the place where one rank's buffer meets another's from a restart, in lines that name no rank.

    A job that starts again prints something before its first step, or begins from the start.
    Buffers meet with nothing between them, and do so again and again.
    """

    def __init__(self, excerpt: Peekable, marks: list[ProgressLine], restart: bool) -> None:
        self._excerpt, self._marks, self._restart = excerpt, marks, restart
        self._looked_at = 0
        self._found_ranks = False

    def is_between_ranks(self, before: ProgressLine, after: ProgressLine) -> bool:
        if after.entry.bar or after.step is None or rank_of(after.entry.text):  # a bar is not buffered
            return False
        self._looked_at += 1
        if self._looked_at > _MOST_SEAMS:
            return True
        seam = self._bare_seam(before, after)
        if not seam:
            return False
        if not self._found_ranks and is_before(self._marks[0], seam, self._restart):
            self._found_ranks = any(self._goes_back_within(reach, seam.offset) for reach in _REACHES)
        return self._found_ranks

    def _bare_seam(self, before: ProgressLine, after: ProgressLine) -> ProgressLine | None:
        """The line at which the count goes back, if the line above it is a step too."""
        while after.offset - before.offset > _NARROW:
            middle = self._probe((before.offset + after.offset) // 2, after.offset)
            if not middle:
                break
            if is_before(middle, before, self._restart):
                after = middle
            else:
                before = middle
        end = min(after.offset, before.offset + 2 * _NARROW) + len(after.entry.text.encode()) + _NARROW
        lines = [self._mark(entry) for entry in self._excerpt.peek(before.offset - 1, end)]
        for above, line in pairwise(lines):
            if above and line and is_before(line, above, self._restart):
                return line
        return None

    def _goes_back_within(self, reach: int, seam: int) -> bool:
        start, size = self._excerpt.start, self._excerpt.source.size
        for first, last in ((max(start, seam - reach), seam), (seam, min(size, seam + reach))):
            gap = max(1, (last - first) // _PROBES)
            probes = filter(None, (self._probe(offset, last) for offset in range(first, last, gap)))
            if any(is_before(later, earlier, self._restart) for earlier, later in pairwise(probes)):
                return True
        return False

    def _probe(self, offset: int, end: int) -> ProgressLine | None:
        """The first step at or just after an offset, and before an end."""
        marks = map(self._mark, self._excerpt.peek(offset - 1, offset + _NARROW))
        return next((mark for mark in marks if mark and offset <= mark.offset < end), None)

    def _mark(self, entry: Entry) -> ProgressLine | None:
        if entry.step is None or not entry.trains:
            return None
        return ProgressLine(entry, entry.step, entry.epoch, entry.epochs)


def without_laggards(entries: list[Entry], marks: list[ProgressLine]) -> list[Entry]:
    """Finite losses of earlier steps, from a rank whose buffer came later, are no recovery from a NaN."""
    spoilt = [mark for mark in marks if mark.entry.has_nan_loss]
    if not spoilt:
        return entries
    restart = steps_restart(marks)
    later = [mark for mark in marks if mark.offset > spoilt[-1].offset]
    if not all(is_before(mark, spoilt[-1], restart) for mark in later):
        return entries
    lagging = {mark.offset for mark in later}
    return [entry for entry in entries if entry.offset not in lagging]
