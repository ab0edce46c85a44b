"""Folds one snapshot into what is kept for the next check. Pure."""

from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model.allocation import Allocation
from watcher.model.log import Log
from watcher.model.process import Process, command_checksum
from watcher.model.run import Clock, RunState, Sample
from watcher.model.snapshot import Snapshot

MOST_SAMPLES = 48


def fold(job: Job, snapshot: Snapshot) -> RunState:
    """What is known of this run, this check included."""
    past = _carried_over(snapshot)
    past.started = snapshot.started
    if snapshot.process:
        _note_process(past, snapshot.process)
    if snapshot.allocation and snapshot.allocation.state != "FORGOTTEN":
        _note_allocation(past, snapshot.allocation, chained=bool(job.slurm_name))
    if snapshot.log:
        _note_log(past, snapshot.log, snapshot.now)
    if _is_paused(snapshot):
        past.moved_at = past.began_at = snapshot.now
    if snapshot.live:
        past.gpus = [gpu.index for gpu in snapshot.gpus] or past.gpus
        past.oom = (snapshot.ram and snapshot.ram.oom) or past.oom
    if snapshot.live is not False:
        past.samples = [*past.samples[1 - MOST_SAMPLES :], _sample(snapshot)]
    return past


def _carried_over(snapshot: Snapshot) -> RunState:
    earlier = snapshot.past or RunState()
    if not snapshot.continues_run:
        return RunState(run=f"{snapshot.now:.3f}", cursors=earlier.cursors, clock=snapshot.clock)
    past = _shifted(earlier, _clock_jump(earlier.clock, snapshot.clock))
    past.clock = snapshot.clock
    if snapshot.revives_run:
        past.ending = None
    return past


def _clock_jump(before: Clock | None, now: Clock | None) -> float:
    """How far the wall clock has moved beyond the time that has really passed: a suspend, or a correction."""
    if not before or not now:
        return 0
    by_wall = now.wall - before.wall
    passed = now.steady - before.steady if now.boot == before.boot else by_wall
    return by_wall - max(0, passed)


def _shifted(past: RunState, seconds: float) -> RunState:
    """With its times on today's wall clock, so that rules can simply subtract them from now."""

    def shift(time: float | None) -> float | None:
        return None if time is None else time + seconds

    return replace(
        past,
        moved_at=shift(past.moved_at),
        began_at=shift(past.began_at),
        written_at=shift(past.written_at),
        samples=[replace(sample, at=sample.at + seconds) for sample in past.samples],
    )


def _note_process(past: RunState, process: Process) -> None:
    past.named = process.named
    if process.alive:
        past.members = [member.identity for member in process.members]
        past.command = command_checksum(process.members[0].command)


def _note_allocation(past: RunState, allocation: Allocation, chained: bool) -> None:
    if allocation.id != past.slurm_id:
        past.logs, past.restarts = [], 0
    past.logs = allocation.logs or past.logs
    past.restarts = max(allocation.restarts, past.restarts)
    past.slurm_id, past.chained = allocation.id, chained


def _note_log(past: RunState, log: Log, now: float) -> None:
    """The file's own time counts only at the first look: its server's clock may be wrong."""
    last_write = min(log.modified, now)
    if past.moved_at is None:
        past.moved_at = last_write
    elif log.pacing.activity != past.activity and log.pacing.active:
        past.moved_at = now
    if past.began_at is None:
        past.began_at = min(last_write, past.started or last_write)
    if past.written_at is None or log.modified != past.log_modified:
        past.written_at = now
    if log.pacing.active or not past.activity:
        past.activity = log.pacing.activity
    past.cursors, past.log_modified = log.cursors, log.modified
    past.trained = past.trained or log.pacing.began


def _is_paused(snapshot: Snapshot) -> bool:
    """Time in which the job is not allowed to run is no sign of a hang."""
    if snapshot.allocation:
        return bool(snapshot.live) and snapshot.allocation.state != "RUNNING"
    return bool(snapshot.process and snapshot.process.alive and snapshot.process.members[0].stopped)


def _sample(snapshot: Snapshot) -> Sample:
    vram = [snapshot.vram_of_job(gpu) or gpu.used_bytes or 0 for gpu in snapshot.gpus]
    log, process = snapshot.log, snapshot.process
    return Sample(
        at=snapshot.now,
        step=(log.progress.step or 0) if log and log.pacing.began else None,
        vram=max(vram, default=0) or None,
        ram=sum(member.ram_bytes for member in process.members) if process else None,
        disks={volume.path: volume.free_bytes for volume in snapshot.volumes},
    )
