"""The one place that decides whether a job has ended, and how."""

from watcher.jobfile.schema import Job
from watcher.judge.advice import advise, recent_error
from watcher.judge.context import where
from watcher.judge.diagnosis import Diagnosis, diagnose, from_log, from_tracker
from watcher.judge.failure_place import where_it_failed
from watcher.model.log import Failure, Log
from watcher.model.run import JobStatus, RunState
from watcher.model.runner import NO_CAUSE, RunnerStatus
from watcher.model.snapshot import Snapshot
from watcher.model.tracker import RecordedEnd

_NO_TRACE = "a kill by the kernel (out of memory), a reboot or a closed terminal leaves no trace: see `dmesg -T`"
_RECORD_IT = "`watcher launch`, or an `exit_file`, records how a job ends"


def decide(job: Job, snapshot: Snapshot, history: RunState) -> JobStatus:
    runner = snapshot.runner
    if runner and (status := _before_the_start(runner)):
        return status
    if snapshot.live:
        return _running(snapshot)
    if runner and runner.forgotten:
        return history.ending or _when_forgotten(job, snapshot, history)
    status = _from_evidence(job, snapshot, history) if runner else _without_runner(job, snapshot, history)
    if history.ending and status.state not in ("finished", "failed"):
        return history.ending  # a log that has been deleted or rotated does not undo an end that was seen
    return status


def ended_by(job: Job, diagnosis: Diagnosis) -> JobStatus:
    cause = diagnosis.cause
    by_user = cause.id == "cancelled" or cause.signal == "SIGINT" or (job.launched and cause.signal == "SIGTERM")
    return JobStatus("failed", diagnosis.summary, cause.id, diagnosis.evidence, diagnosis.advice, by_user)


def failed_on(job: Job, snapshot: Snapshot, failure: Failure) -> JobStatus:
    return _failed(job, snapshot, from_log(job, failure))


def _before_the_start(runner: RunnerStatus) -> JobStatus | None:
    if runner.phase == "pending":
        return JobStatus("pending", f"pending ({runner.reason})" if runner.reason else "pending")
    if (obstacle := runner.obstacle) and runner.phase == "ended":
        cause = obstacle.cause or "cancelled"
        return JobStatus("failed", obstacle.summary, cause, list(obstacle.evidence), [obstacle.advice])
    return None


def _running(snapshot: Snapshot) -> JobStatus:
    return JobStatus("running", f"running{where(snapshot.numbers)}")


def _unknown() -> JobStatus:
    return JobStatus("unknown", "its state is not known")


def _when_forgotten(job: Job, snapshot: Snapshot, history: RunState) -> JobStatus:
    if _has_output(snapshot):
        return _from_evidence(job, snapshot, history)
    return JobStatus("unknown", f"{snapshot.runner_name} does not know the job")


def _without_runner(job: Job, snapshot: Snapshot, history: RunState) -> JobStatus:
    """The runner could not be asked. A scheduler may yet restart the job, but a process stays dead."""
    if not snapshot.is_local:
        return _unknown()
    if snapshot.exit_code is not None:
        return _from_evidence(job, snapshot, history)
    failure = snapshot.log.failure if snapshot.log else None
    return failed_on(job, snapshot, failure) if failure and failure.certain else _unknown()


def _from_evidence(job: Job, snapshot: Snapshot, history: RunState) -> JobStatus:
    is_over = snapshot.live is False or snapshot.exit_code is not None
    good_end = _good_end(snapshot)
    diagnosis = diagnose(job, snapshot, history, bool(good_end))
    if diagnosis and (diagnosis.certain or (is_over and _outweighs(snapshot, good_end))):
        return _failed(job, snapshot, diagnosis)
    if recorded := _recorded_failure(job, snapshot):
        return _failed(job, snapshot, recorded)
    if good_end:
        return JobStatus("finished", f"finished{where(snapshot.numbers)}", evidence=[good_end])
    if is_over:
        return _gone(job, snapshot)
    return _running(snapshot) if _has_output(snapshot) else _unknown()


def _recorded_failure(job: Job, snapshot: Snapshot) -> Diagnosis | None:
    end = _recorded_end(snapshot)
    return from_tracker(job, end, snapshot.log or Log()) if end and end.failed else None


def _has_output(snapshot: Snapshot) -> bool:
    return bool(snapshot.log or snapshot.tracker)


def _recorded_end(snapshot: Snapshot) -> RecordedEnd | None:
    """The job's own exit status says more. A mere hint does not explain why a process has gone."""
    end = snapshot.tracker.end if snapshot.tracker else None
    if not end or snapshot.exit_code is not None or (end.hint and snapshot.live is False):
        return None
    return end


def _good_end(snapshot: Snapshot) -> str | None:
    """The evidence of one."""
    if snapshot.exit_code == 0:
        return "exit status 0"
    if snapshot.log and snapshot.log.finish:
        return snapshot.log.finish.line
    if snapshot.numbers.pacing.complete:
        return "the last step was reached"
    recorded = _recorded_end(snapshot)
    return recorded.evidence if recorded and not recorded.failed else None


def _outweighs(snapshot: Snapshot, good_end: str | None) -> bool:
    """Does an error that the job might have caught count for more than the sign of a good end?"""
    log = snapshot.log or Log()
    if not good_end or not log.failure:
        return True
    is_complete = snapshot.numbers.pacing.complete
    if snapshot.exit_code == 0 or (is_complete and log.finish and log.finish.offset > log.failure.offset):
        return False
    return log.failure.traceback or (not is_complete and _only_a_wrapper_follows(log, log.failure))


def _only_a_wrapper_follows(log: Log, failure: Failure) -> bool:
    """A wrapper says "done" whatever happened."""
    return bool(log.finish and log.finish.hint and failure.last_word)


def _failed(job: Job, snapshot: Snapshot, diagnosis: Diagnosis) -> JobStatus:
    status = ended_by(job, diagnosis)
    status.summary += where_it_failed(snapshot.log, snapshot.numbers)
    status.advice = advise(job, snapshot, diagnosis)
    return status


def _gone(job: Job, snapshot: Snapshot) -> JobStatus:
    status = JobStatus("gone", f"it is over{where(snapshot.numbers)}, and nothing says how", advice=[_NO_TRACE])
    if not job.launched:
        status.advice.append(_RECORD_IT)
    if snapshot.log and snapshot.log.outlived:
        line = from_log(job, snapshot.log.outlived).evidence[0]
        status.evidence = [f"more steps followed this, unless they were buffered: {line}"]
    status.evidence = status.evidence or recent_error(job, snapshot)
    if snapshot.tracker and snapshot.tracker.end:
        status.evidence.append(f"{snapshot.tracker.end.evidence}, which it may do after a crash too")
    from watcher.judge.unlogged import reword_gone  # a healthy check does not load it

    reword_gone(status, snapshot)
    if snapshot.runner and NO_CAUSE in snapshot.runner.advice:
        status.advice = snapshot.runner.advice[NO_CAUSE]
    return status
