"""`watcher init`"""

import os
import time
from argparse import Namespace
from pathlib import Path
from typing import Any, cast

from watcher.cli import installing
from watcher.cli.console import say, warn
from watcher.jobfile import loader, writer
from watcher.jobfile.finder import resolved
from watcher.jobfile.schema import RUNNER_KEYS, Job, parse_pid
from watcher.model.snapshot import Snapshot
from watcher.observe import discover, runners
from watcher.observe.finding.search import search
from watcher.observe.runners import process
from watcher.scheduling.cron_entry import DEFAULT_INTERVAL
from watcher.state import store
from watcher.support import isolate
from watcher.support.errors import WatcherError

_NOT_A_FILE = "its output goes to {sink}, and it may die when that closes; next time, use `watcher launch -- CMD`"
_ONLY_A_TRACKER = (
    "its output goes to {sink}, so the cause of a crash may not be known, and a job can die when its terminal or "
    "pipe closes; next time, use `watcher launch -- CMD`"
)
_NO_LOG = (
    "its output goes to {sink}, so there is no log to read: NaN, α, hangs and the cause of a crash cannot be seen, "
    "and a job can die when its terminal or pipe closes. Each check looks for a log or a tracker again, and you can "
    "name one as `log` or `tracker`. Next time, start it with `watcher launch -- CMD`."
)


def run(arguments: Namespace) -> int:
    runner = _chosen_runner(arguments)
    path = resolved(arguments.output or "job.yaml")
    if os.path.lexists(path):
        raise WatcherError(f"{path} exists; name another file with -o")
    keys = _from_runner(runner, arguments, path) if runner else _from_process(arguments.pid)
    with path.open("x", encoding="utf-8") as file:
        file.write(writer.job_text("A job for watcher.", keys))
    shown = os.path.relpath(path)
    say(f"Wrote {shown}: " + ", ".join(f"{key} {value}" for key, value in keys.items()))
    if arguments.install:
        job = loader.load(path, arguments.config)
        installing.install(job, installing.prepare(job, arguments.config, DEFAULT_INTERVAL, store.default_folder()))
    else:
        say(f"Look once with `watcher check {shown}`, and keep watching with `watcher install {shown}`.")
    return 0


def _chosen_runner(arguments: Namespace) -> str | None:
    """None for a PID."""
    chosen = [runner for runner in RUNNER_KEYS if getattr(arguments, runner, None)]
    if len(chosen) + bool(arguments.pid) != 1:
        raise WatcherError("give a PID, or one of --slurm, --container, --kubernetes and --hf-job")
    if arguments.namespace and not arguments.kubernetes:
        raise WatcherError("--namespace is for --kubernetes")
    return next(iter(chosen), None)


def _from_process(text: str) -> dict[str, Any]:
    try:
        pid = parse_pid(text)
    except ValueError as error:
        raise WatcherError(f"cannot use `{text}`: {error}") from None
    found = isolate.call(lambda: discover.find_job(pid))
    if isinstance(found, isolate.Failed):
        raise WatcherError(found.why)
    if found.pid != pid:
        say(f"PID {pid} is part of a job whose main process is {found.pid}.")
    keys: dict[str, Any] = {"name": writer.script_name(found.command), "pid": found.pid}
    if found.logs:
        keys["log"] = writer.one_or_list(found.logs)
        if found.sink:
            warn(_NOT_A_FILE.format(sink=found.sink))
    else:
        _explain_no_log(found)
    return keys


def _explain_no_log(found: discover.DiscoveredJob) -> None:
    """A tracker stays out of the job file, so that checks can follow a sweep to its next run."""
    seen = isolate.call(lambda: _trackers_of(found.pid))
    trackers, notes = ([], []) if isinstance(seen, isolate.Failed) else seen
    if trackers:
        say(f"Its numbers are read from {', '.join(map(os.path.relpath, trackers))}.")
    warn((_ONLY_A_TRACKER if trackers else _NO_LOG).format(sink=found.sink))
    for note in notes:
        warn(note)


def _trackers_of(pid: int) -> tuple[list[str], list[str]]:
    """As a check would find them, with its notes."""
    job = Job(pid=pid, written=time.time())
    [status] = process.poll([(job, None)], isolate.PROBE_SECONDS)
    if isinstance(status, isolate.Failed):
        return [], []
    found, notes = search(job, Snapshot(time.time(), runner=status))
    return list(found.trackers), notes


def _from_runner(runner: str, arguments: Namespace, path: Path) -> dict[str, Any]:
    given = {key: getattr(arguments, key) for key in (runner, "namespace") if getattr(arguments, key)}
    job = loader.load(path, arguments.config, text=writer.job_text("", given))
    if job.errors:
        raise WatcherError("\n".join(job.errors))
    return cast(runners.Describer, runners.load(runner)).describe(job)
