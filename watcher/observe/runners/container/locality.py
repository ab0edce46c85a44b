"""What this machine shows of a container that runs on it: its processes and its folders."""

import os
import re
from contextlib import suppress
from pathlib import Path

import psutil

from watcher.model.mounts import Mounts
from watcher.model.process import Process
from watcher.observe.runners.container.inspection import Container
from watcher.observe.runners.process.search import describe_process
from watcher.observe.tree import read_proc

_START_SLACK_SECONDS = 5
_UPPER_FOLDER = r"(?m)^(?:\S+ ){4}/ .*\bupperdir=([^,\s]+)"  # 812 640 0:52 / / rw - overlay overlay rw,upperdir=/x,…


def process_of(container: Container, mounts: Mounts) -> Process | None:
    """None where the engine's PIDs are not ours, as when it runs in a virtual machine, or we run in a container."""
    if not container.state.pid:
        return None
    process = Process(container.state.pid, named=container.id)
    with suppress(psutil.Error, OSError):
        top = psutil.Process(container.state.pid)
        if _is_the_containers(top, container):
            describe_process(top, process)
    process.cwd = mounts.outside(process.cwd or container.config.working_dir or "/")
    return process if process.alive else None


def mounts_of(container: Container) -> Mounts:
    """Its volumes, and the layer that takes whatever else it writes. Mostly only root may read that layer."""
    folders = {mount.destination: mount.source for mount in container.mounts or []}
    folders.setdefault("/", _written_layer(container))
    return Mounts({inner: outer if os.access(outer, os.R_OK) else "" for inner, outer in folders.items()})


def _is_the_containers(process: psutil.Process, container: Container) -> bool:
    if _is_in_its_cgroup(container):
        return True
    return abs(process.create_time() - (container.started or 0)) < _START_SLACK_SECONDS


def _written_layer(container: Container) -> str:
    """Where Docker keeps its images in containerd, it does not name that layer."""
    if container.graph_driver and (named := (container.graph_driver.data or {}).get("UpperDir")):
        return named
    if not _is_in_its_cgroup(container):
        return ""
    found = re.search(_UPPER_FOLDER, read_proc(Path(f"/proc/{container.state.pid}/mountinfo")))
    return found[1] if found else ""


def _is_in_its_cgroup(container: Container) -> bool:
    return container.id in read_proc(Path(f"/proc/{container.state.pid}/cgroup"))
