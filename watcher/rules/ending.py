"""The job's state, and how it ended."""

import math
import signal

from msgspec.structs import replace

from watcher import units
from watcher.job import Job
from watcher.logs.causes import Cause, Depth, by_id
from watcher.rules.case import where
from watcher.snapshot import Allocation, Ending, Failure, Log, Past, Snapshot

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


def decide(job: Job, seen: Snapshot, history: Past) -> Ending:
    allocation = seen.allocation
    if allocation and allocation.doomed:
        advice = ["a job that it depends on has failed: cancel it, and submit it again"]
        return Ending("failed", "it can never start (DependencyNeverSatisfied)", "cancelled", advice=advice)
    if allocation and allocation.waiting:
        return Ending("pending", "pending" + (f" ({allocation.reason})" if allocation.reason else ""))
    if seen.live:
        return Ending("running", f"running{where(seen.log)}")
    ending = _from_evidence(job, seen, history)
    # A log that has been deleted, or a job that Slurm has forgotten, does not undo an end that was seen.
    known = history.ending
    forgotten = allocation and allocation.state == "FORGOTTEN"
    return known if known and (ending.state in ("gone", "unknown") or forgotten) else ending


def _from_evidence(job: Job, seen: Snapshot, history: Past) -> Ending:
    log, allocation = seen.log or Log(), seen.allocation
    if "allocation" in seen.blind or ("process" in seen.blind and seen.exit_code is None):
        return Ending("unknown", "its state is not known")
    if allocation and allocation.state == "FORGOTTEN" and not seen.log:
        return Ending("unknown", "Slurm does not know the job")
    over = seen.live is False or seen.exit_code is not None
    failure = _failure(seen, history)
    good = _good_end(seen)
    if failure and (failure.certain or (over and _outweighs(failure, seen, good))):
        return _failed(job, seen, failure)
    if good:
        return Ending("finished", f"finished{where(log)}", evidence=[good])
    if not over:
        return Ending("running", f"running{where(log)}") if seen.log else Ending("unknown", "its state is not known")
    advice = [
        "a kill by the kernel (out of memory), a reboot or a closed terminal leaves no trace: see `dmesg -T`",
        "`watcher launch`, or an `exit_file`, records how a job ends",
    ]
    earlier = (
        [f"more steps followed this, unless they were buffered: {log.outlived.evidence[0]}"] if log.outlived else []
    )
    return Ending(
        "gone", f"it is over{where(log)}, and nothing says how", None, earlier, advice[: 1 if job.launched else 2]
    )


def _good_end(seen: Snapshot) -> str | None:
    if seen.exit_code == 0:
        return "exit status 0"
    if seen.log and seen.log.finish:
        return seen.log.finish.line
    return "the last step was reached" if seen.log and seen.log.pacing.complete else None


def _outweighs(failure: Failure, seen: Snapshot, good: str | None) -> bool:
    """For an error that the job might have caught. A wrapper says "done" whatever happened."""
    if not good:
        return True
    log = seen.log or Log()
    went_on = log.finish and log.finish.offset > failure.offset and log.pacing.complete
    only_hinted = log.finish and log.finish.hint and not log.pacing.complete and failure.last_word
    return bool(failure.traceback or only_hinted) and seen.exit_code != 0 and not went_on


def _failure(seen: Snapshot, history: Past) -> Failure | None:
    """The log's own cause comes first. The scheduler, the cgroup and the exit status fill its gaps."""
    logged, allocation, code = seen.log.failure if seen.log else None, seen.allocation, seen.exit_code
    told = _BY_SLURM_STATE.get(allocation.state) if allocation else None
    if logged and logged.cause == "killed" and not code:
        code = 128 + signal.SIGKILL
    oom_before, oom_now = history.oom, seen.ram.oom if seen.ram else None
    explained = (logged and logged.certain and not logged.signal) or (code is None and _good_end(seen))
    if (
        oom_before
        and oom_now
        and oom_now.kills > oom_before.kills
        and code in (None, 128 + signal.SIGKILL)
        and not explained
    ):
        return _from_cause(by_id("host_oom"), "the job's cgroup counted a kill by the OOM killer")
    is_root = logged and logged.traceback and not logged.signal and logged.depth == Depth.ROOT
    if allocation and told and not (logged and is_root and logged.certain and told.id != "host_oom"):
        return _from_cause(told, f"Slurm: job {allocation.id} is {allocation.state}")
    if not seen.exit_code:
        bare = allocation and allocation.state == "FAILED"
        return logged or (_from_cause(by_id("exception"), "Slurm: FAILED", "it failed") if bare else None)
    by_status = _BY_STATUS.get(seen.exit_code)
    if (
        logged
        and (logged.certain or not by_status or logged.last_word)
        and not (logged.depth == Depth.WRAPPER and by_status)
    ):
        return replace(logged, certain=True)
    if seen.log and seen.log.outlived and not by_status:  # buffered steps were written after it
        return seen.log.outlived
    words = f"it exited with status {seen.exit_code}"
    if by_status:
        return _from_cause(by_status, words, words)
    return Failure("exception", words, [], ["the log names no error: read its last lines"], certain=True)


def _from_cause(cause: Cause, evidence: str, summary: str = "") -> Failure:
    return Failure(cause.id, cause.summary or summary, [evidence], list(cause.advice), True, signal=cause.signal)


def _failed(job: Job, seen: Snapshot, failure: Failure) -> Ending:
    by_user = (
        failure.cause == "cancelled" or failure.signal == "SIGINT" or (job.launched and failure.signal == "SIGTERM")
    )
    return Ending(
        "failed",
        failure.summary + where(seen.log),
        failure.cause,
        failure.evidence,
        advise(job, seen, failure),
        by_user,
    )


def advise(job: Job, seen: Snapshot, failure: Failure) -> list[str]:
    """The cause's advice, with what this snapshot adds to it."""
    if failure.cause == "gpu_oom" and seen.driver:
        others = [
            f"GPU {gpu.index} is also held by PID {user.pid}"
            + (f" ({user.user}: {user.command[:60]})" if user.command else "")
            + (f", with {units.size(user.used_bytes)}" if user.used_bytes else "")
            for gpu in seen.gpus or seen.driver.gpus
            for user in gpu.occupants or []
            if user.pid not in seen.pids and not user.graphics and (user.exists or not seen.live)
        ]
        return [*failure.advice, *others[:3]]
    if failure.cause == "time_limit" and (needed := _time_needed(job, seen)):
        return [ask_for_time(needed), *failure.advice]
    return failure.advice


def _time_needed(job: Job, seen: Snapshot) -> float | None:
    log, allocation = seen.log or Log(), seen.allocation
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


def broken_link(link: Allocation) -> Ending:
    cause = _BY_SLURM_STATE.get(link.state) or _BY_STATUS.get(link.exit_code or 0) or by_id("exception")
    how = cause.summary or f"it exited with status {link.exit_code}"
    advice = [f"read {link.logs[0]}" if link.logs else "read that job's log", "the next link may fail in the same way"]
    summary = f"job {link.id} of the chain ended badly: {how}"
    return Ending("failed", summary, cause.id, [f"Slurm: {link.state}"], advice, by_user=cause.id == "cancelled")
