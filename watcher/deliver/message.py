"""Makes one message of pending events. Any events give a message, if only a plain one."""

import time
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from watcher.deliver import paging
from watcher.deliver.outbox import Event, lead
from watcher.jobfile.schema import Job
from watcher.model.severity import RANK
from watcher.notifiers import Message
from watcher.present import picture, render
from watcher.present.picture import Picture
from watcher.present.report import Report
from watcher.support.redact import shorten

LATE_SECONDS = 45  # a message that is older than this says when it happened
_MOST_LISTED = 25


def leading_event(events: Sequence[Event]) -> Event:
    """The one that the message shows whole."""
    return lead(events) if any(event.report for event in events) else events[-1]


def compose(job: Job, events: Sequence[Event], dropped: int, chart: Picture) -> Message:
    leading = leading_event(events)
    report = _with_all_notices(leading.report or _bare_report(job, leading), events)
    is_quiet = all(event.kind == "notice" for event in events)
    digest = events if len(events) > 1 else []
    about = {
        "kind": leading.kind,
        "at": leading.at,
        "late": time.time() - leading.at > LATE_SECONDS,
        "recovered": list(leading.recovered),
        "digest": [_outline(event) for event in digest],
        "omitted": dropped,
    }
    title, _, body = _text(job, report, leading, {**about, **_listing(digest, dropped)}).partition("\n")
    if chart.failure:
        remark = f"The chart could not be drawn: {shorten(chart.failure, 200, job.secrets)}"
        body, report = f"{body}\n\n{remark}", replace(report, notes=[*report.notes, remark])
    return Message(
        title=title,
        body=body.strip("\n"),
        severity="ok" if is_quiet else report.status,
        report={**msgspec.to_builtins(report), "event": about},
        png=chart.png,
        image_url=report.chart_url if picture.is_public(report.chart_url or "") else None,
        pages=paging.pages(events, report.job),
        quiet=is_quiet,
    )


def _with_all_notices(report: Report, events: Sequence[Event]) -> Report:
    """A digest shows only one of its events whole, and the others may have carried notices."""
    carried = [notice for event in events for notice in event.notices]
    others = [notice for notice in carried if not any(notice.summary in shown.summary for shown in report.notices)]
    return replace(report, notices=[*report.notices, *others[-_MOST_LISTED:]])


def _text(job: Job, report: Report, leading: Event, about: dict[str, Any]) -> str:
    cleared = paging.cleared(leading)
    try:
        headline = render.headline(report, leading.kind, cleared)
        return render.report_text(report, job.template, headline=headline, event=about, cleared=cleared, chat=True)
    except Exception as error:
        return render.plain_text(f"{leading.status.upper()} {report.job}: {leading.summary}", [], error)


def _bare_report(job: Job, event: Event) -> Report:
    name = shorten(job.name, 60, job.secrets)
    return Report(job=name, status=event.status, state="unknown", summary=event.summary, checked_at=event.at)


def _listing(digest: Sequence[Event], dropped: int) -> dict[str, object]:
    """The part of a digest that the text has room for: the gravest events, and the last."""
    if not digest:
        return {"digest": [], "omitted": 0}
    gravest = sorted(digest, key=lambda event: (RANK[event.status], event.at))[1 - _MOST_LISTED :]
    listed = [event for event in digest if event in gravest or event is digest[-1]]
    return {
        "digest": [{**_outline(event), "cleared": paging.cleared(event)} for event in listed],
        "omitted": len(digest) - len(listed) + dropped,
    }


def _outline(event: Event) -> dict[str, object]:
    return {
        "at": event.at,
        "kind": event.kind,
        "status": event.status,
        "summary": event.summary,
        "recovered": list(event.recovered),
    }
