"""Tells an outside service that the watcher works, whatever the job's health."""

from collections.abc import Sequence
from functools import partial

from watcher import guard
from watcher.errors import WatcherError
from watcher.job import Job


def beat(jobs: Sequence[Job]) -> list[str | None]:
    """Ping each address once. Returns, for each job, why its ping failed."""
    pings = {job.heartbeat: partial(_ping, job) for job in jobs if job.heartbeat}
    failures = {address: result.why for address, result in guard.calls(pings, overall=15) if result}
    return [failures.get(job.heartbeat or "") for job in jobs]


def _ping(job: Job) -> None:
    import httpx

    try:
        with job.variables():
            status = httpx.get(job.heartbeat or "", timeout=8, follow_redirects=True).status_code
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise WatcherError(type(error).__name__) from None  # its text may hold the address
    if status >= 400:
        raise WatcherError(f"HTTP {status}")
