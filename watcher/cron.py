"""Our own lines in the user's crontab. Every other byte of it stays as it was."""

import fcntl
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise, takewhile
from pathlib import Path

import psutil
from msgspec import Struct

from watcher.errors import WatcherError
from watcher.memory import job_key

_LONGEST_COMMAND = 998
_OURS = re.compile(rb"^(?!\s*#)((?:\S+ +){5}|@\w+ +)(.*) # watcher:([0-9a-f]{16})( launched)?\s*$")
_DAEMONS = ("cron", "crond", "fcron", "cronie")


class Entry(Struct, frozen=True):
    job: Path
    every: float = 300
    state: Path | None = None
    config: Path | None = None
    variables: Mapping[str, str] = {}
    launched: bool = False  # it goes away by itself


def own_command() -> list[str]:
    """How to run this very installation, with no PATH."""
    script = Path(sys.argv[0]).absolute()
    if script.name == "watcher" and os.access(script, os.X_OK):
        return [str(script)]
    return [sys.executable, "-I", "-m", "watcher"]  # -I: a folder called watcher in the home is not us


def line_for(entry: Entry) -> str:
    from crontab import CronTab

    words = [*own_command(), "check", str(entry.job), "--quiet"]
    words += ["--state", str(entry.state)] if entry.state else []
    words += ["--config", str(entry.config)] if entry.config else []
    command = " ".join(
        [*(f"{name}={shlex.quote(value)}" for name, value in entry.variables.items()), shlex.join(words)]
    )
    if re.search(r"[\\\x00-\x1f\x7f\ud800-\udfff]", command):
        raise WatcherError(
            "cron cannot carry a path with a backslash, a line break or bytes that are not UTF-8; rename it"
        )
    tag = f"watcher:{job_key(entry.job)}" + (" launched" if entry.launched else "")
    item = CronTab(tab="").new(command=command, comment=tag)
    item.setall(_schedule(entry.every))
    line = str(item.render())
    if len(line.encode()) > _LONGEST_COMMAND:
        raise WatcherError(f"the entry would be longer than cron's {_LONGEST_COMMAND} bytes; use shorter paths")
    return line


def _schedule(seconds: float) -> str:
    minutes, hours = seconds / 60, seconds / 3600
    if minutes.is_integer() and minutes < 60 and not 60 % minutes:
        return f"*/{minutes:.0f} * * * *"
    if hours.is_integer() and not 24 % hours:
        return f"0 */{hours:.0f} * * *" if hours < 24 else "0 0 * * *"
    raise WatcherError(
        "cron keeps only intervals of whole minutes that divide an hour (1m, 5m, 15m), or of hours that divide a day; "
        "`watcher watch --every` takes any"
    )


def _parse(line: bytes) -> Entry | None:
    if not (match := _OURS.match(line)):
        return None
    try:
        words = shlex.split(os.fsdecode(match[2]).replace("\\%", "%"))
        job = Path(words[words.index("check") + 1])
    except (ValueError, IndexError):
        return None
    flags = {flag: Path(value) for flag, value in pairwise(words) if flag in ("--state", "--config")}
    variables = dict(word.split("=", 1) for word in takewhile(re.compile(r"\w+=").match, words))
    return Entry(
        job,
        _interval(match[1].decode(errors="replace")),
        flags.get("--state"),
        flags.get("--config"),
        variables,
        bool(match[4]),
    )


def _interval(schedule: str) -> float:
    minute, hour, *_ = (*schedule.split(), "*" if "hourly" in schedule else "0")
    for field, unit in ((minute, 60), (hour, 3600)):
        if step := re.fullmatch(r"\*(?:/(\d+))?", field):
            return int(step[1] or 1) * unit
    return 86400


def entries() -> list[Entry]:
    return [entry for line in _read().split(b"\n") if (entry := _parse(line))]


def install(entry: Entry) -> None:
    _edit(lambda other: other.job == entry.job, line_for(entry).encode() + b"\n")


def remove(unwanted: Callable[[Entry], bool]) -> list[Entry]:
    return _edit(unwanted, b"")


def _edit(unwanted: Callable[[Entry], bool], addition: bytes) -> list[Entry]:
    with _locked():
        before, kept, removed = _read(), [], []
        for line in re.findall(rb"[^\n]*\n|[^\n]+", before):
            if (entry := _parse(line)) and unwanted(entry):
                removed.append(entry)
                kept.append(addition)
                addition = b""
            else:
                kept.append(line)
        after = b"".join(kept)
        after += (b"\n" if addition and after and not after.endswith(b"\n") else b"") + addition
        if after != before:
            _crontab("-", after)
    return removed


@contextmanager
def _locked() -> Iterator[None]:
    """Concurrent writers lose each other's lines. Like the crontab, the lock is one user's on one machine."""
    path = f"/tmp/watcher-crontab-{os.getuid()}.lock"
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+b") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _read() -> bytes:
    return _crontab("-l", b"")


def _crontab(flag: str, table: bytes) -> bytes:
    try:
        done = subprocess.run(
            ["crontab", flag],
            input=table,
            capture_output=True,
            timeout=30,
            env={**os.environ, "LC_ALL": "C"},
            check=False,
        )
    except FileNotFoundError:
        raise WatcherError("there is no `crontab` command; install cron, or use `watcher watch`") from None
    except subprocess.TimeoutExpired:
        raise WatcherError("`crontab` did not answer") from None
    said = done.stderr.decode(errors="replace").strip()
    # Any other failure must not pass for an empty table, or the next write would wipe the real one.
    if done.returncode and not (flag == "-l" and re.search("no crontab for|can't open.*No such file", said)):
        raise WatcherError(f"`crontab {flag}` failed: {said or f'status {done.returncode}'}")
    return done.stdout if not done.returncode else b""


def daemon_runs() -> bool:
    return any(
        process.info["name"] in _DAEMONS and process.info["status"] != psutil.STATUS_ZOMBIE
        for process in psutil.process_iter(["name", "status"])
    )
