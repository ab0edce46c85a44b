"""Why Kubernetes stopped a pod: from the pod itself or, once that is deleted, from its events."""

import re

from msgspec.structs import replace

from watcher.observe.runners.kubernetes.objects import ClusterEvent, Condition, Pod, seconds
from watcher.observe.runners.kubernetes.pods.parts import Attempt, PodExit
from watcher.observe.runners.kubernetes.pods.quoting import evidence
from watcher.support import units

NODE_ADVICE = "see `kubectl describe node`; a Job replaces a pod once it is deleted, but a bare pod is not replaced"
DRAIN_ADVICE = "a PodDisruptionBudget with maxUnavailable: 0 makes a drain wait for it"
_PREEMPTED = ("preempted", "it was preempted by a pod of higher priority", "save often, or use a higher PriorityClass")
_DRAINED = ("evicted", "it was evicted, as when its node is drained or scaled down", DRAIN_ADVICE)
_NODE_LOST = ("node_failure", "its node was lost", NODE_ADVICE)
_SHUT_DOWN = ("node_failure", "its node was shut down", "a spot node can be taken back at any time, so save often")
_DELETED = ("cancelled", "a person or a drain deleted its pod", "")
_REJECTED = (
    "node_failure",
    "its node refused to run it",
    "start it again; if that recurs, see `kubectl describe node`",
)
# By the kubelet's words: `The node was low on resource: memory.` or `The node had condition: [DiskPressure].`
_EVICTIONS = {
    "resource: memory|memorypressure": (
        "its node was short of RAM",
        "set resources.requests.memory to what it really uses",
    ),
    "usage|storage limit": (
        "it wrote more than its disk limit",
        "write to a volume, or raise its ephemeral-storage or sizeLimit",
    ),
    "ephemeral-storage|diskpressure": ("its node was short of disk space", "write checkpoints and caches to a volume"),
    "": ("its node was under pressure", "see `kubectl describe node`"),
}
# By a pod's own reason, that of its condition DisruptionTarget, or that of an event.
_BY_REASON = {
    "PreemptionByScheduler": _PREEMPTED,
    "PreemptionByKubeScheduler": _PREEMPTED,
    "Preempted": _PREEMPTED,
    "Preempting": _PREEMPTED,
    "EvictionByEvictionAPI": _DRAINED,
    "ScaleDown": _DRAINED,
    "DeletionByTaintManager": ("evicted", "it was evicted by a taint on its node", "see `kubectl describe node`"),
    "DeletionByPodGC": _NODE_LOST,
    "NodeLost": _NODE_LOST,
    "NodeNotReady": _NODE_LOST,
    "Terminated": _SHUT_DOWN,
    "Shutdown": _SHUT_DOWN,
    "NodeShutdown": _SHUT_DOWN,
    "TerminationByKubelet": _SHUT_DOWN,
    "Deleted": _DELETED,
}
_BY_REASON["TaintManagerEviction"] = _BY_REASON["DeletionByTaintManager"]
_TELLING_EVENTS = ("Preempted", "Preempting", "Evicted", "ScaleDown", "DeadlineExceeded", "TaintManagerEviction")
_KUBELET_LAG_SECONDS = 10  # it says why only after it has stopped the pod
NOTICING_SECONDS = 60  # a node has been silent for about so long when its pods are marked
_KILLED = (137, 143)


def stop_of(pod: Pod, attempt: Attempt, now: float) -> PodExit | None:
    """Its time is the earliest at which the trainer can have felt it."""
    if not pod.is_over:  # a DisruptionTarget alone may come to nothing
        return None
    if lost := lost_node(pod, attempt):
        return lost
    status, disruption = pod.status, pod.status.condition("DisruptionTarget")
    if status.reason == "DeadlineExceeded":
        limit = pod.spec.active_deadline_seconds or 0
        stop = _named(attempt, (seconds(status.start_time) or 0) + limit, status.reason, status.message)
        return replace(stop, summary=out_of_time(limit))
    if status.reason and status.phase == "Failed":
        return _named(attempt, _before_the_last_exit(pod, now), status.reason, status.message)
    if disruption:
        return _named(attempt, _disrupted_at(pod, disruption, now), disruption.reason, disruption.message)
    return _deletion(pod, attempt, now)


def out_of_time(limit: int | None) -> str:
    return f"it reached its time limit{f' of {units.duration(limit)}' if limit else ''} (activeDeadlineSeconds)"


def lost_node(pod: Pod, attempt: Attempt) -> PodExit | None:
    """The control plane has withdrawn `Ready`. A failing probe or gate does that through the kubelet, with a reason."""
    unready = pod.status.condition("Ready", status="False")
    is_withdrawn = unready and unready.reason in ("", "NodeNotReady") and pod.status.condition("ContainersReady")
    if not is_withdrawn and pod.status.phase != "Unknown":
        return None
    since = (unready.since if unready else None) or attempt.started or 0
    return _named(attempt, since - NOTICING_SECONDS, "NodeNotReady", f"node {attempt.node} has stopped reporting")


def stop_in_events(events: list[ClusterEvent], attempt: Attempt) -> PodExit | None:
    """Each stop has `Killing`, which says nothing of the reason. A node that was lost has none."""
    latest = {_kind_of(event, attempt): event for event in events if event.at >= (attempt.started or 0)}
    if "lost" in latest and "killing" not in latest:
        latest["reason"] = latest["lost"]
    if event := latest.get("reason"):
        return _named(attempt, event.at, event.reason, event.message)
    return deleted(attempt, latest["killing"].at) if "killing" in latest else None


def _kind_of(event: ClusterEvent, attempt: Attempt) -> str:
    if event.reason == "NodeNotReady":
        return "lost"
    if event.reason in _TELLING_EVENTS and "Cancelling" not in event.message:  # Cancelling deletion of Pod default/sft
        return "reason"
    # Not `Container train failed liveness probe, will be restarted`.
    return "killing" if event.message.strip() == f"Stopping container {attempt.container}" else ""


def deleted(attempt: Attempt, at: float) -> PodExit:
    return replace(_named(attempt, at, "Deleted"), is_deletion=True)


def _named(attempt: Attempt, at: float, reason: str, message: str = "") -> PodExit:
    cause, summary, advice = _meaning(reason, message)
    words = evidence(f"pod {attempt.pod}", reason, message)
    return PodExit(attempt, at, words, cause=cause, summary=summary, advice=advice)


def _meaning(reason: str, message: str) -> tuple[str, str, str]:
    if reason == "DeadlineExceeded":
        return "time_limit", out_of_time(None), ""
    if reason == "Evicted" and message.startswith("Evicted pod"):  # an autoscaler's event
        return _DRAINED
    if reason == "Evicted" or "low on resource" in message:
        why, advice = next(meaning for words, meaning in _EVICTIONS.items() if re.search(words, message.lower()))
        return "evicted", f"it was evicted, since {why}", advice
    # What is left are a kubelet's refusals, such as UnexpectedAdmissionError or OutOfcpu, and other tools' evictions.
    return _BY_REASON.get(reason) or (_DRAINED if "By" in reason else _REJECTED)


def _disrupted_at(pod: Pod, disruption: Condition, now: float) -> float:
    if disruption.reason == "TerminationByKubelet" or not disruption.since:
        return _before_the_last_exit(pod, now)
    return disruption.since


def _deletion(pod: Pod, attempt: Attempt, now: float) -> PodExit | None:
    due, grace = seconds(pod.metadata.deletion_timestamp), pod.metadata.deletion_grace_period_seconds
    if not due:
        return None
    end = pod.container(attempt.container).exit
    if not grace and end and end.exit_code in _KILLED:  # the kubelet has moved that time
        return deleted(attempt, due - pod.spec.termination_grace_period_seconds - _KUBELET_LAG_SECONDS)
    return deleted(attempt, min(due - (grace or 0), now))


def _before_the_last_exit(pod: Pod, now: float) -> float:
    exits = [seconds(status.exit.finished_at) for status in pod.status.container_statuses if status.exit]
    last = max(filter(None, exits), default=None)
    if not last:  # no container has run, or the kubelet has lost track of them
        changes = [condition.since for condition in pod.status.conditions]
        return max(filter(None, changes), default=seconds(pod.metadata.creation_timestamp) or now)
    return last - pod.spec.termination_grace_period_seconds - _KUBELET_LAG_SECONDS
