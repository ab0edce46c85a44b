"""A job's time limit, and the report's field `kubernetes`."""

from collections import Counter
from typing import Any

from watcher.model.runner import RunnerStatus
from watcher.observe.runners.kubernetes.objects import seconds
from watcher.observe.runners.kubernetes.workload import Workload

_LISTED_NODES = 4
_STATES = {"pending": "Pending", "running": "Running", "paused": "Unknown"}


def time_limit(workload: Workload, started: float | None) -> float | None:
    """The rules count from the trainer's start, and Kubernetes from the Job's or the pod's."""
    due, _ = _deadline(workload)
    return due - started if due and started and due > started else None


def details_of(workload: Workload, status: RunnerStatus, address: str, namespace: str) -> dict[str, Any]:
    lead = workload.lead
    nodes = sorted({part.attempt.node for part in workload.parts if part.is_live or part is lead} - {""})
    if len(nodes) > _LISTED_NODES:
        nodes[_LISTED_NODES:] = ["…"]
    return {
        "name": address,
        "namespace": namespace,
        "state": "Deleted" if workload.has_left else _state(status),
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


def _state(status: RunnerStatus) -> str:
    return _STATES.get(status.phase) or ("Failed" if status.failed else "Succeeded")
