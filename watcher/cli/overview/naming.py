"""Which of the known jobs a word on the command line means."""

import difflib
import time
from collections.abc import Sequence
from pathlib import Path

from watcher.cli.overview.known import KnownJob
from watcher.cli.overview.screen import WIDTH, clipped_at_start, width
from watcher.jobfile.finder import resolved
from watcher.jobfile.kinds import SCRIPT_SUFFIXES
from watcher.jobfile.writer import script_name
from watcher.support import units
from watcher.support.errors import WatcherError
from watcher.support.redact import redact

RECENT_SECONDS = 7 * 86400

_MOST_CANDIDATES = 12
_SHORTEST_PLACE = 12


def matching(word: str, jobs: Sequence[KnownJob]) -> list[KnownJob]:
    """By its job file, its name, its id or its script. Jobs of long ago count only if no other fits."""
    path = resolved(word)
    found = [job for job in jobs if job.file == path] or _called(word, jobs)
    return list(filter(_is_recent, found)) or found


def _called(word: str, jobs: Sequence[KnownJob]) -> list[KnownJob]:
    _, colon, digits = word.rpartition(":")
    by_id = [job for job in jobs if colon and job.id.endswith(f":{digits}")]
    return [job for job in jobs if job.name == word] or by_id or _of_script(word, jobs)


def _of_script(word: str, jobs: Sequence[KnownJob]) -> list[KnownJob]:
    if not word.endswith(SCRIPT_SUFFIXES):
        return []
    return [job for job in jobs if job.name == script_name([Path(word).stem])]


def the_one(word: str, found: Sequence[KnownJob], jobs: Sequence[KnownJob]) -> KnownJob:
    """Raises, with the candidates, unless just one was found."""
    if not found:
        raise WatcherError(no_such_job(word, jobs))
    if len(found) > 1:
        raise WatcherError(f"several jobs are called {word}; give one of these:{_listed(_latest_first(found))}")
    return found[0]


def no_such_job(word: str, jobs: Sequence[KnownJob]) -> str:
    if not jobs:
        return f"no job is called {word}, and none has been watched yet"
    by_likeness = sorted(_latest_first(jobs), key=lambda job: not _is_like(word, job.name))
    return f"no job is called {word}; there are:{_listed(by_likeness)}"


def _is_like(word: str, name: str) -> bool:
    return word.lower() in name.lower() or bool(difflib.get_close_matches(word.lower(), [name.lower()]))


def _last_active(job: KnownJob) -> float:
    return job.latest.ended_at or job.state.checked_at or job.saved_at or time.time()


def _is_recent(job: KnownJob) -> bool:
    return time.time() - _last_active(job) <= RECENT_SECONDS


def _latest_first(jobs: Sequence[KnownJob]) -> list[KnownJob]:
    return sorted(jobs, key=lambda job: (bool(job.latest.ended_at), -_last_active(job)))


def _listed(jobs: Sequence[KnownJob]) -> str:
    lines = list(map(_candidate, jobs[:_MOST_CANDIDATES]))
    if more := len(jobs) - len(lines):
        lines.append(f"  and {more:,} more")
    return "".join(f"\n{line}" for line in lines)


def _candidate(job: KnownJob) -> str:
    """Jobs of one name are best told apart by their logs."""
    start = f"  {job.id}  {_state(job)}  "
    place = redact(next(iter(job.latest.report.logs), str(job.file)))
    room = WIDTH - width(start)
    return start + clipped_at_start(place, room) if room >= _SHORTEST_PLACE else start.rstrip()


def _state(job: KnownJob) -> str:
    if not job.state.checked_at:
        return "not checked yet"
    return f"{job.latest.report.state} {units.duration(time.time() - _last_active(job))} ago"
