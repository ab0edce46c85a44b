"""`watcher list`"""

import json
import os
import time
from argparse import Namespace
from pathlib import Path

import msgspec
from msgspec import Struct

from watcher import cron, filters, memory, units
from watcher.check import Options, tick
from watcher.commands import say
from watcher.jobfile import loader
from watcher.model.log import Progress
from watcher.model.severity import Severity
from watcher.report import Report
from watcher.snapshot import State


class Row(Struct):
    job: str
    file: str
    state: State
    status: Severity
    progress: Progress
    every_seconds: float
    last_tick: float | None
    overdue: bool  # cron has not ticked
    undelivered: int
    told: bool  # no message is owed, or would be due for the job's end


def run(arguments: Namespace) -> int:
    installed = rows(look=True)
    if arguments.json:
        for row in installed:
            print(json.dumps({"schema": 1, **{k: v for k, v in msgspec.to_builtins(row).items() if k != "told"}}))
    elif installed:
        table = [["JOB", "STATE", "STATUS", "PROGRESS", "LAST TICK", "UNDELIVERED", "FILE"], *map(_cells, installed)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for cells in table:
            say("  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip())
    else:
        say("No job is installed.")
    return 0


def rows(look: bool) -> list[Row]:
    """`look`: take each job's state from a fresh, read-only check."""
    entries = cron.entries()
    jobs = [loader.load(entry.job, entry.config, {**os.environ, **entry.variables}) for entry in entries]
    reports: dict[Path, Report] = {}
    for state in {entry.state for entry in entries} if look else ():
        alike = [job for job, entry in zip(jobs, entries, strict=True) if entry.state == state]
        reports |= {outcome.job.path: outcome.report for outcome in tick(alike, Options("never", state))}
    found, daemon = [], cron.daemon_runs()
    for job, entry in zip(jobs, entries, strict=True):
        file = memory.file_for(entry.state, entry.job) if entry.state else None
        kept = memory.read(file)[0] if file else memory.Memory()
        now = reports.get(entry.job)
        # Before its first tick, a job is timed from its installation, which leaves an empty memory.
        since = kept.ticked_at or (file.stat().st_mtime if file and file.exists() else None)
        end_is_known = not file or not job.notify or bool(kept.past.ending or job.errors)
        found.append(
            Row(
                job=job.name,
                file=str(entry.job),
                state=now.state if now else "unknown",
                status=now.status if now else "unknown",
                progress=now.progress if now else Progress(),
                every_seconds=entry.every,
                last_tick=kept.ticked_at,
                overdue=time.time() - since > 2 * entry.every + 60 if since else not daemon,
                undelivered=kept.undelivered,
                told=end_is_known and not kept.undelivered,
            )
        )
    return found


def _cells(row: Row) -> list[str]:
    last = f"{units.duration(time.time() - row.last_tick)} ago" if row.last_tick else "none"
    progress = filters.progress(msgspec.to_builtins(row.progress)) or "-"
    flag = " (cron is not ticking!)" if row.overdue else ""
    return [row.job, row.state, row.status, progress, last + flag, str(row.undelivered), row.file]
