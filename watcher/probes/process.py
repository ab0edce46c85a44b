"""Which process is the job, and whether it lives."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from watcher.errors import WatcherError
from watcher.files import read_small
from watcher.job import Job, parse_pid
from watcher.probes.tree import (
    descend,
    helper_role,
    identify,
    is_zombie,
    members_of,
    still_running,
    this_boot,
    writers,
    writes,
    zombie_status,
)
from watcher.snapshot import Identity, Past, Process

_REUSE_SLACK = 30  # a process begins before the file that names it is written, clocks permitting

Logs = Callable[[], list[Path]]


def read_process(job: Job, logs: Logs, past: Past | None, is_over: Callable[[], bool]) -> Process | None:
    """None if the job names no process, and none writes its log."""
    seen = past.members if past else []
    try:
        pid, written = _named_pid(job)
        named = f"{pid}@{written}" if job.pid_file else str(pid or "")
    except FileNotFoundError:
        if not past or not seen:
            raise
        pid, written, named = seen[0].pid, 0.0, past.named  # many a job removes its PID file as it ends
    if seen and seen[0].host != this_boot()[1] and past and not past.ending and past.named == named:
        raise WatcherError(f"the job was seen on {seen[0].host}, and cannot be judged from another machine")
    result = Process(pid or (seen[0].pid if seen else 0), named, written)
    known = still_running(seen[0]) if seen else None
    same_run = bool(seen and past and past.named == named)
    if known and (same_run or known.pid == pid):
        top: psutil.Process | None = known
    else:
        top = _find(pid, written, logs, result, strict=same_run)
        if not top and not (same_run and pid) and not is_over():
            top = _follow(logs(), result, besides=seen)
    if top:
        with suppress(psutil.NoSuchProcess):
            _describe(top, result)
    if not result.alive:
        remembered = [process for identity in seen[1:] if (process := still_running(identity))]
        result.survivors = members_of({process.pid: process for process in (*remembered, *writers(logs()))})
    return result if pid or result.alive or same_run else None


def _named_pid(job: Job) -> tuple[int | None, float]:
    """The PID, and when the file that names it was written."""
    if not job.pid_file:
        return job.pid, job.written
    path = Path(job.pid_file)
    for _ in range(10):  # a shell empties the file a moment before it writes it
        if text := read_small(path, 4096).decode("utf-8-sig", "replace").strip():
            break
        time.sleep(0.05)
    match = re.fullmatch(r"(?:[a-z _]{0,20}pid\s*[:=]?\s*)?(\d+)", text.lower().partition("\n")[0].strip())
    try:
        return parse_pid(match[1] if match else ""), path.stat().st_mtime
    except ValueError:
        raise WatcherError(f"{path}: it should hold a process id, as `12345` or `PID: 12345`") from None


def _find(pid: int | None, written: float, logs: Logs, result: Process, strict: bool) -> psutil.Process | None:
    """The live process with this PID, unless it is a later one. `strict`: the job's own is known to be gone."""
    if not pid:
        return None
    try:
        process = psutil.Process(pid)
        if is_zombie(process):
            result.exit_code = zombie_status(pid) or None  # other users' zombies all show 0
            return None
        late = process.create_time() > written + (0 if strict else _REUSE_SLACK)
        if not psutil.pid_exists(pid) or (late and not any(writes(member, logs()) for member, _ in descend(process))):
            result.notes.append(f"PID {pid} now belongs to another process, {process.name()}")
            return None
    except psutil.NoSuchProcess:
        if psutil.pid_exists(pid):
            raise WatcherError(f"process {pid} exists, but /proc hides it from this user") from None
        return None
    except psutil.AccessDenied:
        raise WatcherError(f"this user may not look at process {pid}") from None
    return process


def _follow(logs: list[Path], result: Process, besides: list[Identity]) -> psutil.Process | None:
    """The oldest process that writes the log, and is no mere helper."""
    found = [p for p in writers(logs) if not helper_role(p) and identify(p) not in besides]
    with suppress(psutil.Error):
        if top := min(found, key=lambda process: (process.create_time(), process.pid), default=None):
            if result.pid and result.named:
                result.notes = [f"PID {result.pid} has gone; following {top.pid}, which writes the log"]
            return top
    return None


def _describe(top: psutil.Process, result: Process) -> None:
    result.started = top.create_time()
    tree = list(descend(top))
    members = members_of({process.pid: process for process, _ in tree}, {p.pid: depth for p, depth in tree})
    if not members or members[0].identity.pid != top.pid:
        return  # it ended this very moment
    result.pid, result.members, result.exit_code = top.pid, members, None
    with suppress(psutil.AccessDenied, OSError):
        result.cwd = top.cwd()
        result.visible_devices = top.environ().get("CUDA_VISIBLE_DEVICES")
