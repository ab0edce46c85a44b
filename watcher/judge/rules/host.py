"""Rules on what the job can run out of: disk space, RAM, and VRAM that it leaks."""

from itertools import pairwise

from watcher.judge.context import RuleContext, well_above, well_below
from watcher.judge.rule import Findings, rule, setting
from watcher.judge.rules.deadlines import time_left
from watcher.model.host import Volume
from watcher.model.verdict import Alert, Cleared
from watcher.support import units

_LEAK_SAMPLES = 5
_LEAST_RISE_BYTES = 2**20
_LEVELLING_OFF = 0.25  # a last rise under this share of the largest is a cache that has filled
_HORIZON_SECONDS = 2 * 3600  # where the job's end is not known

# A volume is low on inodes under this share of them, within these bounds.
_LOW_INODE_SHARE = 0.02
_LOW_INODES_LEAST = 10
_LOW_INODES_MOST = 10_000


@rule()
def leak(context: RuleContext) -> Findings:
    snapshot, samples = context.snapshot, context.training_samples[-_LEAK_SAMPLES:]
    if not context.running or len(samples) < _LEAK_SAMPLES:
        return
    seconds = samples[-1].at - samples[0].at
    free_vram = [card.usable_bytes - (card.used_bytes or 0) for card in snapshot.gpus if card.usable_bytes]
    free_ram = [pool.total_bytes - pool.used_bytes for pool in snapshot.ram.pools] if snapshot.ram else []
    yield from _leak_of("VRAM", [sample.vram for sample in samples], seconds, free_vram, context)
    yield from _leak_of("RAM", [sample.ram for sample in samples], seconds, free_ram, context)


def _leak_of(name: str, readings: list[int | None], seconds: float, free: list[int], context: RuleContext) -> Findings:
    used = list(filter(None, readings))
    if not free or len(used) < len(readings) or seconds <= 0:
        return
    rate = (used[-1] - used[0]) / seconds
    horizon = time_left(context) or _HORIZON_SECONDS
    if rate <= 0 or well_above(min(free) / rate, horizon):
        yield Cleared(subject=name)
    elif _climbs_steadily(used) and min(free) / rate < horizon:
        full_in = units.duration(min(free) / rate)
        summary = f"{name} grows by {units.size(rate * 3600)} an hour, and will be full in {full_in}"
        advice = ["look for tensors that are kept across steps, such as a loss summed without .item()"]
        yield Alert("warning", summary, advice=advice, subject=name)


def _climbs_steadily(used: list[int]) -> bool:
    rises = [after - before for before, after in pairwise(used)]
    return min(rises) >= _LEAST_RISE_BYTES and rises[-1] >= _LEVELLING_OFF * max(rises)


@rule(setting(lambda job: job.thresholds.disk_free))
def disk(context: RuleContext) -> Findings:
    limit = context.job.thresholds.disk_free
    if not context.running or limit is None:
        return
    for volume in context.snapshot.volumes:
        yield from _space(context, volume, limit)
        yield from _inodes(volume)


def _space(context: RuleContext, volume: Volume, limit: int) -> Findings:
    advice = ["free some space, or keep fewer checkpoints (save_total_limit)"]
    room = f"{units.size(volume.free_bytes)} is free under {volume.path}"
    checkpoint = _largest_drop(context, volume)
    cleared = Cleared(subject=volume.mount, rule=disk.id)
    if volume.free_bytes < limit:
        yield Alert("warning", f"only {room}", advice=advice, subject=volume.mount)
    elif volume.free_bytes < checkpoint:
        summary = f"{room}, and the last checkpoint took {units.size(checkpoint)}"
        yield Alert("warning", summary, advice=advice, subject=volume.mount, limit=checkpoint)
    # The drop that raised the alert may have left the samples since.
    elif well_above(volume.free_bytes, max(limit, checkpoint, context.history.limits.get(cleared.key, 0))):
        yield cleared


def _largest_drop(context: RuleContext, volume: Volume) -> int:
    """It stands for the size of a checkpoint."""
    free = [sample.disks[volume.path] for sample in context.training_samples if volume.path in sample.disks]
    return max((before - after for before, after in pairwise(free)), default=0)


def _inodes(volume: Volume) -> Findings:
    if not volume.total_inodes:
        return
    free, subject = volume.free_inodes or 0, f"{volume.mount}, inodes"
    limit = min(_LOW_INODES_MOST, max(_LOW_INODES_LEAST, volume.total_inodes * _LOW_INODE_SHARE))
    if free < limit:
        advice = ["delete or archive small files, such as caches"]
        yield Alert("warning", f"only {free:,} inodes are free under {volume.path}", advice=advice, subject=subject)
    elif well_above(free, limit):
        yield Cleared(subject=subject)


@rule(setting(lambda job: job.thresholds.ram))
def ram(context: RuleContext) -> Findings:
    limit, reading = context.job.thresholds.ram, context.snapshot.ram
    if not (context.running and limit and reading):
        return
    advice = ["the kernel may kill the job: use fewer data-loader workers, or stream the dataset"]
    advice += context.runners_advice("host_oom")
    for pool in reading.pools:
        if pool.used_bytes > limit.of(pool.total_bytes):
            summary = f"{pool.name} uses {units.size(pool.used_bytes)} of its {units.size(pool.total_bytes)} of RAM"
            yield Alert("warning", summary, advice=advice, subject=pool.name)
        elif well_below(pool.used_bytes, limit.of(pool.total_bytes)):
            yield Cleared(subject=pool.name)
