"""The other jobs that could have written a run which nothing ties to this one."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import psutil
from msgspec import Struct

from watcher.model.mounts import SHARED, Mounts
from watcher.observe.discover import is_python
from watcher.observe.finding import places
from watcher.observe.finding.facts import JobFacts
from watcher.observe.tree import command_of, helper_role

# Programs in Python that often run in a project's folder, and train nothing.
_ONLOOKERS = (
    *("watcher", "tensorboard", "mlflow", "trackio", "wandb", "nvitop", "gpustat"),
    *("jupyter", "pytest", "pylsp", "jedi", "lsp_server", "language-server"),
)
_WITHOUT_PACKAGES = "-S"  # as `launch` runs a helper of its own
_FRAMEWORKS = (b"libtorch", b"tensorflow", b"jaxlib", b"xgboost", b"lightgbm", b"sklearn")
_MAPS_BYTES = 2**20
_TOGETHER_SECONDS = 60
_MOST_ENTRIES = 2000
_SILENT_START_SECONDS = 600  # a job may print as it starts, and never again


class Rival(Struct):
    started: float = 0
    ended: float = math.inf
    command: str | None = None  # None where only its files are known
    shares_cwd: bool = True
    folders: list[str] = []  # that it was told to write in
    held: set[Path] = set()
    inner_pids: set[int] = set()  # in a container, where many a job is PID 1


def rivals_of(facts: JobFacts) -> list[Rival]:
    if facts.is_remote:
        return list(_by_their_logs(facts))
    return [*_live(facts), *_launched_and_ended(facts)]


def _live(facts: JobFacts) -> Iterator[Rival]:
    """Every Python program here, but for the job's own, this check's, and those that started either."""
    own = facts.pids | _with_ancestors(os.getpid()) | _with_ancestors(facts.live_pid or os.getpid())
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.pid not in own and _may_train(process, facts):
                yield _described(process, facts)


def _with_ancestors(pid: int) -> set[int]:
    with suppress(psutil.Error):
        return {pid, *(parent.pid for parent in psutil.Process(pid).parents())}
    return set()


def _may_train(process: psutil.Process, facts: JobFacts) -> bool:
    """A notebook or a prompt that has long been open counts only once it has loaded a framework."""
    if not is_python(process) or helper_role(process) or _WITHOUT_PACKAGES in process.cmdline()[1:3]:
        return False
    program = next((word for word in process.cmdline()[1:] if not word.startswith("-")), "")
    if os.path.basename(program).startswith(_ONLOOKERS):
        return False
    is_recent = process.create_time() > facts.since - _TOGETHER_SECONDS
    return program.endswith(".py") or is_recent or _has_a_framework(process.pid)


def _has_a_framework(pid: int) -> bool:
    with open(f"/proc/{pid}/maps", "rb") as maps:
        libraries = maps.read(_MAPS_BYTES)
    return any(name in libraries for name in _FRAMEWORKS)


def _described(process: psutil.Process, facts: JobFacts) -> Rival:
    shared = next((folder for folder in facts.cwds + facts.folders if _works_in(process, folder)), None)
    mounts = Mounts({process.cwd(): shared}) if shared and shared != process.cwd() else SHARED
    folders, held = places.named_by(process.pid, mounts), places.held_by([process.pid], mounts)
    inner_pids = places.inner_pids(process.pid)
    return Rival(process.create_time(), math.inf, command_of(process), bool(shared), folders, held, inner_pids)


def _works_in(process: psutil.Process, folder: str) -> bool:
    """A container has another path for the same folder."""
    if process.cwd() == folder:
        return True
    with suppress(OSError):
        return bool(places.inner_pids(process.pid)) and os.path.samefile(f"/proc/{process.pid}/cwd", folder)
    return False


def _launched_and_ended(facts: JobFacts) -> Iterator[Rival]:
    """Each launch leaves a job file as it starts, and beside it a status as it ends."""
    for other in _others_like(facts.exit_file):
        with suppress(OSError):
            started, ended = other.with_suffix(".yaml").stat().st_mtime, other.stat().st_mtime
            if ended > started:
                yield Rival(started, ended)


def _by_their_logs(facts: JobFacts) -> Iterator[Rival]:
    """On a cluster, `slurm-124.out` beside `slurm-123.out`."""
    for other in _others_like(next(iter(facts.logs), None)):
        with suppress(OSError):
            if str(other) not in facts.logs and other.stat().st_mtime > facts.since - _SILENT_START_SECONDS:
                yield Rival()


def _others_like(file: str | None) -> list[Path]:
    if not file:
        return []
    own = Path(file)
    with suppress(OSError), os.scandir(own.parent) as entries:
        names = [entry.name for entry in islice(entries, _MOST_ENTRIES)]
        return [own.with_name(name) for name in names if name != own.name and Path(name).suffix == own.suffix]
    return []
