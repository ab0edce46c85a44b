"""Where a job runs. A runner is a module in this package, named in `jobfile.schema.RUNNER_KEYS`."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any, Protocol, cast

from watcher.jobfile.schema import LOG_ONLY, Job
from watcher.model.log import Log
from watcher.model.run import RunState
from watcher.model.runner import CronNeeds, RunnerStatus
from watcher.model.snapshot import Snapshot
from watcher.support.isolate import Failed

Watched = tuple[Job, RunState | None]  # a job, and what is kept of its last run


class Runner(Protocol):
    SUBJECT: str  # as in "cannot read the process"
    IS_LOCAL: bool  # it only reads this machine's processes and files
    CRON_NEEDS: CronNeeds

    def poll(self, jobs: Sequence[Watched], seconds: float) -> list[RunnerStatus | Failed]:
        """An answer for each job.

        A local runner is polled inside a probe, for one job at a time. Any other is polled once for all its jobs, and
        must neither raise nor hang.
        """

    def is_same_run(self, status: RunnerStatus, past: RunState, log: Log | None) -> bool:
        """Is this the run that the last check saw?"""


class Describer(Runner, Protocol):
    """A runner whose key is also a flag of `init`."""

    def describe(self, job: Job) -> dict[str, Any]:
        """The keys of a lasting job file, `name` first. Raises WatcherError if there is no such job."""


def load(name: str) -> Runner:
    """A runner is imported only when a job uses it."""
    return cast(Runner, import_module(f"{__name__}.{name}"))


def is_same_run(job: Job, snapshot: Snapshot) -> bool:
    """The one place that decides whether a new run has begun since the last check."""
    past = snapshot.past
    if not past or not past.run:
        return False
    if not snapshot.runner:  # it could not be asked, which is no sign of a new run
        return load(LOG_ONLY).is_same_run(RunnerStatus(phase="untracked"), past, snapshot.log)
    return load(job.runner).is_same_run(snapshot.runner, past, snapshot.log)
