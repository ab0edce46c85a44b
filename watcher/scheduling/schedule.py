"""Makes a job's cron entry so that it will work in cron's bare environment, or says why it would not."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import asdict, replace

from watcher.deliver.outcome import Outcome
from watcher.jobfile import loader
from watcher.jobfile.schema import Job
from watcher.scheduling import cron
from watcher.scheduling.cron_entry import AUTO_JOB, CronEntry
from watcher.scheduling.own_program import own_command, why_not_starting
from watcher.support import isolate
from watcher.support.errors import WatcherError

NO_DAEMON = "no cron daemon is running, so no check will run; run `sudo service cron start`, or use `watcher watch`"
NO_TARGET = "no target is set, so nobody will be notified; put `notify:` into the job file or into {config}"

_NO_VARIABLES = "cron passes on none of your shell's variables, so the job would not work there:"
_HOW_TO_FIX = "Write them as NAME=value lines into {file} (chmod 600), and {then}."
_STARTS_PYTHON = ("LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE")
_TRIAL_SECONDS = 60
_STAT_SECONDS = 2


def entry_for(job: Job, config: Path | None, every: float, state: Path | None, text: str | None = None) -> CronEntry:
    """`text` is the job file that `launch` is about to write."""
    if text:
        fix = _HOW_TO_FIX.format(file=".env", then="launch with `--set env_file=.env`")
    else:
        fix = _HOW_TO_FIX.format(file=job.path.parent / ".env", then=f"add `env_file: .env` to {job.path.name}")
    program, variables = _command_for(job, lambda environment: loader.load(job.path, config, environment, text), fix)
    return CronEntry(job.path, every, state, config, variables, launched=bool(text), program=program)


def auto_entry(config: Path | None, every: float, state: Path | None) -> CronEntry:
    """The one entry for all jobs that `--auto` will find. Raises if the user's defaults cannot serve them."""
    from watcher.scheduling.auto import settings

    def load(environment: Mapping[str, str] | None = None) -> Job:
        return replace(settings.load(config, environment), path=AUTO_JOB)

    job, file = load(), config or loader.default_config()
    require_usable(job, "your defaults")
    fix = _HOW_TO_FIX.format(file=file.parent / ".env", then=f"add `env_file: .env` to {file.name}")
    program, variables = _command_for(job, load, fix)
    return CronEntry(AUTO_JOB, every, state, config, variables, program=program)


def _command_for(
    job: Job, load: Callable[[Mapping[str, str]], Job], fix: str
) -> tuple[tuple[str, ...], dict[str, str]]:
    """An entry's program and variables. `load` gives the job as it is in an environment."""
    from watcher.scheduling import cron_environment

    program = own_command()
    variables = cron_environment.carried(job)
    variables |= _needed_to_start(program, cron_environment.under_cron(variables))
    environment = cron_environment.under_cron(variables)
    problems = _differences(job, load(environment))
    problems += cron_environment.left_behind(job, variables)
    problems = problems or _unusable_targets(job, environment)
    if problems:
        raise WatcherError("\n  ".join([_NO_VARIABLES, *problems]) + f"\n{fix}")
    return program, variables


def _needed_to_start(program: tuple[str, ...], environment: Mapping[str, str]) -> dict[str, str]:
    """The variables without which watcher would not start. A Python from `module load` may need some."""
    variables = {name: os.environ[name] for name in _STARTS_PYTHON if os.environ.get(name)}
    if variables.items() <= environment.items() or not why_not_starting(program, environment):
        return {}
    if why := why_not_starting(program, {**environment, **variables}):
        raise WatcherError(f"watcher would not start under cron: {why}\nInstall it with `uv tool install` or pipx.")
    return variables


def _differences(job: Job, under_cron: Job) -> list[str]:
    if under_cron.errors:
        return list(under_cron.errors)
    here, there = asdict(job), asdict(under_cron)
    keys = [key for key in here if key != "written" and here[key] != there[key]]
    return [f"`{key}` comes from a variable that cron would lack, or would set differently" for key in keys]


def _unusable_targets(job: Job, environment: Mapping[str, str]) -> list[str]:
    """A plug-in may read variables by itself, so each target is set up once as it would be under cron."""
    from watcher.deliver import sending

    def try_in_child() -> list[str]:
        os.environ.clear()
        os.environ.update(environment)
        return sending.unusable_targets(job)

    if not job.notify:
        return []
    problems = isolate.call(try_in_child, _TRIAL_SECONDS)
    if isinstance(problems, isolate.Failed):
        return [problems.why]
    return problems


def require_usable(job: Job, subject: str = "the job") -> None:
    """Raise unless the job file, its template and its targets could all be used now."""
    from watcher.deliver import sending

    problems = list(job.errors) or sending.unusable_targets(job)
    if job.template and not job.errors and (failure := isolate.call(partial(_compile, job.template))):
        problems.append(f"{job.template}: {failure.why}" if failure.hung else failure.why)
    if problems:
        raise WatcherError(f"{subject} cannot be used:\n  " + "\n  ".join(problems))


def _compile(template: str) -> None:
    from watcher.present import render

    try:
        render.compile_own(template)
    except Exception as error:
        raise WatcherError(render.explain(template, error)) from None


def remove_finished_entries(outcomes: list[Outcome]) -> None:
    """Removes the entries that `launch` wrote, for ended jobs whose last message was delivered."""
    if finished := {outcome.job.path for outcome in outcomes if _is_finished(outcome)}:
        with suppress(WatcherError, OSError):  # there may be no cron at all
            cron.remove(lambda entry: entry.launched and entry.job in finished)


def _is_finished(outcome: Outcome) -> bool:
    job = outcome.job
    if job.errors:  # with neither its file nor its parent, the job can never be checked again
        return outcome.acted and outcome.has_history and not outcome.undelivered and _is_deleted(job.path)
    if not (job.launched and outcome.settled):
        return False
    # A heartbeat must go on, unless the user has deleted the job's files.
    return not job.heartbeat or any(map(_is_deleted, [job.path, *map(Path, job.log)]))


def _is_deleted(path: Path) -> bool:
    """A file does not count as deleted if its disk hangs or its folder cannot be read."""
    return isolate.call(partial(_is_missing, path), _STAT_SECONDS) is True


def _is_missing(path: Path) -> bool:
    try:
        path.lstat()
    except FileNotFoundError:
        return True
    return False
