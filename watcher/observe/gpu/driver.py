"""Reads the machine's GPUs under a deadline."""

import string  # noqa: F401
import tempfile  # noqa: F401 (pynvml and Jinja both load these two, which the child and its parent would each do)
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from watcher.model.gpu import Driver, Gpu
from watcher.observe.gpu.lock import DriverStuck, GpuLock
from watcher.support import isolate

_QUEUE_SECONDS = 90  # how long to go on trying a driver that answers other checks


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
