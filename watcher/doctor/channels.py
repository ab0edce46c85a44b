"""Whether the user's default channels work."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from watcher import delivery, outbox
from watcher.chart import Chart, Curve
from watcher.doctor import Finding
from watcher.job import Job
from watcher.memory import Keeper
from watcher.report import Delivery, Report


def examine(defaults: Job, config: Path, send: bool) -> Iterator[Finding]:
    if problems := list(defaults.errors) or delivery.unusable_targets(defaults):
        yield from (Finding("channel", "critical", problem, f"mend {config}") for problem in problems)
    elif not defaults.notify:
        yield Finding("channel", "warning", "no channel is set", f"put `notify: tgram://TOKEN/CHAT` into {config}")
    elif not send:
        names = ", ".join(target.label for target in defaults.notify)
        yield Finding("channel", "ok", f"{names} (--send tries a message)")
    else:
        for result in _send_test(defaults):
            if result.sent:
                yield Finding("channel", "ok", f"a test message went to {result.target}")
            else:
                summary = f"not delivered to {result.target}: {result.error}"
                yield Finding("channel", "critical", summary, "check its URL, its token and the network")


def _send_test(defaults: Job) -> list[Delivery]:
    steps = range(0, 100, 5)
    chart = Chart(
        "a test from watcher",
        "step",
        list(map(str, steps)),
        [Curve("loss", [round(0.3 + 2 * 0.95**step, 3) for step in steps])],
    )
    report = Report(job="watcher", status="ok", state="unknown", summary=f"a test message from {os.uname().nodename}")
    keeper = Keeper(replace(defaults, template=None), None)
    for target in defaults.notify:
        keeper.outboxes[target.key] = outbox.Outbox(
            owed=[outbox.Event(time.time(), "status", "ok", report.summary, (), report, chart)]
        )
    return outbox.deliver([keeper], delivery.courier)[0]
