"""Whether the disks have room."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from watcher.doctor import Finding
from watcher.observe.host import read_volumes
from watcher.observe.hub import hub_home
from watcher.support import isolate, units

_WARNING_BYTES = 10 * 10**9
_CRITICAL_BYTES = 2 * 10**9


def disks() -> Iterator[Finding]:
    cache = os.environ.get("HF_HUB_CACHE") or hub_home(os.environ)
    yield from _examine_disk("here", Path.cwd(), "free some space, or save checkpoints elsewhere")
    cache_fix = "delete old models from it, or point HF_HOME at a larger disk"
    yield from _examine_disk("for the Hugging Face cache", Path(cache), cache_fix)


def _examine_disk(where: str, path: Path, fix: str) -> Iterator[Finding]:
    volumes = isolate.call(partial(read_volumes, [path]))
    if isinstance(volumes, isolate.Failed):
        yield Finding("disk", "unknown", f"{path}: {volumes.why}", "check the mount")
        return
    for volume in volumes:
        summary = f"{units.size(volume.free_bytes)} free {where} ({path})"
        if volume.free_bytes < _CRITICAL_BYTES:
            yield Finding("disk", "critical", summary, fix)
        elif volume.free_bytes < _WARNING_BYTES:
            yield Finding("disk", "warning", summary, fix)
        else:
            yield Finding("disk", "ok", summary)
