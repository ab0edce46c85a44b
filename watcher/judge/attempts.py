"""A job that its runner starts again after a failure: once, or in a crash loop. Pure."""

from watcher.judge import job_status
from watcher.judge.context import RuleContext
from watcher.judge.rule import Findings
from watcher.model.run import JobStatus, RunState
from watcher.model.runner import RunnerStatus
from watcher.model.series import Numbers
from watcher.model.snapshot import Snapshot
from watcher.model.verdict import Alert, Cleared

_LOOP = "crash loop"
_AGAIN = "its restart policy repeats the training, which may overwrite the result: restart it only on failure"
_RESTARTS_OF_A_LOOP = 3
_STEADY_SECONDS = 600  # Kubernetes forgets a container's crashes once it has run for so long
_LONG_ATTEMPT_SECONDS = 3600
_NOT_ITS_FAULT = ("preempted", "evicted", "node_failure")


def failed_attempts(context: RuleContext, runner: RunnerStatus, attempt: RunnerStatus) -> Findings:
    """For the rule `alive`. A failure is a passing event, and a loop lasts until an attempt runs steadily."""
    is_steady = _is_steady(context, runner, attempt)
    if is_steady:
        yield Cleared(subject=_LOOP)
        if not _is_news(context, attempt):
            return
    death = _death_of(context, attempt)
    if death.state == "finished":
        summary, events = f"it {death.summary}, and is started again", ("repeated",)
        yield Alert("warning", summary, advice=[_AGAIN], events=events)
        return
    if attempt.reason:  # only a part of the job has failed, and that is not started again
        summary = f"{death.summary}; {attempt.reason}"
        yield Alert("warning", summary, death.cause, death.evidence, death.advice, (str(attempt.id),))
        return
    if _fails_often(runner, attempt) and not is_steady:
        summary = f"it is in a crash loop (restart {runner.restarts:,}): {death.summary}"
        yield Alert("critical", summary, death.cause, death.evidence, death.advice, subject=_LOOP)
        return
    what_next = "it waits to start again" if runner.phase == "pending" else "it has been started again"
    summary = f"{death.summary}; {what_next}"
    yield Alert("warning", summary, death.cause, death.evidence, _beyond_resuming(death), (str(attempt.id),))


def _is_steady(context: RuleContext, runner: RunnerStatus, attempt: RunnerStatus) -> bool:
    """In a loop, it must also have outlasted the attempt before."""
    needed = max(_STEADY_SECONDS, 2 * _lasted(attempt) if _fails_often(runner, attempt) else 0)
    return runner.phase != "pending" and context.snapshot.now - (runner.started or 0) >= needed


def _fails_often(runner: RunnerStatus, attempt: RunnerStatus) -> bool:
    has_failed_before = runner.backs_off or runner.restarts >= _RESTARTS_OF_A_LOOP
    return has_failed_before and attempt.cause not in _NOT_ITS_FAULT and _lasted(attempt) < _LONG_ATTEMPT_SECONDS


def _lasted(attempt: RunnerStatus) -> float:
    return attempt.ended - attempt.started if attempt.started and attempt.ended else 0


def _is_news(context: RuleContext, attempt: RunnerStatus) -> bool:
    """An old failure is none at a first look."""
    past = context.snapshot.past
    return bool(past and past.runner_id == context.history.runner_id and past.failed_attempt != attempt.id)


def _death_of(context: RuleContext, attempt: RunnerStatus) -> JobStatus:
    """The attempt is judged as a job that has ended."""
    log = context.snapshot.log_of_attempt
    snapshot = Snapshot(
        context.snapshot.now,
        runner=attempt,
        is_local=False,
        log=log,
        numbers=log.numbers if log else Numbers(),
        checkpoints=context.snapshot.checkpoints,
        exit_code=attempt.exit_code,
    )
    return job_status.decide(context.job, snapshot, RunState())


def _beyond_resuming(death: JobStatus) -> list[str]:
    advice = [piece for piece in death.advice if "resume from" not in piece]
    return [*advice, "see that it resumes from a checkpoint, and does not begin anew"]
