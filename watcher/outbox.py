"""What each target is still owed. An event is saved before it is sent, and removed only after."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from msgspec import Struct, field
from msgspec.structs import replace

from watcher.chart import Chart
from watcher.events import Due, Kind, Policy, Told, decide
from watcher.job import Job, Target
from watcher.model.incident import Incident
from watcher.model.severity import RANK, Severity
from watcher.report import Delivery, Report
from watcher.verdict import Verdict

ONE_BY_ONE = 3  # more than this many owed events go as one digest
MOST_OWED = 200


class Event(Struct, eq=False):
    at: float
    kind: Kind
    status: Severity
    summary: str
    recovered: tuple[str, ...] = ()
    report: Report | None = None  # dropped from those that a digest would only list
    chart: Chart | None = None
    incidents: tuple[Incident, ...] = ()  # the alerts that it starts, repeats or resolves


class Outbox(Struct):
    told: Told = field(default_factory=Told)
    owed: list[Event] = []
    dropped: int = 0

    def add(self, event: Event) -> None:
        if event.kind in ("status", "reminder") and self.owed:
            return  # what waits already says more
        self.owed = [*(owed for owed in self.owed if owed.kind != "status"), event]
        if len(self.owed) > MOST_OWED:
            self.owed.remove(min(self.owed[1:-1], key=lambda owed: RANK[owed.status]))
            self.dropped += 1
        leading = lead(self.owed)
        for owed in self.owed[:-ONE_BY_ONE]:
            if owed is not leading:
                owed.report = owed.chart = None

    def batches(self) -> list[list[Event]]:
        """The messages to send, in order."""
        return [list(self.owed)] if len(self.owed) > ONE_BY_ONE else [[event] for event in self.owed]


def lead(events: Sequence[Event]) -> Event:
    """The event that a digest shows whole: the latest of the gravest."""
    return max((event for event in reversed(events) if event.report), key=lambda event: RANK[event.status])


def post(
    outboxes: dict[str, Outbox], job: Job, verdict: Verdict, report: Report, chart: Chart | None, policy: Policy
) -> None:
    """Put what is due into each target's outbox."""
    if not job.errors:
        _hand_down(outboxes, job.notify)
    for target in job.notify:
        outbox = outboxes.setdefault(target.key, Outbox())
        mine = Policy(target.min_severity, job.remind, job.status_every, policy.blind_ticks, policy.always)
        outbox.told, due = decide(outbox.told, verdict, report.checked_at, mine)
        if due:
            outbox.add(_event(due, report, chart))


def _event(due: Due, report: Report, chart: Chart | None) -> Event:
    """What is new comes first: on a lock screen, a death under the headline of an old NaN looks like a repeat."""
    if due.new:
        alerts = sorted(report.alerts, key=lambda alert: alert.rule not in due.new)
        report = replace(report, alerts=alerts, summary=alerts[0].summary)
    return Event(report.checked_at, due.kind, report.status, report.summary, due.recovered, report, chart)


def _hand_down(outboxes: dict[str, Outbox], targets: Sequence[Target]) -> None:
    """A target whose URL has been mended is still owed what could not be sent to the old one."""
    keys = [target.key for target in targets]
    for old in [key for key in outboxes if key not in keys]:
        outbox = outboxes.pop(old)
        heirs = [key for key in keys if key not in outboxes]
        if outbox.owed and heirs:
            alike = [key for key in heirs if key.rpartition("-")[0] == old.rpartition("-")[0]]
            outboxes[(alike or heirs)[0]] = outbox


class Keeper(Protocol):
    """One job's outboxes, and where they are kept."""

    job: Job

    @property
    def outboxes(self) -> dict[str, Outbox]: ...

    def save(self) -> None: ...


class Parcel(Struct, eq=False):
    """All that one job owes one target."""

    keeper: Keeper
    target: Target
    batches: list[list[Event]]
    dropped: int


# Sends each parcel's batches in order, up to its first failure, and yields None or the error for each.
Courier = Callable[[list[Parcel]], Iterable[tuple[Parcel, str | None]]]


def deliver(keepers: Sequence[Keeper], courier: Courier) -> list[list[Delivery]]:
    """Save, send, mark: a tick that is killed between any two of these can repeat a message, but not lose it."""
    parcels = []
    for keeper in keepers:
        keeper.save()
        for target in keeper.job.notify:
            if (outbox := keeper.outboxes.get(target.key)) and outbox.owed:
                parcels.append(Parcel(keeper, target, outbox.batches(), outbox.dropped))
    results: dict[Parcel, str | None] = {}
    sent = dict.fromkeys(parcels, 0)
    for parcel, error in courier(parcels) if parcels else ():
        results[parcel] = error
        if error is None:
            outbox = parcel.keeper.outboxes[parcel.target.key]
            outbox.owed, outbox.dropped = outbox.owed[len(parcel.batches[sent[parcel]]) :], 0
            sent[parcel] += 1
            parcel.keeper.save()
    return [
        [
            Delivery(p.target.label, results[p] is None, results[p])
            for p in parcels
            if p.keeper is keeper and p in results
        ]
        for keeper in keepers
    ]
