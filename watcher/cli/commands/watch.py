"""`watcher watch`"""

import time
from argparse import Namespace
from functools import partial

from watcher.cli.console import killed_by, say, warn
from watcher.cli.outcomes import exit_code, print_errors, remove_finished_entries
from watcher.deliver import sending
from watcher.jobfile.finder import load_all
from watcher.jobfile.schema import Job
from watcher.present import render
from watcher.present.report import Report
from watcher.scheduling.loop import WatchLoop
from watcher.state import store
from watcher.support.errors import WatcherError


def run(arguments: Namespace) -> int:
    loop = WatchLoop(arguments.every, arguments.state or store.default_folder())
    load_jobs = partial(load_all, arguments.jobs, arguments.config)
    jobs = load_jobs()
    _require_a_usable_job(jobs)
    _warn_of_unusable_targets(jobs)
    for outcomes in loop.checks(jobs, reload=load_jobs):
        remove_finished_entries(outcomes)
        print_errors(outcomes, unattended=True)
        for outcome in outcomes:
            say(_status_line(outcome.report))
        if arguments.until_done and all(outcome.settled for outcome in outcomes):
            return exit_code(outcomes)
    if arguments.until_done and loop.stopped_by:
        # `watch --until-done && shutdown` must not stop a machine because someone pressed Ctrl-C.
        return killed_by(loop.stopped_by)
    return 0


def _require_a_usable_job(jobs: list[Job]) -> None:
    if all(job.errors for job in jobs):
        errors = [error for job in jobs for error in job.errors]
        raise WatcherError("no job can be used:\n  " + "\n  ".join(errors))


def _warn_of_unusable_targets(jobs: list[Job]) -> None:
    for job in jobs:
        for problem in sending.unusable_targets(job):
            warn(f"{job.name}: {problem}")


def _status_line(report: Report) -> str:
    line = f"{time.strftime('%H:%M:%S')} {render.headline(report)}"
    targets = ", ".join(delivery.target for delivery in report.delivery if delivery.sent)
    if targets:
        return f"{line} (sent to {targets})"
    return line
