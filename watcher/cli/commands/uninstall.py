"""`watcher uninstall`"""

import os
from argparse import Namespace

from watcher.cli.console import say, warn
from watcher.jobfile.finder import resolved
from watcher.model.run import ENDED
from watcher.scheduling import cron
from watcher.scheduling.cron_entry import AUTO_JOB
from watcher.scheduling.installed import InstalledJob, installed_jobs
from watcher.support.errors import WatcherError


def run(arguments: Namespace) -> int:
    if [bool(arguments.job), arguments.ended, arguments.auto].count(True) != 1:
        raise WatcherError("give a JOB, or --ended, or --auto")
    if arguments.auto:
        return _remove_auto()
    if arguments.ended:
        chosen = _ended(installed_jobs(check=True))
    else:
        chosen = _named(installed_jobs(check=False), arguments.job)
    files = {installed.file for installed in chosen}
    cron.remove(lambda entry: str(entry.job) in files)
    for installed in chosen:
        say(f"Removed {installed.job} ({installed.file}).")
        if installed.undelivered:
            warn(f"{installed.job} still had {installed.undelivered} undelivered messages")
    if not chosen:
        say("No installed job has ended.")
    return 0


def _remove_auto() -> int:
    if all(entry.job != AUTO_JOB for entry in cron.entries()):
        raise WatcherError("--auto is not installed; `watcher list` shows what is")
    cron.remove(lambda entry: entry.job == AUTO_JOB)
    say("Removed --auto. The jobs that it had found are no longer watched.")
    return 0


def _ended(jobs: list[InstalledJob]) -> list[InstalledJob]:
    removable = []
    for installed in filter(_has_ended, jobs):
        if installed.notified:
            removable.append(installed)
        else:
            warn(f"{installed.job} has ended, but stays until its last message has been delivered")
    return removable


def _has_ended(installed: InstalledJob) -> bool:
    """A launched job may run on, and be watched, after its file has been deleted."""
    return installed.state in ENDED or (installed.state != "running" and not os.path.lexists(installed.file))


def _named(jobs: list[InstalledJob], name: str) -> list[InstalledJob]:
    """`name` is a job file, or else a job's name, or else a folder of job files."""
    path = str(resolved(name))
    by_file = [installed for installed in jobs if installed.file == path]
    in_folder = [installed for installed in jobs if os.path.dirname(installed.file) == path]
    chosen = by_file or _by_unique_name(jobs, name) or in_folder
    if not chosen:
        raise WatcherError(f"no installed job is called {name}; `watcher list` shows them")
    return chosen


def _by_unique_name(jobs: list[InstalledJob], name: str) -> list[InstalledJob]:
    matches = [installed for installed in jobs if installed.job == name]
    if len(matches) > 1:
        files = "\n  ".join(installed.file for installed in matches)
        raise WatcherError(f"several jobs are called {name}; give the file of one:\n  {files}")
    return matches
