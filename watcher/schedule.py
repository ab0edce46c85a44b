"""Installs a job so that it will work under cron's bare environment, or says why it would not."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from watcher import cron
from watcher.errors import WatcherError
from watcher.job import Job
from watcher.jobfile import loader
from watcher.outcome import Outcome
from watcher.probes.outputs import HUB, hub_token

NO_DAEMON = "no cron daemon is running, so nothing will tick; run `sudo service cron start`, or use `watcher watch`"
NO_CHANNEL = "no channel is set, so nobody will be told; put `notify:` into the job file or into {config}"

_CRON_PATH = "/usr/bin:/bin"
# They say where things are, and are no secrets.
_CARRIED = ("XDG_CONFIG_HOME", "SLURM_CONF", "HF_HOME", "HF_ENDPOINT", "HF_TOKEN_PATH")


def entry_for(job: Job, config: Path | None, every: float, state: Path | None, launched: bool = False) -> cron.Entry:
    variables = _variables(job)
    bare = {"HOME": str(Path.home()), "LOGNAME": os.environ.get("LOGNAME", "user"), **variables}
    under_cron = loader.load(job.path, config, bare)
    lost = list(under_cron.errors)
    if not lost and under_cron.notify != job.notify:
        lost = ["the channel comes from a variable that only this shell has, or has another value for"]
    if "HF_TOKEN" in os.environ and _asks_hub(job) and "HF_TOKEN" not in job.environment and hub_token(bare) is None:
        lost.append("`expect` asks the Hub, and HF_TOKEN is set only in this shell")
    if lost:
        raise WatcherError(
            "cron passes on none of your shell's variables, so the job would not work there:\n  "
            + "\n  ".join(lost)
            + f"\nWrite them as NAME=value lines into {job.path.parent / '.env'} (chmod 600), "
            f"and add `env_file: .env` to {job.path.name}."
        )
    return cron.Entry(job.path, every, state, config, variables, launched)


def _asks_hub(job: Job) -> bool:
    return any(name.startswith(HUB) for name in job.expect)


def _variables(job: Job) -> dict[str, str]:
    wanted = [
        name
        for name in _CARRIED
        if (job.on_slurm or name != "SLURM_CONF") and (_asks_hub(job) or not name.startswith("HF_"))
    ]
    variables = {
        name: value for name in wanted if (value := os.environ.get(name)) and "@" not in value.partition("://")[2]
    }
    commands = ["squeue", "sacct"] if job.on_slurm else []
    commands += ["crontab"] if job.launched else []
    commands += [
        str(run[0]) for target in job.notify if isinstance(run := _words(target.options.get("run")), list) and run
    ]
    found = (shutil.which(name) for name in commands if "/" not in name)
    if folders := [folder for path in found if path and (folder := os.path.dirname(path)) not in _CRON_PATH.split(":")]:
        variables["PATH"] = ":".join([*dict.fromkeys(folders), _CRON_PATH])
    libraries = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    if folders := [folder for folder in libraries if folder and os.path.exists(f"{folder}/libnvidia-ml.so.1")]:
        variables["LD_LIBRARY_PATH"] = folders[0]
    return variables


def _words(run: object) -> object:
    return run.split() if isinstance(run, str) else run


def require_usable(job: Job) -> None:
    """Raise unless the job file, its template and its targets could all be used now."""
    from watcher import delivery, render

    problems = list(job.errors) or delivery.unusable_targets(job)
    if job.template and not job.errors:
        try:
            render.compile_own(job.template)
        except Exception as error:
            problems.append(render.explain(job.template, error))
    if problems:
        raise WatcherError("the job cannot be used:\n  " + "\n  ".join(problems))


def remove_finished_entries(outcomes: list[Outcome]) -> None:
    """An entry that `launch` wrote goes once its last message has, unless a heartbeat would fall silent."""
    if done := {o.job.path for o in outcomes if o.job.launched and o.settled and not o.job.heartbeat}:
        with suppress(WatcherError, OSError):  # there may be no cron at all
            cron.remove(lambda entry: entry.launched and entry.job in done)
