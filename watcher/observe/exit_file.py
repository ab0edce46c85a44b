"""The file that holds a job's exit status once it is over."""

import os
import re
import time
from collections.abc import Mapping
from pathlib import Path

from watcher.jobfile.schema import Job
from watcher.model.process import START_SLACK_SECONDS
from watcher.model.run import RunState
from watcher.model.snapshot import Snapshot
from watcher.observe.logs.paths import log_paths
from watcher.observe.tree import shell_status
from watcher.support.errors import WatcherError
from watcher.support.files import read_small

_LARGEST_BYTES = 4096
_STATUS = r"[A-Za-z_ ]{0,30}[:=]?\s*(-?\d{1,5})"  # 0, or exit code: 137
_LATE_WRITES_SECONDS = 120  # survivors and trackers may write to the log for a while after the exit
_PARENT_TRIES = 20
_PARENT_PAUSE_SECONDS = 0.05


def exit_code(job: Job, snapshot: Snapshot) -> int | None:
    """From the exit file or the runner, whichever is worse."""
    if snapshot.live:
        return None
    codes = [_read_patiently(job, snapshot), snapshot.runner.exit_code if snapshot.runner else None]
    return max((code for code in codes if code is not None), default=None)


def exited_at(job: Job, snapshot: Snapshot) -> float | None:
    """When this run's status was written. A job may have been silent for long before that."""
    if snapshot.live or not job.exit_file or read(job, snapshot.past, snapshot.last_check, snapshot.started) is None:
        return None
    return min(os.path.getmtime(job.exit_file), time.time())


def read(job: Job, past: RunState | None, this_run: RunState | None, started: float | None) -> int | None:
    """None while there is no status from this run. `this_run` is `past`, if that is about the same run."""
    if not job.exit_file or _is_a_wrappers(job, past):
        return None
    path = Path(job.exit_file)
    try:
        text = read_small(path, _LARGEST_BYTES).decode("utf-8-sig", "replace").strip()
    except FileNotFoundError:
        return None
    if not text or path.stat().st_mtime < _earliest_exit(job, this_run, started):
        return None
    if not (match := re.fullmatch(_STATUS, text)):
        raise WatcherError(f"{path}: it should hold an exit status, such as 0")
    return shell_status(int(match[1]))


def _read_patiently(job: Job, snapshot: Snapshot) -> int | None:
    """The parent of a launched job is about to write it."""
    code = read(job, snapshot.past, snapshot.last_check, snapshot.started)
    if code is not None or not job.launched:
        return code
    for _ in range(_PARENT_TRIES):
        time.sleep(_PARENT_PAUSE_SECONDS)
        if (code := read(job, snapshot.past, snapshot.last_check, snapshot.started)) is not None:
            break
    return code


def _is_a_wrappers(job: Job, past: RunState | None) -> bool:
    """`launch` knows the status of its own child, and not that of a trainer which the child left behind."""
    return bool(job.launched and past and past.members and past.members[0].pid != job.pid)


def _earliest_exit(job: Job, this_run: RunState | None, started: float | None) -> float:
    """A file from before this time is an older run's."""
    if job.launched:  # `launch` makes a new file for each run
        return 0
    logs = {str(path): path.stat() for path in log_paths(job) if path.exists()}
    bounds = [log.st_mtime - _LATE_WRITES_SECONDS for log in logs.values()]
    if job.pid_file and os.path.exists(job.pid_file):
        bounds.append(os.path.getmtime(job.pid_file) - START_SLACK_SECONDS)
    if not (this_run and _file_clock_is_behind(this_run, logs)):
        bounds.append(_last_known_alive(this_run, started))
    return max(bounds)


def _file_clock_is_behind(run: RunState, logs: Mapping[str, os.stat_result]) -> bool:
    """Then times of our own cannot be compared with a file's. It shows when a log grows, and yet is dated earlier."""
    if not logs:
        return False
    grown = [logs[c.path] for c in run.cursors if c.path in logs and logs[c.path].st_size > c.size]
    return run.file_clock_is_behind or any(run.predates_last_check(log.st_mtime) for log in grown)


def _last_known_alive(run: RunState | None, started: float | None) -> float:
    began = (started or 0) - START_SLACK_SECONDS
    if not run or not run.samples or run.samples[-1].at > time.time():  # our own clock may have been ahead
        return began
    return max(began, run.samples[-1].at - _LATE_WRITES_SECONDS)
