"""Has the job died, with or without its process?"""

from watcher.judge import held_back
from watcher.judge.advice import advise
from watcher.judge.context import RuleContext
from watcher.judge.diagnosis import from_log, of_predecessor
from watcher.judge.job_status import ended_by
from watcher.judge.rule import Findings, rule, setting
from watcher.model.log import Failure
from watcher.model.run import JobStatus
from watcher.model.runner import Obstacle, RunnerStatus
from watcher.model.severity import Severity
from watcher.model.verdict import Alert, Cleared, Traits

_STILL_SECONDS = 60
_HOLD = "hold"


@rule()
def alive(context: RuleContext) -> Findings:
    runner = context.snapshot.runner
    if runner and runner.failed_predecessor:
        predecessor = runner.failed_predecessor
        yield _death(ended_by(context.job, of_predecessor(predecessor)), events=(str(predecessor.id),))
    elif context.job_status.state in ("failed", "gone"):
        yield _death(context.job_status)
    else:
        yield from _crash_before_restart(context)
    if context.runs:
        from watcher.judge import run_alerts  # most jobs are one run

        yield from run_alerts.crashes(context)
    if runner and runner.live:
        yield from _with_its_runner(context, runner)


def _with_its_runner(context: RuleContext, runner: RunnerStatus) -> Findings:
    yield Cleared()
    yield _hold(runner.obstacle)
    if runner.failed_attempt:
        from watcher.judge.attempts import failed_attempts  # most jobs are started once

        yield from failed_attempts(context, runner, runner.failed_attempt)


def _death(status: JobStatus, events: tuple[str, ...] = ()) -> Alert:
    severity: Severity = "warning" if status.by_user else "critical"
    return Alert(severity, status.summary, status.cause, status.evidence, status.advice, events)


def _crash_before_restart(context: RuleContext) -> Findings:
    earlier, before = context.log.earlier, context.snapshot.past
    failure = earlier[0].log.failure if earlier else context.log.outlived
    if not failure or failure.cause.signal in ("SIGINT", "SIGTERM"):
        return
    was_running = before and before.members and not before.ending
    if was_running and not context.snapshot.same_run and not context.job.launched:
        crash = from_log(context.job, failure)
        summary = f"it was started again after a crash: {crash.summary}"
        advice = advise(context.job, context.snapshot, crash)
        yield Alert("warning", summary, crash.cause.id, crash.evidence, advice, events=("restart",))


def _hold(obstacle: Obstacle | None) -> Alert | Cleared:
    if not obstacle:
        return Cleared(subject=_HOLD)
    evidence = list(obstacle.evidence)
    return Alert(obstacle.severity, obstacle.summary, obstacle.cause, evidence, [obstacle.advice], subject=_HOLD)


@rule(setting(lambda job: job.patterns.failed), Traits(shows_processes=True))
def error(context: RuleContext) -> Findings:
    if context.history.kernel:
        from watcher.judge.unlogged import failed_cell  # most jobs are no notebook

        yield from failed_cell(context, context.history.kernel)
    failure = context.log.failure
    if failure and _is_still_after_an_error(context) and _has_moved_on(context):
        yield from _crash_before_a_pause(context, failure)
    elif failure and is_stuck_on_error(context):
        diagnosis = from_log(context.job, failure)
        since = "the process hangs on" if context.snapshot.live else "nothing since"
        advice = advise(context.job, context.snapshot, diagnosis)
        advice = [*advice, "what is left of it will wait for ever: end it, then start again"]
        summary = f"{diagnosis.summary}{context.where()}, and {since}"
        yield Alert("critical", summary, diagnosis.cause.id, diagnosis.evidence, advice, subject=context.turn)
    elif not failure and context.advanced:
        yield Cleared(subject=context.turn)


def _crash_before_a_pause(context: RuleContext, failure: Failure) -> Findings:
    """The next run may be long in coming. A crash that repeats the one before is left to be counted."""
    crash = from_log(context.job, failure)
    if any(run.is_own and run.status.cause == crash.cause.id for run in context.runs[-2:-1]):
        return
    summary = f"{crash.summary}{context.where()}; the job goes on"
    advice = advise(context.job, context.snapshot, crash)
    yield Alert("warning", summary, crash.cause.id, crash.evidence, advice, subject=context.turn)


def is_stuck_on_error(context: RuleContext) -> bool:
    return _is_still_after_an_error(context) and not _has_moved_on(context)


def _has_moved_on(context: RuleContext) -> bool:
    from watcher.judge.wrappers import has_moved_on  # a healthy check does not load it

    return has_moved_on(context.log, context.snapshot.process, _last_write(context))


def _last_write(context: RuleContext) -> float:
    return context.history.written_at or context.log.modified


def _is_still_after_an_error(context: RuleContext) -> bool:
    failure = context.log.failure
    if not failure or not context.running:
        return False
    return _has_stopped_it(context, failure) and context.snapshot.now - _last_write(context) >= _STILL_SECONDS


def _has_stopped_it(context: RuleContext, failure: Failure) -> bool:
    if held_back.output_of(context):  # the steps since an error that was caught may not have been passed on
        return failure.certain and "log" not in context.snapshot.blind
    unhandled = failure.last_word and not failure.handled and (failure.traceback or failure.cause.id == "gpu_oom")
    return failure.certain or unhandled
