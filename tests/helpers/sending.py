"""Events made by hand, and sent through the real delivery and notifiers."""

import time

from watcher.deliver import sending
from watcher.deliver.outbox import Event
from watcher.jobfile.schema import Job, Target
from watcher.model.incident import Incident
from watcher.notifiers.apprise import Apprise
from watcher.present.report import AlertReport, Report


def incident(rule="nan", subject="", resolved=False):
    return Incident(f"run-{rule}{subject}".replace(" ", ""), rule, subject, "critical", f"{rule} is bad", resolved)


def event(kind, *incidents):
    alerts = [AlertReport(i.rule, i.severity, None, i.summary, [], []) for i in incidents if not i.resolved]
    status, summary = ("critical", alerts[0].summary) if alerts else ("ok", "running")
    report = Report(job="sft", status=status, state="running", summary=summary, alerts=alerts, file="/job.yaml")
    recovered = tuple(i.rule for i in incidents if i.resolved)
    return Event(time.time(), kind, status, summary, recovered, report, incidents=incidents)


def alert():
    return event("alert", incident())


def send(url, *batches):
    """Each batch of events is one message. Returns the error, or None."""
    Apprise({"url": url})  # loads apprise's plug-ins here, once for all tests, instead of in each child
    [*_, shipment] = sending.ship([sending.Shipment(Job(), Target(url=url), batches)])
    return shipment.error
