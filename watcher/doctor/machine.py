"""Whether the disks have room."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from watcher.doctor import Finding
from watcher.observe.host import read_volumes
from watcher.observe.hub import hub_home
from watcher.support import isolate, units

_DISK_LOW, _DISK_OUT = 10 * 10**9, 2 * 10**9


def disks() -> Iterator[Finding]:
    cache = os.environ.get("HF_HUB_CACHE") or hub_home(os.environ)
    for name, path, fix in (
        ("here", Path.cwd(), "free some space, or save checkpoints elsewhere"),
        ("for the Hugging Face cache", Path(cache), "delete old models from it, or point HF_HOME at a larger disk"),
    ):
        volumes = isolate.call(partial(read_volumes, [path]))
        if isinstance(volumes, isolate.Failed):
            yield Finding("disk", "unknown", f"{path}: {volumes.why}", "check the mount")
            continue
        for volume in volumes:
            summary = f"{units.size(volume.free_bytes)} free {name} ({path})"
            if volume.free_bytes < _DISK_LOW:
                yield Finding("disk", "critical" if volume.free_bytes < _DISK_OUT else "warning", summary, fix)
            else:
                yield Finding("disk", "ok", summary)
