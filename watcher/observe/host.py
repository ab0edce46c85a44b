"""Disk space, and the RAM of the host and of the job's cgroup."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil
from msgspec import Struct

from watcher.model.host import OomCounter, Pool, Ram, Volume

_CACHE_STATS = ("active_file", "inactive_file", "slab_reclaimable")  # the kernel frees these before it kills


class _CgroupLayout(Struct, frozen=True):
    """The names that one version of cgroups uses."""

    controller: str
    limit_file: str
    usage_file: str
    oom_file: str
    stat_prefix: str  # of the keys in memory.stat that include child cgroups


_V1 = _CgroupLayout("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "memory.oom_control", "total_")
_V2 = _CgroupLayout("", "memory.max", "memory.current", "memory.events", "")


class _Cgroup(Struct, frozen=True):
    folders: list[Path]  # its own, and then those of its parents, whose limits apply too
    layout: _CgroupLayout


def read_volumes(paths: Iterable[str | Path]) -> list[Volume]:
    """Each writable volume that holds one of the paths, or will hold it once it is created."""
    by_device: dict[int, Volume] = {}
    for path in map(Path, paths):
        folder = next(parent for parent in (path, *path.parents) if os.path.isdir(parent))
        if volume := _read_volume(folder):
            by_device.setdefault(folder.stat().st_dev, volume)
    return list(by_device.values())


def _read_volume(folder: Path) -> Volume | None:
    space = os.statvfs(folder)
    if not space.f_blocks or space.f_flag & os.ST_RDONLY:
        return None
    volume = Volume(str(folder), space.f_bavail * space.f_frsize, mount=_mount_point(folder))
    if space.f_files:
        volume.free_inodes, volume.total_inodes = space.f_favail, space.f_files
    return volume


def _mount_point(folder: Path) -> str:
    real = Path(os.path.realpath(folder))
    return next(str(parent) for parent in (real, *real.parents) if os.path.ismount(parent))


def read_ram(pid: int | None, watched: OomCounter | None, root: Path = Path("/")) -> Ram:
    """Once the job has ended, its OOM counter is read again at the path in `watched`."""
    host = psutil.virtual_memory()
    ram = Ram([Pool("the host", host.total - host.available, host.total)])
    if pid and (cgroup := _find_cgroup(pid, root)):
        ram.pools += _cgroup_pools(cgroup, host.total)
        ram.oom = _nearest_oom_counter(cgroup)
    elif watched:
        ram.oom = _read_oom_counter(Path(watched.path))
    return ram


def _find_cgroup(pid: int, root: Path) -> _Cgroup | None:
    """A line of /proc/PID/cgroup reads `4:memory:/docker/1f2e` in version 1, and `0::/user.slice` in version 2."""
    try:
        lines = (root / f"proc/{pid}/cgroup").read_text().splitlines()
    except OSError:
        return None
    for layout in (_V1, _V2):
        for line in lines:
            _, controllers, name = line.split(":", 2)
            if layout.controller in controllers.split(","):
                mount, own = root / "sys/fs/cgroup" / layout.controller, Path(name.lstrip("/"))
                return _Cgroup([mount / folder for folder in (own, *own.parents)], layout)
    return None


def _cgroup_pools(cgroup: _Cgroup, host_bytes: int) -> list[Pool]:
    """One for each limit that is below the host's RAM."""
    pools = []
    for folder in cgroup.folders:
        with suppress(OSError, ValueError):  # version 2 writes `max` for no limit
            limit = int((folder / cgroup.layout.limit_file).read_text())
            if limit < host_bytes:
                pools.append(Pool("the job's cgroup", _used_without_cache(folder, cgroup.layout), limit))
    return pools


def _used_without_cache(folder: Path, layout: _CgroupLayout) -> int:
    stats = _read_counters(folder / "memory.stat")
    cache = sum(stats.get(layout.stat_prefix + name, 0) for name in _CACHE_STATS)
    return int((folder / layout.usage_file).read_text()) - cache


def _nearest_oom_counter(cgroup: _Cgroup) -> OomCounter | None:
    for folder in cgroup.folders:
        if (file := folder / cgroup.layout.oom_file).exists():
            return _read_oom_counter(file)
    return None


def _read_oom_counter(file: Path) -> OomCounter | None:
    with suppress(OSError, KeyError):
        return OomCounter(str(file), _read_counters(file)["oom_kill"])
    return None


def _read_counters(file: Path) -> dict[str, int]:
    """Each line reads like `oom_kill 2`."""
    return {name: int(value) for name, value in map(str.split, file.read_text().splitlines())}
