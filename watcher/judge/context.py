"""What a rule is given."""

import os

from msgspec import Struct

from watcher.jobfile.schema import Job
from watcher.judge.movement import has_advanced
from watcher.model.log import Log
from watcher.model.run import JobStatus, KeptRun, RunState, Sample
from watcher.model.series import Numbers, Point, Series
from watcher.model.snapshot import Snapshot
from watcher.support import units

RECOVERY_MARGIN = 0.05  # keeps a value that hovers at its limit from recovering and firing by turns


class RuleContext(Struct, frozen=True):
    job: Job
    snapshot: Snapshot
    job_status: JobStatus
    history: RunState  # this check included; without state, this check alone
    runs: list[KeptRun] = []  # in order, the latest included; empty for a job of one run

    @property
    def running(self) -> bool:
        return self.job_status.state == "running"

    @property
    def log(self) -> Log:
        return self.snapshot.log or Log()

    @property
    def numbers(self) -> Numbers:
        return self.snapshot.numbers

    @property
    def advanced(self) -> bool:
        """Has the job made progress since the last check?"""
        before = self.snapshot.last_check
        return bool(before and has_advanced(before, self.history))

    @property
    def origin(self) -> str:
        """The run, and the files that a glob stands for. What one shows says nothing about another run or rank."""
        matches = {cursor.path for cursor in self.log.cursors}.difference(self.job.log) if self.job.log else set()
        files = sorted(os.path.relpath(match, self.job.path.parent) for match in matches)
        return " ".join([*files, self.turn]).strip()

    @property
    def turn(self) -> str:
        """Tells the alerts about one run from those about the next. Empty for the first that a check has seen."""
        return f"run +{self.history.turns}" if self.history.turns else ""

    def event_id(self, point: Point) -> str:
        """The same at each check that reads this very point."""
        return f"{self.history.rewrites}:{point.position}"

    @property
    def training_samples(self) -> list[Sample]:
        """Without those from before the first step, when a model is downloaded and loaded."""
        return [sample for sample in self.history.samples if sample.step is not None or not self.snapshot.log]

    def runners_advice(self, cause: str) -> list[str]:
        """What the job's runner says to do about this cause, such as the flag that asks for more RAM."""
        return self.snapshot.runner.advice.get(cause, []) if self.snapshot.runner else []

    def series(self, name: str) -> Series | None:
        return self.numbers.series.get(name)

    def where(self, point: Point | None = None) -> str:
        return where(self.numbers, point)


def well_below(value: float, limit: float) -> bool:
    return value <= limit - abs(limit) * RECOVERY_MARGIN


def well_above(value: float, limit: float) -> bool:
    return value >= limit + abs(limit) * RECOVERY_MARGIN


def where(numbers: Numbers, point: Point | None = None) -> str:
    """` at step 1,240 of 5,000`, for a point or for the run's latest step. Empty if that is not known."""
    if not numbers.pacing.began:
        return ""
    progress = numbers.progress
    step, epoch = (point.step, point.epoch) if point else (progress.step, progress.epoch)
    if step is not None and not numbers.pacing.per_epoch:
        place = units.place(step, progress.total)
    else:
        place = units.place(step, None, epoch, progress.epochs)
    return f" at {place}" if place else ""
