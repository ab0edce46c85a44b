"""A run's evaluation metrics and rewards, as series.

A bounded sample of the run is always read. What is new since the last check, and all of a run that is over, is then
read whole for as long as the time lasts.

`search` finds the lines, `scored` reads each, `places` gives it a step, and `series` builds the series.
"""

import re
import time
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from watcher.model import meanings
from watcher.model.series import Series
from watcher.observe.logs.numbers.timeline import ProgressLine
from watcher.observe.logs.reading.block import Block
from watcher.observe.logs.reading.text import Line
from watcher.observe.logs.sampler import HEAD, TAIL, LineSampler
from watcher.observe.logs.scores.search import ScoreSearch, Stretch

if TYPE_CHECKING:
    from watcher.observe.logs.scores.scored import ScoredLine

__all__ = ["Stretch", "read_evaluations"]

# Bytes.
_CHUNK = 128 * 1024
_WINDOW = 128 * 1024  # in which one sample is looked for
_STRIDE = 16 * 1024  # of a window, read at a time
_DEEPEST = 4 * 1024 * 1024  # how far above the tail the latest scores are looked for
_AROUND = 1024
_TOO_LONG_TO_COUNT_ON = 32 * 1024 * 1024  # the time may run out before so much is searched for every score

# Lines.
_LATEST = 24  # with none left out
_SAMPLES = 24
_MOST_SAMPLED = 120  # of all shapes together
_MOST_LEADING = 1000

_USUAL_CUE = b"val_"  # of eval_loss and val_acc


def read_evaluations(
    sampler: LineSampler, progress: list[ProgressLine], stretch: Stretch, seconds: float
) -> dict[str, Series]:
    reading = _Reading(sampler, progress, stretch, time.monotonic() + seconds)
    reading.sample()
    if stretch.read_to is not None:
        reading.read_back_to(stretch.read_to)
    if stretch.over:
        reading.read_back_to(stretch.begins)
    if not reading.scored:
        return {}
    from watcher.observe.logs.scores.series import SeriesOfScores  # many logs have no scores

    lines = [reading.scored[offset] for offset in sorted(reading.scored)]
    return SeriesOfScores(sampler.source, progress, stretch, reading.whole_from).build(lines)


class _Reading:
    def __init__(self, sampler: LineSampler, progress: list[ProgressLine], stretch: Stretch, deadline: float) -> None:
        self._sampler, self._stretch, self._deadline = sampler, stretch, deadline
        self._search = ScoreSearch(sampler, progress)
        self._searched_from = max(stretch.begins, stretch.ends - TAIL)
        self.scored: dict[int, ScoredLine] = {}  # by offset
        self.whole_from = stretch.ends  # no score from this offset on is left out

    def sample(self) -> None:
        begins, tail = self._stretch.begins, self._searched_from
        if tail > begins:
            self._search_between(begins, min(tail, begins + HEAD))
        self._search_between(tail, self._stretch.ends)
        if tail > begins + HEAD:
            self._search_middle(begins + HEAD, tail)
        else:
            self._searched_from = begins
        by_shape = sorted(self._search.lines_by_shape(), key=self._importance)
        chosen = [line for lines in by_shape for line in _latest_and_spread(lines)]
        for line in chosen[:_MOST_SAMPLED]:
            self._read(line)
        if len(chosen) == sum(map(len, by_shape)) <= _MOST_SAMPLED:
            self.whole_from = self._searched_from

    def read_back_to(self, start: int) -> None:
        """From the end backwards, so that the latest scores are whole if the time runs out."""
        start = max(start, self._stretch.begins)
        if self._searched_from - start > _TOO_LONG_TO_COUNT_ON and self.scored:
            self._read_leading_lines(start)
        found = [line for lines in self._search.lines_by_shape() for line in lines]
        end = max(start, self._searched_from)
        while self._read_in_time([line for line in found if line[0] >= end]):
            self.whole_from = min(self.whole_from, end)
            if end <= start or self._is_late():
                return
            self._searched_from = max(start, end - _CHUNK)
            found, end = self._search_between(self._searched_from, end), self._searched_from

    def _read_leading_lines(self, start: int) -> None:
        """So that the leading result has its best value, even if there is no time to make sure of that."""
        offsets = self._last_offsets_of(_cue_of(self._leading_lines()), start, self._searched_from)
        for offset in islice(offsets, _MOST_LEADING):
            self._read_in_time(self._search_between(offset - _AROUND, offset))

    def _read_in_time(self, lines: list[Line]) -> bool:
        for line in sorted(lines, reverse=True):
            if line[0] not in self.scored and self._is_late():
                return False
            self._read(line)
        return True

    def _is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def _leading_lines(self) -> list[Line]:
        return min(self._search.lines_by_shape(), key=self._importance, default=[])

    def _importance(self, lines: list[Line]) -> tuple[bool, list[meanings.Rank], int]:
        """Sorts the shapes, first the one that holds the leading result."""
        last = self._read(lines[-1])
        ranks = sorted(meanings.rank(score.name) for score in last.scores) if last else []
        return not ranks, ranks[:1], -lines[-1][0]

    def _read(self, line: Line) -> "ScoredLine | None":
        if scored := self._search.reader.read(line):
            self.scored[scored.offset] = scored
        return scored

    def _search_between(self, start: int, end: int) -> list[Line]:
        return self._search.search(self._lines_between(start, end))

    def _lines_between(self, start: int, end: int) -> Block:
        """With the line that the end cuts, unless that is the run's own end."""
        if (start, end) == (self._sampler.source.size - TAIL, self._sampler.source.size):
            return self._sampler.tail
        return self._sampler.block(max(self._stretch.begins - 1, start - 1), min(self._stretch.ends, end + _AROUND))

    def _search_middle(self, start: int, end: int) -> None:
        """For one word only, which is far quicker: a word of the lines that hold the leading result."""
        leading = self._leading_lines()
        cue = _cue_of(leading)
        latest = self._last_offsets_of(cue, max(start, end - _DEEPEST), end)
        in_tail = sum(offset >= end for offset, _ in leading)
        for offset in islice(latest, max(0, _LATEST - in_tail)):
            self._search_between(offset - _AROUND, offset)
        if not self._search.lines_by_shape():
            return
        gap = (end - start) // _SAMPLES + 1
        for at in range(start, end, gap):
            if (found := self._first_offset_of(cue, at, at + min(gap, _WINDOW))) is not None:
                self._search_between(found - _AROUND, found)

    def _first_offset_of(self, cue: bytes, start: int, end: int) -> int | None:
        for at in range(start, end, _STRIDE):
            if (found := self._sampler.source.read(at, min(end, at + _STRIDE + len(cue))).find(cue)) >= 0:
                return at + found
        return None

    def _last_offsets_of(self, cue: bytes, start: int, end: int) -> Iterator[int]:
        for top in range(end, start, -_CHUNK):
            if self._is_late() and end - top > _DEEPEST:
                return
            bottom = max(start, top - _CHUNK)
            data = self._sampler.source.read(bottom, top + len(cue))
            at = len(data)
            while at > 0 and (at := data.rfind(cue, 0, at)) >= 0:
                yield bottom + at
                at -= _AROUND // 2


def _cue_of(lines: list[Line]) -> bytes:
    """The name of a score, or else the longest word. A row of numbers has none, and is found anywhere."""
    if not lines:
        return _USUAL_CUE
    words: list[bytes] = re.findall(rb"[A-Za-z_]{3,}", lines[-1][1])
    names = [word for word in words if re.search(rb"(?i)val|test|rew", word)]
    return names[0] if names else max(words or [b""], key=len)


def _latest_and_spread(lines: list[Line]) -> list[Line]:
    """The latest first. The others are evenly spread over the bytes of the run."""
    older, latest = lines[:-_LATEST], lines[-_LATEST:]
    if len(older) > _SAMPLES:
        gap = (older[-1][0] - older[0][0]) // _SAMPLES + 1
        older = list({(line[0] - older[0][0]) // gap: line for line in reversed(older)}.values())
    return latest[::-1] + older
