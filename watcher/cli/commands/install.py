"""`watcher install`"""

from argparse import Namespace

from watcher.cli.installing import install, prepare
from watcher.jobfile.finder import load_all
from watcher.scheduling.cron_entry import line_for
from watcher.state import store
from watcher.support.errors import WatcherError


def run(arguments: Namespace) -> int:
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
