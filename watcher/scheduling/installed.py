"""The jobs in the crontab, and how each of them is doing."""

import os
import time
from pathlib import Path

from msgspec import Struct

from watcher.jobfile import loader
from watcher.jobfile.schema import Job
from watcher.model.run import State
from watcher.model.series import Progress
from watcher.model.severity import Severity
from watcher.present.report import Report
from watcher.scheduling import cron, cron_environment
from watcher.scheduling.cron_entry import CronEntry
from watcher.state import store
from watcher.tick import Options, tick

_MISSED_CHECKS = 2
_SLACK_SECONDS = 60


class Row(Struct, kw_only=True):
    """Its fields, but for `notified`, are those of `list --json`."""

    job: str
    file: str
    state: State = "unknown"
    status: Severity = "unknown"
    progress: Progress
    every_seconds: float
    last_tick: float | None
    overdue: bool  # cron has not run the check
    undelivered: int
    program_error: str | None = None  # why the entry's program does not start
    notified: bool  # no message is pending, or would be due for the job's end


def rows(check: bool) -> list[Row]:
    """`check`: take each job's state from a fresh, read-only check."""
    entries = cron.entries()
    jobs = [loader.load(entry.job, entry.config, {**os.environ, **entry.variables}) for entry in entries]
    daemon_runs = cron.daemon_runs()
    found = [_row(job, entry, daemon_runs) for job, entry in zip(jobs, entries, strict=True)]
    if not check:
        return found
    reports, broken = _reports(jobs, entries), cron_environment.broken_programs(entries)
    for row in found:
        row.program_error = broken.get(Path(row.file))
        if report := reports.get(Path(row.file)):
            row.state, row.status, row.progress = report.state, report.status, report.progress
    return found


def _reports(jobs: list[Job], entries: list[CronEntry]) -> dict[Path, Report]:
    reports: dict[Path, Report] = {}
    for folder in {entry.state for entry in entries}:
        alike = [job for job, entry in zip(jobs, entries, strict=True) if entry.state == folder]
        reports |= {outcome.job.path: outcome.report for outcome in tick(alike, Options("never", folder))}
    return reports


def _row(job: Job, entry: CronEntry, daemon_runs: bool) -> Row:
    state, since = _stored(entry)
    overdue = not daemon_runs
    if since:
        overdue = time.time() - since > _MISSED_CHECKS * entry.every + _SLACK_SECONDS
    end_is_known = not entry.state or not job.notify or bool(state.past.ending or job.errors)
    return Row(
        job=job.name,
        file=str(entry.job),
        progress=Progress(),
        every_seconds=entry.every,
        last_tick=state.checked_at,
        overdue=overdue,
        undelivered=state.undelivered,
        notified=end_is_known and not state.undelivered,
    )


def _stored(entry: CronEntry) -> tuple[store.JobState, float | None]:
    """The job's state, and the time of its last check, or else of its installation."""
    if not entry.state or not os.path.exists(file := store.file_for(entry.state, entry.job)):
        return store.JobState(), None
    state, _ = store.read(file)
    return state, state.checked_at or file.stat().st_mtime
