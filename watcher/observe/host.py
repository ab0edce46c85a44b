"""Disk space, and the RAM of the host and of the job's cgroup."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from watcher.model.host import OomCounter, Pool, Ram, Volume

# For cgroup v2 and v1: the limit, the use, the cache in memory.stat, and the file that counts OOM kills.
_V2 = ("memory.max", "memory.current", "", "memory.events")
_V1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_", "memory.oom_control")


def read_volumes(paths: Iterable[str | Path]) -> list[Volume]:
    """One for each volume that holds one of the paths, or will once it is created."""
    volumes: dict[int, Volume] = {}
    for path in map(Path, paths):
        folder = next(parent for parent in (path, *path.parents) if os.path.isdir(parent))
        space = os.statvfs(folder)
        if space.f_blocks and not space.f_flag & os.ST_RDONLY:
            volume = Volume(str(folder), space.f_bavail * space.f_frsize, mount=_mount_point(folder))
            if space.f_files:
                volume.free_inodes, volume.total_inodes = space.f_favail, space.f_files
            volumes.setdefault(folder.stat().st_dev, volume)
    return list(volumes.values())


def _mount_point(folder: Path) -> str:
    real = Path(os.path.realpath(folder))
    return next(str(parent) for parent in (real, *real.parents) if os.path.ismount(parent))


def read_ram(pid: int | None, watched: OomCounter | None, root: Path = Path("/")) -> Ram:
    """Once the job has gone, its OOM counter is read again at the path in `watched`."""
    host = psutil.virtual_memory()
    ram = Ram([Pool("the host", host.total - host.available, host.total)])
    counter = Path(watched.path) if watched else None
    if pid and (cgroup := _cgroup(pid, root)):
        folders, (limit, usage, prefix, events) = cgroup
        counter = next((folder / events for folder in folders if (folder / events).exists()), None)
        for folder in folders:  # a parent's limit binds too
            with suppress(OSError, ValueError):
                total, stat = int((folder / limit).read_text()), _table(folder / "memory.stat")
                cache = sum(stat.get(prefix + name, 0) for name in ("active_file", "inactive_file", "slab_reclaimable"))
                if total < host.total:
                    ram.pools.append(Pool("the job's cgroup", int((folder / usage).read_text()) - cache, total))
    with suppress(OSError, KeyError):
        ram.oom = OomCounter(str(counter), _table(counter)["oom_kill"]) if counter else None
    return ram


def _cgroup(pid: int, root: Path) -> tuple[list[Path], tuple[str, str, str, str]] | None:
    """The process's memory cgroup and its parents."""
    try:
        lines = [line.split(":", 2) for line in (root / f"proc/{pid}/cgroup").read_text().splitlines()]
    except OSError:
        return None
    for controller, files in (("memory", _V1), ("", _V2)):
        for _, controllers, name in lines:
            if controller in controllers.split(","):
                mount, own = root / "sys/fs/cgroup" / controller, Path(name.lstrip("/"))
                return [mount / folder for folder in (own, *own.parents)], files
    return None


def _table(path: Path) -> dict[str, int]:
    return {name: int(value) for name, value in map(str.split, path.read_text().splitlines())}
