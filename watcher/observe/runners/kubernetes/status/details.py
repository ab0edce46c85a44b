"""A job's time limit, and the report's field `kubernetes`."""

from collections import Counter
from typing import Any

from watcher.model.runner import RunnerStatus
from watcher.observe.runners.kubernetes.objects import seconds
from watcher.observe.runners.kubernetes.workload import Workload
from watcher.support import units

_LISTED_NODES = 4
_NOTABLE_SECONDS = 60
_COUNTS_WAITING = "activeDeadlineSeconds counts the time spent waiting too"
_CAN_BE_RAISED = "a Job's limit can be raised while it runs, with `kubectl edit`"
_STATES = {"pending": "Pending", "running": "Running", "paused": "Unknown"}


def add_time_limit(status: RunnerStatus, workload: Workload) -> None:
    """The rules count from the trainer's start, and Kubernetes from the Job's or the pod's."""
    due, allowed = _deadline(workload)
    if not due or not allowed:
        return
    if not status.started or due <= status.started:
        status.advice["time_limit"] = [_COUNTS_WAITING]
        return
    status.limit = due - status.started
    tips = []
    if (before := allowed - status.limit) >= _NOTABLE_SECONDS:
        tips.append(f"add the {units.duration(before)} of waiting and earlier tries, which the limit counts too")
    is_the_pods = workload.lead and workload.lead.deadline == (due, allowed)
    status.advice |= {"time_limit": tips, "deadline": tips if is_the_pods else [*tips, _CAN_BE_RAISED]}


def details_of(workload: Workload, status: RunnerStatus, address: str, namespace: str) -> dict[str, Any]:
    lead = workload.lead
    nodes = sorted({part.attempt.node for part in workload.parts if part.is_live or part is lead} - {""})
    if len(nodes) > _LISTED_NODES:
        nodes[_LISTED_NODES:] = ["…"]
    return {
        "name": address,
        "namespace": namespace,
        "state": _state(workload, status),
        "reason": status.reason or status.summary,
        "pod": lead.name if lead else None,
        "pods": dict(Counter(part.state for part in workload.parts if not part.is_gone)),
        "nodes": ",".join(nodes),
        "limit_seconds": _deadline(workload)[1],
        "restarts": status.restarts,
    }


def _deadline(workload: Workload) -> tuple[float, int] | tuple[None, None]:
    """When the first one falls, and its activeDeadlineSeconds."""
    lead = workload.lead
    deadlines = [lead.deadline] if lead and lead.deadline else []
    for job in workload.jobs.values():
        started, allowed = seconds(job.status.start_time), job.spec.active_deadline_seconds
        if started and allowed:
            deadlines.append((started + allowed, allowed))
    return min(deadlines) if deadlines else (None, None)


def _state(workload: Workload, status: RunnerStatus) -> str:
    if workload.has_left:
        return "Deleted"
    if workload.is_restarting and status.phase == "pending":
        return "Restarting"
    return _STATES.get(status.phase) or ("Failed" if status.failed else "Succeeded")
