"""Could a process that is not here be running on another host, or in another container?"""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from watcher.model.process import Identity
from watcher.observe.tree import this_machine
from watcher.support import units

_SHARED_FILE_SYSTEMS = ("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "wekafs", "panfs", "afs")
_SHARED_THROUGH_FUSE = ("fuse.sshfs", "fuse.glusterfs", "fuse.ceph", "fuse.juicefs", "fuse.mfs")
_RECENT_SECONDS = 15 * 60
_CONTAINER_START_SECONDS = 5


def seen_elsewhere(known: Identity, logs: Callable[[], Mapping[Path, float | None]]) -> str | None:
    """Why a job that a check has seen cannot be seen from here. Under the same host name, another boot is a reboot."""
    here = this_machine()
    if known.shares_processes(here):
        return None
    if known.host != here.host:
        return f"the job was seen on {known.host}, and cannot be judged from another machine"
    # Either this container has been restarted, or it is another one of the same name. Then the log goes on.
    if known.boot == here.boot and any(time.time() - (written or 0) < _RECENT_SECONDS for written in logs().values()):
        return "the job was seen in another container, or before this one was restarted, and its log is recent"
    return None


def may_run_elsewhere(pid: int, named_at: float, logs: Mapping[Path, float | None]) -> str | None:
    """For a PID that no check has seen alive: why its absence proves nothing."""
    if _is_from_another_container(pid, named_at):
        return f"PID {pid} has never existed in this container; check the job from where it runs"
    for log, written in logs.items():
        still_for = time.time() - (written or 0)
        if still_for < _RECENT_SECONDS and _is_shared(log):
            return (
                f"PID {pid} is not on this host, but its log is on a shared disk and was written "
                f"{units.duration(still_for)} ago; it may run on another host"
            )
    return None


def _is_from_another_container(pid: int, named_at: float) -> bool:
    """The PID was written down during this boot, before this container began, and its own PIDs are still lower."""
    with suppress(OSError, ValueError, psutil.Error):
        highest = int(Path("/proc/loadavg").read_text().split()[-1])
        container_began = psutil.Process(1).create_time()
        return pid > highest and psutil.boot_time() < named_at < container_began + _CONTAINER_START_SECONDS
    return False


def _is_shared(path: Path) -> bool:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    innermost = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return bool(innermost and innermost.fstype.startswith(_SHARED_FILE_SYSTEMS + _SHARED_THROUGH_FUSE))
