"""`watcher watch`"""

import signal
import time
from argparse import Namespace

from watcher.cli.commands.check import complain, exit_code, tidy
from watcher.cli.console import say, warn
from watcher.deliver import sending
from watcher.jobfile.finder import load_all
from watcher.present import render
from watcher.state import store
from watcher.support.errors import WatcherError
from watcher.tick import Options, tick


def run(arguments: Namespace) -> int:
    stop: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):  # the tick that is under way is finished first
        signal.signal(number, lambda number, _frame: stop.append(number))
    options = Options(state=arguments.state or store.default_folder(), unattended=True, interval=arguments.every)
    jobs = load_all(arguments.jobs, arguments.config)
    if all(job.errors for job in jobs):
        raise WatcherError("no job can be used:\n  " + "\n  ".join(error for job in jobs for error in job.errors))
    for job in jobs:
        for problem in sending.unusable_targets(job):
            warn(f"{job.name}: {problem}")
    while True:
        began = time.monotonic()
        outcomes = tick(jobs, options)
        tidy(outcomes)
        complain(outcomes, unattended=True)
        for outcome in outcomes:
            sent = ", ".join(result.target for result in outcome.report.delivery if result.sent)
            say(
                f"{time.strftime('%H:%M:%S')} {render.headline(outcome.report)}"
                + (f" (sent to {sent})" if sent else "")
            )
        if arguments.until_done and all(outcome.settled for outcome in outcomes):
            return exit_code(outcomes)
        while not stop and (left := began + arguments.every - time.monotonic()) > 0:
            time.sleep(min(left, 0.2))
        if stop:
            # `watch --until-done && shutdown` must not stop a machine because someone pressed Ctrl-C.
            return 128 + stop[0] if arguments.until_done else 0
        render.compile_own.cache_clear()
        jobs = load_all(arguments.jobs, arguments.config)
