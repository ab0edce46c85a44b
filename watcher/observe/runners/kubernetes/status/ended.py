"""The status of a job, or of an attempt, that is over."""

from watcher.model.runner import Obstacle, Output, RunnerStatus
from watcher.observe.runners.kubernetes.memory import Blame
from watcher.observe.runners.kubernetes.pods.parts import PodExit
from watcher.observe.runners.kubernetes.status.advice import new_status
from watcher.observe.runners.kubernetes.status.logs import PodLogs
from watcher.observe.runners.kubernetes.workload import Workload

_DELETED = "its pod was deleted with the end of its log"
_TO_KEEP = "a Job keeps a failed pod with restartPolicy: Never, until its ttlSecondsAfterFinished"


def ended_job(workload: Workload, logs: PodLogs, blame: Blame, reads: bool) -> RunnerStatus:
    """The numbers are the lead's, and the error is that of whichever pod failed first."""
    end, lead = blame.exit, workload.lead
    status = _ended(end, workload.id)
    is_on_a_dead_node = lead and end.cause == "node_failure" and lead.attempt.node == end.attempt.node
    logs.add_output(status, lead, reads=reads and not is_on_a_dead_node)
    if status.failed and not _is_log_of(end, status.output):
        status.last_words = _last_words(blame)
    status.output = status.output or _last_words(blame)
    status.started = workload.started or status.started
    status.notes = _notes(workload, end)
    return status


def failed_attempt(workload: Workload, blame: Blame) -> RunnerStatus:
    status = _ended(blame.exit, blame.exit.attempt.id)
    status.output = _last_words(blame)
    part = workload.part_of(blame.exit.attempt)
    if part and (job := workload.job_of(part)) and job.has_given_up(part.index):
        status.reason = f"index {part.index} is not tried again, and the others go on"
    return status


def _ended(end: PodExit, id: str) -> RunnerStatus:
    status = new_status("ended", id)
    status.started, status.ended = end.attempt.started, max(end.over_at or end.at, end.attempt.started or 0)
    status.exit_code, status.failed = end.code, end.code != 0
    status.cause, status.summary, status.evidence = end.cause, end.summary, end.evidence
    if end.cause and end.advice:
        status.advice[end.cause] = [end.advice]
    if end.never_started:
        status.obstacle = Obstacle(end.summary, end.advice, (end.evidence,), end.cause)
    return status


def _is_log_of(end: PodExit, output: Output | None) -> bool:
    return bool(output and output.name == end.attempt.id and output.text)


def _last_words(blame: Blame) -> Output:
    return Output(blame.exit.attempt.id, blame.words.encode(), blame.exit.at)


def _notes(workload: Workload, end: PodExit) -> list[str]:
    notes = []
    if end.code and not end.cause:  # the alert then quotes the log, which names no pod
        notes.append(end.evidence.removeprefix("Kubernetes: "))
    if _has_lost_its_log(workload, end):
        notes.append(_on_a_deleted_pod(workload, end))
    if held := [part.name for part in workload.parts if part.is_held_open]:
        notes.append(f"the trainer has ended, but another container keeps pod {held[0]} running")
    return notes


def _has_lost_its_log(workload: Workload, end: PodExit) -> bool:
    if lead := workload.lead:
        return lead.is_gone and bool(lead.attempt.started or not end.cause)
    return end.cause != "cancelled"


def _on_a_deleted_pod(workload: Workload, end: PodExit) -> str:
    part = workload.part_of(end.attempt)
    if part and part.attempt.number > end.attempt.number:
        return f"{_DELETED}, so this is the failure before its last start; {_TO_KEEP}"
    is_explained = end.cause or end.code is not None
    return _DELETED if is_explained else f"{_DELETED}; {_TO_KEEP}"
