import time

import pytest
from helpers.judging import fired, look
from helpers.user import steps

from watcher.model.gpu import Gpu, GpuProcess
from watcher.model.host import Pool, Ram, Volume
from watcher.model.run import RunState, Sample

GIB = 2**30


def past(**series):
    [(name, values)] = series.items()
    now = time.time()
    return RunState(
        run="1", samples=[Sample(now - 300 * (len(values) - at), 1, **{name: value}) for at, value in enumerate(values)]
    )


@pytest.mark.parametrize(
    ("earlier", "now", "total", "fires"),
    [
        ([1, 2, 3, 4], 5, 10, True),
        ([1, 2, 3, 4], 5, 80, False),
        ([5, 5, 5, 5], 5, 6, False),
        ([1, 2, 2, 4], 5, 10, False),
        ([1, 4, 4.9, 4.99], 5, 10, False),
        ([4], 5, 6, False),
    ],
)
def test_leak(earlier, now, total, fires):
    card = Gpu(0, used_bytes=now * GIB, total_bytes=total * GIB, processes=[GpuProcess(7, now * GIB)])
    report = look(steps(), gpus=[card], past=past(vram=[int(used * GIB) for used in earlier]))
    assert fired(report) == ({"leak": "warning"} if fires else {})


@pytest.mark.parametrize(
    ("volume", "earlier", "words"),
    [
        (Volume("/out", 1 * GIB), [], "only 1.0 GiB is free under /out"),
        (Volume("/out", 99 * GIB, 5, 10**6), [], "only 5 inodes are free under /out"),
        (Volume("/out", 9 * GIB), [23, 9], "9.0 GiB is free under /out, and the last checkpoint took 14.0 GiB"),
        (Volume("/out", 19 * GIB, 10**5, 10**7), [33, 19], None),
    ],
)
def test_disk(volume, earlier, words):
    report = look(steps(), volumes=[volume], past=past(disks=[{"/out": free * GIB} for free in earlier]))
    assert [alert.summary for alert in report.alerts] == ([words] if words else [])


def test_ram():
    ram = Ram([Pool("the host", 10 * GIB, 100 * GIB), Pool("the job's cgroup", 97 * GIB // 10, 10 * GIB)])
    assert [alert.summary for alert in look(steps(), ram=ram).alerts] == [
        "the job's cgroup uses 9.7 GiB of its 10.0 GiB of RAM"
    ]
