"""One small state file for each job. Losing it repeats a message, and never hides a current fault."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from watcher.deliver.decide import Policy
from watcher.deliver.outbox import Event, Outbox
from watcher.deliver.outcome import Outcome
from watcher.jobfile.schema import Job, Target
from watcher.model.run import RunState
from watcher.model.snapshot import Snapshot
from watcher.present.report import Delivery, Report, masked
from watcher.state import journal, lease, mutes, spare
from watcher.state.opening import Opened, lease_file, open_state
from watcher.state.stored import JobState, command_line, default_folder, encode, file_for, job_id, read
from watcher.support import files, isolate
from watcher.support.errors import describe
from watcher.support.redact import redact

__all__ = ["JobState", "StateFile", "default_folder", "file_for", "forget", "opened", "read"]

_BUSY = "another check is at work on this job, and does the sending"
_OPENING_SECONDS = 40  # for all of a check's jobs


class StateFile:
    """Holds one job's state for one check. With no folder, it keeps nothing."""

    def __init__(
        self, job: Job, folder: Path | None, write: bool = True, wait: float = 0, found: Opened | None = None
    ) -> None:
        self.job = job
        self.path = file_for(folder, job.path) if folder else None
        if not found and self.path:
            found = open_state(self.path, lease.holder_name(os.getpid()) if write else None, wait)
        self._found = found or Opened()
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

    @property
    def run_key(self) -> str:
        """The same at each check of a run, with or without state."""
        run = self.state.past
        return run.run if self.is_kept else f"{os.uname().nodename} {run.named} {run.runner_id}"

    def blank_snapshot(self, interval: float | None) -> Snapshot:
        self.state.journal.interval = interval
        return Snapshot(time.time(), self.state.past if self.path else None, interval=interval, is_kept=self.is_kept)

    def record(self, snapshot: Snapshot, run: RunState) -> None:
        """Take in what this check has found."""
        if self.state.past.ending and not self.state.journal.latest:
            from watcher.state import outline  # an earlier release has seen the end

            self.state.journal.latest = outline.entry_of(self.state, self._shown_name)
        if run.ending:
            run.ending = masked(run.ending, self.job)
        self.state.past, self.state.checked_at = run, snapshot.now
        goes_first = snapshot.skipped and not snapshot.hung  # a job that hangs would hold up the others again
        self.state.skips = self.state.skips + 1 if goes_first else 0

    def keep_report(self, report: Report) -> None:
        if self.path:
            lasting = [note for note in report.notes if note not in self._mute_notes()]  # a mute may end before long
            self.state.journal.note_report(self.state.past.run, replace(report, notes=lasting))

    def note_sending(self, target: Target, events: Sequence[Event], error: str | None) -> None:
        """A success is saved with the outbox, once the events have left it."""
        if error is not None:
            waiting = {key: why for key, why in self.state.journal.errors.items() if key in self.outboxes}
            self.state.journal.errors = waiting | {target.key: error}
            self.save()
            return
        self.state.journal.errors.pop(target.key, None)
        receipts = [journal.receipt(event, self._shown_name, target.label) for event in events]
        self.state.journal.note_arrival([replace(receipt, sent_at=time.time()) for receipt in receipts])

    def mute_command(self, rule: str) -> str | None:
        if not self.path or not self.is_kept or self.trouble:
            return None
        return mutes.command(self._shown_name, self.path, rule)

    def lookups(self) -> tuple[str, str] | None:
        """The commands that show every job, and this one. None if `status` will not know of this check."""
        if not self.path or not self.is_kept or self.trouble:
            return None
        this_job = job_id(self._shown_name, self.path)
        return command_line(["status"], self.path), command_line(["status", this_job], self.path)

    @property
    def _shown_name(self) -> str:
        return redact(self.job.name, self.job.secrets)

    def policy(self, always: bool, interval: float | None) -> Policy:
        """Without a next check that remembers this one, nothing can wait for it."""
        muted = frozenset(self._found.mutes)
        if not self.is_kept:
            return Policy(always=always, patience=1, remembers=False, muted=muted)
        return Policy(always=always, repeats=bool(self.trouble), muted=muted).at_interval(interval)

    def complete(self, outcome: Outcome) -> Outcome:
        """Adds what is known only after the sending."""
        outcome.undelivered, outcome.state_trouble = self.state.undelivered, self.trouble
        outcome.has_history = bool(self.state.past.cursors)
        return outcome

    def notes(self) -> list[str]:
        """What the reader of a message should know about the state."""
        notes = [] if self.state.past.ending else self._mute_notes()
        if self.trouble:
            notes.append(f"the state cannot be saved, so messages may repeat: {self.trouble}")
        if self._found.lost:
            notes.append(f"the state was begun afresh, so a message may repeat: {self._found.lost}")
        if self.busy:
            notes.append(_BUSY)
        return notes

    def _mute_notes(self) -> list[str]:
        return [mutes.describe(rule, until) for rule, until in self._found.mutes.items()]

    def unsent_while_busy(self) -> list[Delivery]:
        return [Delivery(target.label, False, _BUSY) for target in self.job.notify] if self.busy else []

    def save(self) -> None:
        if not self.path or not self._found.writable:
            return
        try:
            if self._found.token and not lease.is_held(lease_file(self.path), self._found.token):
                return  # this check was stopped, and a later one has taken over
            self.state.saves += 1
            self._write(self.path, encode(self.state))
        except Exception as error:  # whatever it is, the messages must still go out
            self.trouble = describe(error)

    def close(self) -> None:
        with suppress(OSError):
            if self.path and self._found.token:
                lease.release(lease_file(self.path), self._found.token)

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
    found: dict[int, Opened] = {}
    if folder:
        holder = lease.holder_name(os.getpid()) if write else None
        tasks = [[partial(open_state, file_for(folder, job.path), holder, wait)] for job in jobs]
        for index, _, result in isolate.steps(tasks, isolate.PROBE_SECONDS + wait, _OPENING_SECONDS + wait):
            found[index] = Opened(trouble=f"{folder}: {result.why}") if isinstance(result, isolate.Failed) else result
    state_files = [StateFile(job, folder, found=found.get(index)) for index, job in enumerate(jobs)]
    try:
        yield state_files
    finally:
        for state_file in state_files:
            state_file.close()


def forget(folder: Path, job_path: Path) -> None:
    """Deletes all that is kept of a job."""
    path = file_for(folder, job_path)
    mutes.remove(path)
    path.unlink(missing_ok=True)


def in_fair_order(state_files: list[StateFile]) -> list[StateFile]:
    """Jobs that were skipped go first. Without state that is not known, so each check starts at another job."""
    if any(file.path for file in state_files):
        return sorted(state_files, key=lambda file: -file.state.skips)
    microseconds = time.time_ns() // 1000
    first = microseconds % (len(state_files) or 1)
    return state_files[first:] + state_files[:first]


def gpu_lock(state_files: list[StateFile]) -> Path | None:
    """Where checks count the probes that are stuck in the driver. It needs a state folder that can be written."""
    sound = (file.path for file in state_files if file.path and (file.is_kept or file.busy) and not file.trouble)
    return next((path.with_name("gpu.lock") for path in sound), None)
