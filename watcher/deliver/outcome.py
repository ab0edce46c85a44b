"""What one tick made of one job."""

from msgspec import Struct

from watcher.jobfile.schema import Job
from watcher.model.run import ENDED
from watcher.present.report import Report
from watcher.state.store import StateFile


class Outcome(Struct):
    state_file: StateFile
    report: Report
    was_judged: bool = True
    acted: bool = False  # this tick was the one to send what was due
    missed_beat: str | None = None

    @property
    def job(self) -> Job:
        return self.state_file.job

    @property
    def worked(self) -> bool:
        """The tick ran and delivered, whatever the job's health."""
        return self.was_judged and all(delivery.sent for delivery in self.report.delivery)

    @property
    def settled(self) -> bool:
        """The job is over, and every target has been told."""
        return self.acted and self.report.state in ENDED and not self.state_file.state.undelivered

    @property
    def troubles(self) -> list[str]:
        """Where the watcher itself failed."""
        failures = [(f"not delivered to {result.target}", result.error) for result in self.report.delivery]
        failures += [("the state cannot be saved", self.state_file.trouble), ("the heartbeat failed", self.missed_beat)]
        return [f"{what}: {why}" for what, why in failures if why]
