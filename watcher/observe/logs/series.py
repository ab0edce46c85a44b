"""The job's log as a series source. It is read once, for its errors and its numbers together."""

from collections.abc import Sequence

from msgspec import Struct

from watcher.jobfile.schema import Job
from watcher.model.log import Log
from watcher.model.series import Reading
from watcher.model.snapshot import Snapshot


class LogSeries(Struct):
    log: Log

    def read(self, wanted: Sequence[str], cursor: str | None) -> Reading:
        """The whole run is sampled at each check, so there is no cursor to go on from."""
        return Reading(self.log.numbers)


def find(job: Job, snapshot: Snapshot) -> LogSeries | None:
    return LogSeries(snapshot.log) if snapshot.log else None
