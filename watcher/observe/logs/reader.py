"""One log file to the facts about its latest run."""

from msgspec import Struct

from watcher.jobfile.schema import Job, Patterns
from watcher.model.log import Cursor, Log
from watcher.observe.logs.numbers.entries import Vocabulary
from watcher.observe.logs.numbers.metrics import read_metrics
from watcher.observe.logs.numbers.progress import read_progress
from watcher.observe.logs.numbers.ranks import without_laggards
from watcher.observe.logs.numbers.timeline import find_marks
from watcher.observe.logs.reading import text
from watcher.observe.logs.reading.prefilter import Hits, Prefilter
from watcher.observe.logs.reading.source import Source
from watcher.observe.logs.runs import latest_run
from watcher.observe.logs.sampler import HEAD, TAIL, LineSampler

CATCH_UP_SECONDS = 4.0
_SHOWN = 32 * 1024  # how much of the end the last lines are taken from


class Request(Struct, frozen=True):
    vocabulary: Vocabulary = Vocabulary()
    patterns: Patterns = Patterns()
    alpha_limit: float | None = 2.0
    over: bool = False  # the job may have ended, so how it ended is wanted
    pids: tuple[int, ...] = ()  # the job's live processes, which may hold a deleted log open
    secrets: tuple[str, ...] = ()  # masked before any text is cut

    @classmethod
    def for_job(cls, job: Job, over: bool, pids: tuple[int, ...] = ()) -> "Request":
        named = [name for name in (*job.curves, *job.thresholds.metrics) if name not in ("loss", "alpha")]
        vocabulary = Vocabulary(job.names.loss, job.names.alpha, tuple(dict.fromkeys(named)))
        return cls(vocabulary, job.patterns, job.thresholds.alpha, over, pids, tuple(job.secrets))


def read_log(
    source: Source, request: Request, start: int = 0, read_to: int | None = None, seconds: float = CATCH_UP_SECONDS
) -> Log:
    """Nothing before `start` is this run's. With state, `read_to` is where the last check stopped."""
    start = source.data_from(start)
    excerpt = LineSampler(source, start, request.vocabulary, request.secrets)
    hits = _screen(excerpt, request, read_to, seconds)
    _take_news(excerpt, hits, read_to)
    errors = []
    if hits.errors:  # a healthy tick does not pay for loading what reads errors and endings
        from watcher.observe.logs.errors.blame import blame
        from watcher.observe.logs.errors.tracebacks import errors_around

        errors = errors_around(excerpt, hits.errors, request.patterns.failed)
    entries = excerpt.entries()
    marks = find_marks(entries)
    begins = latest_run(excerpt, entries, marks, [error.end for error in errors if error.certain])
    entries = [entry for entry in entries if entry.offset >= begins]
    marks = [mark for mark in marks if mark.offset >= begins] or find_marks(entries)

    log = Log(numbers=read_metrics(without_laggards(entries, marks), marks, request.vocabulary, read_to or 0))
    first_step = marks[0].offset if marks else source.size
    above = start if begins == start else begins - HEAD
    settings = source.read(max(start, above), min(first_step, max(begins, above + HEAD)))
    log.numbers.progress, log.numbers.pacing = read_progress(marks, entries, settings.lower())
    if errors:
        bars = [entry.offset for entry in entries if entry.bar and entry.may_be_training]
        for error in errors:  # a bar is never buffered, so if it stops there, later lines had only been waiting
            error.flushed_late |= error.uncaught and bool(bars) and bars[-1] < error.end
        this_runs = [error for error in errors if error.offset >= begins]
        log.failure = blame(this_runs, marks, source.size, request.over)
        if not log.failure:
            lately = source.size - 16 * 1024 if read_to is None else read_to
            recent = [error for error in errors if error.certain and error.end >= lately]
            log.outlived = blame(recent, [], source.size, True)
    if request.over or log.failure or log.numbers.pacing.complete:
        from watcher.observe.logs.finish import find_finish

        log.finish = find_finish(excerpt, begins, marks, log.numbers.progress, request.patterns.finished)
    log.rewritten = 0 < (read_to or 0) <= begins
    log.modified, log.tail = source.modified, _last_lines(excerpt)
    log.cursors = [_cursor(excerpt, hits.end, start)]
    if hits.end < source.size:
        log.notes.append(f"{source.path.name} has grown by more than one tick can read; the next goes on with it")
    return log


def _take_news(excerpt: LineSampler, hits: Hits, read_to: int | None) -> None:
    """What the screen found, and the lines on both sides of where the last check stopped."""
    for offset in hits.values:
        around = excerpt.take_around(offset)
        if read_to is not None and offset >= read_to and any(entry.has_nan_loss for entry in around):
            excerpt.take_before(offset)  # so that its step and epoch do not depend on which lines were sampled
    if read_to:
        excerpt.take_around(read_to - 1)
        if read_to < excerpt.source.size:
            excerpt.take_before(read_to)
        excerpt.take_after(read_to)


def _screen(excerpt: LineSampler, request: Request, read_to: int | None, seconds: float) -> Hits:
    """The tail, and all that is new since the last tick. `end` is where the next tick goes on."""
    source, alpha = excerpt.source, request.vocabulary.alpha
    limit = request.alpha_limit if read_to is not None else None  # a past excursion is news only with memory
    screen = Prefilter((alpha,) if alpha else ("alpha", "α"), limit, request.patterns.failed)
    tail_start, trained = excerpt.tail.start, excerpt.last_trained.start
    news_start = min(max(tail_start, read_to or 0), source.size)
    hits = screen.scan(source, news_start, source.size, seconds)
    if tail_start < news_start:  # apart, so that old hits take no room from new ones
        old = screen.scan(source, tail_start, news_start, seconds)
        hits = Hits(old.values + hits.values, old.errors + hits.errors, hits.end)
    start = read_to if read_to is not None else tail_start
    if hits.errors or request.over:  # their root may lie far above
        start = min(start, trained)
    elif trained < min(start, tail_start):
        after = screen.scan(source, trained, min(trained + 2 * TAIL, tail_start), seconds)
        hits = Hits(after.values + hits.values, after.errors + hits.errors, hits.end)
    if start < tail_start:
        above = screen.scan(source, start, tail_start, seconds)
        end = hits.end if above.end >= tail_start else above.end
        return Hits(above.values + hits.values, above.errors + hits.errors, end)
    return hits


def _last_lines(excerpt: LineSampler, count: int = 5) -> list[str]:
    """As a terminal shows them: of a line that was redrawn, only its last state."""
    shown: list[str] = []
    for line in reversed(_end_of(excerpt.tail.data, _SHOWN).split(b"\n")):
        frames = (text.clean(_end_of(frame, text.LONGEST)) for frame in reversed(line.split(b"\r")))
        if frame := next((frame for frame in frames if frame.strip()), None):
            shown.append(frame)
        if len(shown) == count:
            break
    return shown[::-1]


def _end_of(data: bytes, length: int) -> bytes:
    return text.cut(data, max(0, len(data) - length), len(data))


def _cursor(excerpt: LineSampler, screened: int, start: int) -> Cursor:
    """A half-written last line is left for the next tick."""
    source = excerpt.source
    data = source.read(max(start, screened - text.LONGEST), screened)
    cut = max(data.rfind(b"\n"), data.rfind(b"\r"), data.rfind(b"\0"))
    offset = screened - len(data) + cut + 1
    fingerprint = source.fingerprint(offset)
    return Cursor(str(source.path), offset, fingerprint, start, source.size, source.modified, source.inode)
