"""`watcher install`"""

from argparse import Namespace
from pathlib import Path

from watcher import cron, memory, schedule, units
from watcher.commands import say, warn
from watcher.errors import WatcherError
from watcher.job import Job
from watcher.jobfile import loader
from watcher.jobfile.finder import load_all


def run(arguments: Namespace) -> int:
    if arguments.stateless and arguments.state:
        raise WatcherError("give --state or --stateless, not both")
    state = None if arguments.stateless else arguments.state or memory.default_folder()
    jobs = load_all([arguments.job], arguments.config)
    entries = [prepare(job, arguments.config, arguments.every, state) for job in jobs]
    for job, entry in zip(jobs, entries, strict=True):
        if arguments.print:
            print(cron.line_for(entry))
        else:
            install(job, entry)
    return 0


def prepare(job: Job, config: Path | None, every: float, state: Path | None) -> cron.Entry:
    schedule.require_usable(job)
    return schedule.entry_for(job, config, every, state)


def install(job: Job, entry: cron.Entry) -> None:
    cron.install(entry)
    memory.Keeper(job, entry.state).close()  # its age shows `list` that cron has never ticked
    channels = ", ".join(target.label for target in job.notify)
    say(
        f"Installed {job.name}: checked every {units.duration(entry.every)}"
        + (f", told to {channels}." if channels else ".")
    )
    if not job.notify:
        warn(schedule.NO_CHANNEL.format(config=entry.config or loader.default_config()))
    if not cron.daemon_runs():
        warn(schedule.NO_DAEMON)
