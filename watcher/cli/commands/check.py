"""`watcher check`"""

import json
from argparse import Namespace
from pathlib import Path

import msgspec

from watcher.cli.console import warn
from watcher.cli.links import with_chart_links
from watcher.cli.outcomes import exit_code, print_errors, remove_finished_entries
from watcher.deliver.outcome import Outcome
from watcher.jobfile.finder import load_all
from watcher.model.severity import EXIT_CODE
from watcher.support import files
from watcher.support.errors import WatcherError
from watcher.tick import Options, tick

_READABLE_BY_ALL = 0o644  # node_exporter runs as another user


def run(arguments: Namespace) -> int:
    if bool(arguments.jobs) == arguments.auto:
        raise WatcherError("give a JOB, or --auto")
    options = Options(
        notify=arguments.notify,
        state=arguments.state,
        unattended=arguments.quiet,
        wait_for_lock=arguments.wait_for_lock,
    )
    outcomes = _check(arguments, options)
    remove_finished_entries(outcomes)
    print_errors(outcomes, unattended=arguments.quiet or bool(arguments.output))
    if arguments.output:
        return _write(outcomes, arguments.format, arguments.output)
    if not arguments.quiet:
        _print(outcomes, arguments.format)
    return exit_code(outcomes)


def _check(arguments: Namespace, options: Options) -> list[Outcome]:
    if arguments.auto:
        from watcher.scheduling.auto.checking import check_found

        return check_found(arguments.config, options)
    jobs = load_all(arguments.jobs, arguments.config)
    if not any(job.errors for job in jobs):
        return tick(jobs, options)
    from watcher.cli import subjects  # a check of job files does not load it

    return subjects.check(jobs, arguments.jobs, arguments.config, options)


def _print(outcomes: list[Outcome], form: str) -> None:
    text = _format(outcomes, form)
    if form == "text":
        text = text or "No training job was found.\n"
        text = with_chart_links(text, (outcome.report.chart_url for outcome in outcomes))
    print(text, end="")


def _write(outcomes: list[Outcome], form: str, path: Path) -> int:
    try:
        files.replace(path, _format(outcomes, form).encode(), mode=_READABLE_BY_ALL)
    except OSError as error:
        warn(f"the report could not be written: {error.filename}: {error.strerror}")
        return exit_code(outcomes) or EXIT_CODE["unknown"]
    return exit_code(outcomes)


def _format(outcomes: list[Outcome], form: str) -> str:
    reports = [outcome.report for outcome in outcomes]
    if form == "json":
        return "".join(json.dumps(msgspec.to_builtins(report)) + "\n" for report in reports)
    from watcher.present import render

    if form == "prometheus":
        return render.prometheus(reports)
    texts = render.report_texts([(outcome.report, outcome.job.template) for outcome in outcomes])
    return "\n".join(text + "\n" for text in texts)
