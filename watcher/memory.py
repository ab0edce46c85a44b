"""One small file for each job. Losing it repeats a message, and never hides a current fault."""

import fcntl
import hashlib
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct, field

from watcher import files
from watcher.errors import WatcherError, describe
from watcher.events import Told
from watcher.job import Job
from watcher.outbox import Outbox
from watcher.snapshot import Past

VERSION = 1
_LARGEST = 16 * 2**20


class Memory(Struct):
    version: int = VERSION
    job: str = ""
    past: Past = field(default_factory=Past)
    outboxes: dict[str, Outbox] = {}
    ticked_at: float | None = None

    @property
    def undelivered(self) -> int:
        return sum(len(outbox.owed) for outbox in self.outboxes.values())


class _Versioned(Struct):
    version: int


def default_folder() -> Path:
    return files.absolute(os.environ.get("XDG_STATE_HOME") or "~/.local/state") / "watcher"


def job_key(path: Path) -> str:
    """A job is known by its file's resolved path."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]


def file_for(folder: Path, job_path: Path) -> Path:
    return folder / f"{re.sub(r'[^A-Za-z0-9_-]', '_', job_path.stem)[:40]}-{job_key(job_path)}.json"


def read(path: Path) -> tuple[Memory, str | None]:
    """The memory, or an empty one and the reason."""
    try:
        data = files.read_small(path, _LARGEST)
        if (version := msgspec.json.decode(data, type=_Versioned).version) != VERSION:
            return Memory(), f"{path} is of version {version}, and this watcher knows {VERSION}"
        return msgspec.json.decode(data, type=Memory), None
    except (FileNotFoundError, NotADirectoryError):
        return Memory(), None
    except (OSError, WatcherError) as error:
        return Memory(), describe(error)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return Memory(), f"{path} is damaged"


class Keeper:
    """Holds one job's memory for one tick. With no folder, it keeps nothing."""

    def __init__(self, job: Job, folder: Path | None, write: bool = True, wait: float = 0) -> None:
        self.job = job
        self.path = file_for(folder, job.path) if folder else None
        self.busy = False  # another tick has this job
        self.trouble: str | None = None  # why the memory cannot be kept
        self._lock: BinaryIO | None = None
        if self.path and write:
            self._acquire(self.path, wait)
        self._writes = bool(self.path and write and not self.busy)
        self.memory, self._lost = read(self.path) if self.path else (Memory(), None)
        self.memory.job = os.fsencode(job.path).decode(errors="replace")
        self.save()  # a full disk is found now, while the message can still say so
        if self.trouble:  # what it says of the targets may be stale by now, and must not hide a fault
            for outbox in self.outboxes.values():
                outbox.told = Told()

    @property
    def outboxes(self) -> dict[str, Outbox]:
        return self.memory.outboxes

    def notes(self) -> list[str]:
        """What the reader of a message should know about the memory."""
        notes = [f"the memory cannot be saved, so messages may repeat: {self.trouble}"] if self.trouble else []
        notes += [f"the memory was begun afresh, so a message may repeat: {self._lost}"] if self._lost else []
        return notes + (["another tick is at work on this job, and does the sending"] if self.busy else [])

    def _acquire(self, path: Path, wait: float) -> None:
        deadline = time.monotonic() + wait
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = os.fdopen(os.open(path.with_suffix(".lock"), os.O_RDWR | os.O_CREAT, 0o600), "r+b")
        except OSError as error:
            self.trouble = describe(error)
            return
        while True:
            try:
                # Unlike flock, this lock does not pass to forked probes, which can outlive the tick.
                fcntl.lockf(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            except (BlockingIOError, PermissionError):
                if time.monotonic() >= deadline:
                    self.busy = True
                    return
                time.sleep(0.05)
            except OSError:  # a file system without locks: a repeat is better than silence
                return

    def save(self) -> None:
        if self.path and self._writes:
            try:
                files.replace(self.path, msgspec.json.encode(self.memory))
            except OSError as error:
                self.trouble = describe(error)

    def close(self) -> None:
        with suppress(OSError):
            if self._lock:
                self._lock.close()
