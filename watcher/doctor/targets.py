"""Whether the user's default targets work."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from watcher.deliver import sending
from watcher.deliver.outbox import Event
from watcher.deliver.sending import Shipment
from watcher.doctor import Finding
from watcher.jobfile.schema import Job
from watcher.notifiers.terms import BEFORE_FIX
from watcher.present.chart import Chart, Curve
from watcher.present.report import Report

_CHECK = "channel"  # its id in `doctor --json`


def examine(defaults: Job, config: Path, send: bool) -> Iterator[Finding]:
    if problems := list(defaults.errors) or sending.unusable_targets(defaults):
        yield from (Finding(_CHECK, "critical", problem, f"fix {config}") for problem in problems)
    elif not defaults.notify:
        yield Finding(_CHECK, "warning", "no target is set", f"run `watcher setup`, or set `notify` in {config}")
    elif not send:
        names = ", ".join(target.label for target in defaults.notify)
        yield Finding(_CHECK, "ok", f"{names} (--send tries a message)")
    else:
        yield from map(_finding, _send_test(defaults))


def _finding(shipment: Shipment) -> Finding:
    target = shipment.target.label
    if shipment.error:
        reason, _, fix = shipment.error.partition(BEFORE_FIX)
        summary = f"not delivered to {target}: {reason}"
        return Finding(_CHECK, "critical", summary, fix or "check its URL, its token and the network")
    if shipment.picture_error:
        reason, _, fix = shipment.picture_error.partition(BEFORE_FIX)
        summary = f"a test message went to {target}, but its picture did not: {reason}"
        return Finding(_CHECK, "warning", summary, fix or "fix that, or turn pictures off with `chart: off`")
    return Finding(_CHECK, "ok", f"a test message went to {target}")


def _send_test(defaults: Job) -> list[Shipment]:
    report = Report(job="watcher", status="ok", state="unknown", summary=f"a test message from {os.uname().nodename}")
    chart = _sample_chart() if defaults.chart else None
    event = Event(time.time(), "status", "ok", report.summary, report=report, chart=chart)
    job = replace(defaults, template=None)
    shipments = [Shipment(job, target, [[event]]) for target in job.notify]
    ended = set(sending.ship(shipments))
    return [shipment for shipment in shipments if shipment in ended]


def _sample_chart() -> Chart:
    steps = range(0, 100, 5)
    loss = Curve("loss", [round(0.3 + 2 * 0.95**step, 3) for step in steps])
    return Chart("a test from watcher", "step", [str(step) for step in steps], [loss])
