"""What `install`, `init --install` and `watch` share."""

from pathlib import Path

from msgspec.structs import replace

from watcher.cli.console import say, warn
from watcher.jobfile import loader
from watcher.jobfile.schema import Job
from watcher.scheduling import cron, schedule
from watcher.scheduling.auto import settings
from watcher.scheduling.cron_entry import AUTO_JOB, CronEntry
from watcher.scheduling.installed import state_path
from watcher.state import folders, store
from watcher.support import units

NO_DEFAULT_TARGET = "no target is set, so nobody will be notified; run `watcher setup`, or put `notify:` into {config}"


def prepare(job: Job, config: Path | None, every: float, state: Path | None) -> CronEntry:
    """The job's entry. Raises if the job could not be checked from cron."""
    schedule.require_usable(job)
    return schedule.entry_for(job, config, every, state)


def install(job: Job, entry: CronEntry) -> None:
    _write(job, entry)
    say(f"Installed {job.name}: checked every {units.duration(entry.every)}{_to_whom(job)}.")
    _warn_if_in_vain(job, entry, schedule.NO_TARGET)


def install_auto(entry: CronEntry) -> None:
    defaults = settings.load(entry.config)
    _write(defaults, entry)
    every = units.duration(entry.every)
    say(f"Installed --auto: your training jobs are found and checked every {every}{_to_whom(defaults)}.")
    warn_of_ignored_keys(entry.config)
    _warn_if_in_vain(defaults, entry, NO_DEFAULT_TARGET)


def warn_of_ignored_keys(config: Path | None) -> None:
    for key in settings.ignored_keys(config):
        warn(f"{config or loader.default_config()}: `{key}` is about one job, so --auto ignores it")


def _write(job: Job, entry: CronEntry) -> None:
    cron.install(entry)
    folders.remember(entry.state)
    state_file = store.StateFile(replace(job, path=state_path(entry)), entry.state)
    if entry.job == AUTO_JOB and not state_file.state.checked_at:
        state_file.state.silent = True
    state_file.save()  # from the file's age, `list` sees whether the first check is overdue
    state_file.close()


def _to_whom(job: Job) -> str:
    targets = ", ".join(target.label for target in job.notify)
    return f", with messages to {targets}" if targets else ""


def _warn_if_in_vain(job: Job, entry: CronEntry, no_target: str) -> None:
    if not job.notify:
        warn(no_target.format(config=entry.config or loader.default_config()))
    if not cron.daemon_runs():
        warn(schedule.NO_DAEMON)
