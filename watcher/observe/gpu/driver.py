"""The machine's GPUs, read under a deadline, and which of them are a job's."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from watcher.model.gpu import Driver, Gpu
from watcher.observe.gpu.cuda_devices import select
from watcher.observe.gpu.lock import DriverStuck, GpuLock
from watcher.support import isolate

_QUEUE_SECONDS = 90  # how long to go on trying a driver that answers other checks
_IDLE_SHARE = 0.1  # of its VRAM, that a card may use with no job on it
_AMBIGUOUS_INDEX = (
    "an index in CUDA_VISIBLE_DEVICES may mean any of several cards here, so each is watched; "
    "pin the job by UUID, or set `gpus`"
)


def read_driver(lock: Path | None = None) -> Driver:
    """A driver that answers other checks in the meantime is busy, not hung."""
    shared = GpuLock(lock)
    give_up = time.monotonic() + _QUEUE_SECONDS
    while time.monotonic() < give_up:
        answer_before = shared.last_answer()
        driver = _read_in_child(shared)
        if not driver.hung or shared.last_answer() == answer_before:
            return driver
    return Driver(unread="the NVIDIA driver is too busy with other checks; give many jobs to one `watcher check`")


def _read_in_child(lock: GpuLock) -> Driver:
    """What was read before a hang or a crash is kept."""
    driver = Driver()
    for _, result in isolate.stream({None: partial(_read, lock)}):
        if isinstance(result, Driver):
            driver = result
        elif isinstance(result, Gpu):
            driver.gpus[result.index] = result
        else:
            driver.hung, driver.unread = result.hung, f"the NVIDIA driver: {result.why}"
    return driver


def _read(lock: GpuLock) -> Iterator[Driver | Gpu]:
    from watcher.observe.gpu import nvml

    try:
        with lock.in_driver():
            driver = nvml.start()
        yield driver
        for index in range(len(driver.gpus)):
            with lock.in_driver():
                card = nvml.read_gpu(index)
            yield card
    except DriverStuck:
        yield Driver(hung=True, unread="the NVIDIA driver: earlier checks are still stuck in it")
    else:
        lock.note_answer()


def of_job(
    gpus: list[Gpu], pids: set[int], devices: str | None, remembered: list[int], order: str | None = None
) -> list[Gpu]:
    """Those that list one of the job's processes. Failing that, those that might, as in a container."""
    listing = [gpu for gpu in gpus if _lists_any(gpu, pids)]
    if listing:
        return [gpu for gpu in gpus if gpu in listing or (gpu.unread and gpu.index in remembered)]
    selection = select(gpus, devices, order)
    visible = {card.index for card in selection.cards}
    possible = [gpu for gpu in gpus if gpu.index in visible and _may_be_the_jobs(gpu, remembered)]
    if selection.ambiguous and len(possible) > 1:
        first, *rest = possible
        return [replace(first, note=first.note or _AMBIGUOUS_INDEX), *rest]
    return possible


def _lists_any(gpu: Gpu, pids: set[int]) -> bool:
    return any(user.pid in pids for part in (gpu, *gpu.slices) for user in part.occupants or [])


def _may_be_the_jobs(gpu: Gpu, remembered: list[int]) -> bool:
    if gpu.occupants is None:
        return True
    if (gpu.ecc_errors or gpu.remap_failed) and gpu.index in remembered:  # the fault may have thrown the job off it
        return True
    if not gpu.occupants:  # some drivers show a container no processes at all
        return (gpu.used_bytes or 0) > (gpu.total_bytes or 0) * _IDLE_SHARE
    return any(not user.exists and not user.graphics for user in gpu.occupants)
