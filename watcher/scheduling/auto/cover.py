"""Which jobs are watched already, by `launch` or through a job file."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import psutil

from watcher.jobfile import loader
from watcher.jobfile.schema import Job
from watcher.model.run import RunState
from watcher.observe.logs.paths import log_paths
from watcher.scheduling import cron
from watcher.scheduling.auto import scan
from watcher.scheduling.auto.commands import CommandLine
from watcher.scheduling.auto.sighting import Key, Sighting
from watcher.scheduling.cron_entry import AUTO_JOB
from watcher.state import store
from watcher.support.errors import WatcherError
from watcher.support.files import read_small

_RECENT_SECONDS = 20 * 60  # a job that was checked since then is taken to be checked regularly
_REUSE_SLACK_SECONDS = 30
_PID_FILE_BYTES = 4096


def covered(sightings: list[Sighting], state: Path | None, own_states: set[Path]) -> set[Key]:
    """`own_states` are the state files of the jobs that `--auto` itself checks."""
    pasts = dict(_recently_checked(state, own_states))
    keys = {sighting.key for sighting in sightings if sighting.is_launched}
    for path in {*_installed(), *_in_watch_loops(), *pasts}:
        with suppress(OSError, WatcherError):
            # Only the keys that name the job matter, so a target whose variable is missing here does not.
            job = loader.load(path, Path(os.devnull))
            past = pasts.get(path, RunState())
            keys.update(sighting.key for sighting in sightings if _covers(job, past, sighting))
    return keys


def _installed() -> list[Path]:
    with suppress(OSError, WatcherError):  # there may be no cron at all
        return [entry.job for entry in cron.entries() if entry.job != AUTO_JOB]
    return []


def _in_watch_loops() -> Iterator[Path]:
    for pid in filter(scan.runs_python, scan.own_pids()):
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            command = CommandLine(process.cmdline())
            if command.program == "watcher" and "watch" in command.words:
                yield from _job_files(command.words[command.words.index("watch") :], Path(process.cwd()))


def _job_files(words: list[str], folder: Path) -> Iterator[Path]:
    for before, word in pairwise(words):
        if not word.startswith("-") and before not in ("--every", "--state", "--config"):
            path = (folder / word).resolve()
            yield from path.glob("*.y*ml") if path.is_dir() else [path]


def _recently_checked(state: Path | None, own_states: set[Path]) -> Iterator[tuple[Path, RunState]]:
    """By any means, such as a timer or a line of the user's own."""
    for file in set(state.glob("*.json") if state else ()) - own_states:
        with suppress(OSError):
            if time.time() - file.stat().st_mtime < _RECENT_SECONDS:
                stored, _ = store.read(file)
                is_a_loops = stored.journal.interval and not stored.past.ending  # which counts only while it runs
                if stored.job and stored.checked_at and not is_a_loops:
                    yield Path(stored.job), stored.past


def _covers(job: Job, past: RunState, sighting: Sighting) -> bool:
    if job.runner == "slurm":
        return _is_its_allocation(job, sighting)
    if sighting.key.pid and _is_its_process(job, past, sighting):
        return True
    follows_any_writer = not job.pid and not job.pid_file
    return follows_any_writer and _is_its_output(job, sighting)


def _is_its_allocation(job: Job, sighting: Sighting) -> bool:
    if job.slurm_name:
        return job.slurm_name == sighting.slurm_name
    return job.slurm == sighting.allocation or (not sighting.key.pid and job.slurm == sighting.key.id)


def _is_its_process(job: Job, past: RunState, sighting: Sighting) -> bool:
    if any((member.pid, member.ticks) == (sighting.key.pid, sighting.key.start) for member in past.members):
        return not past.ending
    pid, written = _named_process(job)
    if not pid or pid not in sighting.members | sighting.ancestors:
        return False
    with suppress(psutil.Error):
        return psutil.Process(pid).create_time() <= (written or time.time()) + _REUSE_SLACK_SECONDS
    return True  # it has ended since it was found


def _named_process(job: Job) -> tuple[int | None, float]:
    """Its PID, and when that was written down."""
    if not job.pid_file:
        return job.pid, job.written
    path = Path(job.pid_file)
    number = re.search(rb"\d{1,7}", read_small(path, _PID_FILE_BYTES))
    return int(number[0]) if number else None, path.stat().st_mtime


def _is_its_output(job: Job, sighting: Sighting) -> bool:
    named = [*log_paths(job), *map(Path, filter(None, [job.named_tracker]))]
    return any(Path(file).is_relative_to(path) for file in sighting.files for path in named)
