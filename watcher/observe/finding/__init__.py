"""Finds the log and the trackers that a job file does not name.

`places` says where to look, `walk` looks there, and `ownership` decides which of the runs that it finds are the job's.
A job with a good text log loads none of them.
"""

import math
import os
from contextlib import suppress

import psutil
from msgspec.structs import replace

from watcher.jobfile.schema import AUTO, Job
from watcher.model.found import Found
from watcher.model.log import Log
from watcher.model.mounts import SHARED, Mounts
from watcher.model.runner import RunnerStatus
from watcher.model.snapshot import Snapshot
from watcher.observe.checkpoints.clues import is_safe
from watcher.observe.summaries import is_wandbs_summary

_SHARE_OF_A_STALL = 1 / 3  # a log that is still for so long may be a buffered one


def find_logs(job: Job, snapshot: Snapshot) -> dict[str, object]:
    """The probe before the log is read. It begins with what earlier checks have found."""
    found = snapshot.last_check.found if snapshot.last_check else Found()
    if job.log:
        found = replace(found, logs=())
    elif snapshot.process and snapshot.process.alive:
        with suppress(psutil.Error, PermissionError, FileNotFoundError):  # another user's, or it has just ended
            logs = _logs_of(psutil.Process(snapshot.process.pid), found.logs, snapshot.mounts)
            found = replace(found, logs=tuple(log for log in logs if is_safe(log, job)))
    return {"found": found}


def find_trackers_instead(job: Job, snapshot: Snapshot) -> dict[str, object]:
    """For a job with no log, before that is read: a tracker's copy of its output may stand in."""
    return {} if _has_a_log(job, snapshot) else _find_trackers(job, snapshot)


def find_trackers_as_well(job: Job, snapshot: Snapshot) -> dict[str, object]:
    """For a job with a log, once that has shown what it lacks."""
    if not _has_a_log(job, snapshot):
        return {}
    is_known = snapshot.found and snapshot.found.trackers
    if is_known or not snapshot.log or _leaves_a_gap(job, snapshot.log, snapshot):
        return _find_trackers(job, snapshot)
    return {}


def _logs_of(process: psutil.Process, known: tuple[str, ...], mounts: Mounts) -> tuple[str, ...]:
    """A container's own output is its log, unless the program's has been led into a file."""
    if mounts == SHARED:
        return _logs_now(process, known)
    from watcher.observe import discover

    logs = tuple(filter(None, map(mounts.outside, discover.redirections(discover.unwrapped(process)))))
    return tuple(filter(os.path.isfile, logs)) or known


def _logs_now(process: psutil.Process, known: tuple[str, ...]) -> tuple[str, ...]:
    """A sweep goes on to its next run's log. What its shell does between two runs changes nothing."""
    from watcher.observe import discover

    program = discover.unwrapped(process)
    outputs = discover.outputs_of(program)
    kept = tuple(log for log in known if log not in outputs.inherited)
    is_known = all(log.startswith(kept) for log in outputs.logs)  # perhaps rotated, as train.log.1
    return kept if kept and (is_known or not discover.is_python(program)) else tuple(outputs.logs)


def _has_a_log(job: Job, snapshot: Snapshot) -> bool:
    runner = snapshot.runner
    return bool(job.log or (snapshot.found and snapshot.found.logs) or (runner and (runner.logs or runner.output)))


def _leaves_a_gap(job: Job, log: Log, snapshot: Snapshot) -> bool:
    """Could a tracker tell what this log does not?"""
    if not _needed_series(job) <= log.numbers.series.keys() or is_wandbs_summary(log.numbers):
        return True
    if not snapshot.live:
        return not log.numbers.evaluations or not (log.shows_an_end or job.exit_file)
    return _still_for(log, snapshot) > (job.thresholds.stall or math.inf) * _SHARE_OF_A_STALL


def _still_for(log: Log, snapshot: Snapshot) -> float:
    """A log may grow with no new step in it."""
    before = snapshot.last_check
    if before and before.moved_at and before.activity == log.numbers.pacing.activity:
        return snapshot.now - before.moved_at
    return snapshot.now - log.modified


def _needed_series(job: Job) -> set[str]:
    """The loss, and those that the job file asks for."""
    curves = () if job.chart is True else job.curves
    return {"loss", *curves, *job.thresholds.metrics, *(["alpha"] if job.names.alpha else [])}


def _can_be_searched_for(runner: RunnerStatus) -> bool:
    """Otherwise no run could be shown to be the job's."""
    return runner.has_output and runner.phase != "untracked" and any(runner.mounts.folders.values())


def _find_trackers(job: Job, snapshot: Snapshot) -> dict[str, object]:
    runner = snapshot.runner
    if job.tracker != AUTO or snapshot.trackers:
        return {}
    if not runner or not _can_be_searched_for(runner):
        return {"trackers": list((snapshot.found or Found()).trackers)}
    from watcher.observe.finding.search import search

    found, notes = search(job, snapshot)
    return {"found": found, "trackers": list(found.trackers), "runner": replace(runner, notes=runner.notes + notes)}
