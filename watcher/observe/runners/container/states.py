"""What a container's state means for the job."""

import signal
import time

from watcher.model.runner import NO_CAUSE, Obstacle, RunnerPhase, RunnerStatus
from watcher.observe.runners.container.events import Exit
from watcher.observe.runners.container.inspection import Container, RestartPolicy
from watcher.support import units
from watcher.support.errors import WatcherError
from watcher.support.redact import shorten

_PHASES: dict[str, RunnerPhase] = {
    **dict.fromkeys(("created", "configured", "initialized", "restarting"), "pending"),
    **dict.fromkeys(("running", "stopping"), "running"),
    "paused": "paused",
    **dict.fromkeys(("exited", "stopped", "removing", "dead"), "ended"),
}
_NO_SUCH_COMMAND = 127
_KILLED = 128 + signal.SIGKILL
_RESTART_SECONDS = 3  # Podman does not back off
_LONGEST_ERROR = 300
KEEP_IT = "without --rm, a container keeps its exit status and its last lines until you remove it"
_WHO_KILLED_IT = "if that was not meant, look for what ran `kill` or `rm -f` on it, and start it again"


def phase_of(container: Container) -> RunnerPhase:
    state = container.state
    if state.status not in _PHASES:
        raise WatcherError(f"the container's state is not known: {shorten(state.status, _LONGEST_ERROR)}")
    if is_between_starts(container):
        return "pending"
    return "ended" if _could_not_start(container) else _PHASES[state.status]


def is_between_starts(container: Container) -> bool:
    """Podman has no word for it. Older releases say `stopped`, and newer ones `exited`, as after the last attempt."""
    status = container.state.status
    has_just_exited = status == "exited" and container.is_podmans and _has_just_ended(container)
    return status == "restarting" or ((status == "stopped" or has_just_exited) and _is_due_again(container))


def is_starting_again(container: Container) -> bool:
    """Podman makes it anew for each restart. Its times are then still those of the attempt before."""
    return _PHASES.get(container.state.status) == "pending" and container.is_podmans and container.restart_count > 0


def _has_just_ended(container: Container) -> bool:
    return abs(time.time() - (container.finished or 0)) < _RESTART_SECONDS


def _is_due_again(container: Container) -> bool:
    policy = container.host_config.restart_policy or RestartPolicy()
    if policy.name == "on-failure":
        has_tries_left = not policy.maximum_retry_count or container.restart_count < policy.maximum_retry_count
        return container.state.exit_code != 0 and has_tries_left
    return policy.name in ("always", "unless-stopped")


def status_of(container: Container, engine: str) -> RunnerStatus:
    status = RunnerStatus(
        phase=phase_of(container),
        id=container.id,
        reason="between two starts" if container.started else "not started",
        started=container.started,
        restarts=container.restart_count,
        backs_off=is_between_starts(container) and container.restart_count > 1,
        has_output=bool(container.started),
        hosts=list(filter(None, [container.config.hostname])),
        notes=_notes(container),
        details=_details(container, engine),
    )
    if _could_not_start(container):
        status.obstacle, status.has_output = _not_started(container, engine), False
    return status


def exit_in(container: Container) -> Exit:
    """Of one that does not run at the moment."""
    state = container.state
    return Exit(container.id, container.started, container.finished, state.exit_code, state.oom_killed)


def add_exit(status: RunnerStatus, exit: Exit, engine: str, memory_limit: int = 0) -> None:
    status.exit_code, status.ended, status.advice = exit.code, exit.ended, _advice(engine, memory_limit)
    if exit.oom_killed:
        status.cause, status.summary = "host_oom", "the container ran out of memory"
        status.evidence = f"{engine}: OOMKilled, exit status {exit.code}"
    elif exit.was_stopped:
        status.cause, status.summary = "cancelled", "the container was stopped"
        status.evidence = f"{engine}: stopped, exit status {exit.code}"
    elif exit.was_killed and exit.code == _KILLED:
        status.cause, status.summary = "killed", "the container was killed on request"
        status.evidence, status.remedy = f"{engine}: kill, exit status {exit.code}", [_WHO_KILLED_IT]
        status.advice.pop("killed", None)


def _could_not_start(container: Container) -> bool:
    return container.state.status == "created" and bool(container.state.error)


def _not_started(container: Container, engine: str) -> Obstacle:
    error = f"{engine}: {shorten(container.state.error, _LONGEST_ERROR)}"
    if container.state.exit_code == _NO_SUCH_COMMAND:
        advice = "see that the image has that command, and that each mounted path exists"
        return Obstacle("the container could not start: a file was not found", advice, (error,), "file_not_found")
    return Obstacle(
        "the container could not start", "mend what the error names, and run it again", (error,), "exception"
    )


def _advice(engine: str, memory_limit: int) -> dict[str, list[str]]:
    advice = {NO_CAUSE: [KEEP_IT]}
    if not memory_limit:
        return advice
    more = f"raise the container's --memory, which is {units.size(memory_limit)}"
    advice["host_oom"] = [more]
    if engine == "Podman":
        advice["killed"] = [f"Podman does not record every kill for lack of memory: if nobody killed it, {more}"]
    return advice


def _notes(container: Container) -> list[str]:
    state = container.state
    remarks = {
        "the container is paused, which is no stall": state.status == "paused",
        "the container's own health check fails": bool(state.health and state.health.status == "unhealthy"),
        "a process in the container has been killed for lack of memory": state.oom_killed and not state.exit_code,
        f"the engine has started it again (restart {container.restart_count:,})": container.restart_count > 0,
    }
    return [remark for remark, holds in remarks.items() if holds]


def _details(container: Container, engine: str) -> dict[str, object]:
    is_over = phase_of(container) == "ended" or is_between_starts(container)
    return {
        "id": container.id,
        "name": container.plain_name,
        "engine": engine,
        "image": container.config.image,
        "state": container.state.status,
        "exit_code": container.state.exit_code if is_over else None,
        "oom_killed": container.state.oom_killed,
        "restarts": container.restart_count,
    }


def details_of_removed(exit: Exit, name: str, engine: str) -> dict[str, object]:
    return {
        "id": exit.id,
        "name": name,
        "engine": engine,
        "image": None,
        "state": "removed",
        "exit_code": exit.code,
        "oom_killed": exit.oom_killed if exit.ended else None,
        "restarts": None,
    }
