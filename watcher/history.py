"""Folds one snapshot into what is kept for the next tick. Pure."""

from msgspec.structs import replace

from watcher.job import Job
from watcher.snapshot import Past, Sample, Snapshot

MOST_SAMPLES = 48


def fold(job: Job, seen: Snapshot) -> Past:
    """What is known of this run, this look included."""
    earlier = seen.past or Past()
    past = replace(earlier) if seen.continues_run else Past(run=f"{seen.now:.3f}", cursors=earlier.cursors)
    past.started = seen.started
    if process := seen.process:
        past.named = process.named
        if process.alive:
            past.members = [member.identity for member in process.members]
    if (allocation := seen.allocation) and allocation.state != "FORGOTTEN":
        past.logs = allocation.logs or (past.logs if allocation.id == past.slurm_id else [])
        past.restarts = max(allocation.restarts, past.restarts if allocation.id == past.slurm_id else 0)
        past.slurm_id, past.chained = allocation.id, bool(job.slurm_name)
    if log := seen.log:
        past.cursors, past.log_modified = log.cursors, log.modified
        if log.pacing.activity != past.activity or past.moved_at is None:
            past.activity, past.moved_at = log.pacing.activity, min(log.modified, seen.now)
    if seen.live:
        past.gpus = [gpu.index for gpu in seen.gpus] or past.gpus
        past.oom = (seen.ram and seen.ram.oom) or past.oom
    if seen.live is not False:
        past.samples = [*past.samples[1 - MOST_SAMPLES :], _sample(seen)]
    return past


def _sample(seen: Snapshot) -> Sample:
    vram = [seen.vram_of_job(gpu) or gpu.used_bytes or 0 for gpu in seen.gpus]
    progress = seen.log.progress if seen.log and seen.log.pacing.began else None
    return Sample(
        at=seen.now,
        step=(progress.step or 0) if progress else None,
        vram=max(vram, default=0) or None,
        ram=sum(member.ram_bytes for member in seen.process.members) if seen.process else None,
        disks={volume.path: volume.free_bytes for volume in seen.volumes},
    )
