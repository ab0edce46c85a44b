"""`watcher install`"""

from argparse import Namespace

from watcher.cli.installing import install, install_auto, prepare
from watcher.jobfile.finder import load_all
from watcher.scheduling import schedule
from watcher.scheduling.cron_entry import line_for
from watcher.state import store
from watcher.support.errors import WatcherError


def run(arguments: Namespace) -> int:
    if bool(arguments.job) == arguments.auto:
        raise WatcherError("give a JOB, or --auto")
    if arguments.auto:
        return _install_auto(arguments)
    if arguments.stateless and arguments.state:
        raise WatcherError("give --state or --stateless, not both")
    state = None if arguments.stateless else arguments.state or store.default_folder()
    jobs = load_all([arguments.job], arguments.config)
    entries = [prepare(job, arguments.config, arguments.every, state) for job in jobs]
    for job, entry in zip(jobs, entries, strict=True):
        if arguments.print:
            print(line_for(entry))
        else:
            install(job, entry)
    return 0


def _install_auto(arguments: Namespace) -> int:
    if arguments.stateless:
        raise WatcherError("--auto needs state: without it, no job's end would be seen")
    entry = schedule.auto_entry(arguments.config, arguments.every, arguments.state or store.default_folder())
    if arguments.print:
        print(line_for(entry))
    else:
        install_auto(entry)
    return 0
