"""The runner for a job that names only a log. A process that writes the log stands for the job while it lives."""

from watcher.model.log import Cursor, Log
from watcher.model.run import RunState
from watcher.model.runner import RunnerStatus
from watcher.observe.runners import process
from watcher.observe.runners.process import CRON_NEEDS, IS_LOCAL, SUBJECT, poll

__all__ = ["CRON_NEEDS", "IS_LOCAL", "SUBJECT", "is_same_run", "poll"]

_AFTERMATH_SECONDS = 600  # trackers and wrappers write for a while after a run's end


def is_same_run(status: RunnerStatus, past: RunState, log: Log | None) -> bool:
    if status.live:
        return process.is_same_run(status, past, log)
    return not (past.ending and log and _has_begun_again(log, past))


def _has_begun_again(log: Log, past: RunState) -> bool:
    """For a log whose run had ended."""
    if _is_empty(log.cursors):  # as after a rotation
        return False
    if log.rewritten or _is_empty(past.cursors):
        return True
    written_after = log.modified - (past.log_modified or log.modified)
    if written_after <= 0:
        return False
    return not (log.shows_an_end or log.failure) or _has_ended_again(log, past, written_after)


def _has_ended_again(log: Log, past: RunState, written_after: float) -> bool:
    """A whole run may have come and gone since the last check."""
    has_trained = log.numbers.pacing.activity != past.activity
    if written_after > _AFTERMATH_SECONDS:
        return has_trained or _has_a_new_end(log, past)
    return bool(has_trained and log.failure)


def _is_empty(cursors: list[Cursor]) -> bool:
    return bool(cursors) and not any(cursor.size for cursor in cursors)


def _has_a_new_end(log: Log, past: RunState) -> bool:
    read_to = min((cursor.offset for cursor in past.cursors), default=0)
    return any(end.offset >= read_to for end in (log.failure, log.finish) if end)
