"""The status of a job that runs, or waits to."""

from collections.abc import Iterator

from msgspec.structs import replace

from watcher.model.runner import Obstacle, RunnerStatus
from watcher.observe.runners.kubernetes.access.api import Api
from watcher.observe.runners.kubernetes.objects import KubeJob
from watcher.observe.runners.kubernetes.pods import stops, waits
from watcher.observe.runners.kubernetes.pods.parts import PodExit
from watcher.observe.runners.kubernetes.pods.waits import Wait
from watcher.observe.runners.kubernetes.status.advice import new_status
from watcher.observe.runners.kubernetes.status.logs import PodLogs
from watcher.observe.runners.kubernetes.workload import Workload

_MOST_WAITS = 4  # to ask about
_ELSEWHERE = "the Job's pods run where they cannot be seen, as in another cluster, so no log is read"


def live_job(workload: Workload, logs: PodLogs, api: Api) -> RunnerStatus:
    status, lead = new_status("running", workload.id), workload.lead
    lost = _lost_node(workload, logs)
    logs.add_output(status, lead, reads=not (lost and lead and lead.attempt.node == lost.attempt.node))
    status.started = workload.started
    status.backs_off = any(part.backs_off for part in workload.parts)
    if lost:  # it may come back, with the trainer still running
        status.phase, status.reason = "paused", f"its node {lost.attempt.node} has stopped answering"
        status.obstacle = Obstacle(status.reason, stops.NODE_ADVICE, (lost.evidence,), lost.cause)
    elif _runs_elsewhere(workload):
        status.notes.append(_ELSEWHERE)
    elif (wait := _wait(workload, api)) and not (wait.is_partial and logs.shows_steps(status.output)):
        status.phase, status.reason, status.obstacle = "pending", wait.reason, wait.obstacle
    return status


def _runs_elsewhere(workload: Workload) -> bool:
    """Kueue can hand a Job to another cluster, and copies only its status back."""
    return not workload.parts and any(job.status.ready for job in workload.jobs.values())


def _lost_node(workload: Workload, logs: PodLogs) -> PodExit | None:
    """A pod can stay marked after its node is back. Then its log goes on."""
    lost = next((part.exit for part in workload.parts if part.state == "lost"), None)
    return lost if lost and logs.last_write(lost.attempt) <= lost.at + stops.NOTICING_SECONDS else None


def _wait(workload: Workload, api: Api) -> Wait | None:
    if workload.is_restarting:
        return Wait("it waits to be restarted")
    wait = max(_waits(workload, api), key=lambda wait: bool(wait.obstacle), default=None)
    if not any(part.state in ("running", "lost") for part in workload.parts):
        return wait or Wait("it waits for its next pod")
    return wait and replace(wait, is_partial=not wait.obstacle)


def _waits(workload: Workload, api: Api) -> Iterator[Wait]:
    waiting = [workload.pods[part.attempt.uid] for part in workload.parts if part.state == "waiting"]
    for pod in sorted(waiting, key=lambda pod: not pod.spec.node_name)[:_MOST_WAITS]:
        yield waits.wait_of_pod(pod, api, workload.now)
    for job in workload.jobs.values():
        if _is_short_of_pods(job, workload) and (wait := waits.wait_of_job(job, api, workload.now)):
            yield wait


def _is_short_of_pods(job: KubeJob, workload: Workload) -> bool:
    left = job.spec.parallelism if job.spec.completions is None else job.spec.completions - job.status.succeeded
    has = sum(part.is_live or part.is_held_open for part in workload.parts if part.job_uid == job.metadata.uid)
    return job.goes_on and (job.spec.suspend or has < min(job.spec.parallelism, left))
