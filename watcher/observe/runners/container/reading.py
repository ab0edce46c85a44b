"""One look at a container: its state, its log, and the attempt before this one."""

import signal

from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model.mounts import UNREACHABLE
from watcher.model.run import RunState
from watcher.model.runner import Output, RunnerStatus
from watcher.observe.runners.container import events, locality, logs, states
from watcher.observe.runners.container.api import EngineApi
from watcher.observe.runners.container.events import Exit
from watcher.observe.runners.container.inspection import Container
from watcher.observe.runners.tails import Piece, Tail

_BY_A_SIGNAL = (128 + signal.SIGINT, 128 + signal.SIGKILL, 128 + signal.SIGTERM)
_SAME_END_SECONDS = 5  # between the end in the state and that in the events


def read_container(api: EngineApi, container: Container, job: Job, past: RunState | None) -> RunnerStatus:
    status = states.status_of(container, api.name)
    _add_what_is_here(status, api, container)
    if not status.has_output or not container.started:
        return status
    tail = Tail(f"container {container.id} from {container.state.started_at}", past, _secrets(job, container))
    log = logs.read_log(api, container, tail)
    status.output = log.output
    if log.unread:
        status.unread = {"log": log.unread}
    if status.phase == "ended":
        states.add_exit(status, _own_exit(api, container), api.name, container.host_config.memory)
    elif states.is_between_starts(container):
        status.failed_attempt = _attempt(api, container, states.exit_in(container), log.output, container.restart_count)
    elif container.restart_count:
        status.failed_attempt = _attempt_before(api, container, log.before, job)
    elif past:
        status.failed_attempt = _namesake_before(api, container, job, past)
    return status


def read_removed(api: EngineApi, job: Job, past: RunState | None) -> RunnerStatus:
    """`past` is that of a check which saw the container on this engine."""
    name = str(job.container)
    status = RunnerStatus(phase="ended", mounts=UNREACHABLE, forgotten=f"{api.name} knows no container {name}")
    exit = events.last_exit(api, (past and past.runner_id) or name)
    if not exit and not past:
        return status
    exit = exit or Exit(str(past and past.runner_id))
    states.add_exit(status, exit, api.name)
    status.id, status.started, status.is_here = exit.id, exit.started, bool(past and past.members)
    status.output = _kept_output(job, past)
    status.notes = ["the container has been removed, with its log, so it is judged by what was kept of it"]
    status.advice["exception"] = [states.KEEP_IT]
    status.details = states.details_of_removed(exit, name, api.name)
    return status


def _add_what_is_here(status: RunnerStatus, api: EngineApi, container: Container) -> None:
    status.mounts = locality.mounts_of(container) if api.is_a_socket_here else UNREACHABLE
    status.cwd = status.mounts.outside(container.config.working_dir or "/")
    if api.is_a_socket_here and container.state.pid:
        status.process = locality.process_of(container, status.mounts)
    status.is_here = api.is_a_socket_here and (status.process is not None or not container.state.pid)
    if container.state.pid and not status.process:
        status.notes = [*status.notes, "its processes cannot be seen from here, so its GPUs and RAM are not watched"]


def _own_exit(api: EngineApi, container: Container) -> Exit:
    """Only the events tell `docker stop` from a kill, and whether an OOM kill was this attempt's."""
    exit = states.exit_in(container)
    if exit.code not in _BY_A_SIGNAL and not (exit.oom_killed and container.restart_count):
        return exit
    seen = _recorded(api, container)
    if not seen:
        return exit
    is_an_old_kill = container.restart_count and seen.started and not seen.oom_killed
    oom_killed = exit.oom_killed and not is_an_old_kill
    return replace(exit, was_stopped=seen.was_stopped, was_killed=seen.was_killed, oom_killed=oom_killed)


def _recorded(api: EngineApi, container: Container) -> Exit | None:
    exit = events.last_exit(api, container.id)
    is_that_end = exit and abs((exit.ended or 0) - (container.finished or 0)) < _SAME_END_SECONDS
    return exit if is_that_end else None


def _attempt_before(api: EngineApi, container: Container, pieces: list[Piece], job: Job) -> RunnerStatus:
    """Once it runs again, its state no longer has the exit status."""
    exit = _recorded(api, container) or Exit(
        container.id, ended=container.finished, oom_killed=container.state.oom_killed
    )
    own = logs.of_the_last_attempt(pieces, exit.started or 0)
    tail = Tail("the attempt before", None, _secrets(job, container))
    output = tail.extended(own, is_whole=False, started=0, is_over=True)
    return _attempt(api, container, exit, output, container.restart_count - 1)


def _namesake_before(api: EngineApi, container: Container, job: Job, past: RunState) -> RunnerStatus | None:
    """A script may run a container with --rm again and again. The one before has failed if its exit status says so."""
    if not past.runner_id or past.runner_id == container.id or past.ending:
        return None
    exit = events.last_exit(api, past.runner_id)
    if not exit or not exit.code or (exit.code in _BY_A_SIGNAL and not exit.oom_killed):
        return None
    return _attempt(api, container, exit, _kept_output(job, past), past.restarts)


def _attempt(api: EngineApi, container: Container, exit: Exit, output: Output, number: int) -> RunnerStatus:
    attempt = RunnerStatus(phase="ended", id=f"{exit.id[:12]} attempt {number}", started=exit.started, output=output)
    states.add_exit(attempt, exit, api.name, container.host_config.memory)
    return attempt


def _kept_output(job: Job, past: RunState | None) -> Output:
    name = (past and past.transcript.source) or f"container {job.container}"
    return Tail(name, past, job.secrets).unchanged()


def _secrets(job: Job, container: Container) -> list[str]:
    return [*job.secrets, *container.secrets]
