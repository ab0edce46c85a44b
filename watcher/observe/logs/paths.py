"""The files that a job's `log` key names."""

from contextlib import suppress
from pathlib import Path

from watcher.jobfile.schema import Job
from watcher.observe.logs.reading.source import resolve
from watcher.support.errors import WatcherError


def log_paths(job: Job) -> list[Path]:
    """Absolute paths. A glob gives its newest match, or nothing."""
    paths = []
    for pattern in job.log:
        with suppress(WatcherError):
            paths.append(resolve(pattern).resolve())
    return paths
