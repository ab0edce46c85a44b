"""Reads all of a job's logs, across rotation, as one."""

from contextlib import ExitStack
from fnmatch import fnmatchcase

from msgspec.structs import replace

from watcher.model.log import Cursor, Log
from watcher.model.series import Numbers, Series
from watcher.observe.logs.reader import CATCH_UP_SECONDS, Request, read_log
from watcher.observe.logs.reading.chain import Chain, Part, find_chain, gap_note
from watcher.observe.logs.reading.held import held_files
from watcher.observe.logs.reading.source import Source
from watcher.observe.logs.reading.text import LONGEST
from watcher.support.errors import WatcherError, describe

_CLOCK_SLACK = 10
_RANKS_WAIT = 3600  # a file that fell silent longer before the others is an older run's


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
                logs.append(reader.read(chain))
        except (OSError, WatcherError) as error:
            unread.append(describe(error))
            kept += matching
            continue
        if chain.unread:  # the cursors stay, so that the next check sees the same gap
            unread += chain.unread
            logs[-1].cursors = matching or logs[-1].cursors
    if not logs:
        raise WatcherError("; ".join(unread))
    log = _combine(logs)
    log.unread, log.cursors = unread, list(dict.fromkeys(log.cursors + kept))
    return log


def _cursors_of(pattern: str, patterns: list[str], cursors: list[Cursor]) -> list[Cursor]:
    """A glob may also match a log that the job names by itself."""
    matching = [cursor for cursor in cursors if cursor.path == pattern or fnmatchcase(cursor.path, pattern)]
    return [cursor for cursor in matching if cursor.path == pattern or cursor.path not in patterns] or matching


class _ChainReader:
    def __init__(self, request: Request, has_state: bool, started: float | None, new_run: bool) -> None:
        self._request, self._has_state, self._started, self._new_run = request, has_state, started, new_run

    def read(self, chain: Chain) -> Log:
        parts, newest = chain.parts, chain.parts[-1].source
        # Until the new file is written, the job may go on with the one that it has open, whatever its name.
        waits = len(parts) > 1 and not newest.size and not parts[-2].source.unpacked
        if waits:
            parts = [*parts[:-2], replace(parts[-2], retired=False)]
        seconds = CATCH_UP_SECONDS / len(parts)
        log = self._read_part(parts[-1], seconds, chain.replaced)
        if waits:
            log.cursors = [replace(cursor, path=str(newest.path)) for cursor in log.cursors]
        distance = 0
        for part in reversed(parts[:-1]):
            distance += part.source.size
            _prepend(self._read_earlier(part, seconds, chain), log, distance)
        log.rewritten = log.rewritten or (chain.replaced and not waits)
        log.notes = list(dict.fromkeys(log.notes + chain.notes))
        return log

    def _read_earlier(self, part: Part, seconds: float, chain: Chain) -> Log:
        log = self._read_part(part, seconds, chain.replaced)
        if part.retired:  # no later check comes back to it
            if part.source.size - log.cursors[0].offset > LONGEST:
                chain.notes.append(gap_note(chain.parts[-1].source.path))
            log.cursors = []
        return log

    def _read_part(self, part: Part, seconds: float, replaced: bool) -> Log:
        source, cursor = part.source, part.cursor
        if self._started and self._is_older_runs(part, replaced):
            log = read_log(source, self._request, source.size, source.size)
            return replace(log, modified=self._started, notes=_older_run_notes(source))
        # A seeded run that is started again writes the very same bytes.
        repeated = bool(cursor and source.size == cursor.size and source.modified > cursor.modified)
        if not cursor or (repeated and self._new_run):
            log = read_log(source, self._request, 0, 0 if self._has_state else None, seconds)
        else:
            start = cursor.offset if self._new_run else cursor.run_start
            log = read_log(source, self._request, start, cursor.offset, seconds)
        log.rewritten = log.rewritten or repeated
        return log

    def _is_older_runs(self, part: Part, replaced: bool) -> bool:
        """Has nothing been written since the process began? A file server's clock may be behind."""
        source, cursor = part.source, part.cursor
        if not self._started or max(source.modified, source.changed) >= self._started - _CLOCK_SLACK:
            return False
        if cursor and source.size > cursor.size:
            return False
        if not self._new_run and (replaced or (cursor and cursor.run_start < source.size)):
            return False
        return not any(
            held.identity == source.identity and held.has_written() for held in held_files(self._request.pids)
        )


def _older_run_notes(source: Source) -> list[str]:
    if not source.size:
        return []
    return [f"{source.path.name} is dated before the job's start, so what it holds is taken for an older run's"]


def _prepend(old: Log, log: Log, distance: int) -> None:
    """What was written before a rotation is still this run's. The old file begins `distance` before the newest."""
    for name, series in old.numbers.series.items():
        log.numbers.series[name] = _joined(series, log.numbers.series.get(name), distance)
    others = {series.name: series for series in log.numbers.other_losses}
    for series in old.numbers.other_losses:
        others[series.name] = _joined(series, others.get(series.name), distance)
    log.numbers.other_losses = list(others.values())
    log.cursors += old.cursors
    log.numbers.names = log.numbers.names or old.numbers.names
    log.outlived = log.outlived or old.outlived
    if not log.numbers.pacing.began:
        log.numbers.progress, log.numbers.pacing = old.numbers.progress, old.numbers.pacing
        log.failure, log.finish, log.tail = (log.failure or old.failure, log.finish or old.finish, log.tail or old.tail)


def _joined(old: Series, new: Series | None, distance: int) -> Series:
    points = [replace(point, position=point.position - distance) for point in old.points]
    return Series(old.name, points + (new.points if new else []))


def _combine(logs: list[Log]) -> Log:
    """Standard output often has the loss, and standard error the bar and the traceback."""
    if len(logs) == 1:
        return logs[0]
    logs = sorted(logs, key=lambda log: log.modified)
    with_loss = max(logs, key=lambda log: len(log.numbers.series["loss"].points) if "loss" in log.numbers.series else 0)
    leading = max(logs, key=lambda log: (_knows(log), log is with_loss))
    trained_until = max((log.modified for log in logs if log.numbers.pacing.began), default=0)
    failures = [
        (log.failure, log)
        for log in logs
        if log.failure and trained_until - log.modified < (_RANKS_WAIT if log.failure.certain else _CLOCK_SLACK)
    ]
    failure, failed = min(failures, key=lambda pair: (not pair[0].certain, pair[0].cause.depth), default=(None, None))
    finishes = [log.finish for log in logs if log.finish and trained_until - log.modified < _RANKS_WAIT]
    activity = " ".join(sorted(log.numbers.pacing.activity for log in logs))
    pacing = replace(leading.numbers.pacing, activity=activity, active=any(log.numbers.pacing.active for log in logs))
    return Log(
        modified=logs[-1].modified,
        numbers=Numbers(
            series={name: series for log in (*logs, with_loss) for name, series in log.numbers.series.items()},
            other_losses=[
                series
                for log in logs
                for series in (
                    *log.numbers.other_losses,
                    *([log.numbers.series["loss"]] if log is not with_loss and "loss" in log.numbers.series else []),
                )
            ],
            steady_loss=with_loss.numbers.steady_loss,
            names=[name for log in logs for name in log.numbers.names],
            progress=leading.numbers.progress,
            pacing=pacing,
        ),
        failure=failure,
        finish=min(finishes, key=lambda finish: finish.hint, default=None),
        tail=(failed or max(logs, key=lambda log: (bool(log.tail), log.modified))).tail,
        cursors=[cursor for log in logs for cursor in log.cursors],
        rewritten=any(log.rewritten for log in logs),
        notes=[note for log in logs for note in log.notes],
    )


def _knows(log: Log) -> tuple[bool, bool]:
    """How much a log says about progress."""
    return log.numbers.progress.fraction is not None, log.numbers.pacing.began
