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
    if (queued := _queue()) is None:
        return
    batch_jobs = [record for record in queued if record.job.logs]  # a job of srun's or salloc's has none
    yield [_sighting(record) for record in batch_jobs if _is_recent(record, since)]
    listed = {record.job.id for record in batch_jobs}
    yield [_sighting(record) for record in _ended_batch_jobs(since, listed)]


def _queue() -> list[Record] | None:
    """None where there is no cluster."""
    try:
        return read_queue(["-u", str(os.getuid())])
    except WatcherError as error:
        if any(cue in str(error) for cue in _NOT_SET_UP):
            return None
        raise WatcherError(f"squeue: {error}") from None


def _ended_batch_jobs(since: float, known: set[str]) -> list[Record]:
    minutes = math.ceil((time.time() - since) / _MINUTE)
    accounts = read_accounts(["-u", str(os.getuid()), "-S", f"now-{minutes}minutes"])
    ended = [each for each in accounts if each.job.over and _is_recent(each, since) and each.job.id not in known]
    return _run_from_a_script(ended)


def _is_recent(record: Record, since: float) -> bool:
    """Of a heterogeneous job, only the component that runs the script counts."""
    job = record.job
    if record.problem or not job.started or record.leader_id not in (None, record.raw_id):
        return False
    return job.running or (job.ended or 0) >= since


def _run_from_a_script(records: list[Record]) -> list[Record]:
    """Before 24.05, sacct names no log. Then only its step `4821.batch` tells a batch job from a shell of srun's."""
    steps = []
    if in_doubt := [record.job.id for record in records if not record.job.logs]:
        steps = run("sacct", "-n", "-P", "-j", ",".join(in_doubt), "-o", "JobID").split()
    return [record for record in records if record.job.logs or f"{record.job.id}.batch" in steps]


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
