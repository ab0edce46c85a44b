"""Whether cron will run the checks."""

import shlex
import shutil
from collections.abc import Iterator

from watcher.doctor import Finding
from watcher.scheduling import cron, cron_environment
from watcher.support.errors import WatcherError


def examine() -> Iterator[Finding]:
    if shutil.which("crontab") and cron.daemon_runs():
        yield Finding("cron", "ok", "a cron daemon is running")
    else:
        fix = "install and start cron; `watcher launch` and `watcher watch` work without it"
        yield Finding("cron", "warning", "no cron daemon is running", fix)
    yield from _broken_entries()


def _broken_entries() -> Iterator[Finding]:
    try:
        entries = cron.entries()
    except (OSError, WatcherError):  # a user who may not use cron has no entries
        return
    for path, why in cron_environment.broken_programs(entries).items():
        fix = f"run `watcher install {shlex.quote(str(path))}` again, or `watcher uninstall` it"
        yield Finding("cron", "warning", f"cron cannot check {path}: {why}", fix)
