"""From any of a job's processes to the job and its logs."""

import os
import re
from contextlib import suppress

import psutil
from msgspec import Struct

from watcher.observe.tree import descend, helper_role, is_zombie, rank_of
from watcher.support.errors import WatcherError

_WRAPPERS = ("sh", "bash", "dash", "zsh", "setsid", "nohup", "sudo", "time", "timeout", "env", "uv", "conda", "srun")
_LOG_LIKE = re.compile(r"\.(?:log|out|err|txt|jsonl|csv)$")


class Found(Struct):
    pid: int
    words: list[str]
    logs: list[str]
    sink: str | None  # where its output goes, if not to a file


def find_job(pid: int) -> Found:
    try:
        process = _main_process(psutil.Process(pid))
        outputs = [_output(process.pid, descriptor) for descriptor in (1, 2)]
        logs = [path for path in outputs if os.path.isfile(path)]
        logs += [path for pipe in outputs if pipe.startswith("pipe:") for path in _behind_pipe(pipe)]
        logs = logs or [path for member, _ in descend(process) for path in _own_logs(member)][:1]
        return Found(process.pid, process.cmdline(), list(dict.fromkeys(logs)), _sink(outputs[0]))
    except psutil.NoSuchProcess:
        raise WatcherError(f"there is no process {pid}") from None
    except (psutil.AccessDenied, PermissionError):
        raise WatcherError(
            f"process {pid} is another user's, so its log cannot be found; write `pid` and `log` by hand"
        ) from None


def _main_process(process: psutil.Process) -> psutil.Process:
    """Up from a worker or a rank, and down through wrappers."""
    if is_zombie(process):
        raise psutil.NoSuchProcess(process.pid)
    while (parent := process.parent()) and parent.name() not in _WRAPPERS and parent.pid > 1:
        if not (helper_role(process) or _is_own_rank(process, parent)):
            break
        process = parent
    while process.name() in _WRAPPERS or process.name().endswith(".sh"):
        children = [child for child in process.children() if not helper_role(child) and child.pid != os.getppid()]
        if not children or children[0].name() == "sleep":
            break
        process = min(children, key=lambda child: ("python" not in " ".join(child.cmdline()[:1]), child.pid))
    return process


def _is_own_rank(process: psutil.Process, parent: psutil.Process) -> bool:
    """A scheduler's agent sets RANK too, and is not the job."""
    role = rank_of(process)
    return role == "worker" or (role is not None and "python" in parent.exe())


def _output(pid: int, descriptor: int) -> str:
    with suppress(FileNotFoundError):
        return os.readlink(f"/proc/{pid}/fd/{descriptor}")
    return ""


def _sink(output: str) -> str | None:
    if os.path.isfile(output):
        return None
    if output.startswith(("/dev/pts", "/dev/tty")):
        return "a terminal"
    return "a pipe" if output.startswith(("pipe:", "socket:")) else output or "nowhere"


def _behind_pipe(pipe: str) -> list[str]:
    """The file that tee, at the pipe's other end, writes."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if _output(process.pid, 0) == pipe:
                return _written(process)[-1:]
    return []


def _written(process: psutil.Process) -> list[str]:
    return [file.path for file in process.open_files() if getattr(file, "mode", "w") != "r"]


def _own_logs(process: psutil.Process) -> list[str]:
    with suppress(psutil.Error):
        return sorted((path for path in _written(process) if _LOG_LIKE.search(path)), key=lambda path: "debug" in path)
    return []
