"""Runs py-spy, which reads a Python process's stack from its memory."""

import os
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from watcher.model.stacks import StackFrame

PTRACE_SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
OWN_STATUS = Path("/proc/self/status")

_AT_ONCE = 8
_MOST_FRAMES = 200
_CAP_SYS_PTRACE = 1 << 19
_ANYONE_MAY_TRACE, _NOBODY_MAY_TRACE = "0", "3"  # values of Yama's ptrace_scope
_REFUSALS = (b"Permission Denied", b"requires root")  # on Linux, and on macOS


class _Thread(Struct):
    frames: list[StackFrame]
    os_thread_id: int | None = None
    thread_name: str | None = None


class Dump(Struct):
    frames: dict[int, list[StackFrame]] = {}  # by PID
    refused: bool = False


def find() -> str | None:
    """It is installed with watcher, in a folder that cron's PATH lacks."""
    user_scheme = sysconfig.get_preferred_scheme("user")
    own = [os.path.dirname(sys.executable), sysconfig.get_path("scripts"), sysconfig.get_path("scripts", user_scheme)]
    return shutil.which("py-spy", path=os.pathsep.join([*own, *os.get_exec_path()]))


def would_be_refused(program: str) -> bool:
    """Asked beforehand, since the kernel logs each refusal."""
    try:
        scope = PTRACE_SCOPE.read_text().strip()
    except OSError:
        return False
    if scope in (_ANYONE_MAY_TRACE, _NOBODY_MAY_TRACE):
        return scope == _NOBODY_MAY_TRACE
    return not (_may_trace_anything() or _has_capabilities(program))


def _may_trace_anything() -> bool:
    for line in OWN_STATUS.read_text(errors="replace").splitlines():  # CapEff:  000001ffffffffff
        if line.startswith("CapEff:"):
            return bool(int(line.split()[1], 16) & _CAP_SYS_PTRACE)
    return False


def _has_capabilities(program: str) -> bool:
    """As after `setcap cap_sys_ptrace+ep`."""
    with suppress(OSError):
        return bool(os.getxattr(program, "security.capability"))
    return False


def dump(program: str, pids: list[int]) -> Dump:
    """A process that does not run Python has no frames."""
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        answers = dict(zip(pids, pool.map(partial(_run, program), pids), strict=True))
    frames = {pid: _main_frames(pid, answer.stdout) for pid, answer in answers.items()}
    refused = any(words in answer.stderr for answer in answers.values() for words in _REFUSALS)
    return Dump({pid: own for pid, own in frames.items() if own}, refused)


def _run(program: str, pid: int) -> subprocess.CompletedProcess[bytes]:
    """Without --nonblocking it would pause the job."""
    command = [program, "dump", "--nonblocking", "--json", "--pid", str(pid)]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)


def _main_frames(pid: int, printed: bytes) -> list[StackFrame]:
    """A fork keeps its parent's name for the main thread, and a container has its own numbers, so both are tried."""
    try:
        threads = msgspec.json.decode(printed, type=list[_Thread])
    except (msgspec.DecodeError, UnicodeDecodeError):
        return []
    main = [thread for thread in threads if thread.os_thread_id == pid or thread.thread_name == "MainThread"]
    candidates = main or threads
    return candidates[-1].frames[:_MOST_FRAMES] if candidates else []
