"""What a rule is given."""

from msgspec import Struct

from watcher import units
from watcher.job import Job
from watcher.model.log import Log, Point, Series
from watcher.snapshot import Ending, Past, Sample, Snapshot


class Case(Struct, frozen=True):
    job: Job
    seen: Snapshot
    ending: Ending
    history: Past  # this look included; without memory, this look alone
    margin: float = 0  # moves each threshold towards the good side, to ask whether a value is well clear

    @property
    def running(self) -> bool:
        return self.ending.state == "running"

    @property
    def log(self) -> Log:
        return self.seen.log or Log()

    @property
    def moved_at(self) -> float:
        """When the job last made progress."""
        return self.history.moved_at or self.log.modified

    @property
    def training_samples(self) -> list[Sample]:
        """Without those from before the first step, when a model is downloaded and loaded."""
        return [sample for sample in self.history.samples if sample.step is not None or not self.seen.log]

    def series(self, name: str) -> Series | None:
        return self.log.series.get(name)

    def above(self, value: float, limit: float) -> bool:
        return value > limit - abs(limit) * self.margin

    def below(self, value: float, limit: float) -> bool:
        return value < limit + abs(limit) * self.margin

    def where(self, point: Point | None = None) -> str:
        return where(self.log, point)


def where(log: Log | None, point: Point | None = None) -> str:
    """` at step 1,240 of 5,000`, for a point or for the run's latest step. Empty if that is not known."""
    if not log or not log.pacing.began:
        return ""
    progress = log.progress
    step, epoch = (point.step, point.epoch) if point else (progress.step, progress.epoch)
    if step is not None and not log.pacing.per_epoch:
        place = units.place(step, progress.total)
    else:
        place = units.place(step, None, epoch, progress.epochs)
    return f" at {place}" if place else ""
