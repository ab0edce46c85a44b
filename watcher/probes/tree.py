"""What the process table says about a process and its family."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from watcher.snapshot import Identity, Member

_MOST_MEMBERS = 256
_HELPERS = {
    "loader worker": ("pt_data_worker", "--multiprocessing-fork"),
    "fork server": ("multiprocessing.forkserver",),
    "resource tracker": ("resource_tracker", "semaphore_tracker", "torch_shm_manag"),
    "compile worker": ("compile_worker",),
    "tracker": ("^wandb-", "wandb service"),
    "tee": ("^tee ",),
}


def members_of(processes: dict[int, psutil.Process], depths: dict[int, int] | None = None) -> list[Member]:
    members = []
    for pid, process in list(processes.items())[:_MOST_MEMBERS]:
        with suppress(psutil.Error), process.oneshot():
            if not is_zombie(process):
                members.append(
                    Member(
                        identity=identify(process),
                        role="job"
                        if depths and not depths[pid]
                        else helper_role(process) or rank_of(process) or "process",
                        command=command_of(process),
                        depth=(depths or {}).get(pid, 0),
                        stopped=process.status() == psutil.STATUS_STOPPED,
                        ram_bytes=process.memory_info().rss,
                    )
                )
    return members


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
    for child in children if depth < 20 else ():
        if not _is_own(child):
            yield from descend(child, depth + 1)


def writers(logs: list[Path]) -> list[psutil.Process]:
    return [p for p in psutil.process_iter() if writes(p, logs) and not _is_own(p)] if logs else []


def writes(process: psutil.Process, logs: list[Path]) -> bool:
    names = {str(log) for log in logs}
    with suppress(psutil.Error, OSError):
        # psutil looks at every open file, which is slow, and can hang on a mount of no concern here.
        if psutil.LINUX and names.isdisjoint(_targets(process.pid)):
            return False
        return any(file.path in names and getattr(file, "mode", "w") != "r" for file in process.open_files())
    return False


def _targets(pid: int) -> Iterator[str]:
    for descriptor in os.listdir(f"/proc/{pid}/fd"):
        with suppress(OSError):
            yield os.readlink(f"/proc/{pid}/fd/{descriptor}")


def helper_role(process: psutil.Process) -> str | None:
    with suppress(psutil.Error):
        words = f"^{process.name()} {command_of(process)}"
        return next((role for role, cues in _HELPERS.items() if any(cue in words for cue in cues)), None)
    return None


def command_of(process: psutil.Process) -> str:
    with suppress(psutil.AccessDenied):
        return " ".join(process.cmdline())[:500] or process.name()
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
    fields = _stat(process.pid)
    return Identity(
        process.pid, int(fields[19]) if fields else 0 if psutil.LINUX else int(process.create_time()), *this_boot()
    )


def still_running(identity: Identity) -> psutil.Process | None:
    with suppress(psutil.Error):
        process = psutil.Process(identity.pid)
        if identify(process) == identity and not is_zombie(process):
            return process
    return None


def is_zombie(process: psutil.Process) -> bool:
    """A process whose main thread has ended shows as one while its other threads run."""
    return process.status() == psutil.STATUS_ZOMBIE and (not psutil.LINUX or process.num_threads() < 2)


def zombie_status(pid: int) -> int:
    fields = _stat(pid)
    return shell_status(os.waitstatus_to_exitcode(int(fields[49]))) if len(fields) > 49 else 0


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
def this_boot() -> tuple[str, str]:
    return _read(Path("/proc/sys/kernel/random/boot_id")).strip(), os.uname().nodename
