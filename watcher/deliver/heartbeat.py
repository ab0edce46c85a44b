"""Tells an outside service that the watcher works, whatever the job's health."""

import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from watcher.deliver.outcome import Outcome
from watcher.jobfile.schema import Job, job_key
from watcher.support import isolate
from watcher.support.environment import extra_variables
from watcher.support.errors import WatcherError

_PING_SECONDS = 8
_ALL_PINGS_SECONDS = 15
_FAILURE_LASTS_SECONDS = 2 * 3600  # a job that is no longer checked must not silence the others' heartbeat for ever
_UNKNOWN_ID = "OK (not found)"  # what Healthchecks answers, with status 200


def beat(outcomes: Sequence[Outcome], state: Path | None) -> None:
    """Ping each address once, unless the watcher has failed any of the jobs that share it."""
    by_address: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        if outcome.job.heartbeat:
            by_address.setdefault(outcome.job.heartbeat, []).append(outcome)
    pings = {address: partial(_ping_if_all_work, address, own, state) for address, own in by_address.items()}
    for address, failure in isolate.calls(pings, overall=_ALL_PINGS_SECONDS):
        for outcome in by_address[address] if failure else ():
            outcome.missed_beat = failure.why if failure else None


def _ping_if_all_work(address: str, outcomes: list[Outcome], state: Path | None) -> None:
    others_fail = False
    if state:
        with suppress(OSError):
            others_fail = _share_failures(state / f"heartbeat-{zlib.crc32(ascii(address).encode()):08x}", outcomes)
    if not others_fail and all(outcome.worked for outcome in outcomes):
        _ping(address, outcomes[0].job)


def _share_failures(folder: Path, outcomes: list[Outcome]) -> bool:
    """Does any job with this address fail? Each has a cron entry of its own, so one that fails leaves a file."""
    for outcome in outcomes:
        mark = folder / job_key(outcome.job.path)
        if outcome.worked:
            mark.unlink(missing_ok=True)
        else:
            folder.mkdir(mode=0o700, exist_ok=True)
            mark.touch()
    return any(abs(time.time() - mark.stat().st_mtime) < _FAILURE_LASTS_SECONDS for mark in folder.iterdir())


def _ping(address: str, job: Job) -> None:
    import httpx

    try:
        with extra_variables(job.environment):
            answer = httpx.get(address, timeout=_PING_SECONDS, follow_redirects=True)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise WatcherError(type(error).__name__) from None  # its text may hold the address
    if answer.is_error:
        raise WatcherError(f"HTTP {answer.status_code}")
    if answer.text.strip() == _UNKNOWN_ID:
        raise WatcherError("the service knows no such check; copy its ping URL again")
