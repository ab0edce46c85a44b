"""The runner for a job under Slurm."""

import os
from collections.abc import Sequence
from typing import Any

from watcher.jobfile import writer
from watcher.jobfile.schema import Job
from watcher.model.log import Log
from watcher.model.run import RunState
from watcher.model.runner import CronNeeds, Obstacle, RunnerPhase, RunnerStatus
from watcher.observe.runners import Watched
from watcher.observe.runners.slurm.allocation import Allocation
from watcher.observe.runners.slurm.fields import node_names
from watcher.observe.runners.slurm.queries import Query, read_allocations
from watcher.support.errors import WatcherError
from watcher.support.isolate import Failed

SUBJECT = "Slurm"
IS_LOCAL = False
CRON_NEEDS = CronNeeds(
    variables=("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS"),
    programs=("squeue", "sacct", "scontrol"),
    credentials=("SLURM_JWT",),
)

_CAUSES = {
    "TIMEOUT": "time_limit",
    "DEADLINE": "time_limit",
    "OUT_OF_MEMORY": "host_oom",
    "NODE_FAIL": "node_failure",
    "BOOT_FAIL": "node_failure",
    "PREEMPTED": "preempted",
    "CANCELLED": "cancelled",
}
_DOOMED = Obstacle(
    "it can never start (DependencyNeverSatisfied)",
    "a job that it depends on has failed: cancel it, and submit it again",
)


def poll(jobs: Sequence[Watched], seconds: float) -> list[RunnerStatus | Failed]:
    queries = [Query(job.slurm or (past.runner_id if past else None), job.slurm_name) for job, past in jobs]
    answers = zip(jobs, read_allocations(queries), strict=True)
    return [answer if isinstance(answer, Failed) else _status(answer, job) for (job, _), answer in answers]


def is_same_run(status: RunnerStatus, past: RunState, log: Log | None) -> bool:
    if status.forgotten:
        return True
    if status.id != past.runner_id:
        return past.chained and not past.ending  # the next job of a chain
    was_requeued = status.restarts > past.restarts or (past.ending and status.live)
    return not was_requeued


def describe(job: Job) -> dict[str, Any]:
    id = str(job.slurm)
    [allocation] = read_allocations([Query(id)])
    if isinstance(allocation, Failed):
        raise WatcherError(allocation.why)
    if allocation.state == "FORGOTTEN":
        raise WatcherError(f"Slurm knows no job {id}")
    name = writer.plain_name(allocation.name) or f"slurm-{id}"
    keys: dict[str, Any] = {"name": name, "slurm": int(id) if id.isdigit() else id}
    # Slurm may forget the logs minutes after the end, so they go into the file unless their names can change.
    if allocation.logs and not allocation.requeue_renames_logs and all(map(writer.is_literal, allocation.logs)):
        keys["log"] = writer.one_or_list(allocation.logs)
    return keys


def _status(allocation: Allocation, job: Job) -> RunnerStatus:
    status = RunnerStatus(
        phase=_phase(allocation),
        id=allocation.id,
        reason=allocation.reason,
        obstacle=_obstacle(allocation),
        started=allocation.started,
        ended=allocation.ended,
        limit=allocation.limit,
        restarts=allocation.restarts,
        exit_code=allocation.exit_code,
        failed=allocation.state == "FAILED",
        cause=_CAUSES.get(allocation.state),
        evidence=f"Slurm: job {allocation.id} is {allocation.state}",
        logs=allocation.logs,
        has_output=bool(allocation.started),
        cwd=allocation.folder if os.path.isabs(allocation.folder) else None,
        hosts=node_names(allocation.nodes),
        chained=bool(job.slurm_name),
        submitted=allocation.submitted,
        has_successor=allocation.has_successor,
        failed_predecessor=_status(allocation.failed_predecessor, job) if allocation.failed_predecessor else None,
        details=_details(allocation),
    )
    if allocation.state == "FORGOTTEN":
        name = job.slurm or f"named {job.slurm_name}"
        status.forgotten = f"it knows no job {name}; with a `log` key, the log is judged instead"
        status.has_output = True
    if allocation.restarts:
        status.notes = [f"Slurm has requeued the job (restart {allocation.restarts})"]
    return status


def _phase(allocation: Allocation) -> RunnerPhase:
    if allocation.running:
        return "running" if allocation.state == "RUNNING" else "paused"
    return "pending" if allocation.waiting and not allocation.doomed else "ended"


def _obstacle(allocation: Allocation) -> Obstacle | None:
    if allocation.doomed:
        return _DOOMED
    if not allocation.held_after_failure:
        return None
    return Obstacle(
        "Slurm holds it, and it will not start by itself",
        f"find out why, then run `scontrol release {allocation.id}`",
        (f"Slurm: job {allocation.id} is {allocation.state} ({allocation.reason})",),
    )


def _details(allocation: Allocation) -> dict[str, object]:
    return {
        "id": allocation.id,
        "state": allocation.state,
        "reason": allocation.reason,
        "nodes": allocation.nodes,
        "limit_seconds": allocation.limit,
        "restarts": allocation.restarts,
    }
