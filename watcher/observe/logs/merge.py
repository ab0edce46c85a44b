"""Reads all of a job's log files, across rotation, as one."""

from contextlib import ExitStack
from fnmatch import fnmatchcase

from msgspec.structs import replace

from watcher.model.log import Cursor, Log
from watcher.observe.logs.reader import CATCH_UP_SECONDS, Request, read_from, read_source
from watcher.observe.logs.reading.chain import Chain, Part, find_chain
from watcher.observe.logs.reading.held import held_files
from watcher.observe.logs.reading.source import FileSource, gap_note
from watcher.observe.logs.reading.text import LONGEST
from watcher.support.errors import WatcherError, describe

__all__ = ["Request", "read_logs"]

_CLOCK_SLACK = 10  # seconds by which a file's date may be behind this machine's clock


def read_logs(
    patterns: list[str], request: Request, cursors: list[Cursor] | None, started: float | None, new_run: bool
) -> Log:
    """`cursors` is None without state. `started` is when the process began, if that is known."""
    reader = _ChainReader(request, cursors is not None, started, new_run)
    logs, unread, kept = [], [], []
    for pattern in patterns:
        matching = _cursors_of(pattern, patterns, cursors or [])
        try:
            with ExitStack() as stack:
                chain = find_chain(pattern, matching, request.pids, new_run, stack)
                log = reader.read(chain)
        except (OSError, WatcherError) as error:
            unread.append(describe(error))
            kept += matching
            continue
        if chain.unread:  # the cursors stay, so that the next check sees the same gap
            unread += chain.unread
            log.cursors = matching or log.cursors
        logs.append(log)
    if not logs:
        raise WatcherError("; ".join(unread))
    log = _as_one(logs)
    log.unread, log.cursors = unread, list(dict.fromkeys(log.cursors + kept))
    return log


def _as_one(logs: list[Log]) -> Log:
    if len(logs) == 1:
        return logs[0]
    from watcher.observe.logs.combine import combine  # most jobs have one log

    return combine(logs)


def _cursors_of(pattern: str, patterns: list[str], cursors: list[Cursor]) -> list[Cursor]:
    """A glob may also match a log that the job file names by itself. That log's cursor is the last resort."""
    matching = [cursor for cursor in cursors if cursor.path == pattern or fnmatchcase(cursor.path, pattern)]
    own = [cursor for cursor in matching if cursor.path == pattern or cursor.path not in patterns]
    return own or matching


class _ChainReader:
    """Reads a log and its rotated files."""

    def __init__(self, request: Request, has_state: bool, started: float | None, new_run: bool) -> None:
        self._request, self._has_state, self._started, self._new_run = request, has_state, started, new_run

    def read(self, chain: Chain) -> Log:
        *earlier, newest = chain.parts
        # Until the new file is written, the job may go on with the one that it has open, whatever its name.
        if earlier and not newest.source.size and not earlier[-1].source.unpacked:
            log = self._read_parts(earlier, chain, cursor_path=newest.source.name)
        else:
            log = self._read_parts(chain.parts, chain)
            log.rewritten = log.rewritten or chain.replaced
        log.notes = list(dict.fromkeys(log.notes + chain.notes))
        return log

    def _read_parts(self, parts: list[Part], chain: Chain, cursor_path: str | None = None) -> Log:
        """With `cursor_path`, the last part's cursor is stored under that name."""
        *earlier, last = parts
        seconds = CATCH_UP_SECONDS / len(parts)
        log = self._read_part(last, seconds, chain.replaced)
        if cursor_path:
            log.cursors = [replace(cursor, path=cursor_path) for cursor in log.cursors]
        distance = 0
        for part in reversed(earlier):
            distance += part.source.size
            self._add_earlier(log, part, distance, seconds, chain)
        return log

    def _add_earlier(self, log: Log, part: Part, distance: int, seconds: float, chain: Chain) -> None:
        from watcher.observe.logs.combine import prepend  # only after a rotation

        old = self._read_part(part, seconds, chain.replaced)
        if part.retired:  # no later check comes back to it
            if part.source.size - old.cursors[0].offset > LONGEST:
                chain.notes.append(gap_note(chain.parts[-1].source.short_name))
            old.cursors = []
        prepend(old, log, distance)

    def _read_part(self, part: Part, seconds: float, replaced: bool) -> Log:
        source = part.source
        if self._started and _is_dated_before(source, self._started) and not self._is_in_use(part, replaced):
            return self._skip(source, self._started)
        return read_source(
            source, self._request, part.cursor, has_state=self._has_state, new_run=self._new_run, seconds=seconds
        )

    def _is_in_use(self, part: Part, replaced: bool) -> bool:
        """Does this run write the file, whatever its date says? A file server's clock may be behind."""
        source, cursor = part.source, part.cursor
        if cursor and source.size > cursor.size:
            return True
        was_read_as_this_run = cursor and cursor.run_start < source.size
        if not self._new_run and (replaced or was_read_as_this_run):
            return True
        return any(held.identity == source.identity and held.has_written() for held in held_files(self._request.pids))

    def _skip(self, source: FileSource, started: float) -> Log:
        """An empty log, with a cursor behind what an older run wrote."""
        log = read_from(source, self._request, source.size, source.size, CATCH_UP_SECONDS)
        note = f"{source.short_name} is dated before the job's start, so its old content is ignored"
        return replace(log, modified=started, notes=[note] if source.size else [])


def _is_dated_before(source: FileSource, started: float) -> bool:
    return max(source.modified, source.changed) < started - _CLOCK_SLACK
