"""The runner for a job that is a process on this machine."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from watcher.jobfile.schema import Job
from watcher.model.log import Log
from watcher.model.process import Process
from watcher.model.run import RunState
from watcher.model.runner import CronNeeds, RunnerStatus
from watcher.observe import exit_file
from watcher.observe.logs.paths import log_paths
from watcher.observe.runners import Watched
from watcher.observe.runners.process.search import LogTimes, read_process
from watcher.support import isolate

SUBJECT = "the process"
IS_LOCAL = True
CRON_NEEDS = CronNeeds()

_LOG_PATHS_SECONDS = 2
_EXIT_FILE_SECONDS = 3


def poll(jobs: Sequence[Watched], seconds: float) -> list[RunnerStatus | isolate.Failed]:
    return [_read_status(job, past) for job, past in jobs]


def is_same_run(status: RunnerStatus, past: RunState, log: Log | None) -> bool:
    process = status.process
    if not process:
        return True
    if not process.alive:
        return process.named == past.named
    if past.ending:
        return _was_wrongly_called_gone(process, past)
    return not past.members or process.members[0].identity.matches(past.members[0])


def status_of(process: Process | None) -> RunnerStatus:
    if not process:
        return RunnerStatus(phase="untracked")
    status = RunnerStatus(phase="ended", process=process, started=process.started, exit_code=process.exit_code)
    if process.alive:
        status.phase = "paused" if process.members[0].stopped else "running"
    return status


def _read_status(job: Job, past: RunState | None) -> RunnerStatus:
    # The log's disk may hang, and that must not hide the process: it is looked at only if there is need.
    @cache
    def logs() -> LogTimes:
        times = isolate.call(partial(_log_times, job), _LOG_PATHS_SECONDS)
        return dict.fromkeys(map(Path, job.log)) if isinstance(times, isolate.Failed) else times

    def left_no_trainer(started: float | None) -> bool:
        ask = partial(_left_no_trainer, job, past, started)
        return bool(job.exit_file) and isolate.call(ask, _EXIT_FILE_SECONDS) is True

    return status_of(read_process(job, logs, past, left_no_trainer))


def _log_times(job: Job) -> LogTimes:
    return {path: _last_write(path) for path in log_paths(job)}


def _last_write(path: Path) -> float | None:
    """An empty file has only been created, perhaps by a rotation."""
    with suppress(OSError):
        status = path.stat()
        return status.st_mtime if status.st_size else None
    return None


def _left_no_trainer(job: Job, past: RunState | None, started: float | None) -> bool:
    """Is what has written the log since `started` only a leftover?

    A wrapper that has put the trainer in the background exits 0 too, but then the log shows no end.
    """
    code = exit_file.read(job, past, past, started)
    if code != 0:
        return code is not None
    from watcher.observe.logs.merge import Request, read_logs  # a job with only a tracker does not load it

    return read_logs(list(job.log), Request.for_job(job, over=True), None, None, False).shows_an_end


def _was_wrongly_called_gone(process: Process, past: RunState) -> bool:
    """By a check that could not see it, such as one on another host."""
    if not past.ending or past.ending.state != "gone":
        return False
    if past.members:
        return process.members[0].identity.matches(past.members[0])
    is_the_named_one = process.named == past.named and past.named.partition("@")[0] == str(process.pid)
    return is_the_named_one and (process.started or 0) < float(past.run)
