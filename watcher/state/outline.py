"""Makes a report of a state file that holds none, as those of earlier releases do not."""

from watcher.jobfile.schema import Job
from watcher.model.run import RunState, State
from watcher.model.series import Progress
from watcher.model.severity import RANK, Severity, worst
from watcher.model.verdict import split_key
from watcher.present.report import AlertReport, ProcessReport, Report, masked
from watcher.state.journal import JournalEntry
from watcher.state.stored import JobState


def entry_of(state: JobState, name: str) -> JournalEntry:
    past = state.past
    alerts = _open_alerts(state)
    report = Report(
        job=name,
        file=state.job,
        status=worst(alert.severity for alert in alerts),
        state=_state(past),
        summary=_summary(past, alerts),
        alerts=alerts,
        host=past.members[0].host if past.members else None,
        logs=[cursor.path for cursor in past.cursors],
        progress=Progress(step=past.samples[-1].step if past.samples else None),
        process=ProcessReport(pid=past.members[0].pid if past.members else None, started=past.started),
        checked_at=state.checked_at or 0,
    )
    return JournalEntry(past.run, masked(report, Job()), _ended_at(state) if past.ending else None)


def _state(past: RunState) -> State:
    if past.ending:
        return past.ending.state
    return "running" if past.members or past.runner_id else "unknown"


def _summary(past: RunState, alerts: list[AlertReport]) -> str:
    if alerts:
        return alerts[0].summary
    return (past.ending and past.ending.summary) or _state(past)


def _open_alerts(state: JobState) -> list[AlertReport]:
    """Of most, only the rule and the severity are known."""
    ending = state.past.ending
    if ending and ending.state != "finished":
        severity: Severity = "warning" if ending.by_user else "critical"
        return [AlertReport("alive", severity, ending.cause, ending.summary, ending.evidence, ending.advice)]
    notified = [outbox.notified for outbox in state.outboxes.values()]
    firing = {
        split_key(key)[0]: level for each in notified for key, level in each.firing.items() if key not in each.passed
    }
    alerts = [
        AlertReport(name.partition(" ")[0], level, None, f"the alert `{name}` is open", [], [])
        for name, level in firing.items()
    ]
    return sorted(alerts, key=lambda alert: -RANK[alert.severity])


def _ended_at(state: JobState) -> float | None:
    """Checks may have gone on for weeks since."""
    past = state.past
    signs = [past.log_modified, *(sample.at for sample in past.samples[-1:])]
    signs += [outbox.notified.heard_at for outbox in state.outboxes.values() if outbox.notified.ended]
    return max(filter(None, signs), default=state.checked_at)
