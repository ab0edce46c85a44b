"""Reads all of a job's logs, across rotation, as one."""

from fnmatch import fnmatchcase

from msgspec.structs import replace

from watcher.errors import WatcherError, describe
from watcher.logs.reader import Request, read_log
from watcher.logs.source import Source, opened, resolve, rotated
from watcher.model.log import Cursor, Log, Series

_CLOCK_SLACK = 10
_RANKS_WAIT = 3600  # a file that fell silent longer before the others is an older run's


def read_logs(
    patterns: list[str], request: Request, cursors: list[Cursor] | None, started: float | None, new_run: bool
) -> Log:
    """`cursors` is None without memory. `started` is when the process began, if that is known."""
    logs, unread, kept = [], [], []
    for pattern in patterns:
        matching = [cursor for cursor in cursors or [] if _matches(cursor, pattern)]
        try:
            path = resolve(pattern)
            cursor = max(matching, key=lambda cursor: cursor.path == str(path), default=None)
            with opened(path) as source:
                logs.append(_read_one(source, request, cursor, cursors is not None, started, new_run))
        except (OSError, WatcherError) as error:
            unread.append(describe(error))
            kept += matching
    if not logs:
        raise WatcherError("; ".join(unread))
    log = _combine(logs)
    log.unread, log.cursors = unread, log.cursors + kept
    return log


def _matches(cursor: Cursor, pattern: str) -> bool:
    return cursor.path == pattern or fnmatchcase(cursor.path, pattern)


def _read_one(
    source: Source, request: Request, cursor: Cursor | None, memory: bool, started: float | None, new_run: bool
) -> Log:
    if started and max(source.modified, source.changed) < started - _CLOCK_SLACK:
        # Nothing has been written since the process began, so all of it is an older run's.
        return replace(read_log(source, request, source.size, source.size), modified=started)
    # A seeded run that is started again writes the very same bytes.
    repeated = cursor and source.size == cursor.size and source.modified > cursor.modified
    if cursor and cursor.path == str(source.path) and source.continues(cursor) and not (repeated and new_run):
        log = read_log(source, request, cursor.offset if new_run else cursor.run_start, cursor.offset)
        return replace(log, rewritten=True) if repeated else log
    log = read_log(source, request, 0, 0 if memory else None)
    log.rewritten = cursor is not None
    if cursor and not new_run and (moved := rotated(cursor, besides=source.path)):
        with opened(moved) as old:
            earlier = read_log(old, request, cursor.run_start, cursor.offset)
        if not source.size:  # the job may go on writing the file that it has open, whatever its name
            return replace(earlier, cursors=[replace(earlier.cursors[0], path=cursor.path)])
        if old.size > cursor.size:
            _prepend(earlier, log, old.size)
    return log


def _prepend(old: Log, log: Log, size: int) -> None:
    """What was written between the last tick and the rotation is still this run's."""
    for name, series in old.series.items():
        points = [replace(point, offset=point.offset - size) for point in series.points]
        log.series[name] = Series(series.name, points + (log.series[name].points if name in log.series else []))
    if not log.pacing.began:
        log.progress, log.pacing, log.other_losses = old.progress, old.pacing, old.other_losses
        log.failure, log.finish, log.tail = (log.failure or old.failure, log.finish or old.finish, log.tail or old.tail)


def _combine(logs: list[Log]) -> Log:
    """Standard output often has the loss, and standard error the bar and the traceback."""
    if len(logs) == 1:
        return logs[0]
    logs = sorted(logs, key=lambda log: log.modified)
    with_loss = max(logs, key=lambda log: len(log.series["loss"].points) if "loss" in log.series else 0)
    leading = max(logs, key=lambda log: (_knows(log), log is with_loss))
    trained_until = max((log.modified for log in logs if log.pacing.began), default=0)
    failures = [
        (log.failure, log)
        for log in logs
        if log.failure and trained_until - log.modified < (_RANKS_WAIT if log.failure.certain else _CLOCK_SLACK)
    ]
    failure, failed = min(failures, key=lambda pair: (not pair[0].certain, pair[0].depth), default=(None, None))
    finishes = [log.finish for log in logs if log.finish and trained_until - log.modified < _RANKS_WAIT]
    activity = " ".join(sorted(log.pacing.activity for log in logs))
    pacing = replace(leading.pacing, activity=activity, active=any(log.pacing.active for log in logs))
    return Log(
        modified=logs[-1].modified,
        series={name: series for log in (*logs, with_loss) for name, series in log.series.items()},
        other_losses=[
            series
            for log in logs
            for series in (
                *log.other_losses,
                *([log.series["loss"]] if log is not with_loss and "loss" in log.series else []),
            )
        ],
        steady_loss=with_loss.steady_loss,
        names=[name for log in logs for name in log.names],
        progress=leading.progress,
        pacing=pacing,
        failure=failure,
        finish=min(finishes, key=lambda finish: finish.hint, default=None),
        tail=(failed or max(logs, key=lambda log: (bool(log.tail), log.modified))).tail,
        cursors=[cursor for log in logs for cursor in log.cursors],
        rewritten=any(log.rewritten for log in logs),
        notes=[note for log in logs for note in log.notes],
    )


def _knows(log: Log) -> tuple[bool, bool]:
    """How much a log says about progress."""
    return log.progress.fraction is not None, log.pacing.began
