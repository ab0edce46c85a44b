"""`watcher list`"""

import json
import time
from argparse import Namespace

import msgspec

from watcher.cli.console import say
from watcher.present import filters
from watcher.scheduling.installed import InstalledJob, installed_jobs
from watcher.support import units

_HEADINGS = ["JOB", "STATE", "STATUS", "PROGRESS", "LAST CHECK", "UNDELIVERED", "FILE"]


def run(arguments: Namespace) -> int:
    rows = installed_jobs(check=True)
    if arguments.json:
        for row in rows:
            print(_as_json(row))
    elif rows:
        _print_table(rows)
    else:
        say("No job is installed.")
    return 0


def _as_json(row: InstalledJob) -> str:
    fields = msgspec.to_builtins(row)
    del fields["notified"]
    return json.dumps({"schema": 1, **fields})


def _print_table(rows: list[InstalledJob]) -> None:
    table = [_HEADINGS, *map(_cells, rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        say("  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip())
    for error in dict.fromkeys(row.program_error for row in rows if row.program_error):
        say(f"Cron cannot run the check: {error}. Run `watcher install FILE` again.")


def _cells(row: InstalledJob) -> list[str]:
    progress = filters.progress(msgspec.to_builtins(row.progress)) or "-"
    return [row.job, row.state, row.status, progress, _last_check(row), str(row.undelivered), row.file]


def _last_check(row: InstalledJob) -> str:
    last = f"{units.duration(time.time() - row.last_check)} ago" if row.last_check else "none"
    if row.program_error:
        return f"{last} (its program is missing or broken!)"
    if row.overdue:
        return f"{last} (cron is not running the check!)"
    return last
