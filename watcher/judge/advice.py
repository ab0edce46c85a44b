"""What to try: a cause's own advice, and what the snapshot adds to it."""

import math
from collections.abc import Iterator
from itertools import islice

from watcher.jobfile.schema import Job
from watcher.judge.diagnosis import Diagnosis
from watcher.model.gpu import Gpu, GpuProcess
from watcher.model.snapshot import Snapshot
from watcher.support import units
from watcher.support.redact import shorten

_LISTED_PROCESSES = 3
_LONGEST_COMMAND = 60
_TIME_MARGIN = 0.25


def advise(job: Job, snapshot: Snapshot, diagnosis: Diagnosis) -> list[str]:
    if diagnosis.cause.id == "gpu_oom":
        return [*diagnosis.advice, *islice(_other_processes(job, snapshot), _LISTED_PROCESSES)]
    if diagnosis.cause.id == "time_limit" and (needed := _time_needed(job, snapshot)):
        return [ask_for_time(needed), *diagnosis.advice]
    return diagnosis.advice


def ask_for_time(needed: float) -> str:
    to_ask = units.duration(math.ceil(needed * (1 + _TIME_MARGIN) / 60) * 60)
    return f"at its pace the run needs {units.duration(needed)}: ask for {to_ask}, which is {_TIME_MARGIN:.0%} more"


def _time_limit(job: Job, snapshot: Snapshot) -> float | None:
    """The one that ended the job: its runner's before the job file's."""
    return (snapshot.runner.limit if snapshot.runner else None) or job.deadline


def _other_processes(job: Job, snapshot: Snapshot) -> Iterator[str]:
    if not snapshot.driver:
        return
    for gpu in snapshot.gpus or snapshot.driver.gpus:
        for user in gpu.processes or []:
            may_be_the_job = user.pid in snapshot.pids or (snapshot.live and not user.exists)
            if not may_be_the_job and not user.graphics:
                yield _also_held(job, gpu, user)


def _also_held(job: Job, gpu: Gpu, user: GpuProcess) -> str:
    words = f"GPU {gpu.index} is also held by PID {user.pid}"
    if user.command:
        words += f" ({user.user}: {shorten(user.command, _LONGEST_COMMAND, job.secrets)})"
    if user.used_bytes:
        words += f", with {units.size(user.used_bytes)}"
    return words


def _time_needed(job: Job, snapshot: Snapshot) -> float | None:
    progress = snapshot.numbers.progress
    if not (spent := snapshot.numbers.pacing.elapsed or _time_limit(job, snapshot)):
        return None
    if progress.eta_seconds:
        return spent + progress.eta_seconds
    return spent / progress.fraction if progress.fraction else None
