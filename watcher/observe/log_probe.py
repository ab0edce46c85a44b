"""Decides which text is a job's log, and has it read. The reader is loaded only if there is one."""

import os

from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model.log import Log
from watcher.model.process import START_SLACK_SECONDS
from watcher.model.run import RunState
from watcher.model.runner import Output, RunnerStatus
from watcher.model.snapshot import Snapshot
from watcher.observe import runners, tracker_paths


def read_log(job: Job, snapshot: Snapshot) -> dict[str, object]:
    named = tracker_paths.among_logs(list(job.log))
    fields: dict[str, object] = {"trackers": named} if named else {}
    where = _log_patterns(job, snapshot, named) or _output_in_no_log(job, snapshot, named)
    if not where:
        return fields
    log = _read(where, job, snapshot)
    _add_last_words(log, job, snapshot)
    return {**fields, "log": log, "same_run": runners.is_same_run(job, replace(snapshot, log=log))}


def _read(where: Output | list[str], job: Job, snapshot: Snapshot) -> Log:
    from watcher.observe.logs.merge import Request, read_logs  # a job with only a tracker does not load it

    request = Request.for_job(job, over=not snapshot.live, pids=tuple(sorted(snapshot.pids)))
    if isinstance(where, Output):
        from watcher.observe.logs.fetched_log import read_fetched

        return read_fetched(where, request, snapshot)
    cursors = snapshot.past.cursors if snapshot.past else None
    started = snapshot.started if snapshot.live else None
    log = read_logs(where, request, cursors, started, _read_only_an_older_run(snapshot))
    _add_left_log(log, job, snapshot)
    return log


def _add_last_words(log: Log, job: Job, snapshot: Snapshot) -> None:
    """A job that logs to a file may still print its traceback."""
    status = snapshot.runner
    if not status:
        return
    is_unexplained = status.exit_code and not log.failure and all(os.path.isabs(each.path) for each in log.cursors)
    if output := status.last_words or (status.output if is_unexplained else None):
        from watcher.observe.logs.fetched_log import Request, add_last_words

        if output.text:
            add_last_words(log, output, Request.for_job(job, over=True))


def read_log_of_attempt(job: Job, snapshot: Snapshot) -> dict[str, object]:
    attempt = snapshot.runner.failed_attempt if snapshot.runner else None
    if not attempt or not attempt.output:
        return {}
    from watcher.observe.logs.fetched_log import Request, read_ending

    return {"log_of_attempt": read_ending(attempt.output, Request.for_job(job, over=True))}


def _add_left_log(log: Log, job: Job, snapshot: Snapshot) -> None:
    before, paths = snapshot.last_check, snapshot.found.logs if snapshot.found else ()
    if before and paths and (before.runs or before.found.logs != paths):
        from watcher.observe.logs.left_log import add_left_log  # most jobs keep their log

        add_left_log(log, job, paths, before)


def _log_patterns(job: Job, snapshot: Snapshot, trackers: list[str]) -> list[str]:
    """The job file's, else the runner's, else those that were found, or that the runner has named before."""
    status = snapshot.runner
    if status and not status.has_output:
        return []
    if texts := [pattern for pattern in job.log if pattern not in trackers]:
        return texts
    if status and status.logs:
        return status.logs
    if snapshot.found and snapshot.found.logs:
        return list(snapshot.found.logs)
    return _logs_named_before(status, snapshot.past)


def _logs_named_before(status: RunnerStatus | None, past: RunState | None) -> list[str]:
    return past.logs if past and (not status or status.id == past.runner_id) else []


def _output_in_no_log(job: Job, snapshot: Snapshot, trackers: list[str]) -> Output | list[str]:
    """What the runner has fetched, else a tracker's copy."""
    if snapshot.runner and snapshot.runner.output:
        return snapshot.runner.output
    source = tracker_paths.find(job, replace(snapshot, trackers=trackers or snapshot.trackers))
    return source.output() if source else []


def _read_only_an_older_run(snapshot: Snapshot) -> bool:
    """Did this run begin after the last write that an earlier check has seen?"""
    past = snapshot.past
    if not past or not past.run or snapshot.same_run:
        return False
    return not snapshot.started or (past.log_modified or 0) <= snapshot.started + START_SLACK_SECONDS
