"""Which of the user's processes may be training. It runs over all of them at each check, so it reads little."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from watcher.model.gpu import Driver

_COMPUTE_DEVICES = ("/dev/nvidia-uvm", "/dev/kfd")  # CUDA's and ROCm's; a desktop does without them
_TRACKER_CUES = (".tfevents", "wandb", "mlflow.db", "trackio", "metrics.csv", "results.csv")
_STREAMS = ("0", "1", "2")
_MOST_DESCRIPTORS = 256
_MOST_DESCRIPTORS_OUTSIDE_PYTHON = 16  # a browser has thousands
_THREADS = 17  # among the fields of /proc/PID/stat that follow the name
_STAT_BYTES = 1024


def candidates(driver: Driver) -> list[int]:
    """Those that hold a GPU, or write a tracker's files."""
    users = [user for card in driver.gpus for part in (card, *card.slices) for user in part.processes or []]
    computing = {user.pid for user in users if not user.graphics}
    rendering = {user.pid for user in users if user.graphics}  # a simulator's trainer is listed as both
    found = []
    for pid in own_pids():
        with suppress(OSError):
            if pid in computing or _may_train(pid, pid in rendering):
                found.append(pid)
    return found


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


def _may_train(pid: int, renders: bool) -> bool:
    if not runs_python(pid):
        return _names_a_tracker(_open_files(pid, _MOST_DESCRIPTORS_OUTSIDE_PYTHON)) and _writes_a_tracker(pid)
    files = _open_files(pid, _MOST_DESCRIPTORS)
    if renders or any(device in files for device in _COMPUTE_DEVICES):  # in a container, the driver lists other PIDs
        return True
    return (_names_a_tracker(files) or _may_reopen_an_event_file(pid)) and _writes_a_tracker(pid)


def _open_files(pid: int, most: int) -> list[str]:
    """Those that it may write to."""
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
    """PyTorch's writer holds its file only while it writes, and does that in a thread."""
    descriptor = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
    try:
        fields = os.read(descriptor, _STAT_BYTES).rpartition(b")")[2].split()
    finally:
        os.close(descriptor)
    return len(fields) > _THREADS and int(fields[_THREADS]) > 1


def _writes_a_tracker(pid: int) -> bool:
    from watcher.observe.finding.signs import writes_a_tracker  # a machine with no training does not load it

    return writes_a_tracker(pid)
