"""Which of a job's paths are trackers. Each check runs this, and only one that has a tracker imports `trackers`."""

from contextlib import suppress
from typing import TYPE_CHECKING

from watcher.jobfile.schema import Job
from watcher.model.snapshot import Snapshot
from watcher.observe.logs.reading.source import resolve
from watcher.observe.tracker_files import format_of
from watcher.support.errors import WatcherError

if TYPE_CHECKING:
    from watcher.observe.trackers.source import TrackerSource


def find(job: Job, snapshot: Snapshot) -> "TrackerSource | None":
    if not (paths := paths_of(job, snapshot)):
        return None
    from watcher.observe.trackers.source import TrackerSource

    return TrackerSource(paths, job, snapshot)


def paths_of(job: Job, snapshot: Snapshot) -> list[str]:
    """The one that the `tracker` key names, and those that were given as `log` or found."""
    if snapshot.runner and not snapshot.runner.has_output:
        return []
    named = [job.named_tracker] if job.named_tracker else []
    return list(dict.fromkeys(named + snapshot.trackers))


def among_logs(patterns: list[str]) -> list[str]:
    """Those of a job's logs that are trackers' files, and not text."""
    found = []
    for pattern in patterns:
        with suppress(WatcherError):  # a glob with no match, which the log reader reports
            if format_of(resolve(pattern)):
                found.append(pattern)
    return found
