"""Which process may hold a stalled job up, by what /proc and the GPUs show where stacks cannot be read. Pure."""

from msgspec import Struct

from watcher.model.gpu import Gpu
from watcher.model.stacks import Whereabouts

# Percent. A rank that waits in an NCCL collective keeps its GPU busy.
_IDLE_LOAD = 5
_BUSY_LOAD = 50


class Suspect(Struct, frozen=True):
    pid: int
    words: str


def suspect_without_stacks(processes: list[Whereabouts], gpus: list[Gpu]) -> Suspect | None:
    return _waiting_for_a_disk(processes) or _odd_worker(processes) or _idle_rank(processes, gpus)


def _waiting_for_a_disk(processes: list[Whereabouts]) -> Suspect | None:
    for each in processes:
        if each.waits_for_disk:
            return Suspect(each.pid, f"{_name(each)} waits for a disk, a network mount or a driver")
    return None


def _odd_worker(processes: list[Whereabouts]) -> Suspect | None:
    """An idle worker polls for work, and a trainer that waits for a batch polls for that."""
    for worker in processes:
        family = [each for each in processes if each.rank == worker.rank and each is not worker]
        if worker.is_worker and worker.polls is False and any(each.polls for each in family):
            return Suspect(worker.pid, f"{_name(worker)} seems stuck, while others wait for it")
    return None


def _idle_rank(processes: list[Whereabouts], gpus: list[Gpu]) -> Suspect | None:
    loads = [(each, load) for each in processes if each.is_rank and (load := _load(each.pid, gpus)) is not None]
    idle = [each for each, load in loads if load <= _IDLE_LOAD]
    busy = [each for each, load in loads if load >= _BUSY_LOAD]
    if not idle or len(idle) > len(busy):
        return None
    return Suspect(idle[0].pid, f"{_name(idle[0])} seems stuck: its GPU is idle, while others are busy waiting")


def _load(pid: int, gpus: list[Gpu]) -> int | None:
    """Of the GPU on which it holds the most. Ranks often leave a small context on the first one too."""
    held = [(user.used_bytes or 0, gpu) for gpu in gpus for user in gpu.processes or [] if user.pid == pid]
    return max(held, key=lambda each: each[0])[1].utilization if held else None


def _name(process: Whereabouts) -> str:
    if not process.is_worker:
        return process.rank or f"process {process.pid}"
    owner = f" of {process.rank}" if process.rank else ""
    return f"worker {process.pid}{owner}"
