"""Which process is the job, and whether it lives."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import psutil
from msgspec import Struct

from watcher.jobfile.schema import Job, parse_pid
from watcher.model.process import Identity, Process, command_checksum
from watcher.model.run import RunState
from watcher.observe import tree
from watcher.observe.runners.process import elsewhere
from watcher.support.errors import WatcherError
from watcher.support.files import read_small

_REUSE_SLACK_SECONDS = 30  # a process begins before the file that names it is written, clocks permitting
_PID_FILE_BYTES = 4096
_PID_FILE_TRIES = 10
_PID_FILE_PAUSE_SECONDS = 0.05
_PID_LINE = r"(?:[a-z _]{0,20}pid\s*[:=]?\s*)?(\d+)"  # 12345, or PID: 12345

LogTimes = dict[Path, float | None]  # when each of the job's logs was last written, if that is known
Logs = Callable[[], LogTimes]
LeftNoTrainer = Callable[[float | None], bool]  # given when the process in question began


class _Named(Struct):
    """The process that the job file names, if any."""

    pid: int | None
    written: float  # when the file that names it was written
    key: str  # changes with each run


def read_process(job: Job, logs: Logs, past: RunState | None, left_no_trainer: LeftNoTrainer) -> Process | None:
    """None if the job names no process, and none writes its log."""
    return _Search(_read_name(job, past or RunState()), logs, past or RunState(), left_no_trainer).run()


class _Search:
    def __init__(self, named: _Named, logs: Logs, past: RunState, left_no_trainer: LeftNoTrainer) -> None:
        self.named, self.logs, self.past, self.left_no_trainer = named, logs, past, left_no_trainer
        self.known: Identity | None = past.members[0] if past.members else None
        # Does the job file still name the process that the last check saw?
        self.names_known = bool(self.known) and past.named == named.key
        self.result = Process(named.pid or (self.known.pid if self.known else 0), named.key, named.written)

    def run(self) -> Process | None:
        self._require_same_machine()
        if top := self._remembered() or self._by_pid() or self._log_writer():
            with suppress(psutil.NoSuchProcess):
                describe_process(top, self.result)
        if not self.result.alive:
            self._require_proof_of_death()
            self._find_survivors()
        return self.result if self.named.pid or self.result.alive or self.names_known else None

    @cached_property
    def _writers(self) -> list[psutil.Process]:
        """Asks every process on the machine, so only once."""
        return tree.writers(list(self.logs()))

    def _require_same_machine(self) -> None:
        if not self.known or not self.names_known or self.past.ending:
            return
        if why := elsewhere.seen_elsewhere(self.known, self.logs):
            raise WatcherError(why)

    def _require_proof_of_death(self) -> None:
        pid = self.named.pid
        if not pid or self.names_known or self.result.exit_code:
            return
        if (why := elsewhere.may_run_elsewhere(pid, self.named.written, self.logs())) and not self.left_no_trainer(
            None
        ):
            raise WatcherError(why)

    def _remembered(self) -> psutil.Process | None:
        if self.known and (self.names_known or self.known.pid == self.named.pid):
            return tree.still_running(self.known)
        return None

    def _by_pid(self) -> psutil.Process | None:
        """The live process with the named PID, unless it is a stranger."""
        if not (pid := self.named.pid):
            return None
        try:
            process = psutil.Process(pid)
            if tree.is_zombie(process):
                self.result.exit_code = tree.zombie_status(pid) or None  # other users' zombies all show 0
                return None
            if psutil.pid_exists(pid) and self._is_the_job(process):  # `Process` takes a thread's id too
                return process
            self.result.notes.append(f"PID {pid} now belongs to another process, {process.name()}")
        except psutil.NoSuchProcess:
            if tree.is_hidden(pid):
                raise WatcherError(f"process {pid} exists, but /proc hides it from this user (hidepid)") from None
        except psutil.AccessDenied:
            raise WatcherError(f"this user may not look at process {pid}") from None
        return None

    def _is_the_job(self, process: psutil.Process) -> bool:
        slack = 0 if self.names_known else _REUSE_SLACK_SECONDS
        was_named = process.create_time() <= self.named.written + slack
        if was_named and (not self.names_known or self._is_a_restart(process)):
            return True
        return any(tree.writes(member, list(self.logs())) for member, _ in tree.descend(process))

    def _is_a_restart(self, process: psutil.Process) -> bool:
        """The job's own process has gone. The file may have been edited for any reason, so its time is not enough."""
        if times := list(filter(None, self.logs().values())):
            return max(times) > tree.latest_start(process)
        return command_checksum(tree.command_of(process)) == self.past.command

    def _log_writer(self) -> psutil.Process | None:
        """The oldest process that writes the log, and is no mere helper."""
        if self.names_known and self.named.pid:
            return None
        with suppress(psutil.Error):
            writers = filter(self._may_lead, self._writers)
            top = min(writers, key=lambda process: (process.create_time(), process.pid), default=None)
            if not top or self.left_no_trainer(top.create_time()):
                return None
            if self.result.pid and self.result.named:
                self.result.notes = [f"PID {self.result.pid} has gone; following {top.pid}, which writes the log"]
            return top
        return None

    def _may_lead(self, process: psutil.Process) -> bool:
        return not tree.helper_role(process) and not any(map(tree.identify(process).matches, self.past.members))

    def _find_survivors(self) -> None:
        remembered = filter(None, map(tree.still_running, self.past.members[1:]))
        survivors = {process.pid: process for process in (*remembered, *self._writers)}
        self.result.survivors = tree.members_of(survivors)


def _read_name(job: Job, past: RunState) -> _Named:
    if not job.pid_file:
        return _Named(job.pid, job.written, str(job.pid or ""))
    try:
        pid, written = _read_pid_file(Path(job.pid_file))
    except FileNotFoundError:
        if not past.members:
            raise
        return _Named(past.members[0].pid, 0, past.named)  # many a job removes its PID file as it ends
    return _Named(pid, written, f"{pid}@{written}")


def _read_pid_file(path: Path) -> tuple[int, float]:
    for _ in range(_PID_FILE_TRIES):  # a shell empties the file a moment before it writes it
        if text := read_small(path, _PID_FILE_BYTES).decode("utf-8-sig", "replace").strip():
            break
        time.sleep(_PID_FILE_PAUSE_SECONDS)
    match = re.fullmatch(_PID_LINE, text.lower().partition("\n")[0].strip())
    try:
        return parse_pid(match[1] if match else ""), path.stat().st_mtime
    except ValueError:
        raise WatcherError(f"{path}: it should hold a process id, as `12345` or `PID: 12345`") from None


def describe_process(top: psutil.Process, result: Process) -> None:
    result.started = top.create_time()
    family = list(tree.descend(top))
    depths = {process.pid: depth for process, depth in family}
    members = tree.members_of({process.pid: process for process, _ in family}, depths)
    if not members or members[0].identity.pid != top.pid:
        return  # it ended this very moment
    result.pid, result.members, result.exit_code = top.pid, members, None
    with suppress(psutil.AccessDenied, OSError):
        result.cwd = top.cwd()
        environment = top.environ()
        result.visible_devices = environment.get("CUDA_VISIBLE_DEVICES")
        result.device_order = environment.get("CUDA_DEVICE_ORDER")
