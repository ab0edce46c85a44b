"""Reads the driver once, and tells which of its GPUs are each job's."""

from collections.abc import Sequence
from pathlib import Path

from watcher.jobfile.schema import Job
from watcher.model.gpu import Driver, Gpu
from watcher.model.snapshot import Snapshot
from watcher.observe.gpu.driver import of_job, read_driver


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
    if process and process.alive:
        return of_job(driver.gpus, snapshot.pids, process.visible_devices, remembered, process.device_order)
    return [card for card in driver.gpus if card.index in remembered or snapshot.vram_of_job(card)]
