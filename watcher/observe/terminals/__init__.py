"""Output that is in no file: the job's terminal, or its notebook. Nothing here writes to either."""

from contextlib import suppress

import psutil
from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model.run import RunState
from watcher.model.runner import RunnerStatus
from watcher.model.snapshot import Snapshot
from watcher.observe import tracker_paths, tree
from watcher.observe.kernels import kernel_of


def look(job: Job, snapshot: Snapshot) -> dict[str, object]:
    """A probe. It adds what it finds to the runner's status."""
    if not snapshot.runner or not snapshot.process or snapshot.runner.output:
        return {}
    status = replace(snapshot.runner, process=replace(snapshot.process))
    before = snapshot.last_check or RunState()
    top = tree.still_running(snapshot.process.members[0].identity) if snapshot.process.alive else None
    _add_kernel(status, job, top, before)
    if status.process and not status.process.kernel and not _has_a_log(job, snapshot):  # its terminal is the server's
        from watcher.observe.terminals.reading import add_terminal  # a job with a log does not load it

        add_terminal(status, job, top, before)
        _prefer_the_trackers_copy(status, job, snapshot)
    return {"runner": status}


def _add_kernel(status: RunnerStatus, job: Job, top: psutil.Process | None, before: RunState) -> None:
    kernel = kernel_of(top) if top else before.kernel and before.kernel.kernel
    if not kernel or not status.process:
        return
    status.process.kernel = before.kernel
    if not top:  # what is saved from now on may be the next kernel's
        return
    from watcher.observe.terminals.cells import read_kernel

    with suppress(psutil.NoSuchProcess):
        status.process.kernel = read_kernel(top, kernel, before.kernel, job.secrets)
    if kernel.idle and status.phase == "running":
        status.phase = "paused"


def _has_a_log(job: Job, snapshot: Snapshot) -> bool:
    named = set(job.log).difference(tracker_paths.among_logs(list(job.log)))
    return bool(named or (snapshot.found and snapshot.found.logs))


def _prefer_the_trackers_copy(status: RunnerStatus, job: Job, snapshot: Snapshot) -> None:
    """W&B's copy of the output has the last lines that the pane took with it."""
    terminal = status.process.terminal if status.process else None
    if not terminal or not terminal.lost_the_end or not snapshot.found:
        return
    source = tracker_paths.find(job, replace(snapshot, trackers=list(snapshot.found.trackers)))
    if source and source.output():
        status.output = None
