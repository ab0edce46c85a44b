"""What one check made of one job."""

from msgspec import Struct

from watcher.jobfile.schema import Job
from watcher.model.run import ENDED
from watcher.present.report import Report


class Outcome(Struct):
    job: Job
    report: Report
    was_judged: bool = True
    has_history: bool = False  # an earlier check has read its log
    blind_spots: list[str] = []  # why it, or a part of it, is not watched, where no target will hear of that
    acted: bool = False  # this check was the one to send what was due
    undelivered: int = 0
    state_trouble: str | None = None
    missed_beat: str | None = None

    @property
    def worked(self) -> bool:
        """The check judged and delivered, whatever the job's health."""
        return self.was_judged and all(delivery.sent for delivery in self.report.delivery)

    @property
    def settled(self) -> bool:
        """The job is over, and every target has its last message."""
        return self.acted and self.report.state in ENDED and not self.undelivered

    @property
    def troubles(self) -> list[str]:
        """Where the watcher itself failed."""
        failures = [(f"not delivered to {result.target}", result.error) for result in self.report.delivery]
        failures += [("the state cannot be saved", self.state_trouble), ("the heartbeat failed", self.missed_beat)]
        return [f"{what}: {why}" for what, why in failures if why]
