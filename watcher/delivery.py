"""Turns owed events into messages, and hands them to the notifiers, each in a child of its own."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module

import msgspec

from watcher import guard, picture, render
from watcher.chart import Chart
from watcher.errors import WatcherError
from watcher.job import Job, Target
from watcher.model.severity import RANK
from watcher.notifiers import Message, Notifier
from watcher.outbox import Event, Parcel, lead
from watcher.redact import clip, redact, secrets_in

SEND_SECONDS = 30
_LATE = 45  # a message that is older than this says when it happened
_LISTED = 25


def courier(parcels: list[Parcel]) -> Iterator[tuple[Parcel, str | None]]:
    charts = {id(chart): (chart, p.keeper.job) for p in parcels for batch in p.batches if (chart := lead(batch).chart)}
    pictures = _pictures(charts)
    if sum(parcel.target.type == "apprise" for parcel in parcels) > 1:
        with suppress(Exception):  # loaded once, for all children; if it cannot be, each of them says so
            import_module("apprise").Apprise().add("json://localhost")
    tasks = {parcel: partial(_send, parcel, pictures) for parcel in parcels}
    for parcel, result in guard.stream(tasks, SEND_SECONDS, overall=100):
        yield parcel, _safe(result.why, parcel.keeper.job, parcel.target) if result else None


def _safe(error: str, job: Job, target: Target) -> str:
    return clip(redact(error, [*job.secrets, *secrets_in(target.url or "", strictly=True)]), 300)


def _pictures(charts: dict[int, tuple[Chart, Job]]) -> dict[int, bytes]:
    """A picture that fails is left out."""
    fetches = {
        key: partial(picture.fetch, chart, job.quickchart) for key, (chart, job) in charts.items() if job.quickchart
    }
    pictures = {key: png for key, png in guard.calls(fetches, seconds=4, overall=10) if isinstance(png, bytes)}
    drawings = [key for key in charts if key not in pictures]
    for index, _, png in guard.steps([[partial(picture.draw, charts[key][0])] for key in drawings], 15, 30):
        if isinstance(png, bytes):
            pictures[drawings[index]] = png
    return pictures


def _send(parcel: Parcel, pictures: dict[int, bytes]) -> Iterator[None]:
    job = parcel.keeper.job
    with job.variables():
        notifier = open_notifier(job, parcel.target)
        for batch in parcel.batches:
            notifier.send(compose(job, batch, parcel.dropped, pictures.get(id(lead(batch).chart))))
            yield None


def open_notifier(job: Job, target: Target) -> Notifier:
    """Call it in a child: it moves to the job's folder."""
    from importlib.metadata import entry_points

    with suppress(OSError):
        os.chdir(job.path.parent)
    known = entry_points(group="watcher.notifiers")
    if target.type not in known.names:
        raise WatcherError(
            f"no notifier of type `{target.type}` is installed; there are {', '.join(sorted(known.names))}"
        )
    notifier: Notifier = known[target.type].load()({**target.options, **({"url": target.url} if target.url else {})})
    return notifier


def unusable_targets(job: Job) -> list[str]:
    """Why any of the job's targets cannot even be set up. Nothing is sent."""
    checks = [partial(_try_to_open, job, target) for target in job.notify]
    return [
        f"{job.notify[index].label}: {_safe(result.why, job, job.notify[index])}"
        for _, index, result in guard.steps([checks], SEND_SECONDS)
        if result
    ]


def _try_to_open(job: Job, target: Target) -> None:
    with job.variables():
        open_notifier(job, target)


def compose(job: Job, events: list[Event], dropped: int, png: bytes | None) -> Message:
    leading = lead(events)
    report = leading.report
    assert report
    gravest = sorted(events, key=lambda event: (RANK[event.status], event.at))[1 - _LISTED :]
    listed = [event for event in events if event in gravest or event is events[-1]] if len(events) > 1 else []
    about = {
        "kind": leading.kind,
        "at": leading.at,
        "late": time.time() - leading.at > _LATE,
        "recovered": list(leading.recovered),
        "digest": [_outline(event) for event in listed],
        "omitted": len(events) - len(listed) + dropped if listed else 0,
    }
    headline = render.headline(report, leading.kind, leading.recovered)
    text = render.report_text(report, job.template, headline=headline, event=about, chat=True)
    title, _, body = text.partition("\n")
    whole = {**about, "digest": [_outline(event) for event in events] if listed else [], "omitted": dropped}
    return Message(
        title=title,
        body=body.strip("\n"),
        severity=report.status,
        report={**msgspec.to_builtins(report), "event": whole},
        png=png,
        image_url=report.chart_url if report.chart_url and picture.is_public(report.chart_url) else None,
    )


def _outline(event: Event) -> dict[str, object]:
    return {
        "at": event.at,
        "kind": event.kind,
        "status": event.status,
        "summary": event.summary,
        "recovered": list(event.recovered),
    }
