"""`watcher uninstall`"""

import os
from argparse import Namespace

from watcher.cli.console import say, warn
from watcher.jobfile.finder import resolved
from watcher.model.run import ENDED
from watcher.scheduling import cron
from watcher.scheduling.installed import Row, rows
from watcher.support.errors import WatcherError


def run(arguments: Namespace) -> int:
    if bool(arguments.job) == arguments.ended:
        raise WatcherError("give a JOB, or --ended")
    chosen = _ended(rows(check=True)) if arguments.ended else _named(rows(check=False), arguments.job)
    files = {row.file for row in chosen}
    cron.remove(lambda entry: str(entry.job) in files)
    for row in chosen:
        say(f"Removed {row.job} ({row.file}).")
        if row.undelivered:
            warn(f"{row.job} still had {row.undelivered} undelivered messages")
    if not chosen:
        say("No installed job is over.")
    return 0


def _ended(installed: list[Row]) -> list[Row]:
    over = [row for row in installed if _is_over(row)]
    for row in over:
        if not row.notified:
            warn(f"{row.job} is over, but stays until that has been delivered")
    return [row for row in over if row.notified]


def _is_over(row: Row) -> bool:
    """A launched job may run on, and be watched, after its file has been deleted."""
    return row.state in ENDED or (row.state != "running" and not os.path.lexists(row.file))


def _named(installed: list[Row], name: str) -> list[Row]:
    path = resolved(name)
    by_path = [row for row in installed if row.file == str(path)]
    by_name = [row for row in installed if row.job == name]
    if not by_path and len(by_name) > 1:
        raise WatcherError(
            f"several jobs are called {name}; give one's file:\n  " + "\n  ".join(row.file for row in by_name)
        )
    if not (chosen := by_path or by_name or [row for row in installed if os.path.dirname(row.file) == str(path)]):
        raise WatcherError(f"no installed job is called {name}; `watcher list` shows them")
    return chosen
