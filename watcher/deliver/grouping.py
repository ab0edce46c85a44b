"""Sorts the pending events of many jobs into groups that have one cause, the worst first."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from watcher.deliver import paging
from watcher.deliver.outbox import Event
from watcher.jobfile.schema import Job
from watcher.model.causes import EXCEPTION
from watcher.model.incident import Incident
from watcher.model.severity import RANK, Severity
from watcher.present import quotes
from watcher.present.report import AlertReport, NoticeReport
from watcher.support.redact import shorten

_LONGEST_NAME = 60
_DIFFERS = "…"
_PLACE = re.compile(r"(?: at|,) (?:step|epoch) \d[\d,.]*(?<=\d)(?: of \d[\d,]*(?<=\d))?")  # at epoch 3, step 22 of 40
_PARTICULARS = re.compile(r"(?:(?<!\S)(?!\w+: )\S*[\d/'\"]\S* ?)+")  # 2h 14m, /data/7.tar or 'label', but not S3Error:


class JobEvents(Struct, frozen=True):
    job: Job
    events: Sequence[Event]
    lookups: tuple[str, str] | None = None  # the commands that show every job, and this one; None without state


class Item(Struct, frozen=True):
    """One piece of one job's news. An event may hold several, such as two alerts and a notice."""

    event: Event
    word: str  # as a headline begins
    severity: Severity
    summary: str
    topic: tuple[str, ...]  # items with the same word and topic make a group
    evidence: Sequence[str] = ()
    advice: Sequence[str] = ()
    is_fault: bool = False
    job: int = 0  # its number, since two jobs may have one name
    name: str = ""


class Group(Struct, frozen=True):
    items: list[Item]  # one for each job, by name

    @property
    def example(self) -> Item:
        return max(self.items, key=lambda item: (bool(item.evidence), bool(item.event.report)))

    @property
    def label(self) -> str:
        """What all of its summaries say: `/data has … GiB free`."""
        summaries = [_PLACE.sub("", item.summary).split() for item in self.items]
        shared = set(summaries[0]).intersection(*summaries)
        if not shared:
            return f"such as {self.example.summary}"
        words = " ".join(word if word in shared else _DIFFERS for word in summaries[0])
        return re.sub(f"{_DIFFERS}(?: {_DIFFERS})+", _DIFFERS, words)


def groups(news: Sequence[JobEvents]) -> list[Group]:
    by_topic: dict[tuple[str, ...], dict[int, Item]] = defaultdict(dict)
    for number, each in enumerate(news):
        name = " ".join(shorten(each.job.name, _LONGEST_NAME, each.job.secrets).split())
        for item in _items(each.events):
            by_topic[(item.word, *item.topic)][number] = replace(item, job=number, name=name)
    found = [Group(sorted(items.values(), key=_natural_order)) for items in by_topic.values()]
    return sorted(found, key=_urgency, reverse=True)


def _urgency(group: Group) -> tuple[int, bool, bool, int]:
    first = group.items[0]
    return RANK[first.severity], first.event.kind in ("alert", "end"), first.word != "NOTICE", len(group.items)


def _natural_order(item: Item) -> str:
    """`task-9` comes before `task-10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(_LONGEST_NAME), item.name)


def _items(events: Sequence[Event]) -> Iterator[Item]:
    """After an outage, an alert may wait together with its recovery."""
    is_over = {incident.key: incident.resolved for event in events for incident in event.incidents}
    for event in events:
        alerts = [_alert(event, each, is_over[each.key]) for each in event.incidents if not each.resolved]
        yield from alerts
        yield from _recovery(event, is_over)
        yield from _about_the_job(event, has_alerts=bool(alerts))
        yield from (_notice(event, notice) for notice in event.notices)


def _alert(event: Event, incident: Incident, is_over: bool) -> Item:
    alerts = event.report.alerts if event.report else []
    bare = AlertReport(incident.rule, incident.severity, None, incident.summary, [], [])
    alert = next((each for each in alerts if each.summary == incident.summary), bare)
    word = incident.severity.upper()
    topic = (alert.rule, _cause(event, alert, incident.subject))
    item = Item(event, word, incident.severity, alert.summary, topic, _evidence(event, alert), alert.advice, True)
    if is_over:
        return replace(item, word=f"WAS {word}", severity="ok")
    if event.kind in ("reminder", "recovery"):
        return replace(item, word=f"STILL {word}")
    return item


def _cause(event: Event, alert: AlertReport, subject: str) -> str:
    """Where a death or an error has no known cause, only its wording tells it from another."""
    if alert.cause == EXCEPTION.id or (not alert.cause and event.kind == "end"):
        return _shape(alert.summary)
    return alert.cause or _shape(subject)


def _shape(text: str) -> str:
    return _PARTICULARS.sub("#", _PLACE.sub("", text))


def _evidence(event: Event, alert: AlertReport) -> list[str]:
    if alert.evidence or not event.report:
        return quotes.evidence(alert)
    return quotes.tail(event.report)[-2:]


def _recovery(event: Event, is_over: dict[str, bool]) -> Iterator[Item]:
    """Not of an alert that has started again since."""
    if event.recovered and all(is_over[each.key] for each in event.incidents if each.resolved):
        summary = f"{', '.join(paging.cleared(event))} cleared"
        yield Item(event, "RECOVERED", "ok", summary, (_shape(summary),))


def _about_the_job(event: Event, has_alerts: bool) -> Iterator[Item]:
    """A finish, a status or a restart. An event that the first release left pending has no incidents either."""
    state = event.report.state if event.report else ""
    if event.kind == "restart":
        yield Item(event, "REQUEUED", "ok", "it starts again", ())
    elif event.status != "ok":
        if not has_alerts:
            topic = (_shape(event.summary),)
            yield Item(event, event.status.upper(), event.status, event.summary, topic, is_fault=True)
        if state == "finished":
            yield Item(event, "ENDED", "ok", "finished, with an alert", ())
    elif event.kind not in ("recovery", "notice"):
        yield Item(event, "OK", "ok", event.summary, (event.kind, state))


def _notice(event: Event, notice: NoticeReport) -> Item:
    evidence = [line.strip() for line in notice.evidence]
    return Item(event, "NOTICE", "ok", notice.summary, (notice.rule,), evidence, notice.advice, is_fault=True)
