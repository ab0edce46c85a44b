"""What the process table says about a process and its family."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

import psutil
from msgspec.structs import replace

from watcher.model.process import Identity, Member
from watcher.support.redact import whole_words

_MOST_MEMBERS = 256
_DEEPEST = 20
_LONGEST_COMMAND = 1000
_MOST_PROCESSES_REMEMBERED = 4096
_STDOUT_AND_STDERR = (1, 2)
_FOREGROUND_GROUP, _START_TICKS, _EXIT_STATUS = 5, 19, 49  # among the fields that `_stat` gives
_SIGNAL_STATUS_BASE = 128
# Each role's cues, which are looked for in `^NAME COMMAND LINE`.
_HELPERS = {
    "loader worker": ("pt_data_worker", "--multiprocessing-fork"),
    "fork server": ("multiprocessing.forkserver",),
    "resource tracker": ("resource_tracker", "semaphore_tracker", "torch_shm_manag"),
    "compile worker": ("compile_worker",),
    "tracker": ("^wandb-", "wandb service"),
    "tee": ("^tee ",),
}


def members_of(processes: dict[int, psutil.Process], depths: dict[int, int] | None = None) -> list[Member]:
    """If `depths` is given, the processes form a tree, and the one at depth 0 is the job."""
    members = []
    for pid, process in list(processes.items())[:_MOST_MEMBERS]:
        with suppress(psutil.Error), process.oneshot():
            if not is_zombie(process):
                members.append(_member(process, depths[pid] if depths else None))
    return members


def _member(process: psutil.Process, depth: int | None) -> Member:
    return Member(
        identity=identify(process),
        role=_role(process, depth),
        command=command_of(process),
        depth=depth or 0,
        stopped=process.status() == psutil.STATUS_STOPPED,
        ram_bytes=process.memory_info().rss,
    )


def _role(process: psutil.Process, depth: int | None) -> str:
    if depth == 0:
        return "job"
    return helper_role(process) or rank_of(process) or "process"


def descend(process: psutil.Process, depth: int = 0) -> Iterator[tuple[psutil.Process, int]]:
    """A process and its descendants, each with its depth."""
    yield process, depth
    if depth >= _DEEPEST:
        return
    for child in _children(process):
        if not _is_own(child):
            yield from descend(child, depth + 1)


def _children(process: psutil.Process) -> list[psutil.Process]:
    """Uses the kernel's list where there is one, since psutil scans the whole machine."""
    tasks = f"/proc/{process.pid}/task"
    children = []
    with suppress(psutil.Error, OSError):
        if not os.path.exists(f"{tasks}/{process.pid}/children"):
            return process.children()
        for task in os.listdir(tasks):
            for pid in read_proc(Path(tasks, task, "children")).split():
                with suppress(psutil.Error):
                    children.append(psutil.Process(int(pid)))
    return children


def writers(logs: list[Path]) -> list[psutil.Process]:
    if not logs:
        return []
    paths, second = {str(log) for log in logs}, int(time.monotonic())
    found = []
    for pid in psutil.pids():
        if not psutil.LINUX or not paths.isdisjoint(_open_paths(pid, second)):
            with suppress(psutil.Error):
                found.append(psutil.Process(pid))
    return [process for process in found if writes(process, logs) and not _is_own(process)]


@lru_cache(maxsize=_MOST_PROCESSES_REMEMBERED)
def _open_paths(pid: int, _second: int) -> set[str]:
    """Kept until that second is over, since many jobs may have ended at once. A new process is always looked at."""
    with suppress(OSError):
        return {path for _, path in _descriptors(pid)}
    return set()


def writes(process: psutil.Process, logs: list[Path]) -> bool:
    with suppress(psutil.Error, OSError):
        return any(_written_files(process, among={str(log) for log in logs}))
    return False


def _written_files(process: psutil.Process, among: set[str]) -> Iterator[str]:
    if not psutil.LINUX:  # there psutil gives no mode, and a reader such as `tail -f` must not count
        yield from among.intersection(file.path for file in process.open_files() if file.fd in _STDOUT_AND_STDERR)
        return
    for link, path in _descriptors(process.pid):
        with suppress(OSError):
            if path in among and os.lstat(link).st_mode & stat.S_IWUSR:  # the link's mode is the descriptor's
                yield path


def _descriptors(pid: int) -> Iterator[tuple[str, str]]:
    """Each one's link in /proc, and its path. psutil looks at every open file, which can hang on an unrelated mount."""
    for descriptor in os.listdir(f"/proc/{pid}/fd"):
        link = f"/proc/{pid}/fd/{descriptor}"
        with suppress(OSError):
            yield link, os.readlink(link).removesuffix(" (deleted)")


def helper_role(process: psutil.Process) -> str | None:
    with suppress(psutil.Error):
        words = f"^{process.name()} {command_of(process)}"
        return next((role for role, cues in _HELPERS.items() if any(cue in words for cue in cues)), None)
    return None


def command_of(process: psutil.Process) -> str:
    with suppress(psutil.AccessDenied):
        return whole_words(" ".join(process.cmdline()), _LONGEST_COMMAND) or process.name()
    return process.name()


def rank_of(process: psutil.Process) -> str | None:
    """`worker` for a fork of its parent, or `rank 3`."""
    with suppress(psutil.AccessDenied, OSError):
        parent = process.parent()
        if parent and parent.cmdline() == process.cmdline() and parent.environ() == process.environ():
            return "worker"
        if rank := process.environ().get("RANK") or process.environ().get("LOCAL_RANK"):
            return f"rank {rank}"
    return None


def _is_own(process: psutil.Process) -> bool:
    return process.pid in (os.getpid(), os.getppid())


def identify(process: psutil.Process) -> Identity:
    if not psutil.LINUX:
        return replace(this_machine(), pid=process.pid, ticks=int(process.create_time()))
    fields = _stat(process.pid)
    ticks = int(fields[_START_TICKS]) - _time_namespace_ticks() if fields else 0
    return replace(this_machine(), pid=process.pid, ticks=ticks)


def latest_start(process: psutil.Process) -> float:
    """The latest time at which it can have started. The kernel gives the boot time only in whole seconds."""
    return process.create_time() + 1


def is_hidden(pid: int) -> bool:
    """Does the kernel know a process that /proc does not show? Signal 0 only asks, and sends nothing."""
    try:
        os.kill(pid, 0)
    except PermissionError:
        return True
    except ProcessLookupError:
        return False
    return False


def still_running(identity: Identity) -> psutil.Process | None:
    with suppress(psutil.Error):
        process = psutil.Process(identity.pid)
        if identify(process).matches(identity) and not is_zombie(process):
            return process
    return None


def is_zombie(process: psutil.Process) -> bool:
    """A process whose main thread has ended shows as one while its other threads run."""
    return process.status() == psutil.STATUS_ZOMBIE and (not psutil.LINUX or process.num_threads() <= 1)


def zombie_status(pid: int) -> int:
    fields = _stat(pid)
    if len(fields) <= _EXIT_STATUS:
        return 0
    return shell_status(os.waitstatus_to_exitcode(int(fields[_EXIT_STATUS])))


def foreground_group(pid: int) -> int | None:
    """The group of processes that has the terminal of this one."""
    fields = _stat(pid)
    return int(fields[_FOREGROUND_GROUP]) if fields else None


def shell_status(code: int) -> int:
    """As a shell gives it: 128 plus the number of a signal."""
    return _SIGNAL_STATUS_BASE - code if code < 0 else code


def _stat(pid: int) -> list[str]:
    """The fields after the name, which may hold any character: `4821 (python) S 4800 4821 …`."""
    return read_proc(Path(f"/proc/{pid}/stat")).rpartition(")")[2].split()


def read_proc(path: Path) -> str:
    """Empty if it cannot be read, as when its process has gone."""
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""


@cache
def this_machine() -> Identity:
    """What the identities of all processes here have in common."""
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return Identity(0, 0, read_proc(Path("/proc/sys/kernel/random/boot_id")).strip(), os.uname().nodename, namespace)


@cache
def _time_namespace_ticks() -> int:
    """The offset that this process's time namespace adds to every start time."""
    for line in read_proc(Path("/proc/self/timens_offsets")).splitlines():  # boottime  28800  0
        clock, seconds, *_ = line.split()
        if clock == "boottime":
            return int(seconds) * os.sysconf("SC_CLK_TCK")
    return 0
