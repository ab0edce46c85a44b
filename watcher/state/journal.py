"""What `status` shows of a job: its latest report, the last report of each earlier run, and what was sent."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from watcher.deliver.decide import EventKind
from watcher.deliver.outbox import Event
from watcher.model.run import ENDED
from watcher.model.severity import Severity
from watcher.present.report import Report, with_less_of_many_runs

_MOST_EARLIER_RUNS = 10
_MOST_MESSAGES = 60
_MOST_CHILDREN = 17  # one more than a report shows
_UNSEEN_END = "no check saw it end before the next run began"


class JournalEntry(Struct):
    """The report of one run of the job file."""

    run: str
    report: Report
    ended_at: float | None = None  # when a check first saw that it was over


class Receipt(Struct):
    """One event for one target, and whether it has arrived."""

    at: float
    kind: EventKind
    status: Severity
    title: str
    target: str
    sent_at: float | None = None
    error: str | None = None


class Journal(Struct, omit_defaults=True):
    latest: JournalEntry | None = None
    earlier: list[JournalEntry] = []  # in order
    sent: list[Receipt] = []
    errors: dict[str, str] = {}  # why the last send failed, by the target's key
    interval: float | None = None  # between checks, where the check knows it

    def note_report(self, run: str, report: Report) -> None:
        report, before = _trimmed(report), self.latest
        if before and before.run != run:
            self._add_earlier(before, report)
            before = None
        ended_at = report.checked_at if report.state in ENDED else None
        if not before:
            self.latest = JournalEntry(run, report, ended_at)
        elif not before.ended_at or report.state in ("running", "pending"):
            self.latest = JournalEntry(run, _with_known_numbers(report, before.report), ended_at)
        elif _corrects_the_end(report, before.report):
            self.latest = JournalEntry(run, report, before.ended_at)

    def note_arrival(self, receipts: Sequence[Receipt]) -> None:
        self.sent = [*self.sent, *receipts][-_MOST_MESSAGES:]

    def _add_earlier(self, entry: JournalEntry, next_report: Report) -> None:
        """Where there is no room, a run that went well is forgotten first."""
        if not entry.ended_at:
            if entry.report.state != "running" and not entry.report.metrics.get("loss"):
                return  # it was never seen at work
            entry = JournalEntry(entry.run, _with_unseen_end(entry.report, next_report), next_report.checked_at)
        self.earlier = [*self.earlier, replace(entry, report=replace(entry.report, runs=[]))]
        if len(self.earlier) > _MOST_EARLIER_RUNS:
            self.earlier.remove(min(self.earlier[:-1], key=lambda earlier: earlier.report.status != "ok"))


def receipt(event: Event, job_name: str, target: str) -> Receipt:
    from watcher.present import render  # a healthy check from cron does not load it

    report = event.report or Report(job=job_name, status=event.status, state="unknown", summary=event.summary)
    return Receipt(event.at, event.kind, event.status, render.headline(report, event.kind, event.recovered), target)


def _trimmed(report: Report) -> Report:
    process = replace(report.process, children=report.process.children[:_MOST_CHILDREN])
    return replace(with_less_of_many_runs(report), process=process, chart_url=None, delivery=[])


def _has_lost_sight(report: Report, before: Report) -> bool:
    """The log is gone, or the job file is, without which no run is listed."""
    return bool(before.logs and not report.logs) or bool(before.runs and not report.runs)


def _with_known_numbers(report: Report, before: Report) -> Report:
    """A check that finds the job's files gone knows what is wrong, but not how far the run had come."""
    if not _has_lost_sight(report, before):
        return report
    known = replace(before, status=report.status, state=report.state, summary=report.summary, alerts=report.alerts)
    return replace(
        known,
        progress=replace(before.progress, eta_seconds=None),
        process=report.process,
        gpus=report.gpus,
        notes=report.notes,
        checked_at=report.checked_at,
    )


def _corrects_the_end(report: Report, before: Report) -> bool:
    """What a check makes of an ended job whose files have gone is no news."""
    is_blind = any(alert.severity == "unknown" for alert in report.alerts)
    was_emptied = before.progress.step is not None and report.progress.step is None
    if report.state not in ENDED or is_blind or was_emptied or _has_lost_sight(report, before):
        return False
    return not before.runs or _findings(report) != _findings(before)  # an earlier release's state gives no runs


def _findings(report: Report) -> object:
    """Without its warnings, some of which only the check that saw the end can give."""
    return report.state, {(alert.rule, alert.cause) for alert in report.alerts if alert.severity == "critical"}


def _with_unseen_end(report: Report, next_report: Report) -> Report:
    """The next run's first check tells of a crash that it has found in the log."""
    report = replace(report, progress=replace(report.progress, eta_seconds=None))
    crashes = [alert for alert in next_report.alerts if alert.cause and alert.severity == "warning"]
    if crashes and next_report.state not in ENDED:
        return replace(report, state="failed", status="critical", summary=crashes[0].summary, alerts=crashes[:1])
    return replace(report, state="gone", status="unknown", summary=_UNSEEN_END, alerts=[])
