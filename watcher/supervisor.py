"""The parent of a launched job: it waits, records the exit status, and ticks. It signals nothing by itself."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil
from msgspec import Struct

from watcher.errors import WatcherError, describe
from watcher.probes.tree import helper_role, is_zombie, shell_status

_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_OBEYS_WITHIN = 120
_RETRIES = (5, 15, 40, *[60] * 9)  # seconds between tries at the last message


class Plan(Struct):
    command: list[str]
    log: str
    exit_file: str
    tick: list[str]  # the command that checks the job
    every: float = 300


def start(plan: Plan) -> "subprocess.Popen[bytes]":
    """In a session of its own, unbuffered, with its output in the log."""

    def restore_signals() -> None:  # a shell's `&` and nohup leave these ignored
        for number in _PASSED_ON:
            signal.signal(number, signal.SIG_DFL)

    with open(plan.log, "ab") as log:
        return subprocess.Popen(
            plan.command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env={**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1"},
            start_new_session=True,
            preexec_fn=restore_signals,
        )


def supervise(plan: Plan, job: "subprocess.Popen[bytes]", prepare: Callable[[int], None], attended: bool) -> int:
    """Returns the job's exit status.

    `attended`: signals are passed on to the job, and its last message is tried for ten minutes, not a day.
    """
    stops = _pass_signals_to(job) if attended else {}
    prepare(job.pid)
    over = threading.Event()

    def keep_ticking() -> None:
        pause = 2.0  # early, so that memory knows the job's cgroup and processes
        while not over.wait(pause):
            _tick(plan)
            pause = plan.every

    threading.Thread(target=keep_ticking, daemon=True).start()
    status = shell_status(job.wait())
    over.set()
    # A trainer that saves and exits 0 when it is told to stop has not finished.
    obeyed = [128 + number for number, at in stops.items() if time.monotonic() - at < _OBEYS_WITHIN]
    with suppress(OSError):
        _record(Path(plan.exit_file), status or max(obeyed, default=0))
    pauses = iter((*_RETRIES, *[plan.every] * (0 if attended else 288)))
    while True:
        running, delivered = _tick(plan)
        # The command may have left the trainer behind it, writing the same log.
        pause = min(plan.every, 15) if running else None if delivered else next(pauses, None)
        if pause is None:
            if stops:
                _await_group(job.pid)
            return status
        time.sleep(pause)


def _record(path: Path, status: int) -> None:
    """Into the room that `launch` set aside, since the job may have died of a full disk."""
    with open(path, "r+b" if path.exists() else "wb") as file:
        file.write(f"{status}\n".encode())
        file.truncate()


def _tick(plan: Plan) -> tuple[bool, bool]:
    """Is the job running, and has all that was due been delivered?"""
    try:
        done = subprocess.run(
            plan.tick, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, start_new_session=True, check=False
        )
        report = json.loads(done.stdout)
    except (OSError, ValueError):
        return False, False
    return report["state"] == "running", all(delivery["sent"] for delivery in report["delivery"])


def _pass_signals_to(job: "subprocess.Popen[bytes]") -> dict[int, float]:
    """Returns when each signal to stop was passed on. After the job's end, a second signal ends the waiting."""
    stops: dict[int, float] = {}

    def pass_on(number: int, _frame: object) -> None:
        if job.returncode is not None:
            signal.signal(number, signal.SIG_DFL)
            return
        if number not in (signal.SIGUSR1, signal.SIGUSR2):
            stops[number] = time.monotonic()
        with suppress(OSError, psutil.Error):
            for target in _receivers(psutil.Process(job.pid), number):
                os.kill(target, number)

    for number in _PASSED_ON:
        signal.signal(number, pass_on)
    return stops


def _receivers(process: psutil.Process, number: int) -> list[int]:
    """A terminal's signals go to the whole group. The others would cost a trainer its loader workers, so they
    go to it alone. A shell passes on nothing: it is stopped with its group, and bypassed for the rest."""
    is_shell = process.exe().endswith("sh")
    if number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT) or (is_shell and number == signal.SIGTERM):
        return [-process.pid]
    programs = [
        child for child in process.children() if is_shell and not helper_role(child) and child.name() != "sleep"
    ]
    return [pid for child in programs for pid in _receivers(child, number)] or [process.pid]


def _await_group(leader: int) -> None:
    """A trainer may still be saving after its shell has gone, and a container ends with its command."""
    deadline = time.monotonic() + _OBEYS_WITHIN
    while time.monotonic() < deadline and any(_is_in_group(process, leader) for process in psutil.process_iter()):
        time.sleep(0.2)


def _is_in_group(process: psutil.Process, leader: int) -> bool:
    with suppress(OSError, psutil.Error):
        return os.getpgid(process.pid) == leader and not is_zombie(process)
    return False


def detach(plan: Plan, prepare: Callable[[int], None]) -> None:
    """Start the job under a parent that outlives the terminal. It ticks once `prepare` has had the job's PID."""
    # A fresh program, not a fork: `pkill -f train.py` must not find the job's words on its command line.
    parent = subprocess.Popen(
        [sys.executable, "-c", "import sys; del sys.path[0]; import watcher.supervisor as s; s.main()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert parent.stdin and parent.stdout
    with parent.stdin, parent.stdout:
        parent.stdin.write(json.dumps(msgspec.to_builtins(plan)).encode() + b"\n")
        parent.stdin.flush()
        answer = parent.stdout.readline().decode(errors="replace").strip()
        if not answer.isdigit():
            raise WatcherError(f"the job could not be started: {answer or 'its parent ended early'}")
        prepare(int(answer))


def main() -> None:
    plan = Plan(**json.loads(sys.stdin.readline()))
    try:
        job = start(plan)
    except OSError as error:
        print(describe(error), flush=True)
        return

    def wait_for_job_file(pid: int) -> None:
        print(pid, flush=True)
        sys.stdin.read()

    supervise(plan, job, wait_for_job_file, attended=False)
