"""Samples a source from one offset on, and reads the sample to the facts about its last run."""

import re
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from watcher.jobfile.schema import Job, MetricLimit, Patterns
from watcher.model.log import Log
from watcher.model.series import Numbers
from watcher.observe.logs.latest_run import LINES_TO_BE_SURE, LatestRun, latest_run
from watcher.observe.logs.names import vocabulary_of
from watcher.observe.logs.numbers.entries import Entry, Vocabulary
from watcher.observe.logs.numbers.metrics import read_metrics
from watcher.observe.logs.numbers.progress import read_progress
from watcher.observe.logs.numbers.ranks import without_lagging_ranks
from watcher.observe.logs.numbers.timeline import ProgressLine, find_progress_lines
from watcher.observe.logs.reading import text
from watcher.observe.logs.reading.prefilter import Hits, Prefilter
from watcher.observe.logs.reading.source import Source
from watcher.observe.logs.sampler import HEAD, TAIL, LineSampler
from watcher.observe.logs.scores.evaluations import Stretch, read_evaluations
from watcher.support.secrets import unmistakable

if TYPE_CHECKING:
    from watcher.observe.logs.errors.tracebacks import Error

_SECONDS_FOR_SCORES = 2.0
_LAST_LINES = 5
_PART_OF_A_NUMBER = b"0123456789.e+-"
_LAST_LINES_REACH = 32 * 1024
_REACH_AFTER_TRAINING = 2 * TAIL  # the last block in which the run trains, and one more
_SHORTEST_OPENING = 64  # bytes
_SETTINGS_REACH = 16 * 1024
_ROW = rb"[^a-zA-Z\n]{0,200}\d,(?:[^a-zA-Z\n]|nan|inf|e-){1,2000}\n"  # 120,0.4312,3e-04
_FIRST_EPOCH = rb"epoch\W{0,3}0*[01](?![\d.])"  # epoch 1/10
_GOLDEN_SHARE = 0.618
_UNEVEN_SAMPLES = 2
_UNEVEN_SAMPLES_AT_THE_END = 12


class Request(Struct, frozen=True):
    """What to look for in a job's logs."""

    vocabulary: Vocabulary = Vocabulary()
    patterns: Patterns = Patterns()
    limits: tuple[MetricLimit, ...] = ()  # a peak above one of these is found even between two checks
    over: bool = False  # the job may have ended, so how it ended is wanted
    pids: tuple[int, ...] = ()  # the job's live processes, which may hold a deleted log open
    secrets: tuple[str, ...] = ()  # masked before any text is cut

    @classmethod
    def for_job(cls, job: Job, over: bool, pids: tuple[int, ...] = ()) -> "Request":
        built_in = tuple(limit for limit in job.limits if limit.built_in)
        return cls(vocabulary_of(job), job.patterns, built_in, over, pids, unmistakable(job.secrets))


class Excerpt(Struct):
    """A source from `start` on. It may hold several runs."""

    sampler: LineSampler
    origin: int  # where the job's text begins
    start: int
    scanned_to: int  # for errors and NaNs
    errors: "list[Error]"
    run: LatestRun
    _steps: dict[int, list[ProgressLine]] = {}  # by the size of the sample, which only grows

    @property
    def end(self) -> int:
        return self.sampler.source.size

    @property
    def deaths(self) -> "list[Error]":
        return [error for error in self.errors if error.certain]

    def entries(self) -> list[Entry]:
        return [entry for entry in self.sampler.entries() if entry.offset >= self.start]

    def steps(self) -> list[ProgressLine]:
        """The progress lines among all that have been sampled so far."""
        entries = self.entries()
        if len(entries) not in self._steps:
            self._steps = {len(entries): find_progress_lines(entries)}
        return self._steps[len(entries)]


def take_excerpt(
    source: Source, request: Request, origin: int, start: int, read_to: int | None, seconds: float
) -> Excerpt:
    """`read_to` is where the last check stopped, and None without state."""
    start = source.data_from(start)
    sampler = _sample(source, request, origin, start)
    hits = _prefilter(sampler, request, read_to, seconds)
    _take_values(sampler, hits, read_to)
    if read_to and start <= read_to <= source.size:
        _take_both_sides(sampler, read_to)
    errors = [error for error in _find_errors(sampler, hits, request) if error.offset >= start]
    deaths = [error.end for error in errors if error.certain]
    run = latest_run(sampler, start, deaths)
    if run.has_epochs_in_headings and not _counts_parts_of_epochs(run):
        _take_epochs(sampler, start, request.over)
        run = latest_run(sampler, start, deaths)
    return Excerpt(sampler, origin, start, hits.end, errors, run)


def log_of(excerpt: Excerpt, request: Request, read_to: int | None, seconds: float = _SECONDS_FOR_SCORES) -> Log:
    """`seconds` are for reading every evaluation."""
    sampler, run, source = excerpt.sampler, excerpt.run, excerpt.sampler.source
    opening = _settings(excerpt)
    log = Log(
        modified=source.modified,
        numbers=_numbers(sampler, run, opening, read_to),
        tail=_last_lines(sampler.tail.data),
        opening=opening,
        ending=_end_of(sampler.tail.data, min(_LAST_LINES_REACH, source.size - run.begins)),
    )
    stretch = Stretch(_scores_begin(excerpt), source.size, read_to, request.over)
    log.numbers.evaluations = read_evaluations(sampler, run.progress_lines, stretch, seconds)
    _mark_half_written(log, source)
    _add_ending(log, sampler, run, excerpt.errors, request, read_to)
    return log


def _sample(source: Source, request: Request, origin: int, start: int) -> LineSampler:
    """A later run in a table is read with the job's start, where the header is."""
    needs_header = start > origin and re.match(_ROW, source.read(start, start + text.LONGEST))
    sampler = LineSampler(source, origin if needs_header else start, request.vocabulary, request.secrets)
    if needs_header:
        sampler.take_after(start)
    for offset in _uneven_places(start, source.size, _UNEVEN_SAMPLES):
        sampler.take_after(offset)
    return sampler


def _prefilter(sampler: LineSampler, request: Request, read_to: int | None, seconds: float) -> Hits:
    """Goes through the tail, and all that is new since the last check. The next check starts at `Hits.end`."""
    # Without state, a past peak would be reported again by each check.
    prefilter = Prefilter(request.limits if read_to is not None else (), request.patterns.failed)

    def scan(start: int, end: int) -> Hits:
        return prefilter.scan(sampler.source, start, end, seconds)

    size, tail, trained = sampler.source.size, sampler.tail.start, sampler.last_trained.start
    start = tail if read_to is None else max(read_to, sampler.start)
    new_in_tail = min(max(tail, start), size)
    hits = scan(new_in_tail, size)
    if tail < new_in_tail:  # in a scan of its own, so that old hits take no room from new ones
        hits = hits.after(scan(tail, new_in_tail))
    if hits.errors or request.over:  # the first error may be far above those that it caused
        start = min(start, trained)
    elif trained < min(start, tail):
        hits = hits.after(scan(trained, min(trained + _REACH_AFTER_TRAINING, tail)))
    if start < tail:
        above = scan(start, tail)
        hits = hits.after(above)
        if above.end < tail:  # the time ran out
            hits.end = above.end
    return hits


def _uneven_places(start: int, end: int, count: int) -> list[int]:
    """Evenly spaced samples of runs of one length can look like a single run. Samples at these offsets cannot."""
    return [start + int((end - start) * (index * _GOLDEN_SHARE % 1)) for index in range(1, count + 1)]


def _counts_parts_of_epochs(run: LatestRun) -> bool:
    """Then the epoch stands beside each loss, as in Trainer's `'epoch': 0.15`, and any sample shows it."""
    return any(line.epoch and line.epoch % 1 for line in run.progress_lines)


def _take_epochs(sampler: LineSampler, start: int, over: bool) -> None:
    """The usual sample has few of the epochs' headings, and so would not show that they have begun again."""
    firsts = [sampler.tail.start + found.start() for found in re.finditer(_FIRST_EPOCH, sampler.tail.lowered)]
    for offset in firsts[-2:]:
        sampler.take_before(offset)
        sampler.take_around(offset)
        sampler.take_after(offset)
    if sampler.tail.start > start:
        count = _UNEVEN_SAMPLES_AT_THE_END if over else _UNEVEN_SAMPLES
        for offset in _uneven_places(start, sampler.source.size, count):
            sampler.take_before(offset)


def _take_values(sampler: LineSampler, hits: Hits, read_to: int | None) -> None:
    for offset in hits.values:
        around = sampler.take_around(offset)
        is_new = read_to is not None and offset >= read_to
        if is_new and any(entry.has_nan_loss for entry in around):
            sampler.take_before(offset)  # so that its step and epoch do not depend on which lines were sampled


def _take_both_sides(sampler: LineSampler, read_to: int) -> None:
    """The lines before and after the place where the last check stopped."""
    sampler.take_around(read_to - 1)
    if read_to < sampler.source.size:
        sampler.take_before(read_to)
    sampler.take_after(read_to)


def _find_errors(sampler: LineSampler, hits: Hits, request: Request) -> "list[Error]":
    if not hits.errors:
        return []
    from watcher.observe.logs.errors.passages import errors_around  # a healthy check does not load it

    return errors_around(sampler, hits.errors, request.patterns.failed)


def _numbers(sampler: LineSampler, run: LatestRun, opening: bytes, read_to: int | None) -> Numbers:
    entries = without_lagging_ranks(run.entries, run.progress_lines)
    numbers = read_metrics(entries, run.progress_lines, sampler.vocabulary, read_to or 0)
    numbers.progress, numbers.pacing = read_progress(run.progress_lines, run.entries, opening.lower())
    last_step = run.progress_lines[-1] if run.progress_lines else None
    if sampler.may_complain_near(last_step.offset if last_step else sampler.source.size):
        from watcher.observe.logs.repeats import read_complaints  # a healthy check does not load it

        numbers.complaints = read_complaints(sampler, run.begins, last_step)
    return numbers


def _scores_begin(excerpt: Excerpt) -> int:
    """A count that has gone back, and has not been found to be a new run's, is that of an epoch."""
    run = excerpt.run
    return run.begins if run.reopened or len(run.progress_lines) < LINES_TO_BE_SURE else excerpt.start


def _settings(excerpt: Excerpt) -> bytes:
    """The text before the run's first step. A later run may be found only at that step, so it is read from above."""
    source, begins = excerpt.sampler.source, excerpt.run.begins
    first_step = excerpt.run.progress_lines[0].offset if excerpt.run.progress_lines else source.size
    has_an_opening = begins == excerpt.origin or (begins == excerpt.start and first_step - begins > _SHORTEST_OPENING)
    if has_an_opening:
        return source.read(begins, min(first_step, begins + HEAD))
    return source.read(max(excerpt.origin, begins - _SETTINGS_REACH), min(first_step, begins + _SHORTEST_OPENING))


def _mark_half_written(log: Log, source: Source) -> None:
    """A buffer may have cut the last line inside a number: `alpha=1` of `alpha=15.2`."""
    if source.read(max(0, source.size - 1), source.size) not in _PART_OF_A_NUMBER:
        return
    last_line = whole_lines_end(source, 0, source.size)
    for series in (*log.numbers.series.values(), *log.numbers.other_losses):
        if series.last.position >= last_line:
            series.points[-1] = replace(series.last, provisional=True)


def _add_ending(
    log: Log, sampler: LineSampler, run: LatestRun, errors: "list[Error]", request: Request, read_to: int | None
) -> None:
    """A healthy check loads neither of the two modules."""
    if errors:
        from watcher.observe.logs.errors import blame

        log.failure = blame.failure_of(run, errors, sampler.source.size, request.over)
        if not log.failure:
            log.outlived = blame.recent_fatal_error(errors, sampler.source.size, read_to)
    if request.over or log.failure or log.numbers.pacing.complete:
        from watcher.observe.logs.finish import find_finish

        log.finish = find_finish(sampler, run, log.numbers.progress, request.patterns.finished)


def _last_lines(tail: bytes) -> list[str]:
    shown: list[str] = []
    for line in reversed(_end_of(tail, _LAST_LINES_REACH).split(b"\n")):
        if drawn := _as_last_drawn(line):
            shown.insert(0, drawn)
        if len(shown) == _LAST_LINES:
            break
    return shown


def _as_last_drawn(line: bytes) -> str:
    """What a terminal shows of a line that was redrawn."""
    for frame in reversed(line.split(b"\r")):
        if drawn := text.clean(_end_of(frame, text.LONGEST)):
            return drawn
    return ""


def _end_of(data: bytes, length: int) -> bytes:
    return text.cut(data, max(0, len(data) - length), len(data))


def whole_lines_end(source: Source, start: int, end: int) -> int:
    """The end of the text between two offsets, without a half-written last line."""
    data = source.read(max(start, end - text.LONGEST), end)
    return end - len(data) + max(text.last_break(data), data.rfind(b"\0")) + 1
