"""A chain is one run made of several jobs with the same name. This picks the job that represents it now."""

import math
import re

from msgspec.structs import replace

from watcher.observe.runners.slurm.allocation import Allocation

_EXPECTED_ENDS = ("TIMEOUT", "PREEMPTED", "COMPLETED")  # after these, a chain is meant to go on


def current_job(jobs: list[Allocation]) -> Allocation | None:
    """The job that runs, or else the next to start, or else the one that shows how the chain ended."""
    if not jobs:
        return None
    jobs = sorted(jobs, key=submission_order)
    last = _last_ended(jobs)
    remaining = _still_to_end(jobs)
    if not remaining:
        return _final_job(jobs, last)
    current, *successors = remaining
    failed = last if _failed_before(last, current) else None
    return replace(current, has_successor=bool(successors), failed_predecessor=failed)


def submission_order(job: Allocation) -> list[float]:
    """[4821, 3] for the task 4821_3. A job whose id could not be read sorts last."""
    return [int(part) for part in re.findall(r"\d{1,10}", job.id)] or [math.inf]


def _last_ended(jobs: list[Allocation]) -> Allocation | None:
    """Jobs that started are preferred: one that was cancelled in the queue says nothing about how the run ended."""
    ended = [job for job in jobs if job.over]
    return max(ended, key=lambda job: (job.started is not None, job.ended or 0), default=None)


def _still_to_end(jobs: list[Allocation]) -> list[Allocation]:
    running = [job for job in jobs if job.running]
    waiting = [job for job in jobs if job.waiting and not job.doomed]
    return running + waiting


def _final_job(jobs: list[Allocation], last: Allocation | None) -> Allocation:
    """A job that failed says more than the successor which can never start because of it."""
    if last and last.state != "COMPLETED":
        return last
    return next((job for job in jobs if job.doomed), last or jobs[-1])


def _failed_before(last: Allocation | None, current: Allocation) -> bool:
    """Did the last job end badly, with the current one already queued behind it?"""
    if not last or not last.started or last.state in _EXPECTED_ENDS:
        return False
    return (current.submitted or 0) <= (last.ended or 0)
