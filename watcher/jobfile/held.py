"""A launched job's parent holds its files open, so they can be read through /proc once they have been deleted.

The parent's command line says which descriptor is which file. It names them by a hash, since `pkill -f train`
must not find the job's name there.
"""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

_KEYWORD = "watcher-holds"
_HASH_LENGTH = 16


def announcement(job: Path, descriptors: Mapping[str, int]) -> list[str]:
    """The last words of the parent's command line: `watcher-holds 9f86d081 9f86d081=4 60303ae2=5`."""
    return [_KEYWORD, _hash(job), *(f"{_hash(path)}={descriptor}" for path, descriptor in descriptors.items())]


def readable(job: Path, path: str | Path) -> str:
    """The path itself or, if the file has been deleted, the parent's link to it in /proc."""
    if os.path.exists(path):
        return str(path)
    return find(job, path) or str(path)


def find(job: Path, path: str | Path) -> str | None:
    """The link in /proc to the file that the job's parent opened at this path."""
    link = _held_files().get(_hash(job), {}).get(_hash(path))
    return link if link and os.path.exists(link) else None


def link_to(pid: int, descriptor: int | str) -> str:
    return f"/proc/{pid}/fd/{descriptor}"


def is_displaced(path: str, held: str) -> bool:
    """Has the held file been deleted, moved or replaced?"""
    with suppress(OSError):
        return not os.path.samefile(path, held)
    return True


def _hash(path: str | Path) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:_HASH_LENGTH]


@cache
def _held_files() -> dict[str, dict[str, str]]:
    """The links in /proc, by the hash of the job and of the file. If two parents share a job, the higher PID wins."""
    by_job = {}
    for pid in _own_pids():
        with suppress(OSError, ValueError):
            words = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).rstrip("\0").split("\0")
            job, *files = words[words.index(_KEYWORD) + 1 :]
            pairs = (file.split("=") for file in files)
            by_job[job] = {name: link_to(pid, descriptor) for name, descriptor in pairs}
    return by_job


def _own_pids() -> list[int]:
    pids = []
    with suppress(OSError):
        for name in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                if os.stat(f"/proc/{name}").st_uid == os.geteuid():
                    pids.append(int(name))
    return sorted(pids)
