"""Sums up a job's pods: is it over, and which exits may explain that? Pure."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from watcher.observe.runners.kubernetes import retries
from watcher.observe.runners.kubernetes.objects import Condition, KubeJob
from watcher.observe.runners.kubernetes.pods import roles, stops
from watcher.observe.runners.kubernetes.pods.parts import Attempt, JobPart, PodExit
from watcher.observe.runners.kubernetes.pods.quoting import evidence
from watcher.observe.runners.kubernetes.workload import Workload

_PREPARING_SECONDS = 600
_NO_ATTEMPT = Attempt("", "", "")


class Fate(Struct, frozen=True):
    state: Literal["live", "finished", "failed", "unknown"]
    exits: list[PodExit] = []  # of a job that has finished, one; of one that has failed, the suspects


def fate_of(workload: Workload) -> Fate:
    if not _is_only_prepared(workload) and (finish := _finish_of_lead(workload) or _finish_of_jobs(workload)):
        return Fate("finished", [finish])
    if suspects := _failure_of_a_job(workload) or _failure_of_a_pod(workload):
        return Fate("failed", suspects)
    if any(part.is_live for part in workload.parts) or _may_get_more_pods(workload):
        return Fate("live")
    return _fate_without_a_trace(workload)


def _fate_without_a_trace(workload: Workload) -> Fate:
    """A Job that was seen, but never with a pod, was suspended or waited for room."""
    if workload.parts or not workload.id:
        return Fate("unknown")
    words, summary = evidence("the Job", "Deleted"), "it was deleted before any pod of it was seen"
    return Fate("failed", [PodExit(_NO_ATTEMPT, workload.now, words, cause="cancelled", summary=summary)])


def _is_only_prepared(workload: Workload) -> bool:
    """A JobSet creates its trainers once its initializers have finished."""
    if not all("initializer" in part.role for part in workload.parts):
        return False
    return any(part.exit and workload.now - part.exit.at < _PREPARING_SECONDS for part in workload.parts)


def _may_get_more_pods(workload: Workload) -> bool:
    goes_on = any(job.goes_on for job in workload.jobs.values())
    return goes_on or retries.awaits_unread_job(workload) or _is_only_prepared(workload)


def _finish_of_lead(workload: Workload) -> PodExit | None:
    """A Job cannot tell while a sidecar runs on, and a master does not wait for its workers."""
    lead = workload.lead
    if not lead or not lead.success:
        return None
    is_master = roles.is_master(lead)
    if any(_spoils(part.failure, lead.success, is_master) for part in workload.last_wave if part.failure):
        return None
    return lead.success if is_master or _have_all_finished(workload) else None


def _spoils(failure: PodExit, finish: PodExit, by_master: bool) -> bool:
    if by_master:
        return failure.at < finish.at and not failure.is_deletion
    return failure.at < finish.at or not failure.is_deletion


def _have_all_finished(workload: Workload) -> bool:
    if any(part.is_live and not roles.is_assistant(part) for part in workload.parts):
        return False
    return all(_has_enough(job, workload) for job in workload.jobs.values()) and not retries.awaits_unread_job(workload)


def _has_enough(job: KubeJob, workload: Workload) -> bool:
    own = [part for part in workload.parts if part.job_uid == job.metadata.uid and part.success]
    uncounted = sum(part.is_held_open for part in own)
    return bool(job.completion) or max(len(own), job.status.succeeded + uncounted) >= (job.spec.completions or 1)


def _finish_of_jobs(workload: Workload) -> PodExit | None:
    if not all(workload.job_of(part) or _is_done_with(part) for part in workload.parts):
        return None
    ends = [_exit_of_job(workload, job, job.completion) for job in workload.jobs.values() if job.completion]
    if not ends or len(ends) < len(workload.jobs):
        return None
    return (workload.lead and workload.lead.success) or replace(ends[0], code=0)


def _is_done_with(part: JobPart) -> bool:
    return part.is_gone or part.was_deleted or bool(part.success)


def _failure_of_a_pod(workload: Workload) -> list[PodExit]:
    """A pod on a lost node may be why another has failed."""
    fatal = [part for part in workload.parts if part.failure and not retries.is_retried(part, workload)]
    lost = [part for part in workload.parts if part.state == "lost"]
    return _failures(fatal + lost) if fatal else []


def _failure_of_a_job(workload: Workload) -> list[PodExit]:
    job = next((job for job in workload.jobs.values() if job.failure), None)
    if not job or not job.failure:
        return []
    verdict = _exit_of_job(workload, job, job.failure)
    if job.failure.reason == "DeadlineExceeded":
        return [replace(verdict, cause="time_limit", summary=stops.out_of_time(job.spec.active_deadline_seconds))]
    return list(map(retries.as_an_eviction, _last_failures(workload))) or [verdict]


def _last_failures(workload: Workload) -> list[PodExit]:
    """A Job that has run out of restarts deletes its pods, so the crash is the one before that deletion."""
    wave = workload.last_wave
    exits = _failures(wave) or _failures(workload.parts)[-1:]
    crashes = [part.earlier for part in wave if part.earlier and part.was_deleted]
    return crashes + [end for end in exits if not _is_tidying(end, bool(crashes))]


def _is_tidying(end: PodExit, after_a_crash: bool) -> bool:
    return end.is_deletion and (after_a_crash or end.may_hide_a_crash)


def _failures(parts: list[JobPart]) -> list[PodExit]:
    return [part.exit for part in parts if part.exit and part.state in ("failed", "lost")]


def _exit_of_job(workload: Workload, job: KubeJob, condition: Condition) -> PodExit:
    attempt = workload.lead.attempt if workload.lead else _NO_ATTEMPT
    words = evidence(f"Job {job.metadata.name}", condition.reason or condition.type, condition.message)
    return PodExit(attempt, condition.since or workload.now, words)
