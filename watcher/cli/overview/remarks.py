"""What is wrong with a job, or worth knowing, in a line each."""

import os
import time

from msgspec import Struct

from watcher.cli.overview.known import KnownJob
from watcher.cli.overview.standing import Standing
from watcher.model.severity import Severity
from watcher.present import achieved
from watcher.present.report import Report
from watcher.state import mutes
from watcher.state.journal import JournalEntry
from watcher.support import units
from watcher.support.redact import redact

_MOST_ALERTS = 3
_MOST_EARLIER_RUNS = 3
_MINUTE = 60


class RowRemark(Struct):
    label: str
    text: str
    severity: Severity | None = None


def ago(moment: float) -> str:
    """`5h ago`, in the largest unit alone."""
    seconds = time.time() - moment
    return f"{units.duration(seconds).split()[0]} ago" if seconds >= _MINUTE else "just now"


def of_the_run(standing: Standing) -> list[RowRemark]:
    report = standing.report
    remarks = [
        RowRemark(alert.severity.upper(), alert.summary, alert.severity) for alert in report.alerts[:_MOST_ALERTS]
    ]
    if more := len(report.alerts) - len(remarks):
        remarks.append(RowRemark("", f"and {more} more"))
    remarks += _of_failed_runs(report) if not standing.ended_at else []
    return remarks + [RowRemark("Notice", notice.summary) for notice in report.notices[:_MOST_ALERTS]]


def _of_failed_runs(report: Report) -> list[RowRemark]:
    """A sweep goes on after a crash, and the alert for it passes."""
    failed = [run for run in achieved.own_runs(report.runs[:-1]) if run.state in ("failed", "gone")]
    if all(run.summary in report.summary for run in failed):
        return []
    latest = ": ".join(filter(None, (failed[-1].label, failed[-1].summary)))
    count = "one of its runs failed" if len(failed) == 1 else f"{len(failed)} of its runs failed; the latest"
    return [RowRemark("Earlier", f"{count}: {latest}", "warning")]


def of_the_watching(standing: Standing) -> list[RowRemark]:
    job = standing.job
    remarks = [RowRemark("UNWATCHED", _since_when(standing), "warning")] if standing.overdue else []
    if _went_before_any_check(job):
        remarks.append(RowRemark("UNKNOWN", redact(f"its job file is gone: {job.file}"), "unknown"))
    if count := job.state.undelivered:
        errors = [f": {message.error}" for message in standing.messages if message.error]
        pending = "1 message is" if count == 1 else f"{count} messages are"
        remarks.append(RowRemark("NOT SENT", f"{pending} pending{''.join(errors[-1:])}", "warning"))
    return remarks + [RowRemark("Muted", mutes.describe(rule, until)) for rule, until in job.mutes.items()]


def _went_before_any_check(job: KnownJob) -> bool:
    return not (job.state.checked_at or job.is_the_search or os.path.exists(job.file))


def _since_when(standing: Standing) -> str:
    checked_at = standing.job.state.checked_at
    when = f"last checked {ago(checked_at)}" if checked_at else "never checked"
    if standing.ended_at:
        return f"{when}, so its end was not sent"
    return f"{when}; is {'cron' if standing.job.entry else '`watch`, or cron,'} running?"


def of_notable_earlier_runs(standing: Standing) -> list[RowRemark]:
    """Those that went wrong, or else the latest."""
    runs = standing.earlier_runs
    notable = [entry for entry in runs if entry.report.status != "ok"] or runs[:1]
    return list(map(of_an_earlier_run, notable[:_MOST_EARLIER_RUNS]))


def of_an_earlier_run(entry: JournalEntry) -> RowRemark:
    report = entry.report
    return RowRemark("Earlier", f"{ago(entry.ended_at or 0)}: {report.summary}", report.status)
