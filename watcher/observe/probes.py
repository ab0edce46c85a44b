"""Runs the probes, each under a deadline, and gathers what they saw into one snapshot a job."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from watcher.jobfile.schema import Job
from watcher.model.host import Artifact, Ram, Volume
from watcher.model.log import Log
from watcher.model.process import Process
from watcher.model.run import Clock
from watcher.model.snapshot import Snapshot
from watcher.observe import host, outputs
from watcher.observe.gpu import driver
from watcher.observe.logs.merge import read_logs
from watcher.observe.logs.numbers.entries import Vocabulary
from watcher.observe.logs.reader import Request
from watcher.observe.logs.reading.source import resolve
from watcher.observe.runners.process import search
from watcher.observe.tree import this_machine
from watcher.support import isolate
from watcher.support.errors import WatcherError

_START_SLACK = 2  # the kernel gives the time of its boot, and so of any start, in whole seconds
_STALE_EXIT = 120  # survivors and trackers may write to the log for a while after the exit


def observe(jobs: Sequence[Job], snapshots: Sequence[Snapshot], seconds: float, gpu_lock: Path | None = None) -> None:
    """Fill each job's snapshot, in order, for as long as the time lasts."""
    usable = [(job, snapshot) for job, snapshot in zip(jobs, snapshots, strict=True) if not job.errors]
    if on_slurm := [(job, snapshot) for job, snapshot in usable if job.on_slurm]:
        _ask_slurm(on_slurm)
    _run_probes(usable, seconds)
    if local := [
        (job, snapshot) for job, snapshot in usable if not job.on_slurm and job.gpus != () and not snapshot.skipped
    ]:
        reading = driver.read_driver(gpu_lock)
        for job, snapshot in local:
            snapshot.driver = reading
            _pick_gpus(job, snapshot)


def _run_probes(watched: list[tuple[Job, Snapshot]], seconds: float) -> None:
    names, boot = list(_PROBES), this_machine().boot
    tasks = [[partial(_probe, name, job, snapshot) for name in names] for job, snapshot in watched]
    for index, step, result in isolate.steps(tasks, overall=seconds):
        (job, snapshot), name = watched[index], names[step]
        if isinstance(result, isolate.Failed):
            snapshot.blind[name] = _why(name, job, result)
            snapshot.skipped, snapshot.hung = snapshot.skipped or result.out_of_time, snapshot.hung or result.hung
        else:
            setattr(snapshot, name, result)
        snapshot.now = time.time()
        snapshot.clock = Clock(snapshot.now, time.monotonic(), boot)


def _probe(name: str, job: Job, snapshot: Snapshot) -> object:
    """Runs in the child, whose copy of the snapshot the later probes read."""
    value = _PROBES[name](job, snapshot)
    setattr(snapshot, name, value)
    return value


def _why(name: str, job: Job, failed: isolate.Failed) -> str:
    if not failed.hung or name != "log":
        return failed.why
    has_pattern = job.patterns.failed or job.patterns.finished
    suspects = "its disk hangs, or a pattern never ends" if has_pattern else "its disk hangs"
    return f"{', '.join(job.log) or 'the log'}: {failed.why}; {suspects}"


def _ask_slurm(watched: list[tuple[Job, Snapshot]]) -> None:
    from watcher.observe.runners.slurm import queries

    asked = [
        queries.Query(job.slurm or (snapshot.past.slurm_id if snapshot.past else None), job.slurm_name)
        for job, snapshot in watched
    ]
    for (_, snapshot), answer in zip(watched, queries.read_allocations(asked), strict=True):
        if isinstance(answer, isolate.Failed):
            snapshot.blind["allocation"] = answer.why
        else:
            snapshot.allocation = answer


def _log_paths(job: Job) -> list[Path]:
    paths = []
    for pattern in job.log:
        with suppress(WatcherError):
            paths.append(resolve(pattern).resolve())
    return paths


def _process(job: Job, snapshot: Snapshot) -> Process | None:
    if job.on_slurm:
        return None

    # The log's disk may hang, and that must not hide the process: it is looked at only if there is need.
    @cache
    def logs() -> list[Path]:
        paths = isolate.call(partial(_log_paths, job), seconds=2)
        return [Path(pattern) for pattern in job.log] if isinstance(paths, isolate.Failed) else paths

    def is_over() -> bool:
        return bool(job.exit_file) and isolate.call(partial(_has_exited, job, snapshot), seconds=3) is True

    return search.read_process(job, logs, snapshot.past, is_over)


def _has_exited(job: Job, snapshot: Snapshot) -> bool:
    """A wrapper that has put the job in the background exits 0 too, but its log shows no end."""
    if (code := _exit_file(job, snapshot)) != 0:
        return code is not None
    log = read_logs(list(job.log), log_request(job, over=True), None, None, False)
    return bool(log.finish or log.pacing.complete or (log.failure and log.failure.certain))


def _log(job: Job, snapshot: Snapshot) -> Log | None:
    allocation, past = snapshot.allocation, snapshot.past
    remembered = past.logs if past and (not allocation or allocation.id == past.slurm_id) else []
    patterns = list(job.log) or (allocation and allocation.logs) or remembered
    if not patterns or (allocation and not allocation.started and allocation.state != "FORGOTTEN"):
        return None
    started = snapshot.started if snapshot.live else None
    request = log_request(job, over=not snapshot.live, pids=tuple(sorted(snapshot.pids)))
    return read_logs(patterns, request, past.cursors if past else None, started, _began_since(snapshot))


def log_request(job: Job, over: bool, pids: tuple[int, ...] = ()) -> Request:
    named = [name for name in (*job.curves, *job.thresholds.metrics) if name not in ("loss", "alpha")]
    vocabulary = Vocabulary(job.names.loss, job.names.alpha, tuple(dict.fromkeys(named)))
    return Request(vocabulary, job.patterns, job.thresholds.alpha, over, pids, tuple(job.secrets))


def _began_since(snapshot: Snapshot) -> bool:
    """Is all that earlier ticks have read an older run's?"""
    past = snapshot.past
    if not past or not past.run or snapshot.continues_run:
        return False
    return not snapshot.started or (past.log_modified or 0) <= snapshot.started + _START_SLACK


def _exit_file(job: Job, snapshot: Snapshot) -> int | None:
    # `launch` knows the status of its own child, and not that of a trainer which the child left behind.
    followed = job.launched and snapshot.past and any(top.pid != job.pid for top in snapshot.past.members[:1])
    if not job.exit_file or followed:
        return None
    bounds = [_written(job.pid_file) - 2, (snapshot.started or 0) - 2]
    if snapshot.past and snapshot.past.samples and snapshot.continues_run:  # it was alive then
        alive_at = snapshot.past.samples[-1].at
        bounds.append(alive_at - _STALE_EXIT if alive_at <= snapshot.now else 0)  # unless the clock was ahead
    if not job.launched:  # `launch` names a new file for each run
        bounds += [path.stat().st_mtime - _STALE_EXIT for path in _log_paths(job) if path.exists()]
    return outputs.read_exit_file(Path(job.exit_file), max(bounds))


def _written(file: str | None) -> float:
    return os.path.getmtime(file) if file and os.path.exists(file) else 0


def _exit_code(job: Job, snapshot: Snapshot) -> int | None:
    if snapshot.live:
        return None
    code = _exit_file(job, snapshot)
    for _ in range(20 if job.launched and code is None else 0):  # its parent is about to write it
        time.sleep(0.05)
        if (code := _exit_file(job, snapshot)) is not None:
            break
    runner = snapshot.allocation or snapshot.process
    return max((known for known in (code, runner.exit_code if runner else None) if known is not None), default=None)


def _ram(job: Job, snapshot: Snapshot) -> Ram | None:
    if not snapshot.process:
        return None
    return host.read_ram(snapshot.process.pid if snapshot.live else None, snapshot.past.oom if snapshot.past else None)


def _volumes(job: Job, snapshot: Snapshot) -> list[Volume]:
    if job.disks is not None:
        return host.read_volumes(job.disks)
    logs = [cursor.path for cursor in snapshot.log.cursors] if snapshot.log else []
    cwd = [snapshot.process.cwd] if snapshot.process and snapshot.process.cwd else []
    return host.read_volumes([*(name for name in job.expect if not name.startswith(outputs.HUB)), *cwd, *logs])


def _artifacts(job: Job, snapshot: Snapshot) -> list[Artifact]:
    says_so = snapshot.exit_code == 0 or (snapshot.log and (snapshot.log.finish or snapshot.log.pacing.complete))
    if not job.expect or snapshot.live or (snapshot.live is None and not says_so):
        return []
    with job.variables():
        return [outputs.read_artifact(name, os.environ) for name in job.expect]


# By the field of the snapshot that each fills, in the order that they need each other.
_PROBES: dict[str, Callable[[Job, Snapshot], object]] = {
    "process": _process,
    "log": _log,
    "exit_code": _exit_code,
    "ram": _ram,
    "volumes": _volumes,
    "artifacts": _artifacts,
}


def _pick_gpus(job: Job, snapshot: Snapshot) -> None:
    assert snapshot.driver
    gpus, remembered = snapshot.driver.gpus, snapshot.past.gpus if snapshot.past else []
    if "process" in snapshot.blind:  # it may run on another machine
        remembered = []
    if job.gpus:
        snapshot.gpus = [card for card in gpus if card.index in job.gpus]
        missing = sorted(set(job.gpus) - {card.index for card in gpus})
        if missing and snapshot.driver.present and not snapshot.driver.unread:
            snapshot.blind["gpus"] = f"`gpus` names GPU {missing[0]}, and this machine has {len(gpus)}"
    elif snapshot.process and snapshot.process.alive:
        snapshot.gpus = driver.of_job(
            gpus, snapshot.pids, snapshot.process.visible_devices, remembered, snapshot.process.device_order
        )
    else:
        snapshot.gpus = [card for card in gpus if card.index in remembered or snapshot.vram_of_job(card)]
