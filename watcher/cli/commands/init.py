"""`watcher init`"""

import os
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from watcher.cli import installing
from watcher.cli.console import say, warn
from watcher.jobfile import loader, writer
from watcher.jobfile.finder import resolved
from watcher.jobfile.schema import Job, parse_pid
from watcher.model.snapshot import Snapshot
from watcher.observe import discover
from watcher.observe.finding.search import search
from watcher.observe.runners import process
from watcher.observe.runners.slurm import queries
from watcher.scheduling.cron_entry import DEFAULT_INTERVAL
from watcher.state import store
from watcher.support import isolate
from watcher.support.errors import WatcherError

_VARIABLE = "${"  # a job file fills in ${NAME}, which an #SBATCH line leaves in names and paths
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
    if bool(arguments.pid) == bool(arguments.slurm):
        raise WatcherError("give a PID, or --slurm ID")
    path = resolved(arguments.output or "job.yaml")
    if os.path.lexists(path):
        raise WatcherError(f"{path} exists; name another file with -o")
    title, keys = _from_slurm(arguments.slurm, path) if arguments.slurm else _from_process(arguments.pid)
    with path.open("x", encoding="utf-8") as file:
        file.write(writer.job_text(title, keys))
    shown = os.path.relpath(path)
    say(f"Wrote {shown}: " + ", ".join(f"{key} {value}" for key, value in keys.items()))
    if arguments.install:
        job = loader.load(path, arguments.config)
        installing.install(job, installing.prepare(job, arguments.config, DEFAULT_INTERVAL, store.default_folder()))
    else:
        say(f"Look once with `watcher check {shown}`, and keep watching with `watcher install {shown}`.")
    return 0


def _from_process(text: str) -> tuple[str, dict[str, Any]]:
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
        keys["log"] = _one_or_list(found.logs)
        if found.sink:
            warn(_NOT_A_FILE.format(sink=found.sink))
    else:
        _explain_no_log(found)
    return "A job for watcher.", keys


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


def _from_slurm(id: str, path: Path) -> tuple[str, dict[str, Any]]:
    if errors := loader.load(path, text=writer.job_text("", {"slurm": id})).errors:
        raise WatcherError("\n".join(errors))
    [job] = queries.read_allocations([queries.Query(id)])
    if isinstance(job, isolate.Failed):
        raise WatcherError(job.why)
    if job.state == "FORGOTTEN":
        raise WatcherError(f"Slurm knows no job {id}")
    keys: dict[str, Any] = {"name": _plain_name(job.name) or f"slurm-{id}", "slurm": int(id) if id.isdigit() else id}
    # Slurm may forget the logs minutes after the end, so they go into the file unless their names can change.
    if job.logs and not job.requeue_renames_logs and all(map(_is_literal, job.logs)):
        keys["log"] = _one_or_list(job.logs)
    return "A Slurm job for watcher.", keys


def _plain_name(name: str) -> str:
    return "".join(filter(str.isprintable, name)).replace(_VARIABLE, "{").strip()


def _is_literal(text: str) -> bool:
    """Would a job file give this text back as it is?"""
    return text.isprintable() and _VARIABLE not in text


def _one_or_list(logs: list[str]) -> str | list[str]:
    return logs if len(logs) > 1 else logs[0]
