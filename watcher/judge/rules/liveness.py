"""Has the job died, with or without its process?"""

from watcher.judge.context import RuleContext
from watcher.judge.diagnosis import advise, broken_link
from watcher.judge.rule import Findings, rule, setting
from watcher.model.run import JobStatus
from watcher.model.severity import Severity
from watcher.model.verdict import Alert, Cleared

_STILL_SECONDS = 60
_HOLD = "hold"


@rule()
def alive(context: RuleContext) -> Findings:
    allocation = context.snapshot.allocation
    if allocation and allocation.broken_link:
        yield _death(broken_link(allocation.broken_link), events=(allocation.broken_link.id,))
    elif context.job_status.state in ("failed", "gone"):
        yield _death(context.job_status)
    else:
        yield from _crash_before_restart(context)
    if context.snapshot.live:
        yield Cleared()
    yield from _hold(context)


def _death(job_status: JobStatus, events: tuple[str, ...] = ()) -> Alert:
    severity: Severity = "warning" if job_status.by_user else "critical"
    return Alert(severity, job_status.summary, job_status.cause, job_status.evidence, job_status.advice, events)


def _crash_before_restart(context: RuleContext) -> Findings:
    crash, before = context.log.outlived, context.snapshot.past
    if not crash or crash.signal in ("SIGINT", "SIGTERM"):
        return
    was_running = before and before.members and not before.ending
    if was_running and not context.snapshot.continues_run:
        summary = f"it was started again after a crash: {crash.summary}"
        yield Alert("warning", summary, crash.cause, crash.evidence, crash.advice, events=("restart",))


def _hold(context: RuleContext) -> Findings:
    allocation = context.snapshot.allocation
    if allocation and allocation.held_after_failure:
        advice = [f"find out why, then run `scontrol release {allocation.id}`"]
        evidence = [f"Slurm: job {allocation.id} is {allocation.state} ({allocation.reason})"]
        summary = "Slurm holds it, and it will not start by itself"
        yield Alert("critical", summary, evidence=evidence, advice=advice, subject=_HOLD)
    elif allocation and context.snapshot.live:
        yield Cleared(subject=_HOLD)


@rule(setting(lambda job: job.patterns.failed))
def error(context: RuleContext) -> Findings:
    failure = context.log.failure
    if failure and is_stuck_on_error(context):
        since = "the process hangs on" if context.snapshot.live else "nothing since"
        advice = advise(context.job, context.snapshot, failure)
        advice = [*advice, "what is left of it will wait for ever: end it, then start again"]
        summary = f"{failure.summary}{context.where()}, and {since}"
        yield Alert("critical", summary, failure.cause, failure.evidence, advice)
    elif not failure and context.advanced:
        yield Cleared()


def is_stuck_on_error(context: RuleContext) -> bool:
    failure = context.log.failure
    if not failure or not context.running:
        return False
    unhandled = failure.last_word and not failure.handled and (failure.traceback or failure.cause == "gpu_oom")
    last_write = min(context.log.modified, context.history.written_at or context.log.modified)
    return (failure.certain or unhandled) and context.snapshot.now - last_write >= _STILL_SECONDS
