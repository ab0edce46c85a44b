"""Real processes that hang, read by the real py-spy."""

import re
import subprocess
import sys
import time

import psutil
import pytest
import yaml
from helpers.user import DATA, backdate, steps, until

from watcher.jobfile.finder import load_all
from watcher.judge.suspects import suspect_without_stacks
from watcher.model.gpu import Gpu, GpuProcess
from watcher.model.stacks import Whereabouts
from watcher.observe.stacks import py_spy
from watcher.tick import Options, tick

needs_tracing = pytest.mark.skipif(py_spy.would_be_refused(py_spy.find()), reason="the kernel forbids tracing")
WITHOUT_PY_SPY = """
import runpy
from watcher.observe.stacks import py_spy
py_spy.find = lambda: None
runpy.run_module("watcher", run_name="__main__")
"""
IN_SHARD = r"job\.py:22 in load_shard"


def hang(user, *parts):
    """Returns the job's process, once all of its processes are asleep for good."""
    process = user.start(sys.executable, "-B", DATA / "hangs/job.py", *parts)
    user.append(steps())
    until(lambda: len(list(user.folder.glob("arrived-*"))) == len(parts))
    tree = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    until(lambda: all(each.status() == psutil.STATUS_SLEEPING for each in tree))
    backdate(user.log, 7200)
    user.write("job.yaml", yaml.safe_dump({"pid": process.pid, "log": str(user.log)}))
    return process


def stall_in_process(user):
    [outcome] = tick(load_all([str(user.folder / "job.yaml")], None), Options(notify="never"))
    [alert] = outcome.report.alerts
    assert alert.rule == "stall"
    return alert


@pytest.fixture
def refusing_kernel(user, monkeypatch):
    monkeypatch.setattr(py_spy, "PTRACE_SCOPE", user.write("scope", "1\n"))
    monkeypatch.setattr(py_spy, "OWN_STATUS", user.write("status", "CapEff:\t0000000000000000\n"))


@needs_tracing
@pytest.mark.parametrize(
    ("parts", "place"),
    [
        ("reduce reduce load_shard", f"rank 2 is stuck at {IN_SHARD}; the others wait in all_reduce"),
        ("load_shard reduce", f"rank 0 is stuck at {IN_SHARD}; the other waits in all_reduce"),
        ("save load_shard save", rf"rank 1 is stuck at {IN_SHARD}; the others are at job\.py:27 in save"),
        ("save load_shard", rf"rank 0 is at job\.py:27 in save, inside wait; rank 1 is at {IN_SHARD}"),
        ("reduce reduce", r"all 2 ranks here wait in all_reduce, from job\.py:32 in reduce; look at the other .*"),
        ("reduce load", rf"loader worker \d+ of rank 1 is stuck at {IN_SHARD}; the other waits in all_reduce"),
        ("load", rf"loader worker \d+ is stuck at {IN_SHARD}"),
        ("load_shard", rf"process \d+ is stuck at {IN_SHARD}"),
    ],
)
def test_the_odd_process_is_named(user, parts, place):
    hang(user, *parts.split())
    alert = stall_in_process(user)
    assert re.fullmatch(f"no progress for 2h at step 30 of 1,000: {place}", alert.summary)
    assert ("logs rarely" in alert.advice[0]) == {"reduce", "load"}.isdisjoint(parts.split())


@needs_tracing
def test_py_spy_is_found_without_a_path(user):
    hang(user, "load_shard")
    done = user.run("check", "job.yaml", under=("sh", "-c", 'exec env PATH=/nowhere "$(command -v "$0")" "$@"'))
    assert re.search(IN_SHARD, done.stdout)


def test_a_refusal_gives_a_suspect_and_the_command(user, refusing_kernel):
    job = hang(user, "load")
    stuck = next(path.name.split("-")[1] for path in user.folder.glob("arrived-*"))
    alert = stall_in_process(user)
    assert int(stuck) != job.pid
    assert alert.summary.endswith(f"worker {stuck} seems stuck, while others wait for it")
    assert f"as root, `{py_spy.find()} dump --nonblocking --pid {stuck}`" in alert.advice[0]


def test_an_idle_gpu_among_busy_ones_names_its_rank(user):
    ranks = psutil.Process(hang(user, "reduce", "load_shard").pid).children()
    loads = {"0": 100, "1": 0}
    user.gpus("".join(f"gpu\nutil {loads[rank.environ()['RANK']]} 0\nproc {rank.pid} 900\n" for rank in ranks))
    # The stand-in driver needs a process of its own.
    done = subprocess.run([sys.executable, "-c", WITHOUT_PY_SPY, "check", "job.yaml"], capture_output=True, text=True)
    assert "rank 1 seems stuck: its GPU is idle" in done.stdout
    assert "with py-spy installed" in done.stdout


def test_idle_gpus_all_round_name_nobody():
    ranks = [Whereabouts(pid, f"rank {pid}") for pid in range(2)]
    gpus = [Gpu(pid, utilization=0, processes=[GpuProcess(pid, 900)]) for pid in range(2)]
    assert suspect_without_stacks(ranks, gpus) is None


@pytest.mark.parametrize("fault", [lambda *_: time.sleep(600), lambda *_: 1 / 0])
def test_the_alert_is_sent_whatever_py_spy_does(user, monkeypatch, fault):
    hang(user, "load_shard")
    monkeypatch.setattr(py_spy, "dump", fault)
    assert stall_in_process(user).summary == "no progress for 2h at step 30 of 1,000"
