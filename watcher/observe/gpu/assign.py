"""Reads the driver once, and finds the GPUs that each job uses."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model.gpu import Driver, Gpu
from watcher.model.snapshot import Snapshot
from watcher.observe.gpu.cuda_devices import Selection, select
from watcher.observe.gpu.driver import read_driver

_IDLE_SHARE = 0.1  # of its VRAM, that a card may use with no job on it
_AMBIGUOUS_INDEX = (
    "an index in CUDA_VISIBLE_DEVICES may mean any of several cards here, so each is watched; "
    "pin the job by UUID, or set `gpus`"
)


def read_gpus(watched: Sequence[tuple[Job, Snapshot]], lock: Path | None) -> None:
    if not watched:
        return
    driver = read_driver(lock)
    for job, snapshot in watched:
        snapshot.driver = driver
        snapshot.gpus = _named(driver, job.gpus, snapshot) if job.gpus else _in_use(driver, snapshot)


def _named(driver: Driver, indices: tuple[int, ...], snapshot: Snapshot) -> list[Gpu]:
    missing = sorted(set(indices) - {card.index for card in driver.gpus})
    if missing and driver.present and not driver.unread:
        snapshot.blind["gpus"] = f"`gpus` names GPU {missing[0]}, and this machine has {len(driver.gpus)}"
    return [card for card in driver.gpus if card.index in indices]


def _in_use(driver: Driver, snapshot: Snapshot) -> list[Gpu]:
    # A job whose process cannot be read may run on another machine.
    remembered = snapshot.past.gpus if snapshot.past and snapshot.runner else []
    process = snapshot.process
    if not process or not process.alive:
        return [card for card in driver.gpus if card.index in remembered or snapshot.vram_of_job(card)]
    if listing := _listing_the_job(driver.gpus, snapshot.pids, remembered):
        return listing
    return _possibly_used(driver.gpus, select(driver.gpus, process.visible_devices, process.device_order), remembered)


def _listing_the_job(gpus: list[Gpu], pids: set[int], remembered: list[int]) -> list[Gpu]:
    """The cards that list a process of the job. If there are any, those that it used and that cannot be read too."""
    listing = [gpu for gpu in gpus if _lists_any(gpu, pids)]
    if not listing:
        return []
    return [gpu for gpu in gpus if gpu in listing or (gpu.unread and gpu.index in remembered)]


def _lists_any(gpu: Gpu, pids: set[int]) -> bool:
    return any(user.pid in pids for part in (gpu, *gpu.slices) for user in part.processes or [])


def _possibly_used(gpus: list[Gpu], selection: Selection, remembered: list[int]) -> list[Gpu]:
    """For a job that no card lists. In a container, for one, the driver shows the host's PIDs."""
    visible = {card.index for card in selection.cards}
    possible = [gpu for gpu in gpus if gpu.index in visible and _may_be_used(gpu, remembered)]
    if selection.ambiguous and len(possible) > 1:
        first, *rest = possible
        return [replace(first, note=first.note or _AMBIGUOUS_INDEX), *rest]
    return possible


def _may_be_used(gpu: Gpu, remembered: list[int]) -> bool:
    if gpu.processes is None:
        return True
    if (gpu.ecc_errors or gpu.remap_failed) and gpu.index in remembered:  # the fault may have thrown the job off it
        return True
    if not gpu.processes:  # some drivers show a container no processes at all
        return (gpu.used_bytes or 0) > (gpu.total_bytes or 0) * _IDLE_SHARE
    return any(not user.exists and not user.graphics for user in gpu.processes)
