"""Finds every job that has a state file or a crontab entry."""

import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct, field

from watcher.cli.console import warn
from watcher.jobfile import loader
from watcher.jobfile.schema import Job
from watcher.scheduling import cron
from watcher.scheduling.cron_entry import AUTO_JOB, CronEntry
from watcher.scheduling.installed import state_path
from watcher.state import folders, outline
from watcher.state.journal import JournalEntry
from watcher.state.mutes import Mutes
from watcher.state.opening import open_state
from watcher.state.stored import JobState, default_folder, file_for, job_id, state_files_in
from watcher.support import isolate
from watcher.support.errors import WatcherError
from watcher.support.redact import redact

_LAUNCH_TIME = r"-\d{8}-\d{6}(-\d+)?$"  # sft-20261225-134917-2


class KnownJob(Struct, eq=False):
    file: Path
    name: str = ""
    state: JobState = field(default_factory=JobState)
    state_files: list[Path] = []  # one for each folder in which it is kept; `state` is that of the first
    saved_at: float | None = None
    mutes: Mutes = {}
    entry: CronEntry | None = None

    @property
    def id(self) -> str:
        return job_id(self.name, self.state_files[0] if self.state_files else file_for(Path(), self.file))

    @property
    def is_the_search(self) -> bool:
        """Of `install --auto`, which is checked like a job."""
        return self.entry is not None and self.entry.job == AUTO_JOB and self.file == state_path(self.entry)

    @property
    def latest(self) -> JournalEntry:
        return self.state.journal.latest or outline.entry_of(self.state, self.name)

    def load(self, config: Path | None) -> Job:
        """As its checks load it."""
        entry = self.entry or CronEntry(self.file)
        return loader.load(self.file, config or entry.config, {**os.environ, **entry.variables})


def known_jobs(only_in: Path | None = None, also_in: Path | None = None) -> list[KnownJob]:
    """`only_in` is one state folder. Without it, all that are known are read."""
    entries = [entry for entry in _cron_entries() if only_in in (None, entry.state)]
    by_file = _by_job_file(_read_folders([only_in] if only_in else _state_folders(entries, also_in)))
    for entry in entries:
        _add_entry(entry, by_file)
    jobs = [job for job in by_file.values() if not job.state.silent or job.is_the_search]
    _name(jobs)
    return jobs


def load_each(jobs: list[KnownJob], config: Path | None) -> dict[KnownJob, Job]:
    """Those whose job file can be read in time."""
    results = isolate.steps([[partial(job.load, config)] for job in jobs])
    return {jobs[index]: job for index, _, job in results if isinstance(job, Job)}


def _add_entry(entry: CronEntry, by_file: dict[Path, KnownJob]) -> None:
    """That of `install --auto` also serves each job that it has found."""
    file = state_path(entry)
    if not file.is_absolute():
        return
    kept_in = [file_for(entry.state, file)] if entry.state else []
    by_file.setdefault(file, KnownJob(file, state_files=kept_in)).entry = entry
    if entry.job == AUTO_JOB:
        for job in by_file.values():
            if job.file.parent == file.parent:
                job.entry = job.entry or entry


def _cron_entries() -> list[CronEntry]:
    with suppress(WatcherError, OSError):  # there may be no cron at all
        return cron.entries()
    return []


def _state_folders(entries: list[CronEntry], also: Path | None) -> list[Path]:
    named = [default_folder(), also, *(entry.state for entry in entries), *folders.remembered()]
    return list(dict.fromkeys(filter(None, named)))


def _read_folders(paths: list[Path]) -> list[KnownJob]:
    jobs = []
    for folder, result in isolate.calls({folder: partial(_read_folder, folder) for folder in paths}):
        if isinstance(result, isolate.Failed):
            warn(f"the jobs in {folder} are left out: {result.why}")
            continue
        jobs += [each for each in result if isinstance(each, KnownJob)]
        for trouble in (each for each in result if isinstance(each, str)):
            warn(f"a job may be left out: {trouble}")
    return jobs


def _read_folder(folder: Path) -> list[KnownJob | str]:
    """Each job, or why its file cannot be used."""
    found: list[KnownJob | str] = []
    for path in state_files_in(folder):
        with suppress(FileNotFoundError):
            found.append(_read_file(path))
    return found


def _read_file(path: Path) -> KnownJob | str:
    found = open_state(path, holder=None, wait=0)
    return found.lost or KnownJob(Path(found.state.job), "", found.state, [path], path.stat().st_mtime, found.mutes)


def _by_job_file(jobs: list[KnownJob]) -> dict[Path, KnownJob]:
    """A job that is kept in several folders is shown as the latest check has left it."""
    by_file: dict[Path, KnownJob] = {}
    for job in sorted(jobs, key=lambda job: job.state.checked_at or 0, reverse=True):
        first = by_file.setdefault(job.file, job)
        if first is not job:
            first.state_files += job.state_files
    return by_file


def _name(jobs: list[KnownJob]) -> None:
    """A state file has no name in it before the first check, or if an earlier release wrote it."""
    loaded = load_each([job for job in jobs if not job.state.journal.latest], None)
    for job in jobs:
        own = loaded.get(job)
        job.name = redact(own.name) if own and os.path.exists(job.file) else _stored_name(job)


def _stored_name(job: KnownJob) -> str:
    if job.state.journal.latest:
        return job.state.journal.latest.report.job
    pending = [event.report for outbox in job.state.outboxes.values() for event in outbox.pending if event.report]
    return pending[-1].job if pending else redact(re.sub(_LAUNCH_TIME, "", loader.default_name(job.file)))
