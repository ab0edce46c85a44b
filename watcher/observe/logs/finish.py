"""Finds the line that says that the run ended well.

Its words are not enough (`farewells` reads those). It must also stand where the run ends: after the last step, and
not among what the run has printed all along. A mere hint must be one of the last lines of a run that may well be over.
"""

import re
from collections.abc import Iterator
from functools import cached_property

from watcher.model.log import Finish
from watcher.model.series import Progress
from watcher.observe.logs.farewells import Farewell, read_farewell
from watcher.observe.logs.latest_run import LatestRun
from watcher.observe.logs.numbers.timeline import advanced_after
from watcher.observe.logs.reading import text
from watcher.observe.logs.sampler import LineSampler

_REACH = 256 * 1024
_MID_RUN_REACH = 4 * 1024 * 1024  # so that it holds the end of the epoch before
_LAST_STEPS = 6  # a bar may be redrawn so often after the line
_CLOSING_LINES = 80
_NEARLY_DONE = 0.9
_NEARLY_DONE_SECONDS = 3600


def find_finish(sampler: LineSampler, run: LatestRun, progress: Progress, pattern: str | None) -> Finish | None:
    """The first line that says so plainly, or else the first hint. `pattern` is the user's own."""
    hint = None
    for finish in _finishes(sampler, run, progress, pattern):
        if not finish.hint:
            return finish
        hint = hint or finish
    return hint


def _finishes(sampler: LineSampler, run: LatestRun, progress: Progress, pattern: str | None) -> Iterator[Finish]:
    lines = _lines_after_training(sampler, run)
    ending = _Ending(sampler, run, progress)
    for index, (offset, raw) in enumerate(lines):
        line = text.unglue(text.clean(raw))[-1].strip()
        if pattern and re.search(pattern, line):
            yield Finish(line, offset)
            continue
        farewell = read_farewell(line)
        is_closing = len(lines) - index < _CLOSING_LINES
        if farewell and ending.admits(farewell, offset, is_closing) and not ending.was_said_in_mid_run(offset, raw):
            yield Finish(line, offset, hint=farewell != "statement")


def _lines_after_training(sampler: LineSampler, run: LatestRun) -> list[text.Line]:
    """The lines after the last steps and at the very end, without those after which training moved on."""
    steps, size = run.progress_lines, sampler.source.size
    start = steps[-_LAST_STEPS].offset if len(steps) >= _LAST_STEPS else run.begins
    lines = sampler.block(start - 1, start + _REACH).lines()
    lines += sampler.block(max(start + _REACH, size - _REACH), size).lines()
    last_steps = steps[-(_LAST_STEPS + 1) :]
    return [(offset, raw) for offset, raw in lines if not advanced_after(last_steps, offset)]


class _Ending:
    """The place where a run's log ends, and what a line there is worth."""

    def __init__(self, sampler: LineSampler, run: LatestRun, progress: Progress) -> None:
        self._sampler, self._progress = sampler, progress
        self._begins, self._steps = run.begins, run.progress_lines
        self._last_step = self._steps[-1].offset if self._steps else run.begins

    def admits(self, farewell: Farewell, offset: int, is_closing: bool) -> bool:
        if farewell == "statement":
            return offset >= self._steps[0].offset if self._steps else is_closing
        if not self._is_nearly_done():
            return False
        if farewell == "footer":  # it is worth something even where no step could be read
            return offset >= self._last_step
        return is_closing and offset > self._last_step and self._has_shown_its_routine()

    def was_said_in_mid_run(self, offset: int, raw: bytes) -> bool:
        return offset > self._last_step and text.shape(raw) in self._mid_run

    @cached_property
    def _mid_run(self) -> bytes:
        start = max(self._begins, self._last_step - _MID_RUN_REACH)
        return text.shape(self._sampler.source.read(start, self._last_step))

    def _is_nearly_done(self) -> bool:
        """As far as is known."""
        if self._progress.fraction is not None and self._progress.fraction < _NEARLY_DONE:
            return False
        return (self._progress.eta_seconds or 0) <= _NEARLY_DONE_SECONDS

    def _has_shown_its_routine(self) -> bool:
        """Until a second epoch, or a second step, there is no telling what the run prints after each of them."""
        if len(self._steps) <= 1:
            return False
        first, last = self._steps[0], self._steps[-1]
        return self._progress.fraction is not None or last.epoch is None or first.epoch != last.epoch
