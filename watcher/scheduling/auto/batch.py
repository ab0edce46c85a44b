"""The user's Slurm batch jobs: those that run, and those that have ended since the last search."""

import math
import os
import time
from collections.abc import Iterator

from watcher.jobfile.writer import script_name
from watcher.observe.runners.slurm.commands import run
from watcher.observe.runners.slurm.records import Record, read_accounts, read_queue
from watcher.scheduling.auto.sighting import SLURM, Key, Sighting
from watcher.support.errors import WatcherError

_NOT_SET_UP = ("configuration source", "Unable to process configuration file")  # its programs alone are installed
_SCRIPT_SUFFIXES = (".sbatch", ".slurm", ".batch", ".job", ".sub", ".bash", ".sl")
_MINUTE = 60


def sightings(since: float) -> Iterator[list[Sighting]]:
    """squeue's, and then sacct's, so that a failure of the second does not cost the first."""
    own_jobs = ["-u", str(os.getuid())]
    try:
        queued = read_queue(own_jobs)
    except WatcherError as error:
        if any(cue in str(error) for cue in _NOT_SET_UP):
            return
        raise WatcherError(f"squeue: {error}") from None
    yield [_sighting(record) for record in queued if _is_recent(record, since) and record.job.logs]
    listed = {record.job.id for record in queued if record.job.logs}
    accounts = read_accounts([*own_jobs, "-S", f"now-{math.ceil((time.time() - since) / _MINUTE)}minutes"])
    ended = [each for each in accounts if each.job.over and _is_recent(each, since) and each.job.id not in listed]
    scripts = _with_a_script([record.job.id for record in ended if not record.job.logs])
    yield [_sighting(record) for record in ended if record.job.logs or record.job.id in scripts]


def _is_recent(record: Record, since: float) -> bool:
    """Of a heterogeneous job, only the component that runs the script counts."""
    job = record.job
    if record.problem or not job.started or record.leader_id not in (None, record.raw_id):
        return False
    return job.running or (job.ended or 0) >= since


def _with_a_script(ids: list[str]) -> set[str]:
    """Before 24.05, sacct names no log. Then only its step `4821.batch` tells a batch job from a shell of srun's."""
    if not ids:
        return set()
    steps = run("sacct", "-n", "-P", "-j", ",".join(ids), "-o", "JobID").split()
    return {step.removesuffix(".batch") for step in steps if step.endswith(".batch")}


def _sighting(record: Record) -> Sighting:
    job = record.job
    stem, suffix = os.path.splitext(job.name)
    return Sighting(
        Key(SLURM, str(record.leader_id or job.id)),
        script_name([stem if suffix in _SCRIPT_SUFFIXES else job.name]),
        is_live=job.running,
        files=frozenset(job.logs),
        allocation=str(record.raw_id),
        slurm_name=job.name,
    )
