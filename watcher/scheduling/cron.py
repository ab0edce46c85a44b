"""Our own lines in the user's crontab. Every other byte of it stays as it was."""

import fcntl
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise, takewhile
from pathlib import Path

import psutil
from msgspec import Struct

from watcher.jobfile.schema import job_key
from watcher.support.errors import WatcherError, describe
from watcher.support.files import scratch_file
from watcher.support.redact import shorten

_LONGEST_COMMAND = 998
_ANSWER_SECONDS = 20
_LOCK_SECONDS = 60
_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_DAEMONS = ("cron", "crond", "fcron", "cronie")
_AS_MODULE = ("-I", "-m", "watcher")  # -I: a folder called watcher in the home is not us
# */5 * * * * TZ=UTC /opt/bin/watcher check /work/job.yaml --quiet # watcher:0123456789abcdef launched
_OURS = re.compile(
    rb"^(?!\s*#)(?P<schedule>(?:\S+ +){5}|@\w+ +)(?P<command>.*) # watcher:[0-9a-f]{16}(?P<launched> launched)?\s*$"
)
_CANNOT_BE_CARRIED = re.compile(r"[\\\x00-\x1f\x7f\ud800-\udfff]")


class Entry(Struct, frozen=True):
    job: Path
    every: float = 300
    state: Path | None = None
    config: Path | None = None
    variables: Mapping[str, str] = {}
    launched: bool = False  # it goes away by itself
    program: tuple[str, ...] = ()  # empty where the user has edited the line beyond recognition


def own_command() -> tuple[str, ...]:
    """How to run this very installation, with no PATH."""
    script = Path(sys.argv[0])
    if script.name == "watcher" and os.access(script, os.X_OK):
        return (str(script.absolute()),)
    return (sys.executable, *_AS_MODULE)


def why_not_starting(program: Sequence[str], environment: Mapping[str, str]) -> str | None:
    """None if the program runs. Its file may be there while its Python, or the package, has been removed."""
    try:
        done = subprocess.run(
            [*program, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            cwd="/",
            env=environment,
            timeout=_ANSWER_SECONDS,
            check=False,
        )
    except FileNotFoundError:
        return f"{program[0]}, or the Python that runs it, has been removed"
    except OSError as error:
        return describe(error)
    except subprocess.TimeoutExpired:
        return f"{program[0]} does not answer"
    if not done.returncode:
        return None
    last_line = done.stderr.strip().rpartition("\n")[2]
    return f"{program[0]} fails: {shorten(last_line, 200) or f'status {done.returncode}'}"


def line_for(entry: Entry) -> str:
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


def _command(entry: Entry) -> str:
    words = [*entry.program, "check", str(entry.job), "--quiet"]
    if entry.state:
        words += ["--state", str(entry.state)]
    if entry.config:
        words += ["--config", str(entry.config)]
    awkward = "a backslash, a line break or bytes that are not UTF-8"
    if any(map(_CANNOT_BE_CARRIED.search, words)):
        raise WatcherError(f"cron cannot carry a path with {awkward}; rename it")
    for name, value in entry.variables.items():
        if _CANNOT_BE_CARRIED.search(value):
            raise WatcherError(f"cron cannot carry {name}, which has {awkward}; copy it into an `env_file`")
    assignments = [f"{name}={shlex.quote(value)}" for name, value in entry.variables.items()]
    return " ".join([*assignments, shlex.join(words)])


def _schedule(seconds: float) -> str:
    if seconds == _DAY:
        return "0 0 * * *"
    if not seconds % _HOUR and not _DAY % seconds:
        return f"0 */{seconds / _HOUR:.0f} * * *"
    if not seconds % _MINUTE and not _HOUR % seconds:
        return f"*/{seconds / _MINUTE:.0f} * * * *"
    raise WatcherError(
        "cron keeps only intervals of whole minutes that divide an hour (1m, 5m, 15m), or of hours that divide a day; "
        "`watcher watch --every` takes any"
    )


def _parse(line: bytes) -> Entry | None:
    if not (match := _OURS.match(line)):
        return None
    try:
        words = shlex.split(os.fsdecode(match["command"]).replace("\\%", "%"))
        check = words.index("check")
        job = Path(words[check + 1])
    except (ValueError, IndexError):
        return None
    flags = {flag: Path(value) for flag, value in pairwise(words) if flag in ("--state", "--config")}
    return Entry(
        job=job,
        every=_interval(match["schedule"].decode(errors="replace")),
        state=flags.get("--state"),
        config=flags.get("--config"),
        variables=dict(word.split("=", 1) for word in takewhile(re.compile(r"\w+=").match, words)),
        launched=bool(match["launched"]),
        program=_program(words[:check]),
    )


def _program(words: list[str]) -> tuple[str, ...]:
    """Of the words before `check`, which may begin with variables, or with a `nice` that the user added."""
    length = 1
    if tuple(words[-len(_AS_MODULE) :]) == _AS_MODULE:
        length += len(_AS_MODULE)
    program = tuple(words[-length:])
    return program if program and os.path.isabs(program[0]) else ()


def _interval(schedule: str) -> float:
    if schedule.startswith("@"):
        return _HOUR if "hourly" in schedule else _DAY
    for field, unit in zip(schedule.split(), (_MINUTE, _HOUR), strict=False):
        if step := re.fullmatch(r"\*(?:/(\d+))?", field):  # * or */5
            return int(step[1] or 1) * unit
    return _DAY


def entries() -> list[Entry]:
    return [entry for line in _read().split(b"\n") if (entry := _parse(line))]


def install(entry: Entry) -> None:
    _edit(lambda other: other.job == entry.job, line_for(entry).encode() + b"\n")


def remove(unwanted: Callable[[Entry], bool]) -> None:
    _edit(unwanted, b"")


def _edit(unwanted: Callable[[Entry], bool], new_line: bytes) -> None:
    with _locked():
        before = _read()
        after = _spliced(before, unwanted, new_line)
        if after != before:
            _write(after)


def _spliced(table: bytes, unwanted: Callable[[Entry], bool], new_line: bytes) -> bytes:
    """The new line takes the place of the first unwanted one, or else goes last."""
    kept = []
    for line in re.findall(rb"[^\n]*\n|[^\n]+", table):
        if (entry := _parse(line)) and unwanted(entry):
            kept.append(new_line)
            new_line = b""
        else:
            kept.append(line)
    table = b"".join(kept)
    if new_line and table and not table.endswith(b"\n"):
        table += b"\n"
    return table + new_line


@contextmanager
def _locked() -> Iterator[None]:
    """Concurrent writers lose each other's lines. Like the crontab, the lock is one user's on one machine."""
    path = f"/tmp/watcher-crontab-{os.getuid()}.lock"
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+b") as lock:
        deadline = time.monotonic() + _LOCK_SECONDS
        while not _try_lock(lock.fileno()):
            if time.monotonic() > deadline:
                raise WatcherError(f"another watcher is stuck while it edits the crontab, and holds {path}")
            time.sleep(0.02)
        yield


def _try_lock(descriptor: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _read() -> bytes:
    status, table, complaint = _crontab("-l", b"")
    if not status:
        return table
    # Any other failure must not pass for an empty table, or the next write would wipe the real one.
    if re.search("no crontab for|can't open.*No such file", complaint):
        return b""
    raise WatcherError(f"`crontab -l` failed: {complaint or f'status {status}'}")


def _write(table: bytes) -> None:
    status, _, complaint = _crontab("-", table)
    if status:
        raise WatcherError(f"`crontab -` failed: {complaint or f'status {status}'}")


def _crontab(flag: str, table: bytes) -> tuple[int, bytes, str]:
    """Its status, its output and its complaint."""
    try:
        # A file, not a pipe: if we were killed half-way, `crontab` would install half a table.
        with scratch_file(table) as path, path.open("rb") as source:
            done = subprocess.run(
                ["crontab", flag],
                stdin=source,
                capture_output=True,
                timeout=_ANSWER_SECONDS,
                env={**os.environ, "LC_ALL": "C"},
                check=False,
            )
    except FileNotFoundError:
        raise WatcherError("there is no `crontab` command; install cron, or use `watcher watch`") from None
    except subprocess.TimeoutExpired:
        raise WatcherError("`crontab` did not answer") from None
    return done.returncode, done.stdout, done.stderr.decode(errors="replace").strip()


def daemon_runs() -> bool:
    return any(
        process.info["name"] in _DAEMONS and process.info["status"] != psutil.STATUS_ZOMBIE
        for process in psutil.process_iter(["name", "status"])
    )
