"""What `install` and `init --install` share."""

from pathlib import Path

from watcher.cli.console import say, warn
from watcher.jobfile import loader
from watcher.jobfile.schema import Job
from watcher.scheduling import cron, schedule
from watcher.scheduling.cron_entry import CronEntry
from watcher.state import store
from watcher.support import units


def prepare(job: Job, config: Path | None, every: float, state: Path | None) -> CronEntry:
    """The job's entry. Raises if the job could not be checked from cron."""
    schedule.require_usable(job)
    return schedule.entry_for(job, config, every, state)


def install(job: Job, entry: CronEntry) -> None:
    cron.install(entry)
    state_file = store.StateFile(job, entry.state)
    state_file.save()  # from the file's age, `list` sees whether the first check is overdue
    state_file.close()
    targets = ", ".join(target.label for target in job.notify)
    notified = f", with messages to {targets}" if targets else ""
    say(f"Installed {job.name}: checked every {units.duration(entry.every)}{notified}.")
    if not job.notify:
        warn(schedule.NO_TARGET.format(config=entry.config or loader.default_config()))
    if not cron.daemon_runs():
        warn(schedule.NO_DAEMON)
