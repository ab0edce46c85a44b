"""All that is known of one job: as text, and as JSON."""

import json
import re

import msgspec
from msgspec.structs import replace

from watcher.cli.overview import remarks
from watcher.cli.overview.screen import coloured, wrapped
from watcher.cli.overview.standing import Standing
from watcher.cli.overview.table import remark_lines
from watcher.deliver.decide import EVERY_RULE
from watcher.present import render
from watcher.present.filters import clock
from watcher.present.report import Report
from watcher.state.journal import Receipt
from watcher.state.stored import JobState

_LABELLED = r"  (\w+|GPU \d+|α) {2,}"  # `  Progress  30 / 1,000`
_INDENT = 4
_LATE_SECONDS = 120


def lines(standing: Standing) -> list[str]:
    job, checked_at = standing.job, standing.job.state.checked_at
    about = [
        remarks.RowRemark("Id", job.id),
        remarks.RowRemark("File", standing.report.file),
        *([remarks.RowRemark("Ended", clock(standing.ended_at))] if standing.ended_at else []),
        *([remarks.RowRemark("Checked", f"{clock(checked_at)}, {remarks.ago(checked_at)}")] if checked_at else []),
        *remarks.of_the_watching(standing),
        *map(remarks.of_an_earlier_run, standing.earlier_runs),
    ]
    text = [*_report_lines(_as_shown(standing)), "", *(line for remark in about for line in remark_lines(remark))]
    if failed := [entry for entry in standing.earlier_runs if entry.report.status != "ok"]:
        text += [
            "",
            f"An earlier run, which ended by {clock(failed[0].ended_at or 0)}:",
            *_report_lines(failed[0].report),
        ]
    return [*text, "", *_message_lines(standing)]


def _as_shown(standing: Standing) -> Report:
    """The headline of a job that nobody checks must not call it well."""
    report = standing.report
    if standing.overdue and not standing.ended_at and not report.alerts:
        return replace(report, summary=f"it is not being checked; last seen: {report.summary}")
    return report


def _report_lines(report: Report) -> list[str]:
    """As a chat gets it, where nothing has been wrapped yet."""
    text = [
        part for line in render.report_text(report, chat=True).splitlines() for part in wrapped(line, _indent(line))
    ]
    word, space, rest = text[0].partition(" ")
    return [coloured(word, report.status) + space + rest, *text[1:]]


def _indent(line: str) -> int:
    label = re.match(_LABELLED, line)
    return min(label.end(), 3 * _INDENT) if label else _INDENT


def _message_lines(standing: Standing) -> list[str]:
    if not standing.job.state_files:
        return ["It keeps no state, so its messages are not recorded."]
    if not standing.messages:
        return [_without_a_record(standing.job.state)]
    text = ["Messages:"]
    for message in standing.messages:
        text += wrapped(f"  {clock(message.at)}  {_arrival(message)}", _INDENT)
        text += wrapped(" " * _INDENT + message.title, _INDENT)
    return text


def _without_a_record(state: JobState) -> str:
    if last := max((outbox.notified.alerted_at for outbox in state.outboxes.values()), default=0):
        return f"Its last message, of {clock(last)}, was sent before a record was kept."
    return "No message has been sent."


def _arrival(message: Receipt) -> str:
    if not message.sent_at:
        return f"NOT SENT to {message.target}: {' '.join((message.error or 'it is pending').split())}"
    if message.sent_at - message.at > _LATE_SECONDS:
        return f"sent to {message.target}, but not until {clock(message.sent_at)}"
    return f"sent to {message.target}"


def as_json(standing: Standing) -> str:
    job = standing.job
    more = {
        "id": job.id,
        "last_tick": job.state.checked_at,
        "ended_at": standing.ended_at,
        "overdue": standing.overdue,
        "undelivered": job.state.undelivered,
        "mutes": [{"rule": None if rule == EVERY_RULE else rule, "until": until} for rule, until in job.mutes.items()],
        "messages": msgspec.to_builtins(standing.messages),
        "earlier_runs": [
            {**msgspec.to_builtins(entry.report), "ended_at": entry.ended_at} for entry in standing.earlier_runs
        ],
    }
    return json.dumps(msgspec.to_builtins(standing.report) | more)
