"""Finds a job's main process and its logs, given any one of its processes."""

import os
from contextlib import suppress
from itertools import islice
from pathlib import Path

import psutil
from msgspec import Struct

from watcher.observe.kernels import is_kernel
from watcher.observe.logs.reading.held import held_files
from watcher.observe.tree import descend, helper_role, is_zombie, rank_of
from watcher.support.errors import WatcherError
from watcher.support.files import open_regular

_WRAPPERS = ("sh", "bash", "dash", "zsh", "setsid", "nohup", "sudo", "time", "timeout", "env", "uv", "conda", "srun")
_LOG_SUFFIXES = (".log", ".out", ".err")
_LOG_OR_DATA_SUFFIXES = (".txt", ".jsonl", ".csv")
_TRACKERS_TABLES = ("metrics.csv", "results.csv")
_LOG_CUES = (b"loss", b"epoch", b"step")
_SNIFFED = 4096  # bytes
_STDIN, _STDOUT, _STDERR = 0, 1, 2
_INIT_PID = 1
_MOST_FILTERS = 4  # as in `python train.py | ts | tee train.log`
_MOST_MEMBERS = 64
_MOST_ANCESTORS = 4


class DiscoveredJob(Struct):
    pid: int
    command: list[str]
    logs: list[str]
    sink: str | None  # where its output goes, if not to a file of its own


class Outputs(Struct):
    logs: list[str]
    inherited: list[str] = []  # files that its output goes to, but that hold only its parent's other work


def find_job(pid: int) -> DiscoveredJob:
    try:
        process = _main_process(psutil.Process(pid))
        sink = _describe_sink(_stream(process.pid, _STDOUT))
        outputs = outputs_of(process)
        if outputs.inherited and not outputs.logs:
            sink = "its parent's log, where it has written nothing yet"
        return DiscoveredJob(process.pid, process.cmdline(), outputs.logs, sink)
    except psutil.NoSuchProcess:
        raise WatcherError(f"there is no process {pid}") from None
    except (psutil.AccessDenied, PermissionError):
        raise WatcherError(
            f"process {pid} is another user's, so its log cannot be found; write `pid` and `log` by hand"
        ) from None


def outputs_of(process: psutil.Process) -> Outputs:
    """Where its output is redirected to, or else a log that it has opened itself."""
    if is_kernel(process):  # its streams lead to the server's log
        return Outputs(_first_open_log(process))
    logs, inherited = [], []
    for stream in dict.fromkeys(_streams(process.pid)):
        if not (log := _file_behind(stream)):
            continue
        if stream in _parents_streams(process) and _holds_only_other_work(log, process):
            inherited.append(log)
        elif log not in logs:
            logs.append(log)
    return Outputs(logs or _first_open_log(process), inherited)


def redirections(process: psutil.Process) -> list[str]:
    """The files that its output goes straight to, by its own names for them."""
    is_a_file = {_stream(process.pid, n): os.path.isfile(f"/proc/{process.pid}/fd/{n}") for n in (_STDOUT, _STDERR)}
    return list(filter(is_a_file.get, is_a_file))


def unwrapped(process: psutil.Process) -> psutil.Process:
    """Goes down through wrappers such as a shell."""
    while child := _wrapped_child(process):
        process = child
    return process


def is_python(process: psutil.Process) -> bool:
    command = process.cmdline()
    return bool(command) and "python" in command[0]


def _main_process(process: psutil.Process) -> psutil.Process:
    """Goes up from a worker or a rank first."""
    if is_zombie(process):
        raise psutil.NoSuchProcess(process.pid)
    while parent := _parent_in_job(process):
        process = parent
    return unwrapped(process)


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
    children = [child for child, depth in descend(process) if depth == 1 and not helper_role(child)]
    if not children or children[0].name() == "sleep":
        return None
    return min(children, key=lambda child: (not is_python(child), child.pid))


def _stream(pid: int, descriptor: int) -> str:
    """What a descriptor is connected to: `/work/train.log`, `/dev/pts/3` or `pipe:[81234]`."""
    with suppress(FileNotFoundError):
        return os.readlink(f"/proc/{pid}/fd/{descriptor}")
    return ""


def _streams(pid: int) -> list[str]:
    return [_stream(pid, _STDOUT), _stream(pid, _STDERR)]


def _parents_streams(process: psutil.Process) -> list[str]:
    with suppress(OSError):
        return _streams(process.ppid())
    return []


def _describe_sink(stream: str) -> str | None:
    if os.path.isfile(stream):
        return None
    if stream.startswith(("/dev/pts", "/dev/tty")):
        return "a terminal"
    if stream.startswith(("pipe:", "socket:")):
        return "a pipe"
    return stream or "nowhere"


def _file_behind(stream: str) -> str | None:
    """The file itself, or the one that a pipe's reader, such as tee, writes."""
    for _ in range(_MOST_FILTERS):
        if not stream.startswith("pipe:") or not (reader := _reader_of(stream)):
            break
        written = [str(held.path) for held in held_files((reader,)) if not held.deleted]
        stream = written[-1] if written else _stream(reader, _STDOUT)
    return stream if os.path.isfile(stream) else None


def _reader_of(pipe: str) -> int | None:
    for pid in psutil.pids():
        with suppress(OSError):
            if _stream(pid, _STDIN) == pipe:
                return pid
    return None


def _holds_only_other_work(log: str, process: psutil.Process) -> bool:
    status = os.stat(log)
    if not status.st_size:
        return False
    return status.st_mtime < process.create_time() or not any(map(_has_written, _family(process)))


def _has_written(process: psutil.Process) -> bool:
    """Anything, anywhere. Where the kernel keeps no count, it may have."""
    with suppress(psutil.Error, OSError, AttributeError):
        return bool(process.io_counters().write_chars)
    return True


def _family(process: psutil.Process) -> list[psutil.Process]:
    return [member for member, _ in islice(descend(process), _MOST_MEMBERS)]


def _first_open_log(process: psutil.Process) -> list[str]:
    """One that the process or a descendant has opened itself. A debug log is the last choice."""
    ancestors = tuple(parent.pid for parent in process.parents()[:_MOST_ANCESTORS])
    inherited = {held.path for held in held_files(ancestors) if _was_handed_down(held.descriptor, process)}
    for member in _family(process):
        own = [held.path for held in held_files((member.pid,)) if not held.deleted and held.path not in inherited]
        if logs := list(filter(_is_a_log, own)):
            return [str(min(logs, key=lambda path: "debug" in path.name))]
    return []


def _was_handed_down(descriptor: Path, process: psutil.Process) -> bool:
    """An ancestor's stream may have been copied to any number. Another of its files keeps its own."""
    number = int(descriptor.name)
    with suppress(OSError):
        return number in (_STDOUT, _STDERR) or _stream(process.pid, number) == os.readlink(descriptor)
    return False


def _is_a_log(path: Path) -> bool:
    """Not a tracker's own, nor the data that the job produces."""
    if path.name in _TRACKERS_TABLES or "wandb" in path.parts[-4:-1]:
        return False
    if path.suffix not in _LOG_OR_DATA_SUFFIXES:
        return path.suffix in _LOG_SUFFIXES
    with suppress(OSError, WatcherError), open_regular(path) as file:
        text = (os.fsencode(path.name) + file.read(_SNIFFED)).lower()
        return "log" in f"{path.parent.name}/{path.name}".lower() or any(cue in text for cue in _LOG_CUES)
    return False
