"""A quick look at one process, with no job file and no decoder."""

from contextlib import suppress

import psutil

from watcher.model.process import START_SLACK_SECONDS
from watcher.observe.finding import places, walk
from watcher.observe.tracker_files import format_by_name

_KNOWN_NAMES = ("mlflow.db", "metrics.csv", "results.csv")


def writes_a_tracker(pid: int) -> bool:
    """Does it hold a tracker's file open, or is there an event file that it has put its PID on?"""
    for file in places.held_by([pid]):
        if format_by_name(file.name) or file.name in _KNOWN_NAMES or file.parent.name == "trackio":
            return True
    with suppress(psutil.Error):
        since = psutil.Process(pid).create_time() - START_SLACK_SECONDS
        roots = [*places.named_by(pid), *filter(None, [places.cwd_of(pid)])]
        marks = [f".{each}." for each in (pid, *places.inner_pids(pid))]  # events.out.tfevents.1798198274.box.10234.0
        names = [file.name for file in walk.recent_files(roots, since, walk.GLANCE) if ".tfevents" in file.name]
        return any(mark in name for name in names for mark in marks)
    return False
