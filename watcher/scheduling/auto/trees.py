"""From a process that may be training to the job that it is part of."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

import psutil

from watcher.jobfile import held
from watcher.jobfile.writer import script_name
from watcher.observe import tree
from watcher.observe.kernels import is_kernel, kernel_of
from watcher.observe.logs.reading.held import held_files
from watcher.scheduling.auto.commands import CommandLine
from watcher.scheduling.auto.sighting import Key, Sighting

_INIT_PID = 1
_STDIN, _STDOUT = 0, 1
_MOST_MEMBERS = 256
_LAUNCH_WORD = held.announcement(Path(), {})[0]  # in the command line of a launched job's parent


def sightings(pids: Iterable[int], host: str) -> list[Sighting]:
    own_ancestors = {_INIT_PID, *(parent.pid for parent in psutil.Process().parents())}
    found: dict[int, Sighting] = {}
    for pid in pids:
        with suppress(psutil.Error, OSError):  # it has just ended
            chain = _chain(psutil.Process(pid), own_ancestors)
            if chain[-1].pid not in found and _is_a_job(chain):
                found[chain[-1].pid] = _sighting(chain, host)
    return list(found.values())


def _chain(process: psutil.Process, out_of_bounds: set[int]) -> list[psutil.Process]:
    """The process, and each launcher and script that runs it. The last is the job. What runs this check is none."""
    chain = [process]
    while (parent := process.parent()) and parent.pid not in out_of_bounds and _is_own(parent):
        command = CommandLine(parent.cmdline())
        if command.is_launcher or _works_for(process, parent, command) or _is_a_step_of(process, parent, command):
            chain.append(parent)
        elif not command.is_wrapper or not _shares_a_session(process, parent):
            break
        process = parent
    return chain


def _is_own(process: psutil.Process) -> bool:
    return process.uids().effective == os.geteuid()


def _shares_a_session(process: psutil.Process, parent: psutil.Process) -> bool:
    return os.getsid(process.pid) == os.getsid(parent.pid)


def _works_for(process: psutil.Process, parent: psutil.Process, command: CommandLine) -> bool:
    """A loader's worker, a tracker's service, a fork or a rank."""
    if not command.is_python or (command.is_host and not is_kernel(parent)):
        return False
    if tree.helper_role(process) or tree.rank_of(process) == "worker":
        return True
    return not command.is_host and tree.rank_of(process) not in (None, tree.rank_of(parent))


def _is_a_step_of(process: psutil.Process, parent: psutil.Process, command: CommandLine) -> bool:
    """A job has one log at a time, so a script counts only if its run's output can be read as its own."""
    if command.is_wrapper or not _shares_a_session(process, parent):
        return False
    if command.is_shell_script:
        return not _does_other_work(parent, process)
    output = _stream(process, _STDOUT)
    return command.is_python_script and (output == _stream(parent, _STDOUT) or output.startswith("pipe:"))


def _does_other_work(script: psutil.Process, run: psutil.Process) -> bool:
    """It has another run with another log, or it has left this one in the background and gone on."""
    for child, depth in islice(tree.descend(script), _MOST_MEMBERS):
        if depth != 1 or child == run or _is_a_filter(child, script):
            continue
        if any(map(_is_python, _family(child))):
            if _stream(child, _STDOUT) != _stream(run, _STDOUT):
                return True
        elif (child.create_time(), child.pid) > (run.create_time(), run.pid):
            return True
    return False


def _is_a_filter(process: psutil.Process, script: psutil.Process) -> bool:
    source = _stream(process, _STDIN)
    return source.startswith("pipe:") and source != _stream(script, _STDIN)


def _is_python(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return CommandLine(process.cmdline()).is_python
    return False


def _family(process: psutil.Process) -> list[psutil.Process]:
    return [member for member, _ in islice(tree.descend(process), _MOST_MEMBERS)]


def _stream(process: psutil.Process, descriptor: int) -> str:
    with suppress(OSError):
        return os.readlink(f"/proc/{process.pid}/fd/{descriptor}")
    return ""


def _is_a_job(chain: list[psutil.Process]) -> bool:
    top = chain[-1]
    if not _is_own(top) or tree.is_zombie(top) or any(CommandLine(each.cmdline()).is_viewer for each in chain):
        return False
    if kernel := kernel_of(top):
        return not kernel.idle
    is_a_leftover = tree.helper_role(top) or "TORCHELASTIC_RUN_ID" in top.environ()  # its job has ended
    return not is_a_leftover


def _name(chain: list[psutil.Process]) -> str:
    """That of the outermost script. A launcher is none."""
    if kernel := kernel_of(chain[-1]):
        return script_name([Path(kernel.notebook or "notebook").stem])
    commands = [CommandLine(process.cmdline()) for process in reversed(chain)]
    return next((command for command in commands if not command.is_launcher), commands[0]).name


def _sighting(chain: list[psutil.Process], host: str) -> Sighting:
    top = chain[-1]
    members, parents = tuple(member.pid for member in _family(top)), top.parents()
    return Sighting(
        Key(host, str(top.pid), tree.identify(top).ticks),
        _name(chain),
        chain=frozenset(process.pid for process in chain),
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
