"""Gives a launched job the signals that it would have had without `launch`, and no others."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from msgspec import Struct

from watcher.observe.tree import helper_role, is_zombie

STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
PASSED_ON = (*STOPPING, signal.SIGUSR1, signal.SIGUSR2)

_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_SHELLS = ("sh", "ash", "bash", "dash", "ksh", "ksh93", "mksh", "zsh", "csh", "tcsh", "fish", "busybox")


class InheritedSignals(Struct, frozen=True):
    """The signals that were ignored or blocked when `launch` began: by nohup, by `trap ''`, or by a shell's `&`."""

    ignored: frozenset[int]
    blocked: frozenset[int]

    def restore(self) -> None:
        """Called in the job's process, just before it runs the command."""
        for number in self.ignored:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, self.blocked)


def inherited() -> InheritedSignals:
    ignored = {number for number in signal.valid_signals() if signal.getsignal(number) == signal.SIG_IGN}
    # Python ignores these two as it starts, and forgets how they were. A shell that ran us still shows it.
    ignored.difference_update(_IGNORED_BY_PYTHON)
    with suppress(psutil.Error):
        if _is_shell(shell := psutil.Process(os.getppid())):
            ignored.update(number for number in _IGNORED_BY_PYTHON if _is_in_mask(shell.pid, "SigIgn", number))
    return InheritedSignals(frozenset(ignored), frozenset(signal.pthread_sigmask(signal.SIG_BLOCK, ())))


def handle(handler: Callable[[int, object], None] | signal.Handlers) -> None:
    """Sets the handler of each signal that is passed on. An ignored signal stays ignored."""
    for number in PASSED_ON:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)


@contextmanager
def held_back() -> Iterator[None]:
    """Signals wait until the block ends."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def drop_pending(number: int) -> None:
    """Ignoring a signal, if only for a moment, discards one that is held back."""
    signal.signal(number, signal.signal(number, signal.SIG_IGN))


class SignalRelay:
    """Passes on the signals of `launch --wait`. `on_stop` is called for each one that asks the job to stop."""

    def __init__(self, job: psutil.Process, on_stop: Callable[[int], None]) -> None:
        self._job, self._on_stop = job, on_stop
        self._witness = _Witness()
        handle(self._pass_on)

    def _pass_on(self, number: int, _frame: object) -> None:
        if not is_alive(self._job):  # a second signal then ends the waiting
            signal.signal(number, signal.SIG_DFL)
            return
        if number in STOPPING and not _is_in_mask(self._job.pid, "SigIgn", number):
            self._on_stop(number)
        with suppress(OSError, psutil.Error):
            if self._witness.saw(number):
                os.killpg(self._job.pid, number)
                return
            for receiver in _receivers(self._job, number):
                os.kill(receiver, number)

    def close(self) -> None:
        self._witness.close()


class _Witness:
    """An idle process in our group. A signal that reached it too was sent to the whole group, as Ctrl-C is."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._start()

    def _start(self) -> None:
        with suppress(OSError), held_back():  # it inherits the mask, so its signals stay pending
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", "import os; os.read(0, 1)"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    def saw(self, number: int) -> bool:
        if not self._process or not psutil.LINUX:
            return number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)  # what a terminal sends
        if not _is_in_mask(self._process.pid, "ShdPnd", number):
            return False
        self.close()  # a pending signal cannot be taken back, so a fresh process takes over
        self._start()
        return True

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.communicate()


def _receivers(job: psutil.Process, number: int) -> list[int]:
    """Who gets a signal that was sent only to `launch`: the job, unless it is a shell with no trap for the signal.

    Such a shell passes on nothing: it is stopped with its group, and bypassed for programs that handle the signal.
    """
    if not _is_shell(job) or _traps(job, number):
        return [job.pid]
    if number in STOPPING:
        return [-job.pid]
    return list(_programs_that_handle(job, number)) or [job.pid]


def _traps(shell: psutil.Process, number: int) -> bool:
    """Every shell catches SIGINT, with a trap or without."""
    return _is_in_mask(shell.pid, "SigIgn", number) or (
        number != signal.SIGINT and _is_in_mask(shell.pid, "SigCgt", number)
    )


def _programs_that_handle(shell: psutil.Process, number: int) -> Iterator[int]:
    for child in shell.children():
        if _is_in_mask(child.pid, "SigCgt", number) and not helper_role(child):
            yield child.pid
        elif _is_shell(child):
            yield from _programs_that_handle(child, number)


def _is_shell(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return os.path.basename(process.exe()) in _SHELLS
    return False


def _is_in_mask(pid: int, field: str, number: int) -> bool:
    """Is the signal in one of the masks of /proc/PID/status? In `SigIgn: 0000000000000001`, SIGHUP is."""
    bit = 1 << (number - 1)
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines():
            name, _, mask = line.partition(":")
            if name == field:
                return bool(int(mask, 16) & bit)
    return False


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and not is_zombie(process)
    return False
