"""The jobs that have been found, as files in the state folder. Their names and dates say all, so none is read.

train@gpu-box+4821+9913.yaml    a job file, for `watcher check train`
gpu-box+4821+9913.needed        dated when it last ran, or still had a message to deliver
gpu-box+4821+9913.ended         dated when nothing was left to say, so that it is neither checked nor found again
slurm.asked                     dated when Slurm last answered in full
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from msgspec import Struct

from watcher.scheduling.auto.search import this_host
from watcher.scheduling.auto.sighting import Key, Sighting
from watcher.state import lease, store
from watcher.support.errors import describe

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_KEPT_SECONDS = 7 * _DAY
_MOST_ENDED = 500
_LOOKBACK_SECONDS = 10 * _MINUTE  # before the last search, since Slurm's clock and its accounts may lag
_LONGEST_LOOKBACK_SECONDS = 3 * _DAY
_LEASE_SECONDS = 5
_ASKED = "slurm.asked"
_JOB, _NEEDED, _ENDED = ".yaml", ".needed", ".ended"
_OWNER_ONLY = 0o600
_HEADING = "# Found by `watcher --auto`. Its settings come from config.yaml, and its checks do not read this file.\n"


class FoundJob(Struct):
    key: Key
    name: str | None = None  # None if it ended in silence
    found_at: float = 0
    needed_at: float = 0
    ended_at: float | None = None


def _folder_in(state: Path) -> Path:
    return state / "auto"


def own_path(state: Path) -> Path:
    """Stands for the search itself, which has a state file as a job does."""
    return _folder_in(Path(os.path.realpath(state))) / "auto"


class Register:
    """With no state folder it begins empty. It changes no file unless it `writes`."""

    def __init__(self, state: Path | None, writes: bool) -> None:
        self._state = Path(os.path.realpath(state)) if state else None
        self._folder = _folder_in(self._state or store.default_folder())
        self._writes = writes and bool(state)
        self.entries: dict[Key, FoundJob] = {}
        self.trouble: str | None = None  # why a job could not be written down

    def path_of(self, entry: FoundJob) -> Path:
        return self._folder / f"{entry.name}@{entry.key}{_JOB}"

    def state_files(self) -> set[Path]:
        if not self._state:
            return set()
        paths = [own_path(self._state), *map(self.path_of, self.entries.values())]
        return {store.file_for(self._state, path) for path in paths}

    def has_pending(self, entry: FoundJob) -> bool:
        if not self._state:
            return False
        stored, _ = store.read(store.file_for(self._state, self.path_of(entry)))
        return bool(stored.undelivered)

    def slurm_since(self) -> float:
        """Slurm's jobs that ended before this have been dealt with, or are too old to be news."""
        asked = now = time.time()
        if self._state:
            with suppress(OSError):
                asked = min(now, (self._folder / _ASKED).stat().st_mtime)
        return max(asked - _LOOKBACK_SECONDS, now - _LONGEST_LOOKBACK_SECONDS)

    def note_slurm_asked(self, moment: float) -> None:
        self._date(_ASKED, moment)

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Reads the entries, and keeps other checks from naming the same job differently."""
        path, token = self._folder / "lease", None
        if self._writes and self._state:
            with suppress(OSError):
                self._state.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._folder.mkdir(mode=0o700, exist_ok=True)
                token = lease.acquire(path, lease.holder_name(os.getpid()), _LEASE_SECONDS)
        try:
            self._read()
            yield
        finally:
            if token:
                lease.release(path, token)

    def add(self, sighting: Sighting) -> None:
        """A job that is found alive has not ended, whatever was thought: Slurm may have requeued it."""
        entry = self.entries.setdefault(sighting.key, FoundJob(sighting.key))
        if entry.ended_at and sighting.is_live:
            entry.ended_at = None
            self._remove(self._folder / f"{entry.key}{_ENDED}")
        if not entry.name and not entry.ended_at:
            entry.name, entry.found_at = self._free_name(sighting), time.time()
            self._write_job_file(entry)

    def note_needed(self, entry: FoundJob) -> None:
        entry.needed_at = time.time()
        self._date(f"{entry.key}{_NEEDED}", entry.needed_at)

    def end(self, key: Key) -> None:
        entry = self.entries.setdefault(key, FoundJob(key))
        entry.ended_at = time.time()
        self._date(f"{key}{_ENDED}", entry.ended_at)

    def forget(self, key: Key) -> None:
        if not (entry := self.entries.pop(key, None)) or not self._writes or not self._state:
            return
        if entry.name:
            with suppress(OSError):
                store.forget(self._state, self.path_of(entry))
        for path in (self.path_of(entry), self._folder / f"{key}{_NEEDED}", self._folder / f"{key}{_ENDED}"):
            self._remove(path)

    def forget_the_old(self) -> None:
        """Another machine's too, since it may never come back. What a search could find again is kept."""
        now, findable_since = time.time(), self.slurm_since() - _HOUR
        newest_first = sorted(self.entries.values(), key=_last_sign, reverse=True)
        surplus = {entry.key for entry in [each for each in newest_first if each.ended_at and each.name][_MOST_ENDED:]}
        for entry in newest_first:
            is_spare = entry.key in surplus or not entry.name
            if _last_sign(entry) < (findable_since if is_spare else now - _KEPT_SECONDS):
                self.forget(entry.key)

    def _read(self) -> None:
        if not self._state:
            return
        with suppress(OSError), os.scandir(self._folder) as files:
            for file in files:
                with suppress(OSError, ValueError):
                    self._take_in(file.name, file.stat(follow_symlinks=False).st_mtime)

    def _take_in(self, file: str, date: float) -> None:
        stem, kind = os.path.splitext(file)
        name, _, written_key = stem.rpartition("@")
        key = Key.parse(written_key)
        entry = self.entries.setdefault(key, FoundJob(key))
        if kind == _JOB:
            entry.name, entry.found_at = name, date
        elif kind == _NEEDED:
            entry.needed_at = date
        elif kind == _ENDED:
            entry.ended_at = date

    def _free_name(self, sighting: Sighting) -> str:
        """Yesterday's job does not keep its name to itself, or `mute train` would miss today's."""
        taken = {"auto", *(entry.name for entry in self.entries.values() if not _is_over(entry))}
        is_a_task = "_" in sighting.key.id
        if sighting.name not in taken and not is_a_task:
            return sighting.name
        return f"{sighting.name}-{sighting.key.id}"

    def _write_job_file(self, entry: FoundJob) -> None:
        """On a full disk it may stay empty, and its name alone serves."""
        if not self._writes:
            return
        runner = f"pid: {entry.key.pid}" if entry.key.pid else f"slurm: '{entry.key.id}'"
        path = self.path_of(entry)
        try:
            path.touch(_OWNER_ONLY)
        except OSError as error:
            self.trouble = describe(error)
        with suppress(OSError):
            path.write_text(f"{_HEADING}name: '{entry.name}'\n{runner}\n", encoding="utf-8")

    def _date(self, name: str, moment: float) -> None:
        if self._writes:
            with suppress(OSError):
                (self._folder / name).touch(_OWNER_ONLY)
                os.utime(self._folder / name, (moment, moment))

    def _remove(self, path: Path) -> None:
        if self._writes:
            with suppress(OSError):
                path.unlink()


def _is_over(entry: FoundJob) -> bool:
    """A job that has crashed is often started again before the next check."""
    key = entry.key
    return bool(entry.ended_at) or (key.place == this_host() and not psutil.pid_exists(int(key.id)))


def _last_sign(entry: FoundJob) -> float:
    return max(entry.found_at, entry.needed_at, entry.ended_at or 0)
