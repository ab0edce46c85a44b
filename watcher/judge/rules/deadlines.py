"""Will the job finish inside its time limit?"""

from watcher.judge.context import RuleContext, well_below
from watcher.judge.diagnosis import ask_for_time
from watcher.judge.rule import Findings, rule, setting
from watcher.model.verdict import Alert, Cleared
from watcher.support import units

# The first steps are slow, and say little about the pace.
_WARM_UP_SHARE = 0.01
_WARM_UP_STEPS = 20
_LEAST_SHARE_TO_TIME = 0.02


@rule(setting(lambda job: job.deadline))
def deadline(context: RuleContext) -> Findings:
    allocation = context.snapshot.allocation
    if allocation and allocation.has_successor:
        yield Cleared()
        return
    limit = context.job.deadline or (allocation.limit if allocation else None)
    spent, left = _time_spent(context), time_left(context)
    if not (context.running and limit and left) or spent is None or _is_warming_up(context):
        return
    if spent + left > limit:
        summary = f"it needs {units.duration(left)} more, and has {units.duration(limit - spent)} left"
        advice = ["make sure that it saves a checkpoint before the limit", ask_for_time(spent + left)]
        yield Alert("warning", summary, advice=advice)
    elif well_below(spent + left, limit):
        yield Cleared()


def _time_spent(context: RuleContext) -> float | None:
    started = context.snapshot.started
    return context.snapshot.now - started if started else context.log.pacing.elapsed


def _is_warming_up(context: RuleContext) -> bool:
    progress = context.log.progress
    return (progress.fraction or 1) < _WARM_UP_SHARE and (progress.step or 0) < _WARM_UP_STEPS


def time_left(context: RuleContext) -> float | None:
    """By the log's own clock or, where it has none, by the age of the process."""
    log, started = context.log, context.snapshot.started
    if log.progress.eta_seconds is not None or not started or not log.progress.fraction:
        return log.progress.eta_seconds
    made, took = log.progress.fraction - log.pacing.fraction_at_start, log.modified - started
    if made < _LEAST_SHARE_TO_TIME or took < 1:
        return None
    return took * (1 - log.progress.fraction) / made
