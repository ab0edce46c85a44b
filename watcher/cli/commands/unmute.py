"""`watcher unmute`"""

from argparse import Namespace

from watcher.cli.console import say
from watcher.cli.overview import naming
from watcher.cli.overview.known import known_jobs
from watcher.state import mutes


def run(arguments: Namespace) -> int:
    jobs = known_jobs(arguments.state)
    found = naming.matching(arguments.name, jobs)
    job = naming.the_one(arguments.name, [each for each in found if each.mutes] or found, jobs)
    for state_file in job.state_files:
        mutes.remove(state_file)
    if job.mutes:
        say(f"{job.name} is no longer muted. What still fires is sent at its next check.")
    else:
        say(f"{job.name} was not muted.")
    return 0
