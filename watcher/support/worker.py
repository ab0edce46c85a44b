"""One forked child that runs one task, and the pipe on which its results come back.

The pipe carries frames: a length, and then a pickled list. A list holds one result, and an empty one ends the task.
"""

import os
import pickle
import select
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import BinaryIO, Generic, NoReturn, TypeVar

from msgspec import Struct

from watcher.support.errors import describe

_LENGTH_BYTES = 4
_READ_BYTES = 64 * 1024  # what a pipe holds
_HUNG_AFTER_SECONDS = 1  # a child that is stopped sooner only had too little time
_ORPHAN_GRACE_SECONDS = 5
_REAP_TRIES = 400
_REAP_PAUSE_SECONDS = 0.001
_STANDARD_STREAMS = (0, 1, 2)

T = TypeVar("T")
Task = Callable[[], Iterable[T]]


class Failed(Struct, frozen=True):
    why: str
    hung: bool = False
    out_of_time: bool = False  # the time for all tasks was used up before this one's own


class Worker(Generic[T]):
    """The parent's side. The child has `seconds` for each of its results."""

    def __init__(self, task: Task[T], seconds: float) -> None:
        self.seconds = seconds
        self.last_heard = time.monotonic()
        self.is_done = False
        self._received = b""
        self.pipe, write_end = os.pipe()
        try:
            self._pid = os.fork()
            if self._pid == 0:
                _run_child(task, write_end, seconds)
        except OSError:
            os.close(self.pipe)
            raise
        finally:
            os.close(write_end)

    def receive(self) -> list[T | Failed]:
        """The results that have arrived whole. Call it only when the pipe can be read."""
        data = os.read(self.pipe, _READ_BYTES)
        if not data:
            return [_crash(self._reap())]
        self._received += data
        results: list[T | Failed] = []
        while (frame := self._take_frame()) is not None:
            self.last_heard = time.monotonic()
            results += frame
            if not frame or isinstance(frame[0], Failed):
                self._reap()
                break
        return results

    def _take_frame(self) -> list[T | Failed] | None:
        end = _LENGTH_BYTES + int.from_bytes(self._received[:_LENGTH_BYTES], "big")
        if len(self._received) < end:
            return None
        frame: list[T | Failed] = pickle.loads(self._received[_LENGTH_BYTES:end])
        self._received = self._received[end:]
        return frame

    def give_up_if_late(self, now: float, deadline: float) -> list[T | Failed]:
        """`deadline` is that of all tasks together."""
        if now <= min(self.last_heard + self.seconds, deadline):
            return []
        self.kill()
        waited = now - self.last_heard
        hung = waited > min(_HUNG_AFTER_SECONDS, self.seconds)
        return [Failed(f"no answer in {waited:.0f} s", hung=hung, out_of_time=waited < self.seconds)]

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._pid, signal.SIGKILL)  # the group holds the child and what it started
        self._reap()

    def _reap(self) -> int:
        """Returns the exit code, or 0 if there is none: a process that is stuck in a driver outlasts SIGKILL."""
        self.is_done = True
        os.close(self.pipe)
        for _ in range(_REAP_TRIES):
            try:
                pid, status = os.waitpid(self._pid, os.WNOHANG)
            except ChildProcessError:
                break
            if pid:
                return os.waitstatus_to_exitcode(status)
            select.select([], [], [], _REAP_PAUSE_SECONDS)  # `time.sleep` fails under libfaketime
        return 0


def _crash(exit_code: int) -> Failed:
    if exit_code < 0:
        return Failed(f"it crashed ({signal.strsignal(-exit_code)})")
    return Failed(f"it crashed (status {exit_code})")


def _run_child(task: Task[T], write_end: int, seconds: float) -> NoReturn:
    try:
        _detach()
        _send_results(task, os.fdopen(write_end, "wb"), seconds)
    finally:
        os._exit(0)


def _detach() -> None:
    os.setpgid(0, 0)
    null = os.open(os.devnull, os.O_RDWR)
    for stream in _STANDARD_STREAMS:  # a stuck child must not keep cron, or a caller's pipe, waiting
        os.dup2(null, stream)
    for number in (signal.SIGALRM, signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)


def _send_results(task: Task[T], pipe: BinaryIO, seconds: float) -> None:
    own_deadline = int(seconds) + _ORPHAN_GRACE_SECONDS  # in case the parent is killed first

    def send(frame: list[T | Failed]) -> None:
        data = pickle.dumps(frame)
        pipe.write(len(data).to_bytes(_LENGTH_BYTES, "big") + data)
        pipe.flush()
        signal.alarm(own_deadline)

    signal.alarm(own_deadline)
    try:
        for value in task():
            send([value])
        send([])
    except Exception as error:
        send([Failed(describe(error))])
