"""One small state file for each job. Losing it repeats a message, and never hides a current fault."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from msgspec import Struct, field

from watcher.deliver.outbox import Outbox
from watcher.jobfile.schema import Job
from watcher.state import lease, spare
from watcher.state.stored import JobState, default_folder, encode, file_for, read
from watcher.support import files, isolate
from watcher.support.errors import describe

__all__ = ["JobState", "StateFile", "default_folder", "file_for", "opened", "read"]

_OPENING_SECONDS = 30  # for all of a check's jobs


class _Opened(Struct):
    """What was found when a state file was opened."""

    state: JobState = field(default_factory=JobState)
    lost: str | None = None  # why it was begun afresh
    trouble: str | None = None  # why it cannot be saved
    writable: bool = False
    has_spare: bool = False
    busy: bool = False
    token: str | None = None  # of the lease


class StateFile:
    """Holds one job's state for one check. With no folder, it keeps nothing."""

    def __init__(
        self, job: Job, folder: Path | None, write: bool = True, wait: float = 0, found: _Opened | None = None
    ) -> None:
        self.job = job
        self.path = file_for(folder, job.path) if folder else None
        if not found and self.path:
            found = _open(self.path, lease.holder_name(os.getpid()) if write else None, wait)
        self._found = found or _Opened()
        self.state, self.busy, self.trouble = self._found.state, self._found.busy, self._found.trouble
        self.state.job = os.fsencode(job.path).decode(errors="replace")
        if self.trouble and not self._found.has_spare:
            self._forget_open_alerts()

    @property
    def outboxes(self) -> dict[str, Outbox]:
        return self.state.outboxes

    @property
    def is_kept(self) -> bool:
        """Will the next check know what this one saw?"""
        return self._found.writable and (not self.trouble or self._found.has_spare)

    def notes(self) -> list[str]:
        """What the reader of a message should know about the state."""
        notes = []
        if self.trouble:
            notes.append(f"the state cannot be saved, so messages may repeat: {self.trouble}")
        if self._found.lost:
            notes.append(f"the state was begun afresh, so a message may repeat: {self._found.lost}")
        if self.busy:
            notes.append("another check is at work on this job, and does the sending")
        return notes

    def save(self) -> None:
        if not self.path or not self._found.writable:
            return
        try:
            if self._found.token and not lease.is_held(_lease_file(self.path), self._found.token):
                return  # this check was stopped, and a later one has taken over
            self.state.saves += 1
            self._write(self.path, encode(self.state))
        except Exception as error:  # whatever it is, the messages must still go out
            self.trouble = describe(error)

    def close(self) -> None:
        with suppress(OSError):
            if self.path and self._found.token:
                lease.release(_lease_file(self.path), self._found.token)

    def _write(self, path: Path, data: bytes) -> None:
        try:
            files.replace(path, data)
        except OSError:
            self._found.has_spare = spare.save(path, data)
            raise
        if self._found.has_spare:
            spare.discard(path)

    def _forget_open_alerts(self) -> None:
        """What cannot be saved would send the same recovery at every check. An end that was sent stays sent."""
        for outbox in self.outboxes.values():
            if not outbox.notified.ended:
                outbox.notified.firing, outbox.notified.tracks = {}, {}


@contextmanager
def opened(jobs: Sequence[Job], folder: Path | None, write: bool, wait: float) -> Iterator[list[StateFile]]:
    """The state of each job. It is opened in a child, so that a disk which hangs blocks no message."""
    found: dict[int, _Opened] = {}
    if folder:
        holder = lease.holder_name(os.getpid()) if write else None
        tasks = [[partial(_open, file_for(folder, job.path), holder, wait)] for job in jobs]
        for index, _, result in isolate.steps(tasks, isolate.PROBE_SECONDS + wait, _OPENING_SECONDS + wait):
            found[index] = _Opened(trouble=f"{folder}: {result.why}") if isinstance(result, isolate.Failed) else result
    state_files = [StateFile(job, folder, found=found.get(index)) for index, job in enumerate(jobs)]
    try:
        yield state_files
    finally:
        for state_file in state_files:
            state_file.close()


def _lease_file(path: Path) -> Path:
    return path.with_suffix(".lease")


def _open(path: Path, holder: str | None, wait: float) -> _Opened:
    """With no holder, it is only read."""
    found = _Opened()
    if holder:
        _take_lease(found, path, holder, wait)
    found.state, found.lost = read(path)
    if copy := spare.load(path):
        found.has_spare = True
        if copy.saves > found.state.saves:
            found.state, found.lost = copy, None
    if found.writable:
        _try_writing(found, path)
    return found


def _take_lease(found: _Opened, path: Path, holder: str, wait: float) -> None:
    with suppress(OSError):  # a disk that is read-only, or has no symbolic links: a repeat is better than silence
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        found.token = lease.acquire(_lease_file(path), holder, wait)
        found.busy = found.token is None
    found.writable = not found.busy


def _try_writing(found: _Opened, path: Path) -> None:
    """A full disk is found now, while the message can still say so."""
    data = encode(found.state)
    try:
        files.rehearse(path, data)
    except OSError as error:
        found.trouble, found.has_spare = describe(error), spare.save(path, data)
