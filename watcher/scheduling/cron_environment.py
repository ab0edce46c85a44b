"""Cron passes on none of the shell's variables. Which of them does a job's check need?"""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model.runner import CronNeeds
from watcher.observe import runners
from watcher.observe.hub import HUB, hub_token
from watcher.scheduling.cron_entry import AUTO_JOB, CronEntry
from watcher.scheduling.own_program import why_not_starting
from watcher.support import files
from watcher.support.environment import extra_variables
from watcher.support.errors import WatcherError
from watcher.support.redact import redact

_CRON_FOLDERS = ("/usr/bin", "/bin")
_LARGEST_SCRIPT = 64 * 1024

# These are written into the entry, unless a value holds a credential.
_FOR_EVERY_JOB = ("TZ", "TZDIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME")
_FOR_THE_HUB = ("HF_HOME", "HF_ENDPOINT", "HF_TOKEN_PATH")
_FOR_THE_NETWORK = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "OPENSSL_CONF", "NETRC")
_FOR_THE_DESKTOP = ("DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "XDG_RUNTIME_DIR")
_FOR_OWN_CODE = ("PYTHONPATH", "USER", "LANG")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")  # in either case

_DESKTOP_TARGETS = ("dbus", "gio", "glib", "gnome", "kde", "qt")
_SET_BY_THE_SHELL = ("PWD", "OLDPWD", "SHLVL", "TERM", "_")
_NAMES_A_PATH = re.compile(r"XDG_.*|.*(_FILE|_DIR|_BUNDLE|_CONF|_HOME|_PATH)|NETRC|TZDIR|.*CONFIG|.*_CREDENTIALS")
_BARE_WORD = r"(?<![\w/.-])\w[\w.+-]*"  # curl in `curl -s ./hook.json`: it may name a program on the PATH
_READS_VARIABLE = r"""(?:\$|\$\{(?=\w+\})|environ\[['"])([A-Za-z_]\w*)"""  # $HOOK, ${HOOK} or os.environ["HOOK"]
_SETS_VARIABLE = r"(\w+)="  # HOOK=https://example.com
_SOURCES_A_FILE = r"(?m)(?:^|[;&])\s*(?:\.|source) "  # . ~/.secrets
_COMMENT_LINE = r"(?m)^[ \t]*#(?!!).*"  # but not #!/bin/sh


def carried(job: Job) -> dict[str, str]:
    """The variables for the job's entry. None of them is a secret."""
    variables = {"HOME": str(Path.home())}  # cron's comes from the user database, or from a line of the crontab
    for name in _wanted(job):
        value = os.environ[name]
        if not _comes_from_env_file(job, name) and not _holds_credential(name, value):
            variables[name] = _with_absolute_paths(name, value)
    if folders := _program_folders(job):
        variables["PATH"] = ":".join([*folders, *_CRON_FOLDERS])
    if folder := _driver_folder():
        variables["LD_LIBRARY_PATH"] = folder
    return variables


def under_cron(variables: Mapping[str, str]) -> dict[str, str]:
    """The whole environment of an entry with these variables."""
    user = os.environ.get("LOGNAME", "user")
    return {"HOME": str(Path.home()), "LOGNAME": user, "PATH": ":".join(_CRON_FOLDERS), "SHELL": "/bin/sh", **variables}


def left_behind(job: Job, variables: Mapping[str, str]) -> Iterator[str]:
    """A sentence for each variable that the job needs, and would get neither from its entry nor its `env_file`."""
    available = {**job.environment, **under_cron(variables)}
    for name in _withheld(job, available):
        yield f"{name} holds a credential, which must not be written into the crontab"
    for name in _read_by_commands(job):
        if name not in available:
            yield f"a `command` target reads {name}, which is set only in this shell"
    needs = _needs(job)
    for name in filter(os.environ.get, needs.credentials):
        if not (needs.uses_env_file and name in job.environment):
            yield f"{_runner(job).SUBJECT} is asked with {name}, a token that only this shell has"
    if _asks_hub(job) and hub_token(os.environ) and not hub_token(available):
        yield "the job's check asks the Hub, and its token (HF_TOKEN) is set only in this shell"


def _runner(job: Job) -> runners.Runner:
    """Of those that `--auto` may come to use, only Slurm's needs anything."""
    finds_batch_jobs = job.path == AUTO_JOB and shutil.which("squeue")
    return runners.load("slurm" if finds_batch_jobs else job.runner)


def _needs(job: Job) -> CronNeeds:
    needs = _runner(job).CRON_NEEDS
    if not needs.more:
        return needs
    more = _found(needs.more, frozenset(job.environment.items()))
    return replace(
        needs,
        variables=needs.variables + more.variables,
        programs=needs.programs + more.programs,
        credentials=needs.credentials + more.credentials,
    )


@cache
def _found(find: Callable[[], CronNeeds], from_env_file: frozenset[tuple[str, str]]) -> CronNeeds:
    """It may run a program, so it is asked once."""
    with extra_variables(dict(from_env_file)):
        return find()


def _withheld(job: Job, available: Mapping[str, str]) -> list[str]:
    proxies = {name.lower() for name in available}.intersection(_PROXIES)  # either case will do
    return [name for name in _wanted(job) if name not in available and name.lower() not in proxies]


def broken_programs(entries: Iterable[CronEntry]) -> dict[Path, str]:
    """Why an entry's program does not start, by job file. Each program is tried once."""
    tried: dict[tuple[str, ...], str | None] = {(): None}  # an unknown program is not tried
    broken = {}
    for entry in entries:
        if entry.program not in tried:
            tried[entry.program] = why_not_starting(entry.program, under_cron(entry.variables))
        if why := tried[entry.program]:
            broken[entry.job] = why
    return broken


def _wanted(job: Job) -> list[str]:
    """The names of this shell's variables that the job's check may use."""
    names: list[str] = [*_FOR_EVERY_JOB, *_needs(job).variables]
    if _asks_hub(job):
        names += _FOR_THE_HUB
    if job.notify or job.heartbeat or _asks_hub(job):
        names += [*_FOR_THE_NETWORK, *sorted(name for name in os.environ if name.lower() in _PROXIES)]
    names += _for_targets(job)
    return [name for name in names if name in os.environ]


def _for_targets(job: Job) -> tuple[str, ...]:
    if any(target.type != "apprise" for target in job.notify):
        return (*_FOR_THE_DESKTOP, *_FOR_OWN_CODE)
    if any(target.label in _DESKTOP_TARGETS for target in job.notify):
        return _FOR_THE_DESKTOP
    return ()


def _asks_hub(job: Job) -> bool:
    return _runner(job).CRON_NEEDS.asks_hub or any(name.startswith(HUB) for name in job.expect)


def _comes_from_env_file(job: Job, name: str) -> bool:
    """The variables of an `env_file` apply only while sending, and while asking the Hub or an engine."""
    applies = name in (*_FOR_THE_NETWORK, *_FOR_THE_HUB) or name.lower() in _PROXIES
    return applies and job.environment.get(name) == os.environ[name]


def _holds_credential(name: str, value: str) -> bool:
    """As in `http://me:word@proxy:3128`, `token@proxy:3128` or `https://mirror/?key=word`."""
    is_address = name.lower() in _PROXIES or "://" in value
    return is_address and ("@" in value or "?" in value or redact(value) != value)


def _with_absolute_paths(name: str, value: str) -> str:
    """Cron starts in the home folder, where a relative path means something else."""
    if not value or not (name == "PYTHONPATH" or _NAMES_A_PATH.fullmatch(name)):
        return value
    return ":".join(str(files.absolute(path)) for path in value.split(":") if path or name == "PYTHONPATH")


def _program_folders(job: Job) -> list[str]:
    """The folders of this shell's PATH, in its order, that hold a program which the check will run."""
    names = {word for text in _command_texts(job) for word in re.findall(_BARE_WORD, text)}
    names.update(_needs(job).programs)
    if job.launched or job.path == AUTO_JOB:
        names.add("crontab")
    needed = {os.path.dirname(os.path.abspath(path)) for name in names if (path := shutil.which(name))}
    in_order = dict.fromkeys(map(os.path.abspath, os.get_exec_path()))
    return [folder for folder in in_order if folder in needed and folder not in _CRON_FOLDERS]


def _driver_folder() -> str | None:
    folders = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    return next((os.path.abspath(folder) for folder in folders if os.path.exists(f"{folder}/libnvidia-ml.so.1")), None)


def _read_by_commands(job: Job) -> list[str]:
    """The variables of this shell that a `command` target reads, as far as its text shows."""
    text = "\n".join(_command_texts(job))
    if re.search(_SOURCES_A_FILE, text):  # then it may set any variable itself
        return []
    read, assigned = re.findall(_READS_VARIABLE, text), re.findall(_SETS_VARIABLE, text)
    return sorted(set(read).intersection(os.environ).difference(assigned, _SET_BY_THE_SHELL))


def _command_texts(job: Job) -> Iterator[str]:
    """Each `command` target's command line, and the script that it runs."""
    for target in job.notify:
        run = target.options.get("run")
        words = run.split() if isinstance(run, str) else run
        if isinstance(words, list) and words:
            yield " ".join(map(str, words))
            yield _script(str(words[0]), job.path.parent)


def _script(program: str, folder: Path) -> str:
    """The code of the user's own script, without its comments. Empty for any other program."""
    path = files.absolute(program, folder) if "/" in program else Path(shutil.which(program) or "/")
    if str(path.parent) in _CRON_FOLDERS:
        return ""
    with suppress(OSError, WatcherError):
        text = files.read_small(path, _LARGEST_SCRIPT).decode(errors="replace")
        if text.startswith("#!"):
            return re.sub(_COMMENT_LINE, "", text)
    return ""
