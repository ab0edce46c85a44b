"""Finds a job's main process and its logs, given any one of its processes."""

import os
import re
from contextlib import suppress

import psutil
from msgspec import Struct

from watcher.observe.tree import descend, helper_role, is_zombie, rank_of
from watcher.support.errors import WatcherError

_WRAPPERS = ("sh", "bash", "dash", "zsh", "setsid", "nohup", "sudo", "time", "timeout", "env", "uv", "conda", "srun")
_LOG_LIKE = re.compile(r"\.(?:log|out|err|txt|jsonl|csv)$")
_STDIN, _STDOUT, _STDERR = 0, 1, 2
_INIT_PID = 1


class DiscoveredJob(Struct):
    pid: int
    command: list[str]
    logs: list[str]
    sink: str | None  # where its output goes, if not to a file


def find_job(pid: int) -> DiscoveredJob:
    try:
        process = _main_process(psutil.Process(pid))
        stdout, stderr = _stream(process.pid, _STDOUT), _stream(process.pid, _STDERR)
        logs = _redirected_logs([stdout, stderr]) or _first_open_log(process)
        return DiscoveredJob(process.pid, process.cmdline(), logs, _describe_sink(stdout))
    except psutil.NoSuchProcess:
        raise WatcherError(f"there is no process {pid}") from None
    except (psutil.AccessDenied, PermissionError):
        raise WatcherError(
            f"process {pid} is another user's, so its log cannot be found; write `pid` and `log` by hand"
        ) from None


def _main_process(process: psutil.Process) -> psutil.Process:
    """Goes up from a worker or a rank, and then down through wrappers such as a shell."""
    if is_zombie(process):
        raise psutil.NoSuchProcess(process.pid)
    while parent := _parent_in_job(process):
        process = parent
    while child := _wrapped_child(process):
        process = child
    return process


def _parent_in_job(process: psutil.Process) -> psutil.Process | None:
    parent = process.parent()
    if not parent or parent.name() in _WRAPPERS or parent.pid <= _INIT_PID:
        return None
    if helper_role(process) or _is_rank_of(process, parent):
        return parent
    return None


def _is_rank_of(process: psutil.Process, parent: psutil.Process) -> bool:
    """A scheduler's agent sets RANK too, so the parent of a rank must be Python."""
    role = rank_of(process)
    return role == "worker" or (role is not None and "python" in parent.exe())


def _wrapped_child(process: psutil.Process) -> psutil.Process | None:
    """If the process is a wrapper, the program that it runs. Python is preferred, and then the lowest PID."""
    if process.name() not in _WRAPPERS and not process.name().endswith(".sh"):
        return None
    children = [child for child in process.children() if not helper_role(child) and child.pid != os.getppid()]
    if not children or children[0].name() == "sleep":
        return None
    return min(children, key=lambda child: (not _is_python(child), child.pid))


def _is_python(process: psutil.Process) -> bool:
    command = process.cmdline()
    return bool(command) and "python" in command[0]


def _stream(pid: int, descriptor: int) -> str:
    """What a descriptor is connected to: `/work/train.log`, `/dev/pts/3` or `pipe:[81234]`."""
    with suppress(FileNotFoundError):
        return os.readlink(f"/proc/{pid}/fd/{descriptor}")
    return ""


def _describe_sink(stream: str) -> str | None:
    if os.path.isfile(stream):
        return None
    if stream.startswith(("/dev/pts", "/dev/tty")):
        return "a terminal"
    if stream.startswith(("pipe:", "socket:")):
        return "a pipe"
    return stream or "nowhere"


def _redirected_logs(streams: list[str]) -> list[str]:
    logs = [stream for stream in streams if os.path.isfile(stream)]
    for stream in streams:
        if stream.startswith("pipe:") and (log := _log_behind_pipe(stream)):
            logs.append(log)
    return list(dict.fromkeys(logs))


def _log_behind_pipe(pipe: str) -> str | None:
    """The file that the pipe's reader, such as tee, writes."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if _stream(process.pid, _STDIN) == pipe:
                files = _open_for_writing(process)
                return files[-1] if files else None
    return None


def _first_open_log(process: psutil.Process) -> list[str]:
    """A log that the process or a descendant has opened itself. A debug log is the last choice."""
    for member, _ in descend(process):
        with suppress(psutil.Error):
            if logs := [path for path in _open_for_writing(member) if _LOG_LIKE.search(path)]:
                return [min(logs, key=lambda path: "debug" in path)]
    return []


def _open_for_writing(process: psutil.Process) -> list[str]:
    return [file.path for file in process.open_files() if getattr(file, "mode", "w") != "r"]
