"""Whose numbers are shown when a job's last stage has trained nothing. Pure."""

import re

from watcher.jobfile.schema import Job
from watcher.model.run import ENDED, KeptRun
from watcher.model.series import Numbers, Progress

_IN_SEQUENCE = ("stage", "phase", "attempt", "try", "retry")


def stand_in(job: Job, runs: list[KeptRun]) -> KeptRun | None:
    """The last run that trained. One member of a sweep does not stand in for another."""
    if not runs or runs[-1].place or runs[-1].status.state not in ENDED:
        return None
    trained = [run for run in runs if run.place and (run.is_own or not job.launched)]
    if not trained or _are_of_a_sweep(trained, runs[-1]):
        return None
    return trained[-1]


def numbers_of(run: KeptRun) -> Numbers:
    series = {"loss": run.loss.restored()} if run.loss else {}
    return Numbers(series=series, progress=Progress(step=run.step, total=run.total, epoch=run.epoch))


def _are_of_a_sweep(trained: list[KeptRun], latest: KeptRun) -> bool:
    if not latest.label:
        return sum(run.went_well for run in trained) > 1
    return _kind(latest) == _kind(trained[-1]) and _kind(latest) not in _IN_SEQUENCE


def _kind(run: KeptRun) -> str:
    """`lr` for `lr=2`, and `fold` for `fold 3`."""
    return re.sub(r"=\S*|\d", "", run.label or "").strip()
