"""Turns a check's verdict into events in each target's outbox."""

import hashlib
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from watcher.deliver import notices
from watcher.deliver.decide import Due, Policy, decide
from watcher.deliver.outbox import ONE_BY_ONE, Event, Outbox
from watcher.jobfile.schema import Job, Target
from watcher.model.incident import Incident
from watcher.model.run import ENDED
from watcher.model.severity import RANK, Severity, worst
from watcher.model.verdict import Alert, Verdict, split_key
from watcher.present.chart import Chart
from watcher.present.report import LONGEST_TEXT, Report, with_less_of_many_runs
from watcher.support.redact import shorten

_INCIDENT_KEY_LENGTH = 32


class News(Struct):
    """What one check has found out about one job."""

    job: Job
    verdict: Verdict
    report: Report
    chart: Chart | None = None
    run_key: str = ""  # the same at each check of a run, with or without state
    mute_command: Callable[[str], str | None] | None = None  # given a rule


def post(outboxes: dict[str, Outbox], news: News, policy: Policy) -> None:
    """Put what is due into each target's outbox."""
    job = news.job
    if not job.errors:
        _hand_down(outboxes, job)
    for target in job.notify:
        outbox = outboxes.setdefault(target.key, Outbox())
        own = replace(policy, min_severity=target.min_severity, remind=job.remind, status_every=job.status_every)
        outbox.notified, due = decide(outbox.notified, news.verdict, news.report.checked_at, own)
        notices.remember(outbox, news.verdict, news.report)
        if due:
            outbox.add(_event(due, news, own, outbox))


def _event(due: Due, news: News, policy: Policy, outbox: Outbox) -> Event:
    report = _with_news_first(news, due)
    report.notices = notices.unheard(due, news.verdict, news.report)
    unheard = tuple(report.notices)
    if due.kind == "notice":  # it says nothing of the alerts that are open, so that nothing pages for it
        return Event(report.checked_at, "notice", "ok", unheard[0].summary, (), report, news.chart, (), "ok", unheard)
    if policy.min_severity == "ok" and (due.kind == "end" or policy.always):
        report.notices = notices.for_the_end(outbox, news.report)
    report.mute_command = _mute_command(due, news)
    report.notes = [*(_swing_note(alert, policy) for alert in due.swinging), *report.notes]
    opened = [_opened(alert, news) for alert in _opened_or_repeated(due)]
    resolved = [_resolved(key, severity, news) for key, severity in due.resolved.items()]
    recovered = () if due.kind == "end" else tuple(sorted({incident.rule for incident in resolved}))
    return Event(
        at=report.checked_at,
        kind=due.kind,
        status=report.status,
        summary=report.summary,
        recovered=recovered,
        report=report,
        chart=news.chart,
        incidents=(*opened, *resolved),
        weight=_weight(due, news),
        notices=unheard,
    )


def _opened_or_repeated(due: Due) -> list[Alert]:
    """A message about something new must not reopen an incident that someone has closed by hand."""
    if due.kind in ("alert", "end"):
        return [alert for alert in due.alerts if alert in due.started or alert in due.waiting]
    return [alert for alert in due.alerts if not alert.transient]


def _with_news_first(news: News, due: Due) -> Report:
    """On a lock screen, a death under the headline of an old NaN looks like a repeat."""
    report = with_less_of_many_runs(news.report)
    if not due.started and not due.muted:
        return report
    if len(report.runs) > 1 and report.state == "running" and {alert.transient for alert in due.started} == {True}:
        report.tail = []  # it may be the next run's
    pairs = sorted(
        zip(news.verdict.alerts, news.report.alerts, strict=True),
        key=lambda pair: (pair[0] not in due.started, pair[0] in due.muted),
    )
    alerts = [shown for _, shown in pairs]
    return replace(report, alerts=alerts, summary=alerts[0].summary)


def _mute_command(due: Due, news: News) -> str | None:
    """For the alert that leads the message."""
    if due.kind not in ("alert", "reminder") or not news.mute_command or news.report.state in ENDED:
        return None
    leading = (due.started or due.alerts)[0]
    if news.verdict.means_unwatched(leading.key):
        return None
    return news.mute_command(leading.rule)


def _swing_note(alert: Alert, policy: Policy) -> str:
    until = f"until it has been steady for {policy.steady_checks} checks"
    return f"`{alert.name}` keeps swinging, so no more is sent about it {until}"


def _weight(due: Due, news: News) -> Severity:
    """The gravest of the reasons for which the message is sent."""
    alerts = due.alerts if due.kind in ("end", "reminder") else due.started
    reasons = {alert.key: alert.severity for alert in alerts} | due.resolved
    return "critical" if any(news.verdict.means_unwatched(key) for key in reasons) else worst(reasons.values())


def _opened(alert: Alert, news: News) -> Incident:
    key = _incident_key(alert.key, news, *alert.events[-1:])
    summary = shorten(alert.summary, LONGEST_TEXT, news.job.secrets)
    return Incident(key, alert.name, shorten(alert.subject, LONGEST_TEXT, news.job.secrets), alert.severity, summary)


def _resolved(key: str, severity: Severity, news: News) -> Incident:
    name, subject = split_key(key)
    subject = shorten(subject, LONGEST_TEXT, news.job.secrets)
    return Incident(_incident_key(key, news), name, subject, severity, f"{name} cleared", resolved=True)


def _incident_key(key: str, news: News, *event: str) -> str:
    run = "" if news.verdict.means_unwatched(key) else news.run_key
    return hashlib.sha256(ascii((str(news.job.path), run, key, *event)).encode()).hexdigest()[:_INCIDENT_KEY_LENGTH]


def _hand_down(outboxes: dict[str, Outbox], job: Job) -> None:
    """A target whose URL has been fixed still gets what could not be sent to the old one."""
    current = {target.key for target in job.notify}
    for old_key in [key for key in outboxes if key not in current]:
        outbox = outboxes.pop(old_key)
        if outbox.pending and (heir := _heir(old_key, job, outboxes)):
            outboxes[heir.key] = _narrowed(outbox, heir.min_severity, job)


def _heir(old_key: str, job: Job, outboxes: dict[str, Outbox]) -> Target | None:
    """A new target, of the same service if there is one."""
    new = [target for target in job.notify if target.key not in outboxes]
    service = old_key.rpartition("-")[0]
    return min(new, key=lambda target: target.label != service, default=None)


def _narrowed(outbox: Outbox, least: Severity, job: Job) -> Outbox:
    """Without what a target of this `min_severity` would never have got."""
    kept = [event for event in outbox.pending if RANK[event.weight or event.status] >= RANK[least]]
    for event in kept:
        # It had been cut down to a line of a digest, and may now be a message of its own.
        event.report = event.report or Report(job=job.name, status=event.status, state="unknown", summary=event.summary)
        if least != "ok":
            event.notices, event.report.notices = (), []
    firing = {key: severity for key, severity in outbox.notified.firing.items() if RANK[severity] >= RANK[least]}
    dropped = outbox.dropped if len(kept) > ONE_BY_ONE else 0
    return Outbox(replace(outbox.notified, firing=firing), kept, dropped, outbox.notices)
