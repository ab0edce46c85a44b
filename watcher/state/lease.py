"""Gives one check at a time the right to write a job's state file.

A lease is a symbolic link whose target names its holder. Unlike a lock it needs no open descriptor, and it can be
taken from a check that has been stopped or is stuck.
"""

import os
import time
import zlib
from contextlib import suppress
from pathlib import Path

import psutil

from watcher.observe.tree import identify, is_zombie
from watcher.support.isolate import LONGEST_CHECK_SECONDS

_EXPIRY_SECONDS = LONGEST_CHECK_SECONDS + 10
_POLL_SECONDS = 0.05


def holder_name(pid: int) -> str:
    """`MACHINE-PID-TICKS`. Kept short, so that the link needs no block on a full disk."""
    identity = identify(psutil.Process(pid))
    machine = zlib.crc32(ascii((identity.boot or identity.host, identity.namespace)).encode())
    return f"{machine:x}-{pid}-{identity.ticks}"


def acquire(path: Path, holder: str, wait: float) -> str | None:
    """The token that shows the lease to be ours, or None if another check has it."""
    deadline = time.monotonic() + wait
    while True:
        token = f"{holder}-{time.time():.0f}"
        with suppress(FileExistsError):
            os.symlink(token, path)
            return token
        try:
            other = os.readlink(path)
        except FileNotFoundError:
            continue
        if _is_abandoned(other, holder):
            release(path, other)
        elif time.monotonic() >= deadline:
            return None
        else:
            time.sleep(_POLL_SECONDS)


def is_held(path: Path, token: str) -> bool:
    try:
        return os.readlink(path) == token
    except FileNotFoundError:
        return False


def release(path: Path, token: str) -> None:
    if is_held(path, token):
        path.unlink(missing_ok=True)


def _is_abandoned(token: str, own_name: str) -> bool:
    holder, _, taken_at = token.rpartition("-")
    if not taken_at.isdecimal() or abs(time.time() - int(taken_at)) > _EXPIRY_SECONDS:
        return True
    machine, _, process = holder.partition("-")
    if machine != own_name.partition("-")[0]:
        return False  # its process cannot be seen from here
    try:
        owner = psutil.Process(int(process.partition("-")[0]))
        is_stopped = owner.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
        return holder_name(owner.pid) != holder or is_zombie(owner) or is_stopped
    except (psutil.NoSuchProcess, ValueError):
        return True
    except psutil.AccessDenied:
        return False
