"""What the process table says about a process and its family."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
from msgspec.structs import replace

from watcher.model.process import Identity, Member
from watcher.support.redact import whole_words

_MOST_MEMBERS = 256
_DEEPEST = 20
_LONGEST_COMMAND = 1000
_STDOUT_AND_STDERR = (1, 2)
_START_TICKS, _EXIT_STATUS = 19, 49  # among the fields that `_stat` gives
_HELPERS = {
    "loader worker": ("pt_data_worker", "--multiprocessing-fork"),
    "fork server": ("multiprocessing.forkserver",),
    "resource tracker": ("resource_tracker", "semaphore_tracker", "torch_shm_manag"),
    "compile worker": ("compile_worker",),
    "tracker": ("^wandb-", "wandb service"),
    "tee": ("^tee ",),
}


def members_of(processes: dict[int, psutil.Process], depths: dict[int, int] | None = None) -> list[Member]:
    """With `depths` they are a tree, whose top is the job."""
    members = []
    for pid, process in list(processes.items())[:_MOST_MEMBERS]:
        with suppress(psutil.Error), process.oneshot():
            if not is_zombie(process):
                members.append(_member(process, depths[pid] if depths else None))
    return members


def _member(process: psutil.Process, depth: int | None) -> Member:
    return Member(
        identity=identify(process),
        role="job" if depth == 0 else helper_role(process) or rank_of(process) or "process",
        command=command_of(process),
        depth=depth or 0,
        stopped=process.status() == psutil.STATUS_STOPPED,
        ram_bytes=process.memory_info().rss,
    )


def descend(process: psutil.Process, depth: int = 0) -> Iterator[tuple[psutil.Process, int]]:
    """A process and its descendants, each with its depth."""
    yield process, depth
    children: list[psutil.Process] = []
    with suppress(psutil.Error, OSError):
        tasks = f"/proc/{process.pid}/task"
        if os.path.exists(f"{tasks}/{process.pid}/children"):  # psutil's children() scans the whole machine
            for pid in (pid for task in os.listdir(tasks) for pid in _read(Path(tasks, task, "children")).split()):
                with suppress(psutil.Error):
                    children.append(psutil.Process(int(pid)))
        else:
            children = process.children()
    for child in children if depth < _DEEPEST else ():
        if not _is_own(child):
            yield from descend(child, depth + 1)


def writers(logs: list[Path]) -> list[psutil.Process]:
    return [p for p in psutil.process_iter() if writes(p, logs) and not _is_own(p)] if logs else []


def writes(process: psutil.Process, logs: list[Path]) -> bool:
    with suppress(psutil.Error, OSError):
        return not {str(log) for log in logs}.isdisjoint(_written_files(process))
    return False


def _written_files(process: psutil.Process) -> Iterator[str]:
    if not psutil.LINUX:  # there psutil gives no mode, and a reader such as `tail -f` must not count
        yield from (file.path for file in process.open_files() if file.fd in _STDOUT_AND_STDERR)
        return
    # psutil looks at every open file, which is slow, and can hang on a mount of no concern here.
    for descriptor in os.listdir(f"/proc/{process.pid}/fd"):
        link = f"/proc/{process.pid}/fd/{descriptor}"
        with suppress(OSError):
            if os.lstat(link).st_mode & stat.S_IWUSR:  # the link's mode is the descriptor's
                yield os.readlink(link).removesuffix(" (deleted)")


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
    """A time by which it had surely begun: the kernel gives the time of its boot in whole seconds."""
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
    return process.status() == psutil.STATUS_ZOMBIE and (not psutil.LINUX or process.num_threads() < 2)


def zombie_status(pid: int) -> int:
    fields = _stat(pid)
    return shell_status(os.waitstatus_to_exitcode(int(fields[_EXIT_STATUS]))) if len(fields) > _EXIT_STATUS else 0


def shell_status(code: int) -> int:
    """As a shell gives it: 128 plus the number of a signal."""
    return 128 - code if code < 0 else code


def _stat(pid: int) -> list[str]:
    """From the third field on: the second, the name, may hold anything."""
    return _read(Path(f"/proc/{pid}/stat")).rpartition(")")[2].split()


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""


@cache
def this_machine() -> Identity:
    """What the identities of all processes here have in common."""
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return Identity(0, 0, _read(Path("/proc/sys/kernel/random/boot_id")).strip(), os.uname().nodename, namespace)


@cache
def _time_namespace_ticks() -> int:
    """By how much this process sees every start shifted."""
    for line in _read(Path("/proc/self/timens_offsets")).splitlines():  # boottime  28800  0
        clock, seconds, *_ = line.split()
        if clock == "boottime":
            return int(seconds) * os.sysconf("SC_CLK_TCK")
    return 0
