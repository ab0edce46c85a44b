import os

import pytest
from helpers.user import rules

from watcher.model.host import Pool
from watcher.observe.host import read_ram

V2 = {
    "proc/7/cgroup": "0::/jobs/seven\n",
    "sys/fs/cgroup/jobs/seven/memory.max": "max\n",
    "sys/fs/cgroup/jobs/seven/memory.events": "oom 5\noom_kill 2\n",
    "sys/fs/cgroup/jobs/memory.max": "1000\n",
    "sys/fs/cgroup/jobs/memory.current": "990\n",
    "sys/fs/cgroup/jobs/memory.stat": "anon 590\nactive_file 100\ninactive_file 300\n",
}
V1 = {
    "proc/7/cgroup": "5:cpu,cpuacct:/x\n4:memory:/docker/abc\n0::/\n",
    "sys/fs/cgroup/memory/memory.oom_control": "under_oom 0\noom_kill 2\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000\n",
    "sys/fs/cgroup/memory/memory.usage_in_bytes": "990\n",
    "sys/fs/cgroup/memory/memory.stat": "total_active_file 100\ntotal_inactive_file 300\n",
}


@pytest.mark.parametrize("files", [V2, V1])
def test_a_cgroups_use_leaves_out_its_cache(user, files):
    for name, content in files.items():
        user.write(name, content)
    ram = read_ram(7, None, user.folder)
    assert (ram.pools[1:], ram.oom.kills) == ([Pool("the job's cgroup", 590, 1000)], 2)
    assert read_ram(None, ram.oom, user.folder).oom == ram.oom


def test_the_real_disk_and_ram_are_read(user):
    space = os.statvfs(user.folder)
    user.job(disks=["out/not/yet"], thresholds={"disk_free": f"{2 * space.f_blocks * space.f_frsize}B", "ram": "1MB"})
    assert rules(user.check()) == {"disk": "warning", "ram": "warning"}
