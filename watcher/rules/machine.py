"""Rules on the GPUs, the disks and the RAM under the job."""

from collections.abc import Iterator
from itertools import pairwise

from watcher import units
from watcher.rules.case import Case
from watcher.rules.liveness import time_left
from watcher.verdict import Alert

_CLIMB = 5  # samples that must rise, one after another
_HORIZON = 2 * 3600


def vram(case: Case) -> Iterator[Alert]:
    if not case.running or not (limit := case.job.thresholds.vram):
        return
    for card in case.seen.gpus:
        used, total = card.used_bytes or 0, card.total_bytes
        if total and case.above(used, limit.of(total)):
            summary = f"GPU {card.index} is {used / total:.0%} full ({units.size(used)} of {units.size(total)})"
            advice = [
                "a longer batch or an evaluation may run out of memory: consider a smaller batch",
                "allocators keep what they take, so if this is steady, raise `thresholds.vram`",
            ]
            yield Alert("vram", "warning", summary, advice=advice)


def gpu(case: Case) -> Iterator[Alert]:
    driver = case.seen.driver
    if not driver or case.ending.state == "finished":
        return
    advice = ["look for Xid errors in `dmesg -T`; reset the GPU or reboot, then resume from a checkpoint"]
    if driver.hung:
        yield Alert("gpu", "critical", "the NVIDIA driver hangs", evidence=[driver.unread or ""], advice=advice)
    for card in case.seen.gpus:
        if card.lost:
            yield Alert("gpu", "critical", f"GPU {card.index} is lost", evidence=[card.unread or ""], advice=advice)
        elif card.ecc_errors:
            summary = f"GPU {card.index} has uncorrected ECC errors ({card.ecc_errors})"
            yield Alert("gpu", "critical", summary, advice=advice)


def temperature(case: Case) -> Iterator[Alert]:
    limit = case.job.thresholds.temperature
    if not case.running or limit is None:
        return
    for card in case.seen.gpus:
        heat = f" at {card.temperature} °C" if card.temperature is not None else ""
        advice = ["check the fans and the airflow, or lower the power limit (`nvidia-smi -pl`)"]
        if card.throttled:
            yield Alert("temperature", "warning", f"GPU {card.index} is in {card.throttled}{heat}", advice=advice)
        elif card.temperature is not None and case.above(card.temperature + 0.5, limit):
            yield Alert("temperature", "warning", f"GPU {card.index} is{heat} (limit {limit:g})", advice=advice)


def cpu_only(case: Case) -> Iterator[Alert]:
    seen, driver = case.seen, case.seen.driver
    if not (case.running and seen.process and driver and not driver.unread and case.log.pacing.began):
        return
    usable = [card for card in driver.gpus if card.name]
    # It has trained on a GPU, or is done: a job may well let go of its card before it ends.
    excused = (case.history.gpus and not case.job.gpus) or case.log.pacing.complete
    # A card counts unless all who use it can be seen, and are others.
    is_on_one = any(
        any(user.pid in seen.pids or not user.exists for user in card.occupants)
        if card.occupants
        else card.occupants is None or card.used_bytes
        for card in seen.gpus
    )
    if usable and not excused and not is_on_one:
        advice = [
            "run `watcher doctor` in the job's environment; check CUDA_VISIBLE_DEVICES and the model's device",
            "if the job is meant for the CPU, set `gpus: []`",
        ]
        yield Alert(
            "cpu_only", "warning", f"it trains on the CPU, and this machine has {usable[0].name}", advice=advice
        )


def leftover(case: Case) -> Iterator[Alert]:
    seen = case.seen
    if seen.live is not False or not seen.driver:
        return
    held = {
        user.pid: f"PID {user.pid} on GPU {card.index}"
        + (f": {units.size(user.used_bytes)}" if user.used_bytes else "")
        for card in seen.driver.gpus
        for user in card.occupants or []
        if user.pid in seen.pids
    }
    if held:
        pids = " ".join(map(str, held))
        advice = [f"if they are not needed, end them: kill {pids}"]
        yield Alert(
            "leftover",
            "warning",
            f"it is over, but its processes still hold VRAM: {pids}",
            None,
            list(held.values()),
            advice,
        )


def leak(case: Case) -> Iterator[Alert]:
    seen = case.seen
    recent = case.training_samples[-_CLIMB:]
    if not case.running or len(recent) < _CLIMB:
        return
    vram_free = [card.total_bytes - (card.used_bytes or 0) for card in seen.gpus if card.total_bytes]
    ram_free = [pool.total_bytes - pool.used_bytes for pool in seen.ram.pools] if seen.ram else []
    for name, used, free in (
        ("VRAM", [sample.vram or 0 for sample in recent], vram_free),
        ("RAM", [sample.ram or 0 for sample in recent], ram_free),
    ):
        rises = [after - before for before, after in pairwise(used)]
        # One flat tick does not end a leak, and a climb that levels off is a cache that has filled.
        climbs = sum(rises) > 0 if case.margin else all(used) and min(rises) >= 2**20 and rises[-1] * 4 >= max(rises)
        if not free or not climbs:
            continue
        rate = sum(rises) / max(recent[-1].at - recent[0].at, 1e-3)
        if case.below(full_in := min(free) / rate, time_left(case) or _HORIZON):
            summary = (
                f"{name} grows by {units.size(rate * 3600)} an hour, and will be full in {units.duration(full_in)}"
            )
            advice = ["look for tensors that are kept across steps, such as a loss summed without .item()"]
            yield Alert("leak", "warning", summary, advice=advice)


def disk(case: Case) -> Iterator[Alert]:
    limit = case.job.thresholds.disk_free
    if not case.running or limit is None:
        return
    advice = ["free some space, or keep fewer checkpoints (save_total_limit)"]
    for volume in case.seen.volumes:
        free = [sample.disks[volume.path] for sample in case.training_samples if volume.path in sample.disks]
        checkpoint = max((before - after for before, after in pairwise(free)), default=0)
        room = f"{units.size(volume.free_bytes)} is free under {volume.path}"
        if case.below(volume.free_bytes, limit):
            yield Alert("disk", "warning", f"only {room}", advice=advice)
        elif case.below(volume.free_bytes, checkpoint):
            yield Alert(
                "disk", "warning", f"{room}, and the last checkpoint took {units.size(checkpoint)}", advice=advice
            )
        elif volume.total_inodes and case.below(
            volume.free_inodes or 0, min(10_000, max(10, volume.total_inodes / 50))
        ):
            summary = f"only {volume.free_inodes:,} inodes are free under {volume.path}"
            yield Alert("disk", "warning", summary, advice=["delete or archive small files, such as caches"])


def ram(case: Case) -> Iterator[Alert]:
    limit = case.job.thresholds.ram
    for pool in case.seen.ram.pools if case.running and case.seen.ram else []:
        if limit and case.above(pool.used_bytes, limit.of(pool.total_bytes)):
            summary = f"{pool.name} uses {units.size(pool.used_bytes)} of its {units.size(pool.total_bytes)} of RAM"
            advice = ["the kernel may kill the job: use fewer data-loader workers, or stream the dataset"]
            yield Alert("ram", "warning", summary, advice=advice)
