"""A job's line in the crontab: how it is written, and how it is read back."""

import os
import re
import shlex
from collections.abc import Mapping
from itertools import pairwise, takewhile
from pathlib import Path

from msgspec import Struct

from watcher.jobfile.schema import job_key
from watcher.scheduling.own_program import AS_MODULE
from watcher.support.errors import WatcherError

DEFAULT_INTERVAL = 300
AUTO_JOB = Path("--auto")  # in the entry of `install --auto`, this stands where a job file would

_LONGEST_COMMAND = 998
_MINUTE, _HOUR, _DAY = 60, 3600, 86400
# */5 * * * * TZ=UTC /opt/bin/watcher check /work/job.yaml --quiet # watcher:0123456789abcdef launched
_OWN_LINE = re.compile(
    rb"^(?!\s*#)(?P<schedule>(?:\S+ +){5}|@\w+ +)(?P<command>.*) # watcher:[0-9a-f]{16}(?P<launched> launched)?\s*$"
)
_UNSAFE_IN_CRON = re.compile(r"[\\\x00-\x1f\x7f\ud800-\udfff]")


class CronEntry(Struct, frozen=True):
    job: Path
    every: float = DEFAULT_INTERVAL
    state: Path | None = None
    config: Path | None = None
    variables: Mapping[str, str] = {}
    launched: bool = False  # written by `launch`, and removed after the last message
    program: tuple[str, ...] = ()  # empty where the user has edited the line beyond recognition


def line_for(entry: CronEntry) -> str:
    from crontab import CronTab

    tag = f"watcher:{job_key(entry.job)}"
    if entry.launched:
        tag += " launched"
    item = CronTab(tab="").new(command=_command(entry), comment=tag)
    item.setall(_schedule(entry.every))
    line = str(item.render())
    if len(line.encode()) > _LONGEST_COMMAND:
        longest = max(entry.variables, key=lambda name: len(entry.variables[name]), default="NO_PROXY")
        raise WatcherError(
            f"the entry would be longer than cron's {_LONGEST_COMMAND} bytes; "
            f"use shorter paths, or copy long variables, such as {longest}, into an `env_file`"
        )
    return line


def _command(entry: CronEntry) -> str:
    words = [*entry.program, "check", str(entry.job), "--quiet"]
    if entry.state:
        words += ["--state", str(entry.state)]
    if entry.config:
        words += ["--config", str(entry.config)]
    awkward = "a backslash, a line break or bytes that are not UTF-8"
    if any(map(_UNSAFE_IN_CRON.search, words)):
        raise WatcherError(f"cron cannot carry a path with {awkward}; rename it")
    for name, value in entry.variables.items():
        if _UNSAFE_IN_CRON.search(value):
            raise WatcherError(f"cron cannot carry {name}, which has {awkward}; copy it into an `env_file`")
    assignments = [f"{name}={shlex.quote(value)}" for name, value in entry.variables.items()]
    return " ".join([*assignments, shlex.join(words)])


def _schedule(seconds: float) -> str:
    if seconds == _DAY:
        return "0 0 * * *"
    if seconds % _HOUR == 0 and _DAY % seconds == 0:
        return f"0 */{seconds / _HOUR:.0f} * * *"
    if seconds % _MINUTE == 0 and _HOUR % seconds == 0:
        return f"*/{seconds / _MINUTE:.0f} * * * *"
    raise WatcherError(
        "cron takes only intervals of whole minutes that divide an hour (1m, 5m, 15m), or of hours that divide a day; "
        "`watcher watch --every` takes any"
    )


def parse_line(line: bytes) -> CronEntry | None:
    if not (match := _OWN_LINE.match(line)):
        return None
    try:
        words = shlex.split(os.fsdecode(match["command"]).replace("\\%", "%"))
        check = words.index("check")
        job = Path(words[check + 1])
    except (ValueError, IndexError):
        return None
    flags = {flag: Path(value) for flag, value in pairwise(words) if flag in ("--state", "--config")}
    return CronEntry(
        job=job,
        every=_interval(match["schedule"].decode(errors="replace")),
        state=flags.get("--state"),
        config=flags.get("--config"),
        variables=_leading_variables(words),
        launched=bool(match["launched"]),
        program=_program(words[:check]),
    )


def _leading_variables(words: list[str]) -> dict[str, str]:
    assignments = takewhile(lambda word: re.match(r"\w+=", word), words)  # TZ=UTC
    return dict(word.split("=", 1) for word in assignments)


def _program(words: list[str]) -> tuple[str, ...]:
    """Takes the words before `check`. They may begin with variables, or with a `nice` that the user added."""
    length = 1
    if tuple(words[-len(AS_MODULE) :]) == AS_MODULE:
        length += len(AS_MODULE)
    program = tuple(words[-length:])
    if not program or not os.path.isabs(program[0]):
        return ()
    return program


def _interval(schedule: str) -> float:
    if schedule.startswith("@"):
        return _HOUR if "hourly" in schedule else _DAY
    for field, unit in zip(schedule.split(), (_MINUTE, _HOUR), strict=False):
        if step := re.fullmatch(r"\*(?:/(\d+))?", field):  # * or */5
            return int(step[1] or 1) * unit
    return _DAY
