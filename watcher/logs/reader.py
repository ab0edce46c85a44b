"""One log file to the facts about its latest run."""

from msgspec import Struct

from watcher.job import Patterns
from watcher.logs import text
from watcher.logs.entries import Entry, Vocabulary
from watcher.logs.excerpt import DEEP_TAIL, Excerpt
from watcher.logs.metrics import read_metrics
from watcher.logs.progress import read_progress
from watcher.logs.screen import Hits, Screen
from watcher.logs.source import Source
from watcher.logs.timeline import Mark, find_marks, run_start
from watcher.snapshot import Cursor, Log

_CATCH_UP_SECONDS = 4


class Request(Struct, frozen=True):
    vocabulary: Vocabulary = Vocabulary()
    patterns: Patterns = Patterns()
    alpha_limit: float | None = 2.0
    over: bool = False  # the job may have ended, so how it ended is wanted


def read_log(source: Source, request: Request, start: int = 0, read_to: int | None = None) -> Log:
    """Nothing before `start` is this run's. With memory, `read_to` is where the last tick stopped."""
    excerpt = Excerpt(source, start, request.vocabulary)
    hits = _screen(excerpt, request, read_to)
    for offset in hits.values:
        excerpt.take_around(offset)
    errors = []
    if hits.errors:  # a healthy tick does not pay for loading what reads errors and endings
        from watcher.logs import blame
        from watcher.logs import errors as error_reader

        errors = error_reader.errors_around(excerpt, hits.errors, request.patterns.failed)
    entries = excerpt.entries()
    marks = find_marks(entries)
    begins = _this_run(
        excerpt, entries, marks, [(error.offset, error.end) for error in errors if error.certain]
    )
    entries = [entry for entry in entries if entry.offset >= begins]
    marks = [mark for mark in marks if mark.offset >= begins] or find_marks(entries)

    log = read_metrics(entries, marks, request.vocabulary, read_to or 0)
    log.progress, log.pacing = read_progress(marks, entries, excerpt.head.lowered)
    if errors:
        log.failure = blame.blame(
            [error for error in errors if error.offset >= begins], marks, source.size, request.over
        )
    if request.over or log.failure or log.pacing.complete:
        from watcher.logs.finish import find_finish

        log.finish = find_finish(excerpt.tail, begins, marks, log.progress, request.patterns.finished)
    log.modified, log.tail = source.modified, _last_lines(excerpt)
    log.cursors = [_cursor(excerpt, hits.end, start)]
    if hits.end < source.size:
        log.notes.append(
            f"{source.path.name} has grown by more than one tick can read; the next goes on with it"
        )
    return log


def _screen(excerpt: Excerpt, request: Request, read_to: int | None) -> Hits:
    """The tail, and all that is new since the last tick. `end` is where the next tick goes on."""
    source, alpha = excerpt.source, request.vocabulary.alpha
    limit = request.alpha_limit if read_to is not None else None  # a past excursion is news only with memory
    screen = Screen((alpha,) if alpha else ("alpha", "α"), limit, request.patterns.failed)
    tail_start = max(excerpt.tail.start, source.size - (DEEP_TAIL if request.over else 512 * 1024))
    hits = screen.scan(source, tail_start, source.size, _CATCH_UP_SECONDS)
    start = read_to if read_to is not None else tail_start
    if hits.errors and not excerpt.found_progress:  # their root may lie far above
        start = min(start, excerpt.tail.start)
    if start < tail_start:
        above = screen.scan(source, start, tail_start, _CATCH_UP_SECONDS)
        end = hits.end if above.end >= tail_start else above.end
        return Hits(above.values + hits.values, above.errors + hits.errors, end)
    return hits


def _this_run(excerpt: Excerpt, entries: list[Entry], marks: list[Mark], fatal: list[tuple[int, int]]) -> int:
    """Where the latest run begins, in a log that runs have been appended to."""
    begins = run_start(entries, marks) or excerpt.start
    deaths = [end for start, end in fatal if start >= begins]
    ends = deaths + [mark.offset for mark in marks[-1:]]
    tail = excerpt.tail
    head = [
        line
        for line in excerpt.head.lines(0, 2048)[:12]
        if line[0] < min([*ends, *(mark.offset for mark in marks[:1])], default=0)
    ]
    opening = [text.shape(raw) for _, raw in head if _is_banner(raw)][:2]
    if not ends or not any(_is_banner(raw) for _, raw in head[:3]):
        return begins

    # After an end, the log's opening lines are printed again, unless the run printed them all along.
    lines = tail.lines(max(min(ends) - tail.start, len(tail.data) - 65536))
    shapes = [text.shape(raw) for _, raw in lines]
    for index in reversed(range(len(lines))):
        following = shapes[index : index + 13]
        if shapes[index].endswith(opening[0]) and (
            opening[-1] in following or (deaths and len(following) < 2)
        ):
            first, last = (max(begins, marks[0].offset), marks[-1].offset) if marks else (0, 0)
            run = tail.data[max(0, first - tail.start) : max(0, last - tail.start)]
            return (
                begins if opening[0] in text.shape(run) or lines[index][0] <= min(ends) else lines[index][0]
            )
    return begins


def _is_banner(raw: bytes) -> bool:
    """Not a line that any part of a run might print."""
    letters = raw.lower().translate(None, bytes(range(65)) + b"[]_|")
    recurring = (
        b"loss",
        b"epoch",
        b"step",
        b"iter",
        b"warn",
        b"traceback",
        b"file",
        b"error",
        b"it/s",
        b"its",
    )
    return len(letters) >= 6 and not any(word in letters for word in recurring)


def _last_lines(excerpt: Excerpt, count: int = 5) -> list[str]:
    """As a terminal shows them: of a line that was redrawn, only its last state."""
    shown: list[str] = []
    for line in reversed(excerpt.tail.data[-32 * 1024 :].split(b"\n")):
        frames = (text.clean(frame[-text.LONGEST :]) for frame in reversed(line.split(b"\r")))
        if frame := next((frame for frame in frames if frame.strip()), None):
            shown.append(frame)
        if len(shown) == count:
            break
    return shown[::-1]


def _cursor(excerpt: Excerpt, screened: int, start: int) -> Cursor:
    """A half-written last line is left for the next tick."""
    source = excerpt.source
    data = source.read(max(start, screened - text.LONGEST), screened)
    cut = max(data.rfind(b"\n"), data.rfind(b"\r"))
    offset = screened - len(data) + cut + 1
    return Cursor(str(source.path), offset, source.fingerprint(offset), start)
