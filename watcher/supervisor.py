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
from msgspec import Struct

from watcher.errors import WatcherError, describe

_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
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


def supervise(plan: Plan, job: "subprocess.Popen[bytes]", patient: bool) -> int:
    """Returns the job's exit status. `patient`: try the last message for a day, and not for ten minutes."""
    over = threading.Event()

    def keep_ticking() -> None:
        pause = 2.0  # early, so that memory knows the job's cgroup and processes
        while not over.wait(pause):
            _tick(plan)
            pause = plan.every

    threading.Thread(target=keep_ticking, daemon=True).start()
    code = job.wait()
    status = 128 - code if code < 0 else code
    over.set()
    with suppress(OSError):
        _record(Path(plan.exit_file), status)
    for pause in (*_RETRIES, *[plan.every] * (288 if patient else 0)):
        if _tick(plan):
            break
        time.sleep(pause)
    return status


def _record(path: Path, status: int) -> None:
    """Into the room that `launch` set aside, since the job may have died of a full disk."""
    with open(path, "r+b" if path.exists() else "wb") as file:
        file.write(f"{status}\n".encode())
        file.truncate()


def _tick(plan: Plan) -> bool:
    """Is nothing left undelivered?"""
    done = subprocess.run(
        plan.tick, stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True, check=False
    )
    with suppress(OSError):
        sys.stderr.buffer.write(done.stderr)
        sys.stderr.flush()
    return b"not delivered" not in done.stderr


def pass_signals_to(job: "subprocess.Popen[bytes]") -> None:
    """Once the job is over, a signal ends the waiting for its last message, but not the first try."""

    def pass_on(number: int, _frame: object) -> None:
        if job.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(job.pid, number)
        else:
            signal.signal(number, signal.SIG_DFL)

    for number in _PASSED_ON:
        signal.signal(number, pass_on)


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
    print(job.pid, flush=True)
    sys.stdin.read()  # until `launch` has written the job file
    supervise(plan, job, patient=True)
