"""Whether cron will run the checks."""

import shutil
from collections.abc import Iterator

from watcher import cron
from watcher.doctor import Finding


def examine() -> Iterator[Finding]:
    if shutil.which("crontab") and cron.daemon_runs():
        yield Finding("cron", "ok", "a cron daemon is running")
    else:
        mend = "install and start cron; `watcher launch` and `watcher watch` work without it"
        yield Finding("cron", "warning", "no cron daemon is running", mend)
