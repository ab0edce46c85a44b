"""The jobs in the crontab, and how each of them is doing."""

import os
import time
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from watcher.jobfile import loader
from watcher.jobfile.schema import Job
from watcher.model.run import State
from watcher.model.series import Progress
from watcher.model.severity import Severity
from watcher.present.report import Report
from watcher.scheduling import cron, cron_environment
from watcher.scheduling.auto import register, settings
from watcher.scheduling.cron_entry import AUTO_JOB, CronEntry
from watcher.state import store
from watcher.tick import Options, tick

_MISSED_CHECKS = 2
_GRACE_SECONDS = 60


class InstalledJob(Struct, kw_only=True):
    """`list --json` prints all of these fields except `notified`."""

    job: str
    file: str
    state: State = "unknown"
    status: Severity = "unknown"
    progress: Progress
    every_seconds: float
    last_check: float | None = field(name="last_tick")
    overdue: bool  # cron has not run the check
    undelivered: int
    program_error: str | None = None  # why the entry's program does not start
    notified: bool  # no message is pending, and none is still due for the job's end


def installed_jobs(check: bool) -> list[InstalledJob]:
    """`check`: take each job's state from a fresh, read-only check."""
    entries = cron.entries()
    jobs = list(map(_job_of, entries))
    daemon_runs = cron.daemon_runs()
    found = [_installed_job(job, entry, daemon_runs) for job, entry in zip(jobs, entries, strict=True)]
    if not check:
        return found
    reports, broken = _reports(jobs, entries), cron_environment.broken_programs(entries)
    for installed in found:
        installed.program_error = broken.get(Path(installed.file))
        if report := reports.get(Path(installed.file)):
            installed.state, installed.status, installed.progress = report.state, report.status, report.progress
    return found


def _job_of(entry: CronEntry) -> Job:
    environment = {**os.environ, **entry.variables}
    if entry.job == AUTO_JOB:
        return replace(settings.load(entry.config, environment), path=AUTO_JOB)
    return loader.load(entry.job, entry.config, environment)


def state_path(entry: CronEntry) -> Path:
    """What the entry's state file is named after."""
    return register.own_path(entry.state) if entry.job == AUTO_JOB and entry.state else entry.job


def _reports(jobs: list[Job], entries: list[CronEntry]) -> dict[Path, Report]:
    reports: dict[Path, Report] = {}
    with_files = [(job, entry) for job, entry in zip(jobs, entries, strict=True) if entry.job != AUTO_JOB]
    for folder in {entry.state for _, entry in with_files}:
        sharing_folder = [job for job, entry in with_files if entry.state == folder]
        reports |= {outcome.job.path: outcome.report for outcome in tick(sharing_folder, Options("never", folder))}
    return reports


def _installed_job(job: Job, entry: CronEntry, daemon_runs: bool) -> InstalledJob:
    state, since = _stored(entry)
    overdue = not daemon_runs
    if since:
        overdue = time.time() - since > _MISSED_CHECKS * entry.every + _GRACE_SECONDS
    sends_messages = bool(entry.state and job.notify)
    end_is_unreported = sends_messages and not state.past.ending and not job.errors
    installed = InstalledJob(
        job=job.name,
        file=str(entry.job),
        progress=Progress(),
        every_seconds=entry.every,
        last_check=state.checked_at,
        overdue=overdue,
        undelivered=state.undelivered,
        notified=not end_is_unreported and not state.undelivered,
    )
    if entry.job == AUTO_JOB:  # it is silent while nothing is wrong with it
        installed.state = "running"
        installed.status = "unknown" if job.errors or (state.checked_at and not state.silent) else "ok"
    return installed


def _stored(entry: CronEntry) -> tuple[store.JobState, float | None]:
    """The job's state, and the time of its last check, or else of its installation."""
    if not entry.state or not os.path.exists(file := store.file_for(entry.state, state_path(entry))):
        return store.JobState(), None
    state, _ = store.read(file)
    return state, state.checked_at or file.stat().st_mtime
