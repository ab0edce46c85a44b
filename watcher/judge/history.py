"""Folds one snapshot into what is kept for the next check. Pure."""

from msgspec.structs import replace

from watcher.judge import movement, thinning
from watcher.model.log import Log
from watcher.model.options import options_in
from watcher.model.process import Process, command_checksum
from watcher.model.run import LEAST_CHECK_SPAN_SECONDS, Clock, RunState, Sample, has_passed
from watcher.model.runner import RunnerStatus
from watcher.model.snapshot import Snapshot

MOST_SAMPLES = 48
_LOG_SOURCE = "log"


def fold(snapshot: Snapshot) -> RunState:
    """What is known of this run, this check included."""
    past = _carried_over(snapshot)
    past.started = snapshot.started
    past.trail = snapshot.trail or past.trail
    past.found = snapshot.found or past.found
    if snapshot.runner:
        _note_runner(past, snapshot.runner)
    if past.moved_at is None:
        _note_first_look(past, snapshot)
    if snapshot.log:
        _note_log(past, snapshot.log, snapshot.now)
    movement.note(past, snapshot)
    if snapshot.is_kept:
        _keep_series(past, snapshot)
    if snapshot.live:
        _note_live_job(past, snapshot)
    if snapshot.live is not False and _is_sample_due(past, snapshot):
        past.samples = [*past.samples[1 - MOST_SAMPLES :], _sample(snapshot)]
    return past


def _keep_series(past: RunState, snapshot: Snapshot) -> None:
    if snapshot.log and snapshot.log.earlier:  # the kept points are of a run that has ended
        past.series = {name: series for name, series in past.series.items() if series.source != _LOG_SOURCE}
    past.series = thinning.keep(snapshot.numbers, past.series)
    past.series_cursors = past.series_cursors | snapshot.series_cursors
    if snapshot.log or snapshot.tracker or snapshot.numbers.evaluations:  # what could not be read stays
        past.evaluations = thinning.keep_evaluations(snapshot.numbers)


def _carried_over(snapshot: Snapshot) -> RunState:
    earlier = snapshot.past or RunState()
    if not snapshot.same_run:
        run = earlier.run if _is_a_retry(snapshot.runner, earlier) else f"{snapshot.now:.3f}"
        return RunState(run=run, cursors=earlier.cursors, clock=snapshot.clock)
    past = _shifted(earlier, _clock_jump(earlier.clock, snapshot.clock))
    past.clock = snapshot.clock
    if snapshot.live:
        past.ending = None  # it was called gone by mistake
    return past


def _is_a_retry(runner: RunnerStatus | None, earlier: RunState) -> bool:
    """It is judged anew, but what has been sent stays sent. A crash loop would otherwise be news at each check."""
    return bool(runner and runner.failed_attempt and runner.id == earlier.runner_id and not earlier.ending)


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
    past.terminal, past.kernel = process.terminal or past.terminal, process.kernel or past.kernel
    if process.alive:
        past.members = [member.identity for member in process.members]
        past.command = command_checksum(process.members[0].command)
        past.options = options_in(process.members[0].command)


def _note_runner(past: RunState, runner: RunnerStatus) -> None:
    if runner.process:
        _note_process(past, runner.process)
    if runner.output and runner.output.transcript:
        past.transcript = runner.output.transcript
    if not runner.id or runner.forgotten:
        return
    if runner.id != past.runner_id:
        past.logs, past.restarts = [], 0
    past.logs = runner.logs or past.logs
    past.restarts = max(runner.restarts, past.restarts)
    past.runner_id, past.chained, past.runner_memory = runner.id, runner.chained, runner.memory
    past.failed_attempt = runner.failed_attempt.id if runner.failed_attempt else past.failed_attempt


def _note_first_look(past: RunState, snapshot: Snapshot) -> None:
    """With no earlier check to compare with, the job last moved when its log or its tracker was last written."""
    writes = [snapshot.log.modified] if snapshot.log else []
    if snapshot.tracker and (snapshot.tracker.modified or not writes):
        writes.append(snapshot.tracker.modified or snapshot.started or snapshot.now)
    if not writes:
        return
    past.moved_at, past.activity = min(max(writes), snapshot.now), snapshot.numbers.pacing.activity
    past.began_at = past.began_at or min(past.moved_at, past.started or past.moved_at)


def _note_log(past: RunState, log: Log, now: float) -> None:
    """A file's own time counts only where nothing better is known: its server's clock may be wrong."""
    last_write = min(log.modified, now)
    if past.began_at is None:
        past.began_at = min(last_write, past.started or last_write)
    if past.written_at is None:
        past.written_at = last_write
    elif log.modified != past.log_modified:
        past.file_clock_is_behind = _has_grown(past, log) and past.predates_last_check(last_write)
        past.written_at = now if past.file_clock_is_behind else last_write
    past.rewrites += _was_replaced(past, log)
    past.cursors, past.log_modified = log.cursors, log.modified


def _has_grown(past: RunState, log: Log) -> bool:
    return sum(cursor.size for cursor in log.cursors) > sum(cursor.size for cursor in past.cursors)


def _was_replaced(past: RunState, log: Log) -> bool:
    offsets = {(cursor.path, cursor.inode): cursor.offset for cursor in log.cursors}
    return log.rewritten or any(offsets.get((old.path, old.inode), -1) < old.offset for old in past.cursors)


def _note_live_job(past: RunState, snapshot: Snapshot) -> None:
    past.gpus = [gpu.index for gpu in snapshot.gpus] or past.gpus
    past.oom = (snapshot.ram and snapshot.ram.oom) or past.oom
    if snapshot.runner and snapshot.runner.phase != "running":  # time in which it may not run is no sign of a hang
        past.moved_at = past.began_at = snapshot.now


def _is_sample_due(past: RunState, snapshot: Snapshot) -> bool:
    if not past.samples or not snapshot.interval or snapshot.interval >= LEAST_CHECK_SPAN_SECONDS:
        return True
    return has_passed(LEAST_CHECK_SPAN_SECONDS, past.samples[-1].at, snapshot.now)


def _sample(snapshot: Snapshot) -> Sample:
    vram = [snapshot.vram_of_job(gpu) or gpu.used_bytes or 0 for gpu in snapshot.gpus]
    numbers = snapshot.numbers
    loads = [gpu.utilization for gpu in snapshot.gpus if gpu.utilization is not None]
    return Sample(
        at=snapshot.now,
        step=(numbers.progress.step or 0) if numbers.pacing.began else None,
        vram=max(vram, default=0) or None,
        ram=_ram_of_job(snapshot),
        disks={volume.path: volume.free_bytes for volume in snapshot.volumes},
        done=numbers.pacing.done,
        gpu_load=max(loads, default=None),
    )


def _ram_of_job(snapshot: Snapshot) -> int | None:
    if snapshot.process:
        return sum(member.ram_bytes for member in snapshot.process.members)
    remote = snapshot.runner.ram if snapshot.runner else None
    return sum(pool.used_bytes for pool in remote.pools) if remote else None
