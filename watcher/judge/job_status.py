"""The job's state, and how it ended."""

from watcher.jobfile.schema import Job
from watcher.judge.context import where
from watcher.judge.diagnosis import advise, diagnose
from watcher.model.log import Failure, Log
from watcher.model.run import JobStatus, RunState
from watcher.model.snapshot import Snapshot


def decide(job: Job, snapshot: Snapshot, history: RunState) -> JobStatus:
    allocation = snapshot.allocation
    if allocation and allocation.doomed:
        advice = ["a job that it depends on has failed: cancel it, and submit it again"]
        return JobStatus("failed", "it can never start (DependencyNeverSatisfied)", "cancelled", advice=advice)
    if allocation and allocation.waiting:
        return JobStatus("pending", "pending" + (f" ({allocation.reason})" if allocation.reason else ""))
    if snapshot.live:
        return JobStatus("running", f"running{where(snapshot.log)}")
    ending = _from_evidence(job, snapshot, history)
    # A log that has been deleted, or a job that Slurm has forgotten, does not undo an end that was seen.
    known = history.ending
    forgotten = allocation and allocation.state == "FORGOTTEN"
    return known if known and (ending.state in ("gone", "unknown") or forgotten) else ending


def _from_evidence(job: Job, snapshot: Snapshot, history: RunState) -> JobStatus:
    log, allocation = snapshot.log or Log(), snapshot.allocation
    if "allocation" in snapshot.blind:
        return JobStatus("unknown", "its state is not known")
    if "process" in snapshot.blind and snapshot.exit_code is None:
        crashed = log.failure and log.failure.certain
        return (
            _failed(job, snapshot, log.failure)
            if log.failure and crashed
            else JobStatus("unknown", "its state is not known")
        )
    if allocation and allocation.state == "FORGOTTEN" and not snapshot.log:
        return JobStatus("unknown", "Slurm does not know the job")
    over = snapshot.live is False or snapshot.exit_code is not None
    good = _good_end(snapshot)
    failure = diagnose(snapshot, history, bool(good))
    if failure and (failure.certain or (over and _outweighs(failure, snapshot, good))):
        return _failed(job, snapshot, failure)
    if good:
        return JobStatus("finished", f"finished{where(log)}", evidence=[good])
    if not over:
        return (
            JobStatus("running", f"running{where(log)}")
            if snapshot.log
            else JobStatus("unknown", "its state is not known")
        )
    advice = [
        "a kill by the kernel (out of memory), a reboot or a closed terminal leaves no trace: see `dmesg -T`",
        "`watcher launch`, or an `exit_file`, records how a job ends",
    ]
    earlier = (
        [f"more steps followed this, unless they were buffered: {log.outlived.evidence[0]}"] if log.outlived else []
    )
    return JobStatus(
        "gone", f"it is over{where(log)}, and nothing says how", None, earlier, advice[: 1 if job.launched else 2]
    )


def _good_end(snapshot: Snapshot) -> str | None:
    if snapshot.exit_code == 0:
        return "exit status 0"
    if snapshot.log and snapshot.log.finish:
        return snapshot.log.finish.line
    return "the last step was reached" if snapshot.log and snapshot.log.pacing.complete else None


def _outweighs(failure: Failure, snapshot: Snapshot, good: str | None) -> bool:
    """For an error that the job might have caught. A wrapper says "done" whatever happened."""
    if not good:
        return True
    log = snapshot.log or Log()
    went_on = log.finish and log.finish.offset > failure.offset and log.pacing.complete
    only_hinted = log.finish and log.finish.hint and not log.pacing.complete and failure.last_word
    return bool(failure.traceback or only_hinted) and snapshot.exit_code != 0 and not went_on


def _failed(job: Job, snapshot: Snapshot, failure: Failure) -> JobStatus:
    by_user = (
        failure.cause == "cancelled" or failure.signal == "SIGINT" or (job.launched and failure.signal == "SIGTERM")
    )
    return JobStatus(
        "failed",
        failure.summary + where(snapshot.log),
        failure.cause,
        failure.evidence,
        advise(job, snapshot, failure),
        by_user,
    )
