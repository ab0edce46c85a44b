"""Why a job failed, from its log, its exit status, the scheduler and the cgroup; and what to try."""

import math
import signal

from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model.allocation import Allocation
from watcher.model.log import Failure, Log
from watcher.model.run import JobStatus, RunState
from watcher.model.snapshot import Snapshot
from watcher.observe.logs.errors.matching import Cause, Depth, by_id
from watcher.support import units
from watcher.support.redact import shorten

_BY_STATUS = {
    124: by_id("time_limit"),  # from timeout(1)
    127: by_id("file_not_found"),
    128 + signal.SIGHUP: by_id("interrupted", "SIGHUP"),
    128 + signal.SIGINT: by_id("interrupted", "SIGINT"),
    128 + signal.SIGILL: by_id("segfault", "SIGSEGV"),
    128 + signal.SIGABRT: by_id("segfault", "SIGABRT"),
    128 + signal.SIGBUS: by_id("segfault", "SIGSEGV"),
    128 + signal.SIGKILL: by_id("killed"),
    128 + signal.SIGSEGV: by_id("segfault", "SIGSEGV"),
    128 + signal.SIGPIPE: by_id("broken_pipe"),
    128 + signal.SIGTERM: by_id("interrupted", "SIGTERM"),
}
_BY_SLURM_STATE = {
    "TIMEOUT": by_id("time_limit"),
    "DEADLINE": by_id("time_limit"),
    "OUT_OF_MEMORY": by_id("host_oom"),
    "NODE_FAIL": by_id("node_failure"),
    "BOOT_FAIL": by_id("node_failure"),
    "PREEMPTED": by_id("preempted"),
    "CANCELLED": by_id("cancelled"),
}


def diagnose(snapshot: Snapshot, history: RunState, ended_well: bool) -> Failure | None:
    """A crash in the log comes first. What is known from outside explains a signal, or fills a gap."""
    logged, allocation = snapshot.log.failure if snapshot.log else None, snapshot.allocation
    crashed = logged and logged.certain and logged.depth == Depth.ROOT and not logged.signal
    if not crashed and _was_oom_killed(snapshot, history, logged, ended_well):
        return _from_cause(by_id("host_oom"), "the job's cgroup counted a kill by the OOM killer")
    if (
        allocation
        and (notified := _BY_SLURM_STATE.get(allocation.state))
        and (not crashed or notified.id == "host_oom")
    ):
        return _from_cause(notified, f"Slurm: job {allocation.id} is {allocation.state}")
    if snapshot.exit_code:
        return _from_status(snapshot.exit_code, snapshot.log or Log())
    if allocation and allocation.state == "FAILED":
        return (
            replace(logged, certain=True) if logged else _from_cause(by_id("exception"), "Slurm: FAILED", "it failed")
        )
    return logged


def _was_oom_killed(snapshot: Snapshot, history: RunState, logged: Failure | None, ended_well: bool) -> bool:
    before, now = history.oom, snapshot.ram.oom if snapshot.ram else None
    killed = snapshot.exit_code == 128 + signal.SIGKILL or (logged and logged.cause == "killed")
    unexplained = snapshot.exit_code is None and not ended_well and not (logged and logged.certain)
    return bool(before and now and now.kills > before.kills and (killed or unexplained))


def _from_status(code: int, log: Log) -> Failure:
    logged, words = log.failure, f"it exited with status {code}"
    if cause := _BY_STATUS.get(code):
        says_more = logged and logged.depth != Depth.WRAPPER and (logged.certain or logged.last_word)
        return replace(logged, certain=True) if logged and says_more else _from_cause(cause, words, words)
    if logged := logged or log.outlived:  # the steps that followed it had been buffered
        return replace(logged, certain=True)
    return Failure("exception", words, [], ["the log names no error: read its last lines"], certain=True)


def _from_cause(cause: Cause, evidence: str, summary: str = "") -> Failure:
    return Failure(cause.id, cause.summary or summary, [evidence], list(cause.advice), True, signal=cause.signal)


def advise(job: Job, snapshot: Snapshot, failure: Failure) -> list[str]:
    """The cause's advice, with what this snapshot adds to it."""
    if failure.cause == "gpu_oom" and snapshot.driver:
        others = [
            f"GPU {gpu.index} is also held by PID {user.pid}"
            + (f" ({user.user}: {shorten(user.command, 60, job.secrets)})" if user.command else "")
            + (f", with {units.size(user.used_bytes)}" if user.used_bytes else "")
            for gpu in snapshot.gpus or snapshot.driver.gpus
            for user in gpu.occupants or []
            if user.pid not in snapshot.pids and not user.graphics and (user.exists or not snapshot.live)
        ]
        return [*failure.advice, *others[:3]]
    if failure.cause == "time_limit" and (needed := _time_needed(job, snapshot)):
        return [ask_for_time(needed), *failure.advice]
    return failure.advice


def _time_needed(job: Job, snapshot: Snapshot) -> float | None:
    log, allocation = snapshot.log or Log(), snapshot.allocation
    limit = (allocation.limit if allocation else None) or job.deadline
    spent, fraction = log.pacing.elapsed or limit, log.progress.fraction
    if spent and log.progress.eta_seconds:
        return spent + log.progress.eta_seconds
    return spent / fraction if spent and fraction else None


def ask_for_time(needed: float) -> str:
    minutes = math.ceil(needed * 1.25 / 60)
    return (
        f"at its pace the run needs {units.duration(needed)}: ask for {units.duration(minutes * 60)}, which is 25% more"
    )


def broken_link(link: Allocation) -> JobStatus:
    cause = _BY_SLURM_STATE.get(link.state) or _BY_STATUS.get(link.exit_code or 0) or by_id("exception")
    how = cause.summary or f"it exited with status {link.exit_code}"
    advice = [f"read {link.logs[0]}" if link.logs else "read that job's log", "the next link may fail in the same way"]
    summary = f"job {link.id} of the chain ended badly: {how}"
    return JobStatus("failed", summary, cause.id, [f"Slurm: {link.state}"], advice, by_user=cause.id == "cancelled")
