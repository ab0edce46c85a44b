"""Looks for jobs on this machine and in Slurm, each in a child process and under a deadline."""

import os
import re
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec import Struct

from watcher.model.gpu import Driver
from watcher.observe.gpu.driver import read_driver
from watcher.scheduling.auto import scan
from watcher.scheduling.auto.sighting import SLURM, Sighting
from watcher.support import isolate

GPUS, PROCESSES, CLUSTER = SOURCES = ("the GPU", "the processes", "Slurm")
_SECONDS = 20


class JobSearch(Struct):
    sightings: list[Sighting]
    failures: dict[str, str]  # by source


def this_host() -> str:
    """As a part of a file's name."""
    name = re.sub(r"[^\w.-]", "-", os.uname().nodename)
    return f"{name}-host" if name == SLURM else name


def search(since: float, gpu_lock: Path | None) -> JobSearch:
    """`since`: Slurm jobs that ended before then are left out."""
    driver = read_driver(gpu_lock)
    tasks = {PROCESSES: partial(_local_jobs, driver)}
    if shutil.which("squeue"):
        tasks[CLUSTER] = partial(_batch_jobs, since)
    failures = {GPUS: driver.unread} if driver.unread else {}
    found: dict[str, list[Sighting]] = {PROCESSES: [], CLUSTER: []}
    for source, result in isolate.stream(tasks, _SECONDS, overall=2 * _SECONDS):
        if isinstance(result, isolate.Failed):
            failures[source] = result.why
        else:
            found[source] += result
    distinct = list({sighting.key: sighting for sighting in found[PROCESSES]}.values())
    local = _outside_batch_jobs(distinct, found[CLUSTER], CLUSTER in failures)
    return JobSearch([*sorted(local, key=lambda sighting: sighting.started), *found[CLUSTER]], failures)


def _local_jobs(driver: Driver) -> Iterator[list[Sighting]]:
    for pids in filter(None, scan.candidates(driver)):
        from watcher.scheduling.auto import trees  # a machine with no training does not load it

        yield trees.sightings(pids, this_host())


def _batch_jobs(since: float) -> Iterator[list[Sighting]]:
    from watcher.scheduling.auto import batch

    return batch.sightings(since)


def _outside_batch_jobs(local: list[Sighting], batch: list[Sighting], is_incomplete: bool) -> list[Sighting]:
    """Where this machine is a node too, a batch job's processes are not a second job."""
    if is_incomplete:
        return [sighting for sighting in local if not sighting.allocation]
    allocations = {sighting.allocation for sighting in batch}
    return [sighting for sighting in local if sighting.allocation not in allocations]
