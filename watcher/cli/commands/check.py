"""`watcher check`"""

import json
from argparse import Namespace

import msgspec

from watcher.cli.console import warn
from watcher.deliver.outcome import Outcome
from watcher.jobfile.finder import load_all
from watcher.model.severity import EXIT_CODE, worst
from watcher.support import files
from watcher.tick import Options, tick


def run(arguments: Namespace) -> int:
    options = Options(arguments.notify, arguments.state, arguments.quiet, arguments.wait_for_lock)
    outcomes = tick(load_all(arguments.jobs, arguments.config), options)
    tidy(outcomes)
    complain(outcomes, unattended=arguments.quiet or bool(arguments.output))
    if arguments.output:
        try:
            files.replace(arguments.output, _format(outcomes, arguments.format).encode(), mode=0o644)
        except OSError as error:
            warn(f"the report could not be written: {error.filename}: {error.strerror}")
            return exit_code(outcomes) or EXIT_CODE["unknown"]
    elif not arguments.quiet:
        print(_format(outcomes, arguments.format), end="")
    return exit_code(outcomes)


def exit_code(outcomes: list[Outcome]) -> int:
    troubled = any(outcome.troubles for outcome in outcomes)
    return EXIT_CODE[worst([*(outcome.report.status for outcome in outcomes), "unknown" if troubled else "ok"])]


def complain(outcomes: list[Outcome], unattended: bool) -> None:
    """Print where the watcher itself failed. `unattended`: no report will show it."""
    for outcome in outcomes:
        for trouble in (outcome.blind_spots if unattended else []) + outcome.troubles:
            warn(f"{outcome.report.job}: {trouble}")


def tidy(outcomes: list[Outcome]) -> None:
    if any(outcome.job.launched or outcome.job.errors for outcome in outcomes):
        from watcher.scheduling import schedule

        schedule.remove_finished_entries(outcomes)


def _format(outcomes: list[Outcome], form: str) -> str:
    reports = [outcome.report for outcome in outcomes]
    if form == "json":
        return "".join(json.dumps(msgspec.to_builtins(report)) + "\n" for report in reports)
    from watcher.present import render

    if form == "prometheus":
        return render.prometheus(reports)
    texts = render.report_texts([(outcome.report, outcome.job.template) for outcome in outcomes])
    return "\n".join(text + "\n" for text in texts)
