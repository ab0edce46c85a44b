"""Is the job alive, moving, in time, and did it save its work?"""

from collections.abc import Iterator
from datetime import datetime

from watcher import units
from watcher.model.severity import Severity
from watcher.rules.case import Case
from watcher.rules.diagnosis import advise, ask_for_time, broken_link
from watcher.verdict import Alert

_STILL = 60
_PREPARATION = 3600
_LONGEST_UNTIMED = 30 * 86400
_FIRST_STEP = [
    "output may be buffered: run with `python -u`",
    "it may still be downloading, tokenising or compiling: `py-spy dump --pid PID` shows where it is",
    "data-loader workers may be stuck: try num_workers=0",
]


def alive(case: Case) -> Iterator[Alert]:
    link = case.seen.allocation.broken_link if case.seen.allocation else None
    ending = broken_link(link) if link else case.ending
    if ending.state in ("failed", "gone"):
        severity: Severity = "warning" if ending.by_user else "critical"
        yield Alert("alive", severity, ending.summary, ending.cause, ending.evidence, ending.advice, bool(link))
    elif (crash := case.log.outlived) and _was_replaced(case) and crash.signal not in ("SIGINT", "SIGTERM"):
        summary = f"it was started again after a crash: {crash.summary}"
        yield Alert("alive", "warning", summary, crash.cause, crash.evidence, crash.advice, passed=True)


def _was_replaced(case: Case) -> bool:
    """Has a new run begun, while the one before it was running at the last tick?"""
    past = case.seen.past
    return bool(past and past.members and not past.ending and not case.seen.continues_run)


def error(case: Case) -> Iterator[Alert]:
    if _is_stuck_on_error(case) and (failure := case.log.failure):
        summary = (
            f"{failure.summary}{case.where()}, and {'the process hangs on' if case.seen.live else 'nothing since'}"
        )
        advice = [
            *advise(case.job, case.seen, failure),
            "what is left of it will wait for ever: end it, then start again",
        ]
        yield Alert("error", "critical", summary, failure.cause, failure.evidence, advice)


def _is_stuck_on_error(case: Case) -> bool:
    failure = case.log.failure
    fatal = failure and (
        failure.certain
        or (failure.last_word and not failure.handled and (failure.traceback or failure.cause == "gpu_oom"))
    )
    return bool(case.running and fatal and case.seen.now - case.log.modified >= _STILL)


def stall(case: Case) -> Iterator[Alert]:
    thresholds, seen, pacing = case.job.thresholds, case.seen, case.log.pacing
    if not case.running or (_is_stuck_on_error(case) and "error" not in case.job.mute):
        return
    stopped = [member for member in seen.process.members if member.stopped] if seen.process else []
    if stopped and thresholds.stall:
        pid = stopped[0].identity.pid
        yield Alert(
            "stall", "critical", f"process {pid} is stopped{case.where()}", advice=[f"`kill -CONT {pid}` lets it go on"]
        )
    elif not seen.log or (seen.allocation and seen.allocation.state != "RUNNING"):
        return
    elif pacing.began and thresholds.stall:
        quiet = seen.now - case.moved_at
        if quiet > max(thresholds.stall, 5 * _line_gap(case)):
            advice = [
                "`py-spy dump --pid PID` on each rank shows where it waits; full GPU load does not rule out a hang",
                "if it only logs rarely, raise `thresholds.stall`",
            ]
            summary = f"no progress for {units.duration(quiet)}{case.where()}"
            yield Alert("stall", "critical", summary, evidence=case.log.tail[-1:], advice=advice)
    elif not pacing.began and thresholds.startup:
        moved = case.moved_at
        waited = seen.now - (moved if pacing.preparing or pacing.at_zero else min(moved, seen.started or moved))
        if waited > thresholds.startup:
            what = "the first step has not ended" if pacing.at_zero else "no progress can be read"
            severity: Severity = "critical" if pacing.at_zero else "warning"
            yield Alert(
                "stall", severity, f"{what} after {units.duration(waited)}", None, case.log.tail[-1:], _FIRST_STEP
            )


def _line_gap(case: Case) -> float:
    """The usual time between two progress lines. A log with no clock is timed by the age of its process."""
    pacing, started = case.log.pacing, case.seen.started
    if pacing.line_gap or not started:
        return pacing.line_gap or 0
    return max(0, case.moved_at - started) / (pacing.lines or 1)


def deadline(case: Case) -> Iterator[Alert]:
    seen, allocation = case.seen, case.seen.allocation
    limit = case.job.deadline or (allocation.limit if allocation else None)
    spent = seen.now - seen.started if seen.started else case.log.pacing.elapsed
    left = time_left(case)
    early = (case.log.progress.fraction or 1) < 0.01 and (case.log.progress.step or 0) < 20  # warming up
    if (
        not (case.running and limit and spent is not None and left)
        or early
        or (allocation and allocation.has_successor)
    ):
        return
    if case.above(spent + left, limit):
        summary = f"it needs {units.duration(left)} more, and has {units.duration(limit - spent)} left"
        advice = ["make sure that it saves a checkpoint before the limit", ask_for_time(spent + left)]
        yield Alert("deadline", "warning", summary, advice=advice)


def time_left(case: Case) -> float | None:
    """By the log's own clock or, where it has none, by the age of the process."""
    progress, started = case.log.progress, case.seen.started
    if progress.eta_seconds is not None or not started or not progress.fraction:
        return progress.eta_seconds
    made, took = progress.fraction - case.log.pacing.fraction_at_start, case.log.modified - started
    return took * (1 - progress.fraction) / made if made >= 0.02 and took >= 1 else None


def _run_began(case: Case) -> float:
    """Where it is not known, a guess on the early side: a file of this run's must not look old."""
    seen, elapsed = case.seen, case.log.pacing.elapsed
    if case.job.slurm_name and seen.allocation and seen.allocation.submitted:
        return seen.allocation.submitted  # an earlier link may have saved it
    if seen.started:
        return seen.started
    named = (seen.process and seen.process.written) or case.job.written
    first_step = (case.log.modified or seen.now) - (elapsed or 0)
    # A job file may serve many runs, and then says nothing of when this one began.
    earliest = first_step - (_PREPARATION if elapsed is not None else _LONGEST_UNTIMED)
    return max(min(named, first_step) - 60, earliest if not case.job.pid_file else 0)


def expect(case: Case) -> Iterator[Alert]:
    if case.ending.state != "finished":
        return
    began = _run_began(case)
    for artifact in case.seen.artifacts:
        if artifact.unread or (artifact.modified is not None and artifact.modified >= began - 2):
            continue
        on_hub = artifact.name.startswith("hf://")
        name = artifact.name if on_hub else artifact.name.removeprefix(f"{case.job.path.parent}/")
        advice = ["check that the script saves there"]
        if on_hub:
            advice = [
                "Trainer ignores a failed upload: rescue the local output before the machine goes",
                "set push_to_hub=True and hub_model_id, and use a write token",
            ]
        if artifact.modified is None:
            yield Alert("expect", "critical", f"it finished, but {name} is missing", advice=advice)
        else:
            evidence = [f"last written {datetime.fromtimestamp(artifact.modified):%Y-%m-%d %H:%M}"]
            yield Alert("expect", "critical", f"it finished, but {name} is older than the run", None, evidence, advice)
