"""Reads one pod. Its `phase` misleads, so the trainer's container counts, unless the pod was stopped from outside."""

from msgspec.structs import replace

from watcher.observe.runners.kubernetes.objects import ContainerStatus, Period, Pod, seconds
from watcher.observe.runners.kubernetes.pods import roles, stops
from watcher.observe.runners.kubernetes.pods.parts import Attempt, Controller, JobPart, PodExit
from watcher.observe.runners.kubernetes.pods.quoting import evidence

_JOBSET = "jobset.sigs.k8s.io/jobset-name"
_JOBSET_UID = "jobset.sigs.k8s.io/jobset-uid"  # not in its early releases
_NOT_STARTED = ("StartError", "ContainerCannotRun")
_LOST_TRACK = ("ContainerStatusUnknown", "Unknown")


def read_pod(pod: Pod, now: float) -> JobPart:
    status = _deciding_container(pod)
    part = _outline(pod, _attempt(pod, status, status.state.running or status.exit, status.restart_count))
    own = _exit(pod, part.attempt, status.exit, now) if status.exit else None
    stop = stops.stop_of(pod, part.attempt, now)
    if stop and not (own and _came_first(own, status, stop)):
        return _stopped(part, stop, own, _earlier_failure(pod, status, now))
    if own:
        return _exited(part, pod, status, own)
    return _not_exited(part, pod, status, now)


def _not_exited(part: JobPart, pod: Pod, status: ContainerStatus, now: float) -> JobPart:
    if lost := stops.lost_node(pod, part.attempt):
        return replace(part, state="lost", exit=lost)
    if pod.is_over:
        return _without_an_exit(part, pod, now)
    is_training = status.state.running and status in pod.status.container_statuses
    return replace(part, state="running" if is_training else "waiting", earlier=_earlier_failure(pod, status, now))


def _deciding_container(pod: Pod) -> ContainerStatus:
    """The trainer, or the init container that keeps it from starting."""
    trainer = pod.container(roles.trainer_of(pod).name)
    if trainer.state.running or trainer.exit:
        return trainer
    return next((step for step in pod.init_steps if not step.exit or step.exit.exit_code), trainer)


def _outline(pod: Pod, attempt: Attempt) -> JobPart:
    metadata, owner = pod.metadata, pod.metadata.owner
    started, limit = seconds(pod.status.start_time), pod.spec.active_deadline_seconds
    return JobPart(
        attempt,
        "waiting",
        seconds(metadata.creation_timestamp) or 0,
        family=metadata.labels.get(_JOBSET_UID) or metadata.labels.get(_JOBSET) or (owner or metadata).uid,
        owner=Controller(owner.kind, owner.name, owner.uid) if owner else Controller(),
        role=roles.role_of(pod),
        index=roles.index_of(pod),
        restarts_in_place=pod.spec.restart_policy != "Never",
        deadline=(started + limit, limit) if started and limit else None,
    )


def _attempt(pod: Pod, status: ContainerStatus, period: Period | None, number: int) -> Attempt:
    if pod.spec.restart_policy == "Never" and period and period.reason in _LOST_TRACK:
        number = 0  # the kubelet counts its own confusion as a restart
    started = seconds(period.started_at) if period else None
    return Attempt(pod.metadata.name, pod.metadata.uid, status.name, pod.spec.node_name, number, started)


def _came_first(own: PodExit, status: ContainerStatus, stop: PodExit) -> bool:
    """A trainer that saves and exits with 0 when it is told to stop has not finished."""
    return bool(status.exit and status.exit.finished_at and own.at < stop.at)


def _stopped(part: JobPart, stop: PodExit, own: PodExit | None, earlier: PodExit | None) -> JobPart:
    if own:
        stop = replace(stop, code=own.code or None, over_at=own.at if own.attempt.started else None)
    return replace(part, state="failed", exit=stop, earlier=earlier, restarts_in_place=False)


def _exited(part: JobPart, pod: Pod, status: ContainerStatus, own: PodExit) -> JobPart:
    waits = status.state.waiting and status.state.waiting.reason == "CrashLoopBackOff"
    restarts = part.restarts_in_place and not pod.is_over
    return replace(
        part,
        state="failed" if own.code or (restarts and pod.repeats_itself) else "succeeded",
        exit=own,
        restarts_in_place=restarts,
        backs_off=restarts and status.restart_count >= (1 if waits else 2),
        is_held_open=not pod.is_over and any(other.state.running for other in pod.status.container_statuses),
    )


def _without_an_exit(part: JobPart, pod: Pod, now: float) -> JobPart:
    words = evidence(f"pod {part.name}", pod.status.phase, pod.status.message)
    has_succeeded = pod.status.phase == "Succeeded"
    end = PodExit(part.attempt, now, words, code=0 if has_succeeded else None)
    return replace(part, state="succeeded" if has_succeeded else "failed", exit=end, restarts_in_place=False)


def _earlier_failure(pod: Pod, status: ContainerStatus, now: float) -> PodExit | None:
    last = status.last_state.terminated
    if not last or last is status.exit or pod.spec.restart_policy == "Never":
        return None
    if not last.exit_code and not (pod.repeats_itself and status in pod.status.container_statuses):
        return None
    return _exit(pod, _attempt(pod, status, last, status.restart_count - 1), last, now)


def _exit(pod: Pod, attempt: Attempt, period: Period, now: float) -> PodExit:
    is_init = any(spec.name == attempt.container for spec in pod.spec.init_containers)
    subject = f"{'init container' if is_init else 'container'} {attempt.container} of pod {attempt.pod}"
    words = evidence(subject, f"{period.reason or 'ended'}, exit status {period.exit_code}")
    end = PodExit(attempt, seconds(period.finished_at) or now, words, period.exit_code)
    if period.reason == "OOMKilled":
        return _out_of_memory(end, pod)
    if period.reason in _NOT_STARTED:
        return _not_started(replace(end, evidence=evidence(subject, period.reason, period.message)), period.message)
    if period.reason in _LOST_TRACK:
        return replace(end, cause="node_failure", summary="its node lost track of it", advice=stops.NODE_ADVICE)
    return replace(end, message=period.message)


def _out_of_memory(end: PodExit, pod: Pod) -> PodExit:
    specs = [spec for spec in (*pod.spec.containers, *pod.spec.init_containers) if spec.name == end.attempt.container]
    who = "it" if end.code else "one of its processes"
    if limit := specs[0].resources.limits.get("memory"):
        summary, advice = f"{who} ran out of RAM (OOMKilled)", f"raise resources.limits.memory, which is {limit}"
    else:
        summary, advice = "its node ran out of RAM (OOMKilled)", "set resources.requests.memory to what it really uses"
    return replace(end, cause="host_oom", summary=summary, advice=advice)


def _not_started(end: PodExit, message: str) -> PodExit:
    cause, summary = "exception", "its container could not be started"
    if "executable file not found" in message or ("exec" in message and "no such file" in message):
        cause, summary = "file_not_found", "its command is not in the image"
    advice = "check the container's `command`, `image` and mounts, then create it again"
    return replace(end, cause=cause, summary=summary, advice=advice, never_started=True)
