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
NO_ENTRY = "the job is watched by its parent process alone, with no cron entry behind it: "
EVERY = 300
OBEYS_WITHIN = 120

_FIRST_CHECK_AFTER = 2  # early, so that the state knows the job's cgroup and processes
_FOLLOW_EVERY = 15
_LONGEST_CHECK = 300
_GLANCE = 0.2  # how often the job is looked at for its exit
_TEN_MINUTES_OF_RETRIES = (5, 15, 40, *[60] * 9)
_TRIES_WHEN_UNKNOWN = 2  # with the first, enough checks for `blind` to be sent
_A_DAY_OF_RETRIES = (EVERY,) * 288

News = Literal["started", "failed", "warning", "installed", "ended"]


class Plan(Struct, frozen=True):
    command: list[str]
    claim: launch_files.Claim
    keys: dict[str, Any]  # of the job file
    check: list[str]  # the command that checks the job
    state: Path
    entry: CronEntry | None
    keep_entry: bool  # after the last message
    inherited: signals.Inherited


class Result(Struct, frozen=True):
    """Of one check. The state is None if the check itself failed."""

    state: str | None = None
    delivered: bool = False


def main() -> None:
    plan: Plan = pickle.load(sys.stdin.buffer)
    for descriptor in (sys.stdin.fileno(), sys.stdout.fileno()):
        os.set_blocking(descriptor, False)  # a `launch` that is stuck must not hold us up
    signals.handle(lambda _number, _frame: None)  # a scheduler signals every process, and the end is still to be told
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


def _report(news: News, value: object = None, descriptor: int = 1) -> None:
    with suppress(OSError):
        os.write(descriptor, json.dumps([news, value]).encode() + b"\n")


def _start(plan: Plan) -> "subprocess.Popen[bytes]":
    """In a session of its own, unbuffered, with its output in the log. Without a job file, it does not start."""
    paths = plan.claim.paths

    def before_exec() -> None:
        try:
            _write_job_file(plan, os.getpid())
        except OSError as error:
            _report("failed", describe(error), front.fileno())  # subprocess would not say what went wrong
            raise
        plan.inherited.restore()

    with open(paths.log, "ab") as log, open(os.dup(sys.stdout.fileno()), "wb") as front:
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


def _write_job_file(plan: Plan, pid: int) -> None:
    paths = plan.claim.paths
    text = writer.job_text(TITLE, {**plan.keys, "pid": pid})
    launch_files.write(plan.claim.descriptors[str(paths.job)], text.encode(), paths.job)
    paths.draft.replace(paths.job)


class _Supervisor:
    def __init__(self, plan: Plan, job: "subprocess.Popen[bytes]") -> None:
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
        if self._deliver(result) and self._entry_was_late:
            self._remove_entry()
        return shell_status(self._job.wait())

    def _watch(self) -> Result:
        """Check the job until it exits."""
        result, due = Result(), time.monotonic() + _FIRST_CHECK_AFTER
        while self._is_running():
            time.sleep(_GLANCE)
            if time.monotonic() >= due and self._is_running():
                result = self._check()
                due = time.monotonic() + EVERY
        return result

    def _await_end(self, result: Result) -> Result:
        """The command may have left the trainer behind it, writing the same log."""
        if result.state not in ENDED:
            result = self._check()
        while result.state == "running":
            time.sleep(_FOLLOW_EVERY)
            result = self._check()
        return result

    def _deliver(self, result: Result) -> bool:
        """Try until the last message has gone. An unknown end, as with a broken job file, may yet become known."""
        for tries, pause in enumerate(self._pauses()):
            gives_up = tries >= _TRIES_WHEN_UNKNOWN and self._is_attended()
            if result.delivered and (result.state != "unknown" or gives_up):
                break
            time.sleep(pause)
            result = self._check()
        return result.delivered

    def _pauses(self) -> Iterator[float]:
        yield from _TEN_MINUTES_OF_RETRIES
        if not self._is_attended():
            yield from _A_DAY_OF_RETRIES

    def _remove_entry(self) -> None:
        """The last check found none to remove."""
        self._installer.join()
        if self._plan.entry and not self._plan.keep_entry:
            with suppress(OSError, WatcherError):
                cron.remove(lambda entry: entry.launched and entry.job == self._paths.job)

    def _is_running(self) -> bool:
        """Records the exit status as soon as there is one."""
        if self._job.returncode is None and (code := self._job.poll()) is not None:
            # A trainer that saves and exits 0 when it is told to stop has not finished.
            status = shell_status(code or -self._recent_stop())
            exit_file = self._paths.exit_file
            with suppress(OSError):
                launch_files.write(self._plan.claim.descriptors[str(exit_file)], f"{status}\n".encode(), exit_file)
        return self._job.returncode is None

    def _is_attended(self) -> bool:
        """Is `launch --wait` still there? Takes in what it has written."""
        try:
            while data := os.read(sys.stdin.fileno(), 4096):
                self._stops += data
        except BlockingIOError:
            return True
        return False

    def _recent_stop(self) -> int:
        """The signal that the job has just obeyed, or 0."""
        self._is_attended()
        stops = map(json.loads, self._stops.splitlines())
        return max((int(number) for number, at in stops if time.monotonic() - at < OBEYS_WITHIN), default=0)

    def _check(self) -> Result:
        self._entry_was_late = self._installer.is_alive()
        with suppress(Exception):  # whatever goes wrong here, the check is worth more
            _follow_edits(self._plan.claim)
            _follow_deleted_log(self._plan)
        try:
            output, complaints = self._run_check()
            for line in complaints.splitlines():
                _report("warning", line.removeprefix("watcher: ")[:1000])
            report = json.loads(output)
            return Result(report["state"], all(delivery["sent"] for delivery in report["delivery"]))
        except (OSError, ValueError, LookupError):
            return Result()

    def _run_check(self) -> tuple[str, str]:
        """A check that finds the job gone waits for its exit status, so we keep looking for that."""
        pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(self._plan.check, errors="replace", start_new_session=True, **pipes) as check:
            for _ in range(int(_LONGEST_CHECK / _GLANCE)):
                with suppress(subprocess.TimeoutExpired):
                    return check.communicate(timeout=_GLANCE)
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


def _follow_edits(claim: launch_files.Claim) -> None:
    """An editor saves a new file, and that is the one to hold from then on."""
    for path, descriptor in claim.descriptors.items():
        is_edited = os.path.isfile(path) and held.is_displaced(path, held.link_to(os.getpid(), descriptor))
        if is_edited and Path(path) not in (claim.paths.log, claim.paths.exit_file):
            with open(path, "rb") as file:
                os.dup2(file.fileno(), descriptor, inheritable=False)


def _follow_deleted_log(plan: Plan) -> None:
    """Checks read it under another name now. What they have read, and where this run began, still holds."""
    log = str(plan.claim.paths.log)
    link = held.link_to(os.getpid(), plan.claim.descriptors[log])
    if not held.is_displaced(log, link) or (os.path.exists(log) and os.path.getsize(log)):
        return
    with closing(store.StateFile(Job(path=plan.claim.paths.job), plan.state, wait=10)) as state_file:
        past = state_file.state.past
        past.cursors = [replace(cursor, path=link) if cursor.path == log else cursor for cursor in past.cursors]
        state_file.save()
