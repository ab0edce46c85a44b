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
    def blind_spots(self) -> list[str]:
        """Why the job, or a part of it, is not watched, where no target can be relied on to hear of that."""
        if self.job.notify and not self.job.errors:
            return []
        return [line for alert in self.report.alerts if alert.severity == "unknown" for line in alert.evidence]

    @property
    def troubles(self) -> list[str]:
        """Where the watcher itself failed."""
        failures = [(f"not delivered to {result.target}", result.error) for result in self.report.delivery]
        failures += [("the state cannot be saved", self.state_trouble), ("the heartbeat failed", self.missed_beat)]
        return [f"{what}: {why}" for what, why in failures if why]
