"""What `check` and `watch` do with the outcomes of a check."""

from watcher.cli.console import warn
from watcher.deliver.outcome import Outcome
from watcher.model.severity import EXIT_CODE, worst


def exit_code(outcomes: list[Outcome]) -> int:
    statuses = [outcome.report.status for outcome in outcomes]
    if any(outcome.troubles for outcome in outcomes):
        statuses.append("unknown")
    return EXIT_CODE[worst(statuses)]


def print_errors(outcomes: list[Outcome], unattended: bool) -> None:
    """Print where the watcher itself failed. If it runs `unattended`, no report shows what it could not read."""
    for outcome in outcomes:
        errors = outcome.troubles
        if unattended:
            errors = outcome.blind_spots + errors
        for error in errors:
            warn(f"{outcome.report.job}: {error}")


def remove_finished_entries(outcomes: list[Outcome]) -> None:
    """Only a launched job's crontab entry removes itself. A job whose file is unusable may be such a job."""
    if any(outcome.job.launched or outcome.job.errors for outcome in outcomes):
        from watcher.scheduling import schedule

        schedule.remove_finished_entries(outcomes)
