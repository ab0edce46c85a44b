"""`watcher launch`"""

import os
import re
import shlex
import shutil
import time
from argparse import Namespace
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import psutil
from msgspec.structs import replace

from watcher import cron, files, memory, schedule, supervisor
from watcher.commands import say, warn
from watcher.doctor.gpus import why_not_ready
from watcher.errors import WatcherError, describe
from watcher.job import Job
from watcher.jobfile import loader, writer
from watcher.jobfile.finder import resolved
from watcher.logs.source import opened
from watcher.model.log import Cursor
from watcher.probes.gpu import read_driver
from watcher.snapshot import Past

_OWN_KEYS = ("pid", "pid_file", "slurm", "slurm_name", "exit_file", "launched")
_TITLE = "Written by `watcher launch`."


def run(arguments: Namespace) -> int:
    words = arguments.words
    if re.match(r"\w+=", words[0]):  # as a shell would take it
        words = ["env", *words]
    if not shutil.which(words[0]):
        raise WatcherError(f"{words[0]}: there is no such command, or it is not executable")
    path, log, keys = _settings(arguments)
    job = loader.load(path, arguments.config, text=writer.job_text(_TITLE, keys))
    schedule.require_usable(replace(job, errors=tuple(_as_flags(error, path) for error in job.errors)))
    if job.gpus != () and (reason := why_not_ready(read_driver(), _devices(words), arguments.need)):
        if not arguments.force:
            raise WatcherError(
                f"not started: {reason}\n`watcher doctor` says what to do about it, and --force starts the job anyway."
            )
        warn(reason)
    if not job.notify:
        warn("WARNING: " + schedule.NO_CHANNEL.format(config=arguments.config or loader.default_config()))

    _make_files(job, log)
    tick = [*cron.own_command(), "check", str(path), "--json", "--state", str(memory.default_folder())]
    tick += ["--wait-for-lock", "120", *(["--config", str(arguments.config)] if arguments.config else [])]
    plan = supervisor.Plan(words, str(log), keys["exit_file"], tick)
    register = partial(_register, arguments, path, keys)
    if not arguments.wait:
        supervisor.detach(plan, register)
        return 0
    return supervisor.supervise(plan, supervisor.start(plan), register, attended=True)


def _settings(arguments: Namespace) -> tuple[Path, Path, dict[str, Any]]:
    """The job file, the log, and the keys. The PID is this process's own until the job has one."""
    given: dict[str, Any] = {}
    for setting in arguments.set:
        writer.apply_setting(given, setting)
    if taken := [key for key in (*_OWN_KEYS, "log") if key in given]:
        raise WatcherError(
            f"--set {taken[0]}: `launch` sets that key itself" + ("; use --log" if taken[0] == "log" else "")
        )
    name = arguments.name or given.get("name") or writer.script_name(arguments.words)
    stem = re.sub(r"[^\w.-]+", "-", str(name))[:60] + time.strftime("-%Y%m%d-%H%M%S")
    folder = arguments.log.parent if arguments.log else Path.cwd() / "logs"
    if (folder / f"{stem}.exit").exists():
        stem += f"-{os.getpid()}"
    log = arguments.log or folder / f"{stem}.log"
    path = resolved(arguments.output or folder / f"{stem}.yaml")
    if os.path.lexists(path) and not _is_spent(loader.load(path, arguments.config)):
        raise WatcherError(f"{path} exists, and is not the file of a launched job that is over; name another with -o")
    for key in ("expect", "disks", "template", "env_file"):  # typed from here, but read from the job file's folder
        if key in given:
            given[key] = _from_here(given[key])
    own = {
        "name": name,
        "pid": os.getpid(),
        "log": str(log),
        "exit_file": str(folder / f"{stem}.exit"),
        "launched": True,
    }
    return path, log, {**own, **given, "name": name}


def _as_flags(error: str, path: Path) -> str:
    """The job file has not been written, so its lines mean nothing to the user."""
    error = re.sub(rf"^{re.escape(str(path))}:\d+: ", "--set ", error)
    return re.sub(r"^--set (\w+): (.*)indent it under `(\w+):`", r"--set \1: \2write \3.\1", error)


def _from_here(value: Any) -> Any:
    if isinstance(value, list):
        return [_from_here(item) for item in value]
    return str(files.absolute(value)) if isinstance(value, str) and not re.match(r"\w+://|\$\{", value) else value


def _is_spent(job: Job) -> bool:
    return job.launched and not (job.pid and psutil.pid_exists(job.pid))


def _devices(words: list[str]) -> str | None:
    """CUDA_VISIBLE_DEVICES as the job will have it, through `env` too."""
    pinned = [word.partition("=")[2] for word in words if word.startswith("CUDA_VISIBLE_DEVICES=")]
    return pinned[-1] if pinned else os.environ.get("CUDA_VISIBLE_DEVICES")


def _make_files(job: Job, log: Path) -> None:
    """All that could fail for lack of rights or room, before the job has begun."""
    for folder in (log.parent, job.path.parent):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(job.path.parent, os.W_OK):
        raise WatcherError(f"{job.path.parent}: this user may not write there")
    log.touch()
    Path(job.exit_file or "").write_text("    ")  # room for the status, should the disk fill
    with opened(log) as source, closing(memory.Keeper(job, memory.default_folder(), wait=10)) as keeper:
        # What the log holds already is an older run's.
        keeper.memory.past = Past(cursors=[Cursor(str(log), source.size, source.fingerprint(source.size), source.size)])
        keeper.save()


def _register(arguments: Namespace, path: Path, keys: dict[str, Any], pid: int) -> None:
    files.replace(path, writer.job_text(_TITLE, {**keys, "pid": pid}).encode())
    job = loader.load(path, arguments.config)
    shown = shlex.quote(os.path.relpath(path))
    say(
        f"Started {job.name} as PID {pid}"
        + (f"; {', '.join(t.label for t in job.notify)} will be told." if job.notify else ".")
    )
    say(f"  Follow   tail -f {shlex.quote(os.path.relpath(job.log[0]))}")
    say(f"  Check    watcher check {shown} --notify never")
    say(f"  Stop     kill -- -{pid}")
    if arguments.no_install:
        return
    unbacked = "the job is watched by its parent process alone, with no cron entry behind it: "
    try:
        cron.install(schedule.entry_for(job, arguments.config, 300, memory.default_folder(), path.read_text()))
    except (WatcherError, OSError) as error:
        warn(unbacked + describe(error))
    else:
        if not cron.daemon_runs():
            warn("no cron daemon is running, so the job is watched by its parent process alone")
