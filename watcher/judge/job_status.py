"""The job's state, and how it ended."""

from watcher.jobfile.schema import Job
from watcher.judge.context import where
from watcher.judge.diagnosis import advise, diagnose
from watcher.model.log import Failure, Log
from watcher.model.run import Ending, Past
from watcher.model.snapshot import Snapshot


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
    if "allocation" in seen.blind:
        return Ending("unknown", "its state is not known")
    if "process" in seen.blind and seen.exit_code is None:
        crashed = log.failure and log.failure.certain
        return (
            _failed(job, seen, log.failure) if log.failure and crashed else Ending("unknown", "its state is not known")
        )
    if allocation and allocation.state == "FORGOTTEN" and not seen.log:
        return Ending("unknown", "Slurm does not know the job")
    over = seen.live is False or seen.exit_code is not None
    good = _good_end(seen)
    failure = diagnose(seen, history, bool(good))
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
