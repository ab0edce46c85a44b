"""Will the job finish inside its time limit?"""

from watcher.judge.advice import ask_for_time
from watcher.judge.context import RuleContext, well_below
from watcher.judge.rule import Findings, rule, setting
from watcher.model.verdict import Alert, Cleared
from watcher.support import units

# The first steps are slow, and say little about the pace.
_WARM_UP_SHARE = 0.01
_WARM_UP_STEPS = 20
_LEAST_SHARE_TO_TIME = 0.02


@rule(setting(lambda job: job.deadline))
def deadline(context: RuleContext) -> Findings:
    if context.snapshot.runner and context.snapshot.runner.has_successor:
        yield Cleared()
    elif context.running and not _is_warming_up(context):
        yield from _against_limit(context)


def _against_limit(context: RuleContext) -> Findings:
    runner = context.snapshot.runner
    limit = context.job.deadline or (runner.limit if runner else None)
    spent, left = _time_spent(context), time_left(context)
    if not limit or not left or spent is None:
        return
    if spent + left > limit:
        summary = f"it needs {units.duration(left)} more, and has {units.duration(limit - spent)} left"
        advice = ["make sure that it saves a checkpoint before the limit", ask_for_time(spent + left)]
        yield Alert("warning", summary, advice=advice)
    elif well_below(spent + left, limit):
        yield Cleared()


def _time_spent(context: RuleContext) -> float | None:
    started = context.snapshot.started
    return context.snapshot.now - started if started else context.numbers.pacing.elapsed


def _is_warming_up(context: RuleContext) -> bool:
    progress = context.numbers.progress
    return (progress.fraction or 1) < _WARM_UP_SHARE and (progress.step or 0) < _WARM_UP_STEPS


def time_left(context: RuleContext) -> float | None:
    """By the log's own clock or, where it has none, by the age of the process."""
    numbers, started = context.numbers, context.snapshot.started
    if numbers.progress.eta_seconds is not None or not started or not numbers.progress.fraction:
        return numbers.progress.eta_seconds
    made, took = numbers.progress.fraction - numbers.pacing.fraction_at_start, context.log.modified - started
    if made < _LEAST_SHARE_TO_TIME or took < 1:
        return None
    return took * (1 - numbers.progress.fraction) / made
