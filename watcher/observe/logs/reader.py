"""Reads one source, a file or fetched text, from where the last check left it."""

import time

from watcher.model.log import Cursor, Log
from watcher.observe.logs.excerpt import Excerpt, Request, log_of, take_excerpt, whole_lines_end
from watcher.observe.logs.reading.source import Source, gap_note

__all__ = ["CATCH_UP_SECONDS", "Request", "read_from", "read_source"]

CATCH_UP_SECONDS = 4.0
_SWEEP_WORDS = (b"] trial ", b"[hydra]")  # these tools' runs need not log a step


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
        return _read(source, request, _cursor_at(source, 0, source.size), 0 if has_state else None, seconds)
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
    elif new_run:
        log = read_from(source, request, cursor.offset, cursor.offset, seconds)
    else:
        log = _read(source, request, cursor, cursor.offset, seconds)
    log.rewritten = log.rewritten or repeated
    return log


def read_from(source: Source, request: Request, start: int, read_to: int | None, seconds: float) -> Log:
    """The text before `start` is ignored. `read_to` is where the last check stopped, and None without state."""
    return _read(source, request, _cursor_at(source, start, watched_from=start), read_to, seconds)


def _cursor_at(source: Source, start: int, watched_from: int) -> Cursor:
    return Cursor(source.name, start, 0, run_start=start, watched_from=watched_from)


def _read(source: Source, request: Request, before: Cursor, read_to: int | None, seconds: float) -> Log:
    """The runs that an earlier check has seen end are not read again."""
    deadline = time.monotonic() + seconds
    origin = source.data_from(before.run_start)
    watched_from = before.offset if before.watched_from is None else before.watched_from
    excerpt = take_excerpt(source, request, origin, max(origin, before.latest_start), read_to, seconds)
    if _may_be_one_of_several(excerpt, request):
        from watcher.observe.logs.runs.earlier_runs import RunReader  # a healthy job of one run does not load it

        reader = RunReader(excerpt, request, read_to, deadline)
        excerpt, log = reader.latest, reader.read(watched_from)
        open_from, scanned_to = reader.open_from, reader.scanned_to
    else:
        log = log_of(excerpt, request, read_to)
        open_from, scanned_to = excerpt.start, excerpt.scanned_to
    if log.finish or log.numbers.pacing.complete:
        from watcher.observe.logs.runs.sequel import withdraw_early_end  # a healthy check does not load it

        withdraw_early_end(log, source, origin, excerpt.run, request.patterns.finished)
    offset = whole_lines_end(source, open_from, scanned_to)
    place = (source.name, offset, source.fingerprint(offset), origin, source.size, source.modified, source.inode)
    log.cursors = [Cursor(*place, latest_start=open_from, watched_from=watched_from)]
    log.rewritten = bool(log.earlier and read_to) or 0 < (read_to or 0) <= excerpt.run.begins != before.latest_start
    if scanned_to < source.size:
        log.notes.append(f"{source.short_name} has grown by more than one check can read; the next check reads on")
    return log


def _may_be_one_of_several(excerpt: Excerpt, request: Request) -> bool:
    if excerpt.run.begins > excerpt.origin or excerpt.errors or request.over:
        return True
    return any(word in excerpt.sampler.tail.lowered for word in _SWEEP_WORDS)
