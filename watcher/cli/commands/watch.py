"""`watcher watch`"""

import time
from argparse import Namespace
from functools import partial

from watcher.cli.console import killed_by, say, warn
from watcher.cli.installing import NO_DEFAULT_TARGET, warn_of_ignored_keys
from watcher.cli.outcomes import exit_code, print_errors, remove_finished_entries
from watcher.deliver import sending
from watcher.deliver.outcome import Outcome
from watcher.jobfile.finder import load_all
from watcher.jobfile.loader import default_config
from watcher.jobfile.schema import Job
from watcher.present import render
from watcher.present.report import Report
from watcher.scheduling.auto import settings
from watcher.scheduling.auto.checking import check_found
from watcher.scheduling.loop import Check, WatchLoop
from watcher.state import folders, store
from watcher.support import units
from watcher.support.errors import WatcherError
from watcher.tick import tick


def run(arguments: Namespace) -> int:
    if bool(arguments.jobs) == arguments.auto:
        raise WatcherError("give a JOB, or --auto")
    loop = WatchLoop(arguments.every, arguments.state or store.default_folder())
    check = _check_of_found_jobs(arguments) if arguments.auto else _check_of_job_files(arguments)
    folders.remember(arguments.state)
    for outcomes in loop.checks(check):
        _follow_up(outcomes)
        if arguments.until_done and all(outcome.settled for outcome in outcomes):
            return exit_code(outcomes)
    if arguments.until_done and loop.stopped_by:
        # `watch --until-done && shutdown` must not stop a machine because someone pressed Ctrl-C.
        return killed_by(loop.stopped_by)
    return 0


def _follow_up(outcomes: list[Outcome]) -> None:
    remove_finished_entries(outcomes)
    print_errors(outcomes, unattended=True)
    for outcome in outcomes:
        say(_status_line(outcome.report))


def _check_of_job_files(arguments: Namespace) -> Check:
    """They are read again for each check."""
    load_jobs = partial(load_all, arguments.jobs, arguments.config)
    jobs = load_jobs()
    _require_a_usable_job(jobs)
    _warn_of_unusable_targets(jobs)
    return lambda options: tick(load_jobs(), options)


def _check_of_found_jobs(arguments: Namespace) -> Check:
    if arguments.until_done:
        raise WatcherError("--until-done needs a JOB: --auto cannot know that no other job is about to begin")
    defaults = settings.load(arguments.config)
    if defaults.errors:
        raise WatcherError("\n  ".join(["your defaults cannot be used:", *defaults.errors]))
    if not defaults.notify:
        warn(NO_DEFAULT_TARGET.format(config=arguments.config or default_config()))
    _warn_of_unusable_targets([defaults])
    warn_of_ignored_keys(arguments.config)
    say(f"Looking for your training jobs every {units.duration(arguments.every)}.")
    return partial(check_found, arguments.config)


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
