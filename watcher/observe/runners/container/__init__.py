"""The runner for a container of Docker or Podman."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model.run import RunState
from watcher.model.runner import CronNeeds, RunnerStatus
from watcher.observe.runners import Watched, engines
from watcher.observe.runners.container import sockets
from watcher.observe.runners.container.api import EngineApi
from watcher.observe.runners.container.inspection import Container, inspect
from watcher.observe.runners.container.reading import read_container, read_removed
from watcher.observe.runners.engines import Answer, Deadline, is_same_run
from watcher.support.errors import WatcherError

__all__ = ["CRON_NEEDS", "IS_LOCAL", "SUBJECT", "describe", "is_same_run", "poll"]

SUBJECT = "the container"
IS_LOCAL = False
CRON_NEEDS = CronNeeds(
    variables=(
        *("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY"),
        *("CONTAINER_HOST", "XDG_RUNTIME_DIR"),
    ),
    uses_env_file=True,
)

_ENGINE = "engine"  # in the runner's memory: the address of the one that has the container


def poll(jobs: Sequence[Watched], seconds: float) -> list[Answer]:
    return engines.poll_each(_ask, jobs, seconds)


def describe(job: Job) -> dict[str, Any]:
    """By name, so that the job file also serves the next container of that name."""
    details = engines.require_known(_ask, job).details or {}
    name = details.get("name") or job.container
    return {"name": name, "container": name}


def _ask(job: Job, past: RunState | None) -> RunnerStatus:
    """Only the engine that had the container can say that it has been removed."""
    deadline, known = Deadline(), past.runner_memory.get(_ENGINE) if past else None
    addresses = sorted(sockets.addresses(), key=lambda address: address != known)
    errors, asked = [], []
    for api in (EngineApi(address, deadline) for address in addresses):
        try:
            container = inspect(api, str(job.container))
        except WatcherError as error:
            if api.address == known:
                raise
            errors.append(str(error))
            continue
        if container:
            return _read(api, container, job, past)
        asked.append(api)
    if past and known:
        return _no_longer_there(job, past, asked)
    if errors:
        raise WatcherError("; ".join(errors))
    return _never_seen(job, asked)


def _read(api: EngineApi, container: Container, job: Job, past: RunState | None) -> RunnerStatus:
    return replace(read_container(api, container, job, past), memory={_ENGINE: api.address})


def _no_longer_there(job: Job, past: RunState, asked: list[EngineApi]) -> RunnerStatus:
    known = past.runner_memory[_ENGINE]
    own = next((api for api in asked if api.address == known), None)
    if not own:
        raise WatcherError(f"it was on the engine at {known}, and that is no longer asked")
    renamed = inspect(own, past.runner_id) if past.runner_id else None
    return _read(own, renamed, job, past) if renamed else read_removed(own, job, past)


def _never_seen(job: Job, asked: list[EngineApi]) -> RunnerStatus:
    """An engine's events may still tell of it."""
    answers = [read_removed(api, job, None) for api in asked]
    return next((status for status in answers if status.id), answers[0])
