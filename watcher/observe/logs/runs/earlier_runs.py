"""Reads a log that holds several runs: the latest first, and then each run before it, for as long as is allowed.

A run is read as if the log began and ended with it, so all that is known of one run's log holds for it too.
"""

import time
from collections.abc import Iterator

from msgspec.structs import replace

from watcher.model.causes import EXCEPTION, by_id
from watcher.model.log import EarlierRun, Failure, Finish, Log
from watcher.observe.logs.excerpt import Excerpt, Request, log_of, take_excerpt
from watcher.observe.logs.latest_run import job_banners
from watcher.observe.logs.numbers.ranks import last_step_of
from watcher.observe.logs.reading import text
from watcher.observe.logs.reading.source import Source
from watcher.observe.logs.runs import boundaries, headings, openings
from watcher.observe.logs.runs.creation import created_at
from watcher.observe.logs.runs.false_starts import at_a_false_start

_USUAL_RUNS = 24  # so many are read even in overtime, and no more by a check of a live job that keeps no state
_OVERTIME_SECONDS = 2.0
_LEAST_CPU_SECONDS = 1.5  # so much work is done on the usual runs however busy the machine is
_SMALL_LOG = 1024 * 1024  # bytes; no run in it is read in a hurry
_SECONDS_FOR_FAULTS = 1.0
_LEAST_SECONDS = 0.3  # for one excerpt, however late it is
_SECONDS_IN_A_SMALL_LOG = 4.0
_GUESSES = (1.3, 5, 30)  # a run's start is looked for within so many times the length of the run after it
_KEPT_TEXT = 8 * 1024  # of a run's opening and ending
_ABOVE_AN_ERROR = 512
_NAN_SCORE = "value nan is not acceptable"  # Optuna's reason


class _Before(Source):
    """A source as it was when it was shorter."""

    def __init__(self, source: Source, end: int) -> None:
        super().__init__(source.name, end, source.modified, source.inode)
        self._source = source

    def read(self, start: int, end: int) -> bytes:
        return self._source.read(start, min(end, self.size))


class RunReader:
    """`whole` holds all that no earlier check has taken for an earlier run."""

    def __init__(self, whole: Excerpt, request: Request, read_to: int | None, deadline: float) -> None:
        self._whole, self._request, self._read_to = whole, request, read_to
        self._source = whole.sampler.source
        self._banners = job_banners(self._source, whole.origin)
        self._deadline = deadline  # after it, only the runs with an error or a NaN are read
        self._cpu_deadline = time.process_time() + _LEAST_CPU_SECONDS
        self._has_skipped = False
        self._is_small = whole.end - whole.start <= _SMALL_LOG
        self.latest = self._narrowed(whole, request)
        # The next check reads runs from the first offset on, and scans from the second.
        self.open_from, self.scanned_to = self.latest.start, self.latest.scanned_to
        if read_to is not None and not request.over and whole.scanned_to < self.latest.start:
            self._leave_the_rest(self._line_start(whole.scanned_to))

    def read(self, watched_from: int) -> Log:
        """Checks with state have seen the text from `watched_from` on being written."""
        log = self._log_of(self.latest, self._request)
        earlier, end = [], self.open_from
        for excerpt in self._earlier_excerpts():
            earlier.append(self._earlier_run(excerpt, watched_from))
            earlier[-1].is_before_a_gap, end = excerpt.end < end, excerpt.start
        log.earlier = [run for run in reversed(earlier) if _is_a_run(run.log)]
        if log.earlier and self._read_to is not None:
            log.created = created_at(self._source)
        log.has_unread_runs = self._has_skipped
        if self._has_skipped:
            log.notes.append(f"{self._source.short_name} holds more runs than one check reads, so some are not listed")
        return log

    def _leave_the_rest(self, scanned_to: int) -> None:
        """The text after this offset has not been searched for errors yet, so its runs are left to the next check."""
        self.open_from, self.scanned_to = self._whole.start, max(scanned_to, self._whole.start)
        if scanned_to > self._whole.start:
            self.open_from = self._run_before(scanned_to, likely_length=scanned_to).start

    @property
    def _ended(self) -> Request:
        return replace(self._request, over=True)

    def _earlier_excerpts(self) -> Iterator[Excerpt]:
        """The last one first."""
        end, length, count = self.open_from, self.latest.end - self.latest.start, 0
        while end > self._whole.start:
            if not self._may_go_on(count):
                self._has_skipped = True
                yield from self._excerpts_with_faults(end, length)
                return
            excerpt = self._run_before(end, length)
            yield excerpt
            end, length, count = excerpt.start, excerpt.end - excerpt.start, count + 1

    def _may_go_on(self, runs_read: int) -> bool:
        if runs_read < _USUAL_RUNS:
            return time.process_time() < self._cpu_deadline or time.monotonic() < self._deadline + _OVERTIME_SECONDS
        is_a_glance = self._read_to is None and not self._request.over
        return not is_a_glance and time.monotonic() < self._deadline

    def _excerpts_with_faults(self, end: int, length: int) -> Iterator[Excerpt]:
        """Each is read up to its fault, the last one first."""
        deadline = time.monotonic() + _SECONDS_FOR_FAULTS
        faults = [error.end for error in self._whole.errors if error.certain or error.traceback]
        faults += [entry.offset for entry in self._whole.entries() if entry.has_nan_loss]
        for fault in sorted(faults, reverse=True):
            if fault >= end:
                continue
            excerpt = self._run_before(min(end, openings.line_after(self._whole, fault)), length)
            yield excerpt
            end = excerpt.start
            if time.monotonic() > deadline:
                return

    def _line_start(self, offset: int) -> int:
        start = max(0, offset - text.LONGEST)
        return start + text.last_break(self._source.read(start, max(0, offset))) + 1

    def _run_before(self, end: int, likely_length: int) -> Excerpt:
        source, floor = _Before(self._source, end), self._whole.start
        for guess in (self._line_start(end - int(likely_length * times)) for times in _GUESSES):
            if guess <= floor:
                break
            excerpt = self._excerpt(source, guess, self._ended)
            if boundary := boundaries.find_boundary(excerpt, self._banners, begins_a_run=False):
                floor = boundary
                break
        return self._narrowed(self._excerpt(source, floor, self._ended), self._ended)

    def _narrowed(self, excerpt: Excerpt, request: Request) -> Excerpt:
        """To its last run."""
        while boundary := self._boundary_in(excerpt):
            excerpt = self._excerpt(excerpt.sampler.source, boundary, request)
        return excerpt

    def _boundary_in(self, excerpt: Excerpt) -> int | None:
        boundary = boundaries.find_boundary(excerpt, self._banners, begins_a_run=True)
        if boundary or boundaries.trial_ends(excerpt):
            return boundary
        return at_a_false_start(excerpt, self._banners, is_followed=excerpt.end < self._source.size)

    def _excerpt(self, source: Source, start: int, request: Request) -> Excerpt:
        return take_excerpt(source, request, self._whole.origin, start, self._read_to, self._seconds())

    def _seconds(self) -> float:
        if self._is_small:
            return _SECONDS_IN_A_SMALL_LOG
        return max(_LEAST_SECONDS, (self._deadline - time.monotonic()) / 2)

    def _earlier_run(self, excerpt: Excerpt, watched_from: int) -> EarlierRun:
        log = self._log_of(excerpt, self._ended)
        log.opening, log.tail = log.opening[-_KEPT_TEXT:], log.tail[-1:]
        log.ending = log.ending[-_KEPT_TEXT:] if log.failure else b""
        last_signs = [line.offset for line in excerpt.run.progress_lines[-1:]] + [
            error.end for error in excerpt.deaths[-1:]
        ]
        last_sign = max(last_signs, default=excerpt.start)
        return EarlierRun(
            id=f"{excerpt.end}:{self._source.fingerprint(excerpt.end)}",
            log=log,
            offset=last_sign,
            watched=self._read_to is not None and last_sign >= watched_from,
            new=last_sign >= (self._read_to or 0),
            was_latest=excerpt.start < (self._read_to or 0),
        )

    def _log_of(self, excerpt: Excerpt, request: Request) -> Log:
        log = log_of(excerpt, request, self._read_to, self._seconds())
        if log.failure:
            above = excerpt.sampler.block(log.failure.offset - _ABOVE_AN_ERROR, log.failure.offset + text.LONGEST)
            log.failure.label = headings.label_in_error(above.lines())
        if (failure := log.failure or log.outlived) and failure.rank:
            failure.step = last_step_of(failure.rank, excerpt.run.progress_lines)
        _add_label(log, excerpt)
        return log


def _is_a_run(log: Log) -> bool:
    """Anything else is only the text between two runs."""
    return bool(log.label or log.failure or log.finish or log.numbers.series or log.numbers.pacing.began)


def _add_label(log: Log, excerpt: Excerpt) -> None:
    heading = openings.own_heading(excerpt)
    log.resumes = bool(heading and heading.is_retry) or openings.opens_as_a_resume(excerpt)
    steps = excerpt.run.progress_lines
    mentioned = headings.mentioned_label(steps[0].entry.text) if steps else None
    if trials := boundaries.trial_ends(excerpt):
        _end_as_trial(log, trials[-1])
    elif heading and (heading.certain or not mentioned):
        log.label = heading.label
    else:
        log.label = mentioned


def _end_as_trial(log: Log, trial: headings.TrialEnd) -> None:
    log.label = trial.label
    if not trial.failed:
        log.finish = log.finish or Finish(trial.line, trial.offset)
        log.pruned = "pruned" in trial.line
        return
    log.finish = None
    reason = trial.line.rpartition("following error: ")[2]
    cause = by_id("numerical") if _NAN_SCORE in reason else EXCEPTION
    log.failure = log.failure or Failure(cause, reason, handled=True, last_word=False, offset=trial.offset)
    log.failure.label = trial.label
