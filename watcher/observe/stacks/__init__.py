"""Looks at where the processes of a stalled job are, without pausing them."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import psutil

from watcher.model.process import Member, Process
from watcher.model.snapshot import Snapshot
from watcher.model.stacks import Stacks, Whereabouts
from watcher.observe.stacks import py_spy
from watcher.support import isolate

_SECONDS = 3  # for all jobs together, since their alerts wait for it
_BETWEEN_READINGS = 0.3
_WORKER_ROLES = ("loader worker", "worker")

K = TypeVar("K")


def read_stacks(jobs: Mapping[K, Snapshot]) -> dict[K, Stacks]:
    """For each job on this machine, as much as could be read in the time."""
    tasks = {key: partial(_ever_more_exactly, job.process) for key, job in jobs.items() if job.process}
    readings = isolate.stream(tasks, _SECONDS, _SECONDS)
    return {key: stacks for key, stacks in readings if not isinstance(stacks, isolate.Failed)}


def _ever_more_exactly(process: Process) -> Iterator[Stacks]:
    """The cheap facts come first, since py-spy can hang on a process that is stuck in a driver."""
    stacks = Stacks(list(_whereabouts(process.members)), py_spy.find())
    stacks.refused = bool(stacks.program and py_spy.would_be_refused(stacks.program))
    yield stacks
    if not stacks.program or stacks.refused:
        return
    first = py_spy.dump(stacks.program, [each.pid for each in stacks.processes])
    stacks.refused = first.refused and not first.frames
    for each in stacks.processes:
        each.frames = first.frames.get(each.pid, [])
    yield stacks
    if not first.frames:
        return
    time.sleep(_BETWEEN_READINGS)
    second = py_spy.dump(stacks.program, list(first.frames))
    for each in stacks.processes:
        each.moved = second.frames.get(each.pid, each.frames) != each.frames
    yield stacks


def _whereabouts(members: list[Member]) -> Iterator[Whereabouts]:
    """Members come in the order of their tree. Helpers such as `tee` are left out."""
    ranks_above: list[str | None] = []
    for member in members:
        del ranks_above[member.depth :]
        is_rank = member.role.startswith("rank ")
        inherited = ranks_above[-1] if ranks_above else None
        ranks_above.append(member.role if is_rank else inherited)
        is_worker = member.role in _WORKER_ROLES
        if is_rank or is_worker or member.role in ("job", "process"):
            pid = member.identity.pid
            yield Whereabouts(pid, ranks_above[-1], is_worker, waits_for_disk=_waits_for_disk(pid), polls=_polls(pid))


def _waits_for_disk(pid: int) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(pid).status() == psutil.STATUS_DISK_SLEEP
    return False


def _polls(pid: int) -> bool | None:
    """By the kernel function that it sleeps in: `do_sys_poll`. That reads `0` if it runs, and also if it is hidden."""
    with suppress(OSError):
        function = Path(f"/proc/{pid}/wchan").read_text()
        return None if function == "0" else "poll" in function
    return None
