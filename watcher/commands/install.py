"""`watcher install`"""

from argparse import Namespace

from watcher import cron, memory
from watcher.commands.installing import install, prepare
from watcher.errors import WatcherError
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
