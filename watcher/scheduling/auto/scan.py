"""Which of the user's processes may be training. It runs over all of them at each check, so it reads little."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from watcher.model.gpu import Driver

# CUDA's and ROCm's. They tell where the driver does not: in a container, it lists the host's PIDs.
_COMPUTE_DEVICES = {"/dev/nvidia-uvm", "/dev/kfd"}
_TRACKER_CUES = (".tfevents", "wandb", "mlflow.db", "trackio", "metrics.csv", "results.csv")
_STREAMS = ("0", "1", "2")
_MOST_DESCRIPTORS = 256
_MOST_DESCRIPTORS_OUTSIDE_PYTHON = 16  # a browser has thousands
_LARGEST_MAPS = 2**21


def candidates(driver: Driver) -> Iterator[list[int]]:
    """First those that hold a GPU, and then those that write a tracker's files, which may be on a disk that hangs."""
    computing, rendering = _listed(driver)
    on_a_gpu, suspects = [], []
    for pid in own_pids():
        with suppress(OSError):
            is_python = runs_python(pid)
            files = _open_files(pid, is_python)
            if pid in computing or (is_python and _uses_a_gpu(files, pid in rendering)):
                on_a_gpu.append(pid)
            elif _names_a_tracker(files) or (is_python and _may_reopen_an_event_file(pid)):
                suspects.append(pid)
    yield on_a_gpu
    yield list(filter(_writes_a_tracker, suspects))


def own_pids() -> Iterator[int]:
    user, itself = os.geteuid(), (os.getpid(), os.getppid())
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            if os.stat(f"/proc/{pid}").st_uid == user and pid not in itself:
                yield pid


def runs_python(pid: int) -> bool:
    """Its name does not tell: a script's is the script's, and a loader's worker renames itself."""
    with suppress(OSError):
        return "python" in os.readlink(f"/proc/{pid}/exe").rpartition("/")[2]
    return False


def _listed(driver: Driver) -> tuple[set[int], set[int]]:
    """The processes that only compute, and those that render."""
    users = [user for card in driver.gpus for part in (card, *card.slices) for user in part.processes or []]
    return {user.pid for user in users if not user.graphics}, {user.pid for user in users if user.graphics}


def _uses_a_gpu(files: list[str], renders: bool) -> bool:
    """For Python, rendering counts too: a simulator's trainer does both."""
    return renders or not _COMPUTE_DEVICES.isdisjoint(files)


def _open_files(pid: int, is_python: bool) -> list[str]:
    """Those that it may write to."""
    most = _MOST_DESCRIPTORS if is_python else _MOST_DESCRIPTORS_OUTSIDE_PYTHON
    files = []
    for number in [number for number in os.listdir(f"/proc/{pid}/fd") if number not in _STREAMS][:most]:
        link = f"/proc/{pid}/fd/{number}"
        with suppress(OSError):
            if (path := os.readlink(link)).startswith("/") and os.lstat(link).st_mode & stat.S_IWUSR:
                files.append(path)
    return files


def _names_a_tracker(files: list[str]) -> bool:
    return any(cue in file for file in files for cue in _TRACKER_CUES)


def _may_reopen_an_event_file(pid: int) -> bool:
    """PyTorch's writer holds its file only while it writes. It does that in a thread, and it needs NumPy."""
    if len(os.listdir(f"/proc/{pid}/task")) == 1:
        return False
    with open(f"/proc/{pid}/maps", "rb") as libraries:
        return b"/numpy/" in libraries.read(_LARGEST_MAPS)


def _writes_a_tracker(pid: int) -> bool:
    from watcher.observe.finding.signs import writes_a_tracker  # a machine with no training does not load it

    return writes_a_tracker(pid)
