"""Reads one source, a file or fetched text, to the facts about its latest run."""

from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from watcher.jobfile.schema import Job, MetricLimit, Patterns
from watcher.model.log import Cursor, Log
from watcher.model.series import Numbers
from watcher.observe.logs.names import vocabulary_of
from watcher.observe.logs.numbers.entries import Vocabulary
from watcher.observe.logs.numbers.metrics import read_metrics
from watcher.observe.logs.numbers.progress import read_progress
from watcher.observe.logs.numbers.ranks import without_lagging_ranks
from watcher.observe.logs.reading import text
from watcher.observe.logs.reading.prefilter import Hits, Prefilter
from watcher.observe.logs.reading.source import Source, gap_note
from watcher.observe.logs.runs import LatestRun, latest_run
from watcher.observe.logs.sampler import HEAD, TAIL, LineSampler
from watcher.support.secrets import unmistakable

if TYPE_CHECKING:
    from watcher.observe.logs.errors.tracebacks import Error

CATCH_UP_SECONDS = 4.0
_LAST_LINES = 5
_PART_OF_A_NUMBER = b"0123456789.e+-"
_LAST_LINES_REACH = 32 * 1024
_REACH_AFTER_TRAINING = 2 * TAIL  # the last block in which the run trains, and one more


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


def read_source(
    source: Source,
    request: Request,
    cursor: Cursor | None = None,
    *,
    has_state: bool = False,
    new_run: bool = False,
    seconds: float = CATCH_UP_SECONDS,
) -> Log:
    """`cursor` is from the last check's `Log.cursors`. With state and no cursor, all of the text is new.

    With `new_run`, the text before the cursor is ignored.
    """
    if not cursor:
        return read_from(source, request, 0, 0 if has_state else None, seconds)
    if not source.continues(cursor):
        log = read_from(source, request, 0, 0, seconds)
        log.rewritten = True
        if not new_run:
            log.notes.append(gap_note(source.short_name))
        return log
    # A seeded run that is started again writes the very same bytes.
    repeated = source.size == cursor.size and source.modified > cursor.modified
    if repeated and new_run:
        log = read_from(source, request, 0, 0, seconds)
    else:
        log = read_from(source, request, cursor.offset if new_run else cursor.run_start, cursor.offset, seconds)
    log.rewritten = log.rewritten or repeated
    return log


def read_from(source: Source, request: Request, start: int, read_to: int | None, seconds: float) -> Log:
    """The text before `start` is ignored. `read_to` is where the last check stopped, and None without state."""
    sampler = LineSampler(source, source.data_from(start), request.vocabulary, request.secrets)
    hits = _prefilter(sampler, request, read_to, seconds)
    _take_values(sampler, hits, read_to)
    if read_to:
        _take_both_sides(sampler, read_to)
    errors = _find_errors(sampler, hits, request)
    run = latest_run(sampler, deaths=[error.end for error in errors if error.certain])
    opening = _settings(sampler, run)
    log = Log(
        modified=source.modified,
        numbers=_numbers(sampler, run, opening, read_to),
        tail=_last_lines(sampler.tail.data),
        opening=opening,
        ending=_end_of(sampler.tail.data, min(_LAST_LINES_REACH, source.size - run.begins)),
        cursors=[_cursor(source, sampler.start, hits.end)],
        rewritten=0 < (read_to or 0) <= run.begins,
    )
    _mark_half_written(log, source)
    _add_ending(log, sampler, run, errors, request, read_to)
    if hits.end < source.size:
        log.notes.append(f"{source.short_name} has grown by more than one check can read; the next check reads on")
    return log


def _prefilter(sampler: LineSampler, request: Request, read_to: int | None, seconds: float) -> Hits:
    """Goes through the tail, and all that is new since the last check. The next check starts at `Hits.end`."""
    # Without state, a past peak would be reported again by each check.
    prefilter = Prefilter(request.limits if read_to is not None else (), request.patterns.failed)

    def scan(start: int, end: int) -> Hits:
        return prefilter.scan(sampler.source, start, end, seconds)

    size, tail, trained = sampler.source.size, sampler.tail.start, sampler.last_trained.start
    start = tail if read_to is None else read_to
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
    return numbers


def _settings(sampler: LineSampler, run: LatestRun) -> bytes:
    """The text before the run's first step. A later run may be found only at that step, so it is read from above."""
    first_step = run.progress_lines[0].offset if run.progress_lines else sampler.source.size
    if run.begins == sampler.start:
        return sampler.source.read(run.begins, min(first_step, run.begins + HEAD))
    return sampler.source.read(max(sampler.start, run.begins - HEAD), min(first_step, run.begins))


def _mark_half_written(log: Log, source: Source) -> None:
    """A buffer may have cut the last line inside a number: `alpha=1` of `alpha=15.2`."""
    if source.read(max(0, source.size - 1), source.size) not in _PART_OF_A_NUMBER:
        return
    last_line = _cursor(source, 0, source.size).offset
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


def _cursor(source: Source, run_start: int, scanned_to: int) -> Cursor:
    """A half-written last line is left for the next check."""
    data = source.read(max(run_start, scanned_to - text.LONGEST), scanned_to)
    whole = max(text.last_break(data), data.rfind(b"\0")) + 1
    offset = scanned_to - len(data) + whole
    fingerprint = source.fingerprint(offset)
    return Cursor(source.name, offset, fingerprint, run_start, source.size, source.modified, source.inode)
