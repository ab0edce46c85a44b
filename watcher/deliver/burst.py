"""Makes one digest of many jobs' pending events, in several lengths, so that each service can take the fullest."""

import re
import shlex
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from watcher.deliver.grouping import Group, Item, JobEvents, groups
from watcher.deliver.message import LATE_SECONDS
from watcher.model.severity import RANK, worst
from watcher.notifiers import Message
from watcher.present import layout, render
from watcher.present.report import Report
from watcher.support.redact import clip, redact, shorten

_LONGEST_BODY = 3900  # about four screens of a phone, however much a service takes
_LONGEST_TITLE = 130
_LONGEST_LABEL_IN_TITLE = 70
_LONGEST_PLAIN_LINE = 120


class Detail(Struct, frozen=True):
    groups: int  # the others are only counted
    examples: int  # how many of the groups show one
    name_room: int  # characters for each group's names
    lines: int  # of evidence, and pieces of advice


# Names go first, then the length of each example, then the examples of the lesser groups, and last those groups.
_DETAILS = (
    Detail(groups=50, examples=50, name_room=1500, lines=4),
    Detail(groups=50, examples=50, name_room=700, lines=3),
    Detail(groups=50, examples=50, name_room=400, lines=3),
    Detail(groups=50, examples=50, name_room=200, lines=2),
    Detail(groups=50, examples=50, name_room=100, lines=1),
    Detail(groups=50, examples=5, name_room=100, lines=1),
    Detail(groups=50, examples=3, name_room=80, lines=1),
    Detail(groups=50, examples=1, name_room=60, lines=1),
    Detail(groups=20, examples=1, name_room=60, lines=1),
    Detail(groups=10, examples=1, name_room=60, lines=1),
    Detail(groups=5, examples=0, name_room=40, lines=0),
    Detail(groups=2, examples=0, name_room=30, lines=0),
    Detail(groups=0, examples=0, name_room=0, lines=0),
)


def compose(news: Sequence[JobEvents]) -> Message:
    """Any events give a message, if only a plain one."""
    events = [event for each in news for event in each.events]
    try:
        title, bodies = _worded(news)
    except Exception as error:
        title, bodies = _plain(news, error)
    # One job's log may hold what only another's file names as a secret.
    secrets = sorted({secret for each in news for secret in each.job.secrets}, key=len, reverse=True)
    body, *shorter = (redact(text, secrets) for text in bodies)
    return Message(
        title=redact(title, secrets),
        body=body,
        shorter_bodies=tuple(shorter),
        severity=worst(event.status for event in events),
        report={},  # whatever reads one gets a message for each job
        quiet=all(event.kind == "notice" for event in events),
    )


def _worded(news: Sequence[JobEvents]) -> tuple[str, list[str]]:
    found = groups(news)
    earliest = min(event.at for each in news for event in each.events)
    frame = {
        "late_since": earliest if time.time() - earliest > LATE_SECONDS else None,
        "lookups": _lookups(news[found[0].example.job]),
    }
    bodies = dict.fromkeys(_body(found, detail, frame) for detail in _DETAILS)
    return _title(found, len(news)), [body for body in bodies if len(body) <= _LONGEST_BODY]


def _lookups(example: JobEvents) -> tuple[str | None, str]:
    """What `status` knows nothing of can only be checked again."""
    return example.lookups or (None, shlex.join(["watcher", "check", str(example.job.path), "--notify", "never"]))


def _plain(news: Sequence[JobEvents], error: Exception) -> tuple[str, list[str]]:
    """A line for each event, the worst first."""
    told = [(event, each.job) for each in news for event in each.events]
    told.sort(key=lambda pair: -RANK[pair[0].status])
    lines = [
        shorten(f"{event.status.upper()} {job.name}: {event.summary}", _LONGEST_PLAIN_LINE, job.secrets)
        for event, job in told
    ]
    return f"{told[0][0].status.upper()} {len(news)} jobs have news", [render.plain_text("", lines, error).strip()]


def _title(found: Sequence[Group], jobs: int) -> str:
    """`CRITICAL 50 jobs: CUDA out of memory (31); the disk is full (15); and more`"""
    start = f"{found[0].example.word} {jobs} jobs: "
    if len(found) == 1:
        return clip(start + found[0].label, _LONGEST_TITLE)
    parts = [f"{clip(group.label, _LONGEST_LABEL_IN_TITLE)} ({len(group.items)})" for group in found]
    shown = _leading(parts, _LONGEST_TITLE - len(start))
    return start + "; ".join(shown if shown == parts else [*shown, "and more"])


def _body(found: Sequence[Group], detail: Detail, frame: dict[str, Any]) -> str:
    shown = [_section(group, detail, place < detail.examples) for place, group in enumerate(found[: detail.groups])]
    left_out = [item for group in found[detail.groups :] for item in group.items]
    text = render.template(
        "burst.j2",
        groups=shown,
        left_out=Counter(word for word, _ in dict.fromkeys((item.word, item.job) for item in left_out)),
        **frame,
    )
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def _section(group: Group, detail: Detail, has_example: bool) -> dict[str, Any]:
    example, count = group.example, len(group.items)
    # With good news, such as a finish, each job's own numbers say more than an example does.
    is_table = has_example and not example.is_fault and len({item.summary for item in group.items}) > 1
    rows = _leading([f"{item.name}: {item.summary}" for item in group.items], detail.name_room) if is_table else []
    names, named = _names(group.items[len(rows) :], detail.name_room)
    return {
        "word": example.word,
        "count": count,
        "label": group.label if count > 1 else example.summary,
        "rows": rows,
        "names": names,
        "unnamed": count - len(rows) - named,
        "example": _example(example, detail) if has_example and example.is_fault else None,
    }


def _names(items: Sequence[Item], room: int) -> tuple[list[str], int]:
    """The names that fit, and how many jobs they stand for."""
    counts = Counter(item.name for item in items)
    names = _leading([name if count == 1 else f"{name} ×{count}" for name, count in counts.items()], room)
    return names, sum(list(counts.values())[: len(names)])


def _leading(texts: Sequence[str], room: int) -> list[str]:
    """As many as fit with a separator after each, and at least one."""
    kept: list[str] = []
    for text in texts:
        room -= len(text) + len(", ")
        if kept and room < 0:
            break
        kept.append(text)
    return kept


def _leads(item: Item, report: Report) -> bool:
    """A report's `mute_command` is for the alert that it begins with."""
    return item.summary == report.summary and item.severity != "ok"


def _example(item: Item, detail: Detail) -> dict[str, Any]:
    report = item.event.report
    sections = layout.sections(report, {"kind": item.event.kind}) if report else {}
    return {
        "name": item.name,
        "summary": item.summary,
        "evidence": item.evidence[: detail.lines],
        "advice": item.advice[: detail.lines],
        "paths": [(label, path) for label, path in sections.get("paths", []) if label in ("Resume", "Where")],
        "notes": sections.get("remarks", [])[: detail.lines - 1],
        "mute_command": report.mute_command if report and _leads(item, report) and detail.lines > 1 else None,
    }
