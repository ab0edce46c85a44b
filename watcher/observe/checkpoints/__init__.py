"""Finds a run's last and best checkpoint: `clues` reads what the job shows, and `search` follows that to the disk."""

import math
import os

from watcher.jobfile.schema import Job
from watcher.model.checkpoints import Checkpoints, Trail
from watcher.model.snapshot import Snapshot
from watcher.observe.checkpoints.clues import Effort, gather, is_safe

_GLANCE = {"folders": 12, "entries": 250, "log_bytes": 128 * 1024}
_SEARCH = {"folders": 200, "entries": 5000, "log_bytes": 8 * 1024 * 1024}


def follow(job: Job, snapshot: Snapshot) -> Trail:
    before = snapshot.last_check.trail if snapshot.last_check else Trail()
    if snapshot.runner and not snapshot.runner.has_output:
        return before
    is_urgent = _is_urgent(snapshot)
    effort = Effort(**(_SEARCH if is_urgent else _GLANCE))
    clues = gather(job, snapshot, before, effort.log_bytes)
    found = before.found
    if is_urgent or clues.lead_somewhere or found.last:
        from watcher.observe.checkpoints.search import CheckpointSearch

        found = CheckpointSearch(job, snapshot, clues, effort).run(before.found)

    def safe(path: str | None) -> str | None:
        return path if path and is_safe(path, job) else None

    found = Checkpoints(safe(found.last), safe(found.best))
    return Trail(safe(clues.cwd), tuple(filter(safe, clues.folders)), tuple(clues.scripts), found)


def places(snapshot: Snapshot) -> list[str]:
    """The paths on this machine that checkpoints go to. A local job may not have made its folder yet."""
    trail = snapshot.trail or Trail()
    paths = [path for path in (*trail.folders, trail.found.last) if path and os.path.isabs(path)]
    if snapshot.is_local:
        return [path for path in paths if os.path.exists("/".join(path.split("/")[:2]))]
    return list(filter(os.path.exists, paths))


def _is_urgent(snapshot: Snapshot) -> bool:
    """A checkpoint is about to be needed, so it is worth a search."""
    loss = snapshot.numbers.series.get("loss")
    is_over = snapshot.live is False or (snapshot.log and snapshot.log.shows_an_end)
    return bool(is_over or (loss and not math.isfinite(loss.last.value)))
