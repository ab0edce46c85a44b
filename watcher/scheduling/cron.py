"""Reads and edits watcher's lines in the user's crontab. Every other byte of it stays as it was."""

import fcntl
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

from watcher.scheduling.cron_entry import CronEntry, line_for, parse_line
from watcher.support.errors import WatcherError
from watcher.support.files import scratch_file

_ANSWER_SECONDS = 20
_LOCK_SECONDS = 60
_LOCK_RETRY_SECONDS = 0.02
_OWNER_ONLY = 0o600
# `no crontab for alice`, or BusyBox's `can't open 'alice': No such file or directory`
_NO_TABLE = "no crontab for|can't open.*No such file"
_DAEMONS = ("cron", "crond", "fcron", "cronie")


def entries() -> list[CronEntry]:
    return [entry for line in _read().split(b"\n") if (entry := parse_line(line))]


def install(entry: CronEntry) -> None:
    _edit(lambda other: other.job == entry.job, line_for(entry).encode() + b"\n")


def remove(unwanted: Callable[[CronEntry], bool]) -> None:
    _edit(unwanted, b"")


def _edit(unwanted: Callable[[CronEntry], bool], new_line: bytes) -> None:
    with _locked():
        before = _read()
        after = _replace_lines(before, unwanted, new_line)
        if after != before:
            _write(after)


def _replace_lines(table: bytes, unwanted: Callable[[CronEntry], bool], new_line: bytes) -> bytes:
    """The new line takes the place of the first unwanted one, or else goes last."""
    kept = []
    for line in re.findall(rb"[^\n]*\n|[^\n]+", table):  # each with its line break
        if (entry := parse_line(line)) and unwanted(entry):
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
    """Concurrent writers lose each other's lines. Like the crontab, the lock is per user and per machine."""
    path = f"/tmp/watcher-crontab-{os.getuid()}.lock"
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, _OWNER_ONLY), "r+b") as lock:
        deadline = time.monotonic() + _LOCK_SECONDS
        while not _try_lock(lock.fileno()):
            if time.monotonic() > deadline:
                raise WatcherError(f"another watcher is stuck while it edits the crontab, and holds {path}")
            time.sleep(_LOCK_RETRY_SECONDS)
        yield


def _try_lock(descriptor: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _read() -> bytes:
    status, table, error = _crontab("-l", b"")
    if not status:
        return table
    # Any other failure must not be read as an empty table, or the next write would wipe the real one.
    if re.search(_NO_TABLE, error):
        return b""
    raise WatcherError(f"`crontab -l` failed: {error or f'status {status}'}")


def _write(table: bytes) -> None:
    status, _, error = _crontab("-", table)
    if status:
        raise WatcherError(f"`crontab -` failed: {error or f'status {status}'}")


def _crontab(flag: str, table: bytes) -> tuple[int, bytes, str]:
    """Runs `crontab`, and returns its exit status, its output and its error message."""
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
