"""The runner for a job that names only a log. A process that writes the log stands for the job while it lives."""

from watcher.model.log import Log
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
    written_after = log.modified - (past.log_modified or log.modified)
    if log.rewritten or written_after > _AFTERMATH_SECONDS:
        return True
    if written_after <= 0:
        return False
    if log.failure and log.failure.certain and log.numbers.pacing.activity != past.activity:
        return True  # it has trained and crashed again
    return not (log.shows_an_end or log.failure)
