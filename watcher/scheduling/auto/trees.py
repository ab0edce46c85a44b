"""From a process that may be training to the job that it is part of."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

import psutil

from watcher.jobfile import held
from watcher.observe import tree
from watcher.observe.kernels import is_kernel, kernel_of
from watcher.observe.logs.reading.held import held_files
from watcher.scheduling.auto.commands import Command
from watcher.scheduling.auto.sighting import Key, Sighting

_INIT_PID = 1
_MOST_MEMBERS = 256
_LAUNCH_WORD = held.announcement(Path(), {})[0]  # in the command line of a launched job's parent


def sightings(pids: Iterable[int], host: str) -> list[Sighting]:
    own_ancestors = {_INIT_PID, *(parent.pid for parent in psutil.Process().parents())}
    found: dict[int, Sighting] = {}
    for pid in pids:
        with suppress(psutil.Error, OSError):  # it has just ended
            top, name = _job_of(psutil.Process(pid), own_ancestors)
            if top.pid not in found and not _is_no_job(top):
                found[top.pid] = _sighting(top, name, host)
    return list(found.values())


def _job_of(process: psutil.Process, out_of_bounds: set[int]) -> tuple[psutil.Process, str]:
    """The outermost script or launcher that runs it, and the job's name. What has started this check is none."""
    top, name = process, _name(process)
    while (parent := process.parent()) and parent.pid not in out_of_bounds and _is_own(parent):
        command = Command(parent.cmdline())
        if command.is_launcher:
            top = parent
        elif _works_for(process, parent, command) or _is_a_step_of(process, parent, command):
            top, name = parent, _name(parent)
        elif not command.is_wrapper or not _shares_a_session(process, parent):
            break
        process = parent
    return top, name


def _is_own(process: psutil.Process) -> bool:
    return process.uids().effective == os.geteuid()


def _shares_a_session(process: psutil.Process, parent: psutil.Process) -> bool:
    return os.getsid(process.pid) == os.getsid(parent.pid)


def _works_for(process: psutil.Process, parent: psutil.Process, command: Command) -> bool:
    """A loader's worker, a tracker's service, a fork or a rank."""
    if not command.is_python or (command.is_host and not is_kernel(parent)):
        return False
    if tree.helper_role(process) or tree.rank_of(process) == "worker":
        return True
    return not command.is_host and tree.rank_of(process) not in (None, tree.rank_of(parent))


def _is_a_step_of(process: psutil.Process, parent: psutil.Process, command: Command) -> bool:
    """A job has one log at a time, so a script counts only if its run's output can be read as its own."""
    if command.is_wrapper or not _shares_a_session(process, parent):
        return False
    if command.is_shell_script:
        return len({_output(child) for child in _working_children(parent)}) <= 1
    output = _output(process)
    return command.is_python_script and (output == _output(parent) or output.startswith("pipe:"))


def _working_children(script: psutil.Process) -> list[psutil.Process]:
    """Those that run Python, themselves or further down, other than to filter or to help."""
    children = (child for child, depth in islice(tree.descend(script), _MOST_MEMBERS) if depth == 1)
    return [child for child in children if not tree.helper_role(child) and any(map(_is_python, _family(child)))]


def _is_python(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return Command(process.cmdline()).is_python
    return False


def _family(process: psutil.Process) -> list[psutil.Process]:
    return [member for member, _ in islice(tree.descend(process), _MOST_MEMBERS)]


def _output(process: psutil.Process) -> str:
    with suppress(OSError):
        return os.readlink(f"/proc/{process.pid}/fd/1")
    return ""


def _is_no_job(top: psutil.Process) -> bool:
    if kernel := kernel_of(top):
        return kernel.idle
    command = Command(top.cmdline())
    if command.is_viewer or command.program in ("jupyter", "watcher") or tree.is_zombie(top):
        return True
    is_a_leftover = tree.helper_role(top) or (not command.is_launcher and "TORCHELASTIC_RUN_ID" in top.environ())
    return bool(is_a_leftover)


def _name(process: psutil.Process) -> str:
    if kernel := kernel_of(process):
        return Path(kernel.notebook or "notebook").stem
    return Command(process.cmdline()).name


def _sighting(top: psutil.Process, name: str, host: str) -> Sighting:
    members, parents = tuple(member.pid for member in _family(top)), top.parents()
    return Sighting(
        Key(host, str(top.pid), tree.identify(top).ticks),
        name,
        started=top.create_time(),
        ancestors=frozenset(parent.pid for parent in parents),
        members=frozenset(members),
        files=frozenset(str(file.path) for file in held_files(members)),
        is_launched=any(map(_is_launch, parents)),
        allocation=top.environ().get("SLURM_JOB_ID"),
    )


def _is_launch(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return _LAUNCH_WORD in process.cmdline()
    return False
