"""`watcher launch`"""

import os
import re
import shlex
import shutil
import sys
from argparse import Namespace
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from watcher.cli.console import warn, write_or_drop
from watcher.doctor.gpus import why_not_ready
from watcher.jobfile import loader, writer
from watcher.jobfile.schema import RUNNER_KEYS, Job
from watcher.model.log import Cursor
from watcher.model.run import RunState
from watcher.model.severity import EXIT_CODE
from watcher.observe.gpu.driver import read_driver
from watcher.observe.logs.reading.source import opened
from watcher.observe.tree import writers
from watcher.scheduling import schedule
from watcher.scheduling.cron_entry import CronEntry
from watcher.scheduling.launch import launch_files, signals, supervisor
from watcher.scheduling.launch.launch_files import FileClaim, LaunchPaths, Naming
from watcher.scheduling.launch.launcher import LaunchedJob
from watcher.scheduling.own_program import own_command
from watcher.state import pruning, store
from watcher.support import files
from watcher.support.errors import WatcherError, describe

_OWN_KEYS = (*(key for keys in RUNNER_KEYS.values() for key in keys), "exit_file", "launched", "log_start")
_PATH_KEYS = ("expect", "disks", "template", "env_file")
_STDERR = 2
_CHECK_LOCK_SECONDS = 120  # how long the parent's check waits for one that cron has started
_STATE_LOCK_SECONDS = 10


def run(arguments: Namespace) -> int:
    _fill_closed_streams()
    command, settings = _command(arguments.words), _settings(arguments)
    naming = Naming(str(settings["name"]), arguments.log, arguments.output)
    job = _usable_job(next(naming.candidates()), settings, arguments.config)
    _require_gpus(job, command, arguments)
    if not job.notify:
        warn("WARNING: " + schedule.NO_TARGET.format(config=arguments.config or loader.default_config()))

    inputs = [str(path) for path in (job.env_file, job.template, arguments.config) if path]
    with launch_files.claimed(naming, arguments.config, inputs) as claim:
        plan = _plan(command, claim, settings, arguments)
        _skip_older_runs(claim.paths)
        launched = LaunchedJob(plan, arguments.wait, warn)
    _announce(job, claim.paths, launched.pid)
    pruning.prune(store.default_folder())
    if not arguments.wait:
        launched.await_entry()
        return 0
    status = launched.await_end()
    return EXIT_CODE["unknown"] if status is None else status


def _fill_closed_streams() -> None:
    """After `>&-`, the next file to be opened would become the standard output."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= _STDERR:
        os.set_inheritable(descriptor, True)
    sys.stdout = sys.stdout or os.fdopen(descriptor, "w", closefd=False)
    sys.stderr = sys.stderr or os.fdopen(descriptor, "w", closefd=False)


def _command(words: list[str]) -> list[str]:
    if re.match(r"\w+=", words[0]):  # `A=1 python train.py`, as a shell would take it
        words = ["env", *words]
    if not shutil.which(words[0]):
        raise WatcherError(f"{words[0]}: there is no such command, or it is not executable")
    return words


def _settings(arguments: Namespace) -> dict[str, Any]:
    """The keys that the user has set, and the job's name."""
    settings: dict[str, Any] = {}
    for setting in arguments.set:
        writer.apply_setting(settings, setting)
    if "log" in settings:
        raise WatcherError("--set log: `launch` sets that key itself; use --log")
    for key in _OWN_KEYS:
        if key in settings:
            raise WatcherError(f"--set {key}: `launch` sets that key itself")
    for key in settings.keys() & _PATH_KEYS:  # typed relative to this folder, but read relative to the job file's
        settings[key] = _made_absolute(settings[key])
    return {**settings, "name": arguments.name or settings.get("name") or writer.script_name(arguments.words)}


def _made_absolute(value: Any) -> Any:
    if isinstance(value, list):
        return [_made_absolute(item) for item in value]
    if isinstance(value, str) and not re.match(r"\w+://|\$\{", value):  # not hf://me/model, nor ${OUT}/model
        return str(files.absolute(value))
    return value


def _job_keys(paths: LaunchPaths, settings: dict[str, Any]) -> dict[str, Any]:
    """The keys of the job file. This process's PID is used until the job has one."""
    own = {"pid": os.getpid(), "log": str(paths.log), "exit_file": str(paths.exit_file), "launched": True}
    with suppress(OSError):
        if size := paths.log.stat().st_size:
            own["log_start"] = size
    return {"name": settings["name"], **own, **settings}


def _job_text(paths: LaunchPaths, settings: dict[str, Any]) -> str:
    return writer.job_text(supervisor.TITLE, _job_keys(paths, settings))


def _usable_job(paths: LaunchPaths, settings: dict[str, Any], config: Path | None) -> Job:
    job = loader.load(paths.job, config, text=_job_text(paths, settings))
    schedule.require_usable(replace(job, errors=tuple(_in_terms_of_flags(error, paths.job) for error in job.errors)))
    return job


def _in_terms_of_flags(error: str, path: Path) -> str:
    """The job file has not been written, so its lines mean nothing to the user."""
    error = re.sub(rf"^{re.escape(str(path))}:\d+: ", "--set ", error)
    # "--set stall: unknown key; indent it under `thresholds:`" gets the fix "write thresholds.stall"
    return re.sub(r"^--set (\w+): (.*)indent it under `(\w+):`", r"--set \1: \2write \3.\1", error)


def _require_gpus(job: Job, command: list[str], arguments: Namespace) -> None:
    devices, order = (_job_variable(command, name) for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"))
    if job.gpus == () or not (reason := why_not_ready(read_driver(), devices, arguments.need, order)):
        return
    if not arguments.force:
        raise WatcherError(
            f"not started: {reason}\n`watcher doctor` says what to do about it, and --force starts the job anyway."
        )
    warn(reason)


def _job_variable(command: list[str], name: str) -> str | None:
    """The value that the job will see. Its command may set it, through `env`."""
    given = [word.partition("=")[2] for word in command if word.startswith(f"{name}=")]
    return given[-1] if given else os.environ.get(name)


def _plan(
    command: list[str], claim: FileClaim, settings: dict[str, Any], arguments: Namespace
) -> supervisor.LaunchPlan:
    paths, state = claim.paths, store.default_folder()
    check = [*own_command(), "check", str(paths.job), "--json", "--state", str(state)]
    check += ["--wait-for-lock", str(_CHECK_LOCK_SECONDS)]
    if arguments.config:
        check += ["--config", str(arguments.config)]
    text = _job_text(paths, settings)
    job = loader.load(paths.job, arguments.config, text=text)
    return supervisor.LaunchPlan(
        command=command,
        claim=claim,
        keys=_job_keys(paths, settings),
        check=check,
        state=state,
        entry=None if arguments.no_install else _entry(job, text, arguments.config, state),
        keep_entry=bool(job.heartbeat),
        inherited=signals.inherited(),
    )


def _entry(job: Job, text: str, config: Path | None, state: Path) -> CronEntry | None:
    try:
        return schedule.entry_for(job, config, supervisor.CHECK_SECONDS, state, text)
    except (WatcherError, OSError) as error:
        warn(supervisor.NO_ENTRY + describe(error))
        return None


def _skip_older_runs(paths: LaunchPaths) -> None:
    """The log's old content belongs to earlier runs, and is ignored."""
    if writers([paths.log.resolve()]):
        warn(f"another process is writing {paths.log}, and its lines will be read as this job's")
    with opened(paths.log) as log:
        cursor = Cursor(str(paths.log), log.size, log.fingerprint(log.size), run_start=log.size)
    with closing(store.StateFile(Job(path=paths.job), store.default_folder(), wait=_STATE_LOCK_SECONDS)) as state_file:
        state_file.state.past = RunState(cursors=[cursor])
        state_file.save()
        if state_file.trouble:
            warn(f"the state cannot be saved, so messages may repeat: {state_file.trouble}")


def _announce(job: Job, paths: LaunchPaths, pid: int) -> None:
    """The job is running by now, so a failure to print this is not an error."""
    targets = ", ".join(target.label for target in job.notify)
    notified = f"; {targets} will be notified" if targets else ""
    write_or_drop(
        sys.stdout,
        f"Started {job.name} as PID {pid}{notified}.\n"
        f"  Follow   tail -f {_shown(paths.log)}\n"
        f"  Check    watcher check {_shown(paths.job)} --notify never\n"
        f"  Stop     kill -- -{pid}",
    )


def _shown(path: Path) -> str:
    with suppress(OSError):  # the working folder may have been deleted
        return shlex.quote(os.path.relpath(path))
    return shlex.quote(str(path))
