"""Will the job finish inside its time limit?"""

from watcher.judge import held_back
from watcher.judge.advice import ask_for_time
from watcher.judge.context import RuleContext, well_below
from watcher.judge.movement import marks_of_checks
from watcher.judge.rule import Findings, rule, setting
from watcher.judge.rules.stalls import is_hung
from watcher.model.runner import SLOW_START
from watcher.model.verdict import Alert, Cleared
from watcher.support import units
from watcher.support.timing import latest_change

# The first steps are slow, and say little about the pace.
_WARM_UP_SHARE = 0.01
_WARM_UP_STEPS = 20
_LEAST_SHARE_TO_TIME = 0.02
_LEAST_OVERDUE_SECONDS = 60
_SAVE = "make sure that it saves a checkpoint before the limit"
_START = "start"
_MORE_TIME = "if it is still installing or preparing its data, it may need a longer limit"
_PUSH = "its disk goes with it at the limit: unless it pushes its checkpoints, cancel it and start it again"


@rule(setting(lambda job: job.deadline))
def deadline(context: RuleContext) -> Findings:
    if context.snapshot.runner and context.snapshot.runner.has_successor:
        yield Cleared()
        return
    if not context.running:
        return
    if context.history.trained:
        yield Cleared(subject=_START)
    elif _is_idle(context):
        yield from _late_start(context)
    if not _is_warming_up(context):
        yield from _against_limit(context)


def _limit(context: RuleContext) -> float | None:
    runner = context.snapshot.runner
    return context.job.deadline or (runner.limit if runner else None)


def _is_idle(context: RuleContext) -> bool:
    """And `stall` does not say so yet."""
    is_in_sight = held_back.output_of(context) and "log" not in context.snapshot.blind
    return bool(is_in_sight) and held_back.is_idle(context) and not is_hung(context)


def _late_start(context: RuleContext) -> Findings:
    """A short limit, such as the 30 minutes of a Hugging Face Job, ends a hung start before `stall` would report it."""
    limit, spent, startup = _limit(context), _time_spent(context), context.job.thresholds.startup
    if not (limit and spent and startup) or min(spent, startup) <= limit / 2:
        return
    summary = f"no step shows after {units.duration(spent)} of its {units.duration(limit)}, and its GPU is idle"
    advice = context.runners_advice(SLOW_START)[:1]
    yield Alert("warning", summary, evidence=context.log.tail[-1:], advice=[*advice, _MORE_TIME], subject=_START)


def _against_limit(context: RuleContext) -> Findings:
    runner, limit = context.snapshot.runner, _limit(context)
    spent, left = _time_spent(context), time_left(context)
    if not limit or not left or spent is None:
        return
    if spent + left > limit:
        summary = f"it needs {units.duration(left)} more, and has {units.duration(limit - spent)} left"
        advice = [_PUSH if runner and runner.loses_disk else _SAVE, ask_for_time(spent + left, runner)]
        advice += context.runners_advice("deadline")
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
    """By the job's own clock or, where it has none, by the checks or the age of the process. A hung job has none."""
    if is_hung(context):
        return None
    left = context.numbers.progress.eta_seconds
    if left is None:
        left = _at_changed_pace(context) or _by_age(context)
    if left and _is_overdue(context, left):
        return None
    return _as_of_now(context, left) if left else left


def _as_of_now(context: RuleContext, left: float) -> float:
    """A job whose output is held back has gone on since its last line."""
    if not held_back.output_of(context):
        return left
    return max(0, left - max(0, context.snapshot.now - context.log.modified))


def _at_changed_pace(context: RuleContext) -> float | None:
    done, fraction = context.numbers.pacing.done, context.numbers.progress.fraction
    change = latest_change(marks_of_checks(context.history))
    if not change or not done or not fraction:
        return None
    return (done / fraction - done) * change.recent


def _by_age(context: RuleContext) -> float | None:
    fraction, started = context.numbers.progress.fraction, context.snapshot.started
    output = context.snapshot.fetched
    if not started or not fraction or (output and output.start):  # the steps since its start are not all in view
        return None
    made, took = fraction - context.numbers.pacing.fraction_at_start, context.log.modified - started
    if made < _LEAST_SHARE_TO_TIME or took < 1:
        return None
    return took * (1 - fraction) / made


def _is_overdue(context: RuleContext, left: float) -> bool:
    """It has stood still for longer than all that was left would take, though that is not yet a stall."""
    moved_at = context.history.moved_at
    if not moved_at:
        return False
    return context.snapshot.now - moved_at > max(left, _LEAST_OVERDUE_SECONDS)
