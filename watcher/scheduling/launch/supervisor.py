"""The parent of a launched job: it starts it, records its exit status, and runs its checks. It signals no job.

It needs nothing from the `launch` that started it but the plan, so `launch` may end or be killed at any time.
Its standard input brings the plan, and then a line for each signal that asked the job to stop. Its standard
output carries news, one JSON list a line: ["started", 1234].
"""

import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from watcher.jobfile import held, writer
from watcher.jobfile.schema import Job
from watcher.model.run import ENDED
from watcher.observe.tree import shell_status
from watcher.scheduling import cron
from watcher.scheduling.cron_entry import CronEntry
from watcher.scheduling.launch import launch_files, signals
from watcher.state import store
from watcher.support.errors import WatcherError, describe

TITLE = "Written by `watcher launch`."
NO_ENTRY = "no cron entry was written, so the job is watched by its parent process alone: "
CHECK_SECONDS = 300
STOP_SECONDS = 120  # how long a job may take to save and exit after a signal

_FIRST_CHECK_SECONDS = 2  # early, so that the state knows the job's cgroup and processes
_FOLLOW_SECONDS = 15  # between checks of a trainer that outlives the launched command
_LONGEST_CHECK_SECONDS = 300
_POLL_SECONDS = 0.2  # between looks at whether the job has exited
_TEN_MINUTES_OF_RETRIES = (5, 15, 40, *[60] * 9)
_TRIES_WHEN_UNKNOWN = 2  # with the first, enough checks for a failing probe to be reported
_A_DAY_OF_RETRIES = (CHECK_SECONDS,) * 288
_STATE_LOCK_SECONDS = 10
_LONGEST_WARNING = 1000
_READ_BYTES = 4096
_STDOUT = 1

ParentNews = Literal["started", "failed", "warning", "installed", "ended"]


class LaunchPlan(Struct, frozen=True):
    command: list[str]
    claim: launch_files.FileClaim
    keys: dict[str, Any]  # of the job file
    check: list[str]  # the command that checks the job
    state: Path
    entry: CronEntry | None
    keep_entry: bool  # after the last message
    inherited: signals.InheritedSignals


class _CheckResult(Struct, frozen=True):
    """The state is None if the check itself failed."""

    state: str | None = None
    delivered: bool = False


def main() -> None:
    plan: LaunchPlan = pickle.load(sys.stdin.buffer)
    for descriptor in (sys.stdin.fileno(), sys.stdout.fileno()):
        os.set_blocking(descriptor, False)  # a `launch` that is stuck must not hold us up
    # A scheduler signals every process, and this one must survive to report the job's end.
    signals.handle(lambda _number, _frame: None)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)  # checks keep their deadlines with it
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    try:
        job = _start(plan)
    except (OSError, WatcherError) as error:
        _report("failed", describe(error))
        return
    _report("started", job.pid)
    os.chdir("/")  # the working folder may be deleted
    _report("ended", _Supervisor(plan, job).run())


def _report(news: ParentNews, value: object = None, descriptor: int = _STDOUT) -> None:
    with suppress(OSError):
        os.write(descriptor, json.dumps([news, value]).encode() + b"\n")


def _start(plan: LaunchPlan) -> "subprocess.Popen[bytes]":
    """Starts the job unbuffered, in a new session, with its output in the log. The job file is written first."""
    paths = plan.claim.paths

    def before_exec() -> None:
        try:
            _write_job_file(plan, os.getpid())
        except OSError as error:
            _report("failed", describe(error), to_launch.fileno())  # subprocess would not say what went wrong
            raise
        plan.inherited.restore()

    with open(paths.log, "ab") as log, open(os.dup(sys.stdout.fileno()), "wb") as to_launch:
        try:
            return subprocess.Popen(
                plan.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1"},
                start_new_session=True,
                preexec_fn=before_exec,
            )
        except subprocess.SubprocessError:
            raise WatcherError(f"{paths.job} could not be written") from None
        except OSError:
            if not paths.draft.exists():
                paths.job.unlink(missing_ok=True)
            raise


def _write_job_file(plan: LaunchPlan, pid: int) -> None:
    paths = plan.claim.paths
    text = writer.job_text(TITLE, {**plan.keys, "pid": pid})
    launch_files.write(plan.claim.descriptors[str(paths.job)], text.encode(), paths.job)
    paths.draft.replace(paths.job)


class _Supervisor:
    def __init__(self, plan: LaunchPlan, job: "subprocess.Popen[bytes]") -> None:
        self._plan, self._job, self._paths = plan, job, plan.claim.paths
        self._installer = threading.Thread(target=_install, args=[plan.entry])  # `crontab` may hang
        self._entry_was_late = False  # it was still being written when the latest check began
        self._stops = b""  # what `launch --wait` has written

    def run(self) -> int:
        """Returns the job's exit status."""
        try:
            self._installer.start()
        except RuntimeError:  # there is no room for a thread
            _install(self._plan.entry)
        result = self._await_end(self._watch())
        launch_files.release(self._plan.claim)
        signals.handle(signal.SIG_DFL)
        if self._await_delivery(result) and self._entry_was_late:
            self._remove_entry()
        return shell_status(self._job.wait())

    def _watch(self) -> _CheckResult:
        """Check the job until it exits."""
        result, due = _CheckResult(), time.monotonic() + _FIRST_CHECK_SECONDS
        while self._is_running():
            time.sleep(_POLL_SECONDS)
            if time.monotonic() >= due and self._is_running():
                result = self._check()
                due = time.monotonic() + CHECK_SECONDS
        return result

    def _await_end(self, result: _CheckResult) -> _CheckResult:
        """The command may have left the trainer behind it, writing the same log."""
        if result.state not in ENDED:
            result = self._check()
        while result.state == "running":
            time.sleep(_FOLLOW_SECONDS)
            result = self._check()
        return result

    def _await_delivery(self, result: _CheckResult) -> bool:
        """Checks until the last message is delivered. An unknown end, as with a broken job file, is retried too."""
        for tries, pause in enumerate(self._retry_pauses()):
            gives_up = tries >= _TRIES_WHEN_UNKNOWN and self._launch_is_waiting()
            if result.delivered and (result.state != "unknown" or gives_up):
                break
            time.sleep(pause)
            result = self._check()
        return result.delivered

    def _retry_pauses(self) -> Iterator[float]:
        yield from _TEN_MINUTES_OF_RETRIES
        if not self._launch_is_waiting():
            yield from _A_DAY_OF_RETRIES

    def _remove_entry(self) -> None:
        """For an entry that was written too late for the last check to remove it."""
        self._installer.join()
        if self._plan.entry and not self._plan.keep_entry:
            with suppress(OSError, WatcherError):
                cron.remove(lambda entry: entry.launched and entry.job == self._paths.job)

    def _is_running(self) -> bool:
        """Records the exit status as soon as there is one."""
        if self._job.returncode is None and (code := self._job.poll()) is not None:
            # A trainer that saves and exits 0 when it is asked to stop has not finished.
            status = shell_status(code or -self._recent_stop())
            exit_file = self._paths.exit_file
            with suppress(OSError):
                launch_files.write(self._plan.claim.descriptors[str(exit_file)], f"{status}\n".encode(), exit_file)
        return self._job.returncode is None

    def _launch_is_waiting(self) -> bool:
        return self._read_stops()

    def _read_stops(self) -> bool:
        """Reads what `launch --wait` has written. Returns whether its end of the pipe is still open."""
        try:
            while data := os.read(sys.stdin.fileno(), _READ_BYTES):
                self._stops += data
        except BlockingIOError:
            return True
        return False

    def _recent_stop(self) -> int:
        """The signal that the job has just obeyed, or 0."""
        self._read_stops()
        stops = map(json.loads, self._stops.splitlines())
        return max((int(number) for number, at in stops if time.monotonic() - at < STOP_SECONDS), default=0)

    def _check(self) -> _CheckResult:
        self._entry_was_late = self._installer.is_alive()
        with suppress(Exception):  # the check must run, whatever goes wrong here
            _follow_edits(self._plan.claim)
            _follow_deleted_log(self._plan)
        try:
            output, warnings = self._run_check()
            for line in warnings.splitlines():
                _report("warning", line.removeprefix("watcher: ")[:_LONGEST_WARNING])
            report = json.loads(output)
            return _CheckResult(report["state"], all(delivery["sent"] for delivery in report["delivery"]))
        except (OSError, ValueError, LookupError):
            return _CheckResult()

    def _run_check(self) -> tuple[str, str]:
        """A check that finds the job gone waits for its exit status, so the job is polled meanwhile."""
        pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(self._plan.check, errors="replace", start_new_session=True, **pipes) as check:
            for _ in range(int(_LONGEST_CHECK_SECONDS / _POLL_SECONDS)):
                with suppress(subprocess.TimeoutExpired):
                    return check.communicate(timeout=_POLL_SECONDS)
                self._is_running()
            check.kill()
        return "", ""


def _install(entry: CronEntry | None) -> None:
    try:
        if entry:
            cron.install(entry)
            if not cron.daemon_runs():
                _report("warning", "no cron daemon is running, so the job is watched by its parent process alone")
    except Exception as error:
        _report("warning", NO_ENTRY + describe(error))
    _report("installed")


def _follow_edits(claim: launch_files.FileClaim) -> None:
    """An editor saves by replacing the file, so the new file is held open from then on."""
    for path, descriptor in claim.descriptors.items():
        is_edited = os.path.isfile(path) and held.is_displaced(path, held.link_to(os.getpid(), descriptor))
        if is_edited and Path(path) not in (claim.paths.log, claim.paths.exit_file):
            with open(path, "rb") as file:
                os.dup2(file.fileno(), descriptor, inheritable=False)


def _follow_deleted_log(plan: LaunchPlan) -> None:
    """Checks now read the log through /proc, so their cursor is moved to that path."""
    log = str(plan.claim.paths.log)
    link = held.link_to(os.getpid(), plan.claim.descriptors[log])
    if not held.is_displaced(log, link) or (os.path.exists(log) and os.path.getsize(log)):
        return
    with closing(store.StateFile(Job(path=plan.claim.paths.job), plan.state, wait=_STATE_LOCK_SECONDS)) as state_file:
        past = state_file.state.past
        past.cursors = [replace(cursor, path=link) if cursor.path == log else cursor for cursor in past.cursors]
        state_file.save()
