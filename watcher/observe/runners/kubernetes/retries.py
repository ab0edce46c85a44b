"""Which failures are followed by another try. Pure."""

from msgspec.structs import replace

from watcher.observe.runners.kubernetes.objects import KubeJob
from watcher.observe.runners.kubernetes.pods import stops
from watcher.observe.runners.kubernetes.pods.parts import JobPart, PodExit
from watcher.observe.runners.kubernetes.workload import Workload

_FIRST_BACK_OFF_SECONDS = 10  # a Job doubles it with each failure
_LONGEST_BACK_OFF_SECONDS = 600
_LONGEST_AFTERMATH_SECONDS = 2400  # the others wait for a dead rank for up to half an hour


def is_retried(part: JobPart, workload: Workload) -> bool:
    if part.restarts_in_place or _is_replaced(part, workload):
        return True
    if part.is_held_open:  # no controller notices
        return False
    if job := workload.job_of(part):
        return job.goes_on or bool(job.completion)
    if part.job_uid:
        return _awaits_unread_job(part, workload)
    return _is_put_back_by_an_operator(part, workload)


def awaits_unread_job(workload: Workload) -> bool:
    return any(_awaits_unread_job(part, workload) for part in workload.parts)


def latest_setback(workload: Workload) -> list[PodExit]:
    """For a live job: the last failure, and those that led up to it."""
    setbacks = (_setback(part, workload.job_of(part)) for part in workload.parts)
    exits = [as_an_eviction(end) for end in setbacks if end]
    if not exits:
        return []
    last = max(exits, key=lambda end: end.at)
    since = max(last.attempt.started or last.at, last.at - _LONGEST_AFTERMATH_SECONDS)
    return [last, *(end for end in exits if end.at > since and end is not last)]


def as_an_eviction(end: PodExit) -> PodExit:
    """Whoever means to stop a Job deletes the Job, and not its pod."""
    return replace(end, cause="evicted", advice=stops.DRAIN_ADVICE) if end.is_deletion else end


def restarts(workload: Workload) -> int:
    """Pods that fail together count once."""
    count, last_end = 0, 0.0
    for part in workload.parts:
        end = None if part.restarts_in_place else _setback(part, workload.job_of(part))
        if part.failure and end and part.created >= last_end and is_retried(part, workload):
            count, last_end = count + 1, max(end.at, part.created + 1)
    in_place = max((part.attempt.number for part in workload.parts), default=0)
    return max([count, *map(_counted_by, workload.jobs.values())]) + in_place


def _counted_by(job: KubeJob) -> int:
    return job.status.failed // max(job.spec.parallelism, 1) - bool(job.failure)


def _setback(part: JobPart, job: KubeJob | None) -> PodExit | None:
    """A Job deletes its pods when it is suspended, and counts no failure then."""
    if not (job and part.was_deleted and part.exit):
        return part.failure or part.earlier
    return (part.failure or stops.deleted(part.attempt, part.exit.at)) if job.has_counted_a_failure else None


def _is_replaced(part: JobPart, workload: Workload) -> bool:
    place = part.family, part.role, part.index
    later = [other for other in workload.parts if part.ended_before(other.created)]
    return any((other.family, other.role, other.index) == place for other in later)


def _is_put_back_by_an_operator(part: JobPart, workload: Workload) -> bool:
    is_deleted = part.is_gone or bool(workload.pods[part.attempt.uid].metadata.deletion_timestamp)
    return bool(part.owner.uid) and is_deleted and any(other.is_live for other in workload.parts)


def _awaits_unread_job(part: JobPart, workload: Workload) -> bool:
    """Where the Job cannot be read, time tells whether it makes another pod."""
    if part.job_uid not in workload.unread_jobs or not part.exit:
        return False
    failures = sum(bool(other.failure) for other in workload.parts)
    longest: int = min(_FIRST_BACK_OFF_SECONDS * 2 ** (failures + 1), _LONGEST_BACK_OFF_SECONDS)
    return workload.now - part.exit.at < longest
