"""Turns the events of one message into the steps that a pager takes."""

import hashlib
from collections.abc import Sequence

from watcher.deliver.outbox import Event
from watcher.model.incident import Incident
from watcher.model.page import Action, Page
from watcher.model.severity import RANK
from watcher.present import render

# Each page is a request, and all of them must fit into the time for one message.
_MOST_PAGES = 50
_KINDS_THAT_OPEN = ("alert", "end")


def pages(events: Sequence[Event], job_name: str) -> tuple[Page, ...]:
    steps: list[Page] = []
    latest: dict[str, Page] = {}
    for event in events:
        for incident in event.incidents or _incidents_from_report(event):
            page = _page(event, incident, job_name)
            if _adds_to(latest.get(page.key), page):
                steps.append(page)
                latest[page.key] = page
    if len(steps) > _MOST_PAGES:
        steps = sorted(latest.values(), key=_urgency)[-_MOST_PAGES:]
    return tuple(steps)


def cleared(event: Event) -> list[str]:
    """What the event's recoveries are called: `temperature (GPU 1)`."""
    names = [_name(incident) for incident in event.incidents if incident.resolved and incident.rule in event.recovered]
    return list(dict.fromkeys(names)) or list(event.recovered)


def _name(incident: Incident) -> str:
    return f"{incident.rule} ({incident.subject})" if incident.subject else incident.rule


def _page(event: Event, incident: Incident, job_name: str) -> Page:
    if incident.resolved:
        return Page("resolve", incident.key, "ok", render.title("RECOVERED", job_name, f"{_name(incident)} cleared"))
    # Sent again as an alert, a reminder would reopen an incident that someone has closed by hand.
    action: Action = "open" if event.kind in _KINDS_THAT_OPEN else "remind"
    title = render.title(incident.severity.upper(), job_name, incident.summary)
    return Page(action, incident.key, incident.severity, title)


def _adds_to(earlier: Page | None, page: Page) -> bool:
    if earlier is None:
        return True
    return page.action != "remind" and (page.action, page.severity) != (earlier.action, earlier.severity)


def _urgency(page: Page) -> tuple[bool, int]:
    return page.action == "resolve", RANK[page.severity]


def _incidents_from_report(event: Event) -> list[Incident]:
    """Version 0.1 stored events with neither incidents nor a weight. Their report puts the new alert first."""
    if event.weight or not event.report:
        return []
    file = event.report.file

    def key(rule: str) -> str:
        return "watcher-" + hashlib.sha256(ascii((file, rule)).encode()).hexdigest()[:32]

    rules = [name.partition(" ")[0] for name in event.recovered]
    resolved = [Incident(key(rule), rule, "", "ok", "", resolved=True) for rule in rules]
    started = [Incident(key(a.rule), a.rule, "", a.severity, a.summary) for a in event.report.alerts[:1]]
    return resolved + started
