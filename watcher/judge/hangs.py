"""Says where a stalled job is stuck, from its processes' stacks. Pure."""

import os
import shlex
from collections import defaultdict
from itertools import takewhile

from watcher.judge.suspects import suspect_without_stacks
from watcher.model.gpu import Gpu
from watcher.model.stacks import StackFrame, Stacks, Whereabouts
from watcher.model.verdict import Alert
from watcher.support.libraries import is_library_file

# Where the innermost frame is, when a rank waits for the others. DDP waits inside backward.
_COLLECTIVE_FILES = ("torch/distributed/", "torch/nn/parallel/", "torch/autograd/", "torch/cuda/", "deepspeed/comm/")
_WORKER_LOOP = "_worker_loop"  # the outermost frame of a loader worker's own; its parent's frames follow
_WAITING_FOR_WORK = "get"  # what an idle worker's loop has called
_WAITING_FOR_A_WORKER = "_get_data"
_WAITING_FOR_A_CHILD = ("subprocess.py", "multiprocessing/", "torch/distributed/elastic/")
_MOST_RANKS_NAMED = 4
_MOST_PLACES = 4
_AT_THAT_LINE = "see what that line waits for: a lock, a file, the network, or a collective that only some ranks reach"


def explain(alert: Alert, stacks: Stacks, gpus: list[Gpu]) -> None:
    """Adds the place to the alert's summary. If that is not known, it adds a suspect and the command to run."""
    trainers = _trainers(stacks.processes)
    if place := _place(trainers, stacks.processes):
        alert.summary += f": {place}"
        if _is_deadlocked(stacks.processes):
            alert.advice = [_AT_THAT_LINE]
        return
    suspect = suspect_without_stacks(stacks.processes, gpus)
    if suspect:
        alert.summary += f": {suspect.words}"
    if stacks.refused or not stacks.program:
        alert.advice = [_command(stacks, suspect.pid if suspect else _first_pid(stacks.processes)), *alert.advice]


def _is_deadlocked(processes: list[Whereabouts]) -> bool:
    """Some wait for others, and none moves, so rare logging is not the reason."""
    waiting = [each for each in processes if _collective(each) or _has_frame(each, _WAITING_FOR_A_WORKER)]
    return bool(waiting) and not any(each.moved for each in processes)


def _trainers(processes: list[Whereabouts]) -> list[Whereabouts]:
    """The ranks, or else the Python processes that are neither workers nor launchers."""
    readable = [each for each in processes if each.frames and not _is_loader_worker(each)]
    ranks = [each for each in readable if each.is_rank]
    return ranks or [each for each in readable if not _is_launcher(each)] or readable


def _is_loader_worker(process: Whereabouts) -> bool:
    return _has_frame(process, _WORKER_LOOP)


def _has_frame(process: Whereabouts, name: str) -> bool:
    return any(frame.function == name for frame in process.frames)


def _is_launcher(process: Whereabouts) -> bool:
    inner = takewhile(lambda frame: is_library_file(frame.filename), process.frames)
    waits = any(part in frame.filename for frame in inner for part in _WAITING_FOR_A_CHILD)
    return waits and not _has_frame(process, _WAITING_FOR_A_WORKER)


def _place(trainers: list[Whereabouts], processes: list[Whereabouts]) -> str | None:
    if not trainers:
        return None
    groups = _by_place(trainers)
    odd, others = groups[0], groups[1:]
    if not others:
        return _all_alike(odd, processes)
    if _suspicion(odd) == _suspicion(others[0]):
        return "; ".join(_doing(group, processes, "at") for group in groups[:_MOST_PLACES])
    return f"{_doing(odd, processes, 'stuck at')}; {_what_the_others_do(others)}"


def _by_place(trainers: list[Whereabouts]) -> list[list[Whereabouts]]:
    """The most suspect group comes first."""
    groups: dict[tuple[str, str | None], list[Whereabouts]] = defaultdict(list)
    for each in trainers:
        groups[_line_of(each.frames), _collective(each)].append(each)
    return sorted(groups.values(), key=_suspicion)


def _suspicion(group: list[Whereabouts]) -> tuple[bool, int]:
    """The lowest is the most suspect: it does not wait for the others, and it has the least company."""
    return bool(_collective(group[0])), len(group)


def _collective(process: Whereabouts) -> str | None:
    """The name of the call in which it waits for other ranks."""
    inner = list(takewhile(lambda frame: any(part in frame.filename for part in _COLLECTIVE_FILES), process.frames))
    public = [frame.function for frame in inner if not frame.function.startswith("_")]
    return next(iter(public + [frame.function for frame in inner]), None)


def _all_alike(group: list[Whereabouts], processes: list[Whereabouts]) -> str:
    call = _collective(group[0])
    if not call or not group[0].rank:
        return _doing(group, processes, "stuck at")
    who = "the one rank here waits" if len(group) == 1 else f"all {len(group)} ranks here wait"
    return f"{who} in {call}, from {_line_of(group[0].frames)}; look at the other machines and the network"


def _doing(group: list[Whereabouts], processes: list[Whereabouts], state: str) -> str:
    """`rank 2 is stuck at data.py:88 in load_shard`. Where a worker holds it up, the worker is named."""
    if worker := _busy_worker(group[0], processes):
        owner = f" of {worker.rank}" if worker.rank else ""
        return f"loader worker {worker.pid}{owner} is {_at(worker, state)}"
    return f"{_names(group)} {'is' if len(group) == 1 else 'are'} {_at(group[0], state)}"


def _at(process: Whereabouts, state: str) -> str:
    frames = _own_frames(process)
    words = f"{'running at' if process.moved else state} {_line_of(frames)}"
    innermost = frames[0]
    if is_library_file(innermost.filename) and not all(is_library_file(frame.filename) for frame in frames):
        words += f", inside {_collective(process) or _called_from_own_code(frames).function}"
    return words


def _own_frames(process: Whereabouts) -> list[StackFrame]:
    return list(takewhile(lambda frame: frame.function != _WORKER_LOOP, process.frames)) or process.frames


def _called_from_own_code(frames: list[StackFrame]) -> StackFrame:
    return list(takewhile(lambda frame: is_library_file(frame.filename), frames))[-1]


def _busy_worker(trainer: Whereabouts, processes: list[Whereabouts]) -> Whereabouts | None:
    if not _has_frame(trainer, _WAITING_FOR_A_WORKER):
        return None
    workers = [each for each in processes if _is_loader_worker(each) and each.rank == trainer.rank]
    busy = [each for each in workers if _own_frames(each)[-1].function != _WAITING_FOR_WORK]
    return min(busy, key=lambda each: each.moved, default=None)


def _what_the_others_do(groups: list[list[Whereabouts]]) -> str:
    first, is_one = groups[0][0], len(groups) == len(groups[0]) == 1
    calls = [_collective(group[0]) for group in groups]
    if all(calls):
        return f"{'the other waits' if is_one else 'the others wait'} in {' or '.join(sorted(set(map(str, calls))))}"
    if len(groups) > 1:
        return "the others are elsewhere"
    return f"{'the other is' if is_one else 'the others are'} at {_line_of(first.frames)}"


def _line_of(frames: list[StackFrame]) -> str:
    """The innermost line of the user's own code, or else of any."""
    frame = next((frame for frame in frames if not is_library_file(frame.filename)), frames[0])
    return f"{os.path.basename(frame.filename)}:{frame.line} in {frame.function}"


def _names(group: list[Whereabouts]) -> str:
    if len(group) > _MOST_RANKS_NAMED:
        return f"{len(group)} {'ranks' if group[0].rank else 'processes'}"
    return " and ".join(each.rank or f"process {each.pid}" for each in group)


def _first_pid(processes: list[Whereabouts]) -> int:
    """A rank's, or else that of the last in the line of wrappers."""
    trainers = [each for each in processes if not each.is_worker]
    return next((each.pid for each in trainers if each.rank), trainers[-1].pid)


def _command(stacks: Stacks, pid: int) -> str:
    command = f"`{shlex.quote(stacks.program or 'py-spy')} dump --nonblocking --pid {pid}`"
    if stacks.refused:
        return f"the kernel does not let watcher read the job's stack: as root, {command} shows where it is"
    return f"with py-spy installed, {command} shows where it is"
