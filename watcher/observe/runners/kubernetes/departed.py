"""Pods and Jobs that have been deleted: what the last check kept of them, and what their events add."""

import re
from datetime import datetime, timezone

from msgspec.structs import replace

from watcher.observe.runners.kubernetes.access.api import Api
from watcher.observe.runners.kubernetes.memory import Recollection
from watcher.observe.runners.kubernetes.objects import BatchStatus, Condition, KubeJob, Metadata
from watcher.observe.runners.kubernetes.pods import stops
from watcher.observe.runners.kubernetes.pods.parts import JobPart, PodExit

_MOST_ASKED_ABOUT = 16
_COMPLETED = r"Completed|\w*JobSucceeded"  # a Job's event, or Kubeflow's PyTorchJobSucceeded
_FAILED = r"BackoffLimitExceeded|DeadlineExceeded|PodFailurePolicy|(?:Max)?FailedIndexes\w*|\w*JobFailed"


def pods(api: Api, kept: Recollection, present: list[JobPart]) -> list[JobPart]:
    uids = {part.attempt.uid for part in present}
    missing = [part for part in kept.parts if part.attempt.uid not in uids]
    unexplained = [part.attempt.uid for part in missing if not part.exit][:_MOST_ASKED_ABOUT]
    return [_departed(api, part, kept.seen_at, part.attempt.uid in unexplained) for part in missing]


def _departed(api: Api, part: JobPart, seen_at: float, asks: bool) -> JobPart:
    was_restarted = part.restarts_in_place
    part = replace(part, is_gone=True, is_held_open=False, restarts_in_place=False, backs_off=False)
    if part.exit:
        return replace(part, state="failed") if part.state == "lost" else part
    events = api.events(part.name, part.attempt.uid) if asks else None
    stop = stops.stop_in_events(events or [], part.attempt)
    if not stop and part.state == "waiting":
        stop = stops.deleted(part.attempt, seen_at)
    if stop:
        return replace(part, state="failed", exit=replace(stop, may_hide_a_crash=was_restarted))
    return replace(part, state="vanished", exit=PodExit(part.attempt, seen_at, f"Kubernetes: pod {part.name} is gone"))


def owner(api: Api, name: str, uid: str) -> KubeJob | None:
    """As far as its events tell how it ended. With no `uid`, the latest Job of that name."""
    events = [event for event in api.events(name, uid) or [] if event.involved_object.kind.endswith("Job")]
    uid = uid or (events[-1].involved_object.uid if events else "")
    for event in reversed(events):
        for kind, reasons in (("Complete", _COMPLETED), ("Failed", _FAILED)):
            if event.involved_object.uid == uid and re.fullmatch(reasons, event.reason):
                at = datetime.fromtimestamp(event.at, timezone.utc)
                condition = Condition(kind, "True", event.reason, event.message, at)
                return KubeJob(Metadata(name, uid), status=BatchStatus([condition]))
    return None
