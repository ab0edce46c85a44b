"""What each target has yet to get."""

from collections.abc import Sequence

from msgspec import Struct, field

from watcher.deliver.decide import EventKind, Notified
from watcher.model.incident import Incident
from watcher.model.severity import RANK, Severity
from watcher.present.chart import Chart
from watcher.present.report import NoticeReport, Report

ONE_BY_ONE = 3  # more than this many pending events go as one digest
MOST_PENDING = 200


class Event(Struct, eq=False):
    at: float
    kind: EventKind
    status: Severity
    summary: str
    recovered: tuple[str, ...] = ()
    report: Report | None = None  # dropped from those that a digest would only list
    chart: Chart | None = None
    incidents: tuple[Incident, ...] = ()  # the alerts that it starts, repeats or resolves
    weight: Severity | None = None  # the highest `min_severity` of a target that would get it
    notices: tuple[NoticeReport, ...] = ()  # those that it is the first to carry

    @property
    def is_replaceable(self) -> bool:
        return self.kind in ("status", "reminder") and not self.notices


class Outbox(Struct):
    notified: Notified = field(default_factory=Notified, name="told")
    pending: list[Event] = field(default_factory=list, name="owed")
    dropped: int = 0
    notices: dict[str, NoticeReport] = {}  # by rule, for the last message

    def add(self, event: Event) -> None:
        if event.is_replaceable and any(earlier.kind != "notice" for earlier in self.pending):
            return  # what waits already says more
        if event.kind != "notice":
            self.pending = [earlier for earlier in self.pending if earlier.kind != "status" or earlier.notices]
        self.pending = [*self.pending, event]
        if len(self.pending) > MOST_PENDING:
            self.pending.remove(min(self.pending[1:-1], key=lambda earlier: RANK[earlier.status]))
            self.dropped += 1
        self._keep_only_what_is_shown()

    def _keep_only_what_is_shown(self) -> None:
        leading = lead(self.pending)
        for earlier in self.pending[:-ONE_BY_ONE]:
            if earlier is not leading:
                earlier.report = earlier.chart = None

    def batches(self) -> list[list[Event]]:
        """The messages to send, in order."""
        return [list(self.pending)] if len(self.pending) > ONE_BY_ONE else [[event] for event in self.pending]


def lead(events: Sequence[Event]) -> Event:
    """The event that a digest shows whole: the latest of the gravest, and a notice only among notices."""
    whole = [event for event in reversed(events) if event.report]
    return max(whole, key=lambda event: (event.kind != "notice", RANK[event.status]))
