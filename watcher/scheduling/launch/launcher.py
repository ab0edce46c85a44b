"""Starts the job's parent. With `--wait`, it then stays until the job has ended."""

import json
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil

from watcher.jobfile import held
from watcher.scheduling.launch import signals
from watcher.scheduling.launch.supervisor import CHECK_SECONDS, STOP_SECONDS, LaunchPlan, ParentNews
from watcher.support.errors import WatcherError

_POLL_SECONDS = 0.2
# A fresh program, not a fork: `pkill -f train.py` must not find the job's words on its command line.
_PARENT = "import sys; del sys.path[0]; import watcher.scheduling.launch.supervisor as s; s.main()"


class LaunchedJob:
    """A job under a parent that outlives the terminal. Raises if the job has not started."""

    def __init__(self, plan: LaunchPlan, wait: bool, warn: Callable[[str], None]) -> None:
        self._plan, self._warn = plan, warn
        self._job: psutil.Process | None = None
        self._relay: signals.SignalRelay | None = None
        self._was_stopped = False
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # where it is ignored, a child's status is thrown away
        with signals.held_back():  # until there is a job to pass them on to
            self._parent = _start_parent(plan)
            self.pid = self._start_job()
            if wait:
                self._pass_on_signals()
            else:
                signals.drop_pending(signal.SIGINT)  # too late to stop the job, so the user must see that it runs

    def _start_job(self) -> int:
        self._send(pickle.dumps(self._plan))
        news, value = self._read_until("started", "failed")
        if news != "started":
            self._parent.wait()
            raise WatcherError(f"the job could not be started: {value or 'its parent ended early'}")
        return int(value)

    def _pass_on_signals(self) -> None:
        with suppress(psutil.Error):  # it may have ended already
            self._job = psutil.Process(self.pid)
            self._relay = signals.SignalRelay(self._job, self._note_stop)

    def _note_stop(self, number: int) -> None:
        self._was_stopped = True
        self._send(json.dumps([number, time.monotonic()]).encode() + b"\n")

    def _send(self, data: bytes) -> None:
        assert self._parent.stdin
        with suppress(OSError):
            while data:
                data = data[os.write(self._parent.stdin.fileno(), data) :]

    def _read_until(self, *wanted: ParentNews) -> tuple[ParentNews | None, Any]:
        """Prints any warnings that come first. The news is None if the parent has exited."""
        assert self._parent.stdout
        for line in self._parent.stdout:
            with suppress(ValueError, TypeError):  # a site's start-up file may print too
                news, value = json.loads(line)
                if news in wanted:
                    return news, value
                if news == "warning":
                    self._warn(value)
        return None, None

    def await_entry(self) -> None:
        """Waits until the cron entry has been written, or could not be."""
        self._read_until("installed")

    def await_end(self) -> int | None:
        """Waits for the last message. Returns the job's exit status, or None if its parent was killed."""
        news, status = self._read_until("ended")
        if not news:
            self._stand_in_for_parent()
        if self._was_stopped:
            _await_group(self.pid)
        if self._relay:
            self._relay.close()
        return int(status) if news else None

    def _stand_in_for_parent(self) -> None:
        """Runs the checks until the job ends. A container ends with its command, so `launch` must not exit first."""
        self._warn("the job's parent has been killed, so its exit status will be lost")
        due = 0.0
        while self._job and signals.is_alive(self._job):
            if time.monotonic() >= due:
                self._check()
                due = time.monotonic() + CHECK_SECONDS
            time.sleep(_POLL_SECONDS)
        self._check()

    def _check(self) -> None:
        with suppress(OSError):
            quiet = subprocess.DEVNULL
            subprocess.run(self._plan.check, stdin=quiet, stdout=quiet, start_new_session=True, check=False)


def _start_parent(plan: LaunchPlan) -> "subprocess.Popen[bytes]":
    claim = plan.claim
    return subprocess.Popen(
        [sys.executable, "-c", _PARENT, *held.announcement(claim.paths.job, claim.descriptors)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        pass_fds=list(claim.descriptors.values()),
        start_new_session=True,
    )


def _await_group(leader: int) -> None:
    """A trainer may still be saving after its shell has exited, and a container ends with its command."""
    deadline = time.monotonic() + STOP_SECONDS
    while time.monotonic() < deadline and any(_is_in_group(process, leader) for process in psutil.process_iter()):
        time.sleep(_POLL_SECONDS)


def _is_in_group(process: psutil.Process, leader: int) -> bool:
    with suppress(OSError):
        return os.getpgid(process.pid) == leader and signals.is_alive(process)
    return False
