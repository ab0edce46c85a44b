"""The rest of the machine: torch, disks, cron and the channels."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from watcher import cron, delivery, guard, outbox, units
from watcher.chart import Chart, Curve
from watcher.doctor import Finding
from watcher.job import Job
from watcher.memory import Keeper
from watcher.probes.host import read_volumes
from watcher.probes.outputs import hub_home
from watcher.report import Delivery, Report
from watcher.snapshot import Driver

_ASK_TORCH = """
import json, torch
print(json.dumps([str(torch.__version__), torch.version.cuda, torch.cuda.is_available()]))
"""
_DISK_LOW, _DISK_OUT = 10 * 10**9, 2 * 10**9


def torch(driver: Driver) -> Iterator[Finding]:
    """Asks the Python that the user would train with, which is not ours."""
    python = shutil.which("python") or shutil.which("python3")
    activate = "activate the training environment, and run this again"
    if not python:
        yield Finding("torch", "warning", "there is no python on the PATH", activate)
        return
    try:
        # From the root folder, so that no file of the user's can stand in for a module.
        done = subprocess.run(
            [python, "-c", _ASK_TORCH], capture_output=True, errors="replace", timeout=90, cwd="/", check=False
        )
        version, built_for, sees_gpu = json.loads(done.stdout.strip().rpartition("\n")[2])
    except subprocess.TimeoutExpired:
        yield Finding("torch", "critical", "torch did not answer in 90 s", "the driver may hang: try nvidia-smi")
        return
    except ValueError:
        said = done.stderr.strip().rpartition("\n")[2]
        if "No module named 'torch'" in said:
            yield Finding("torch", "warning", f"{python} has no torch", activate)
        else:
            yield Finding("torch", "critical", f"torch cannot be imported: {said}", "install torch again")
        return
    yield _judge_torch(driver, version, built_for, sees_gpu)


def _judge_torch(driver: Driver, version: str, built_for: str | None, sees_gpu: bool) -> Finding:
    build = f"torch {version}, built for " + (f"CUDA {built_for}" if built_for else "the CPU alone")
    if sees_gpu:
        return Finding("torch", "ok", f"{build}, sees the GPU")
    if not built_for:
        return Finding("torch", "critical", build, "install a CUDA build of torch")
    # A newer minor version runs on an older driver; a newer major one does not.
    if driver.cuda and int(built_for.split(".")[0]) > driver.cuda[0]:
        summary = f"{build}, is too new for a driver that supports CUDA {driver.cuda[0]}.{driver.cuda[1]}"
        return Finding("torch", "critical", summary, f"upgrade the driver, or install torch for CUDA {driver.cuda[0]}")
    return Finding("torch", "critical", f"{build}, sees no GPU", "check the driver and CUDA_VISIBLE_DEVICES")


def disks() -> Iterator[Finding]:
    cache = os.environ.get("HF_HUB_CACHE") or hub_home(os.environ)
    for name, path, mend in (
        ("here", Path.cwd(), "free some space, or save checkpoints elsewhere"),
        ("for the Hugging Face cache", Path(cache), "delete old models from it, or point HF_HOME at a larger disk"),
    ):
        volumes = guard.call(partial(read_volumes, [path]))
        if isinstance(volumes, guard.Failed):
            yield Finding("disk", "unknown", f"{path}: {volumes.why}", "check the mount")
            continue
        for volume in volumes:
            summary = f"{units.size(volume.free_bytes)} free {name} ({path})"
            if volume.free_bytes < _DISK_LOW:
                yield Finding("disk", "critical" if volume.free_bytes < _DISK_OUT else "warning", summary, mend)
            else:
                yield Finding("disk", "ok", summary)


def cron_daemon() -> Iterator[Finding]:
    if shutil.which("crontab") and cron.daemon_runs():
        yield Finding("cron", "ok", "a cron daemon is running")
    else:
        mend = "install and start cron; `watcher launch` and `watcher watch` work without it"
        yield Finding("cron", "warning", "no cron daemon is running", mend)


def channels(defaults: Job, config: Path, send: bool) -> Iterator[Finding]:
    if problems := list(defaults.errors) or delivery.unusable_targets(defaults):
        yield from (Finding("channel", "critical", problem, f"mend {config}") for problem in problems)
    elif not defaults.notify:
        yield Finding("channel", "warning", "no channel is set", f"put `notify: tgram://TOKEN/CHAT` into {config}")
    elif not send:
        names = ", ".join(target.label for target in defaults.notify)
        yield Finding("channel", "ok", f"{names} (--send tries a message)")
    else:
        for result in _send_test(defaults):
            if result.sent:
                yield Finding("channel", "ok", f"a test message went to {result.target}")
            else:
                summary = f"not delivered to {result.target}: {result.error}"
                yield Finding("channel", "critical", summary, "check its URL, its token and the network")


def _send_test(defaults: Job) -> list[Delivery]:
    steps = range(0, 100, 5)
    chart = Chart(
        "a test from watcher",
        "step",
        list(map(str, steps)),
        [Curve("loss", [round(0.3 + 2 * 0.95**step, 3) for step in steps])],
    )
    report = Report(job="watcher", status="ok", state="unknown", summary=f"a test message from {os.uname().nodename}")
    keeper = Keeper(replace(defaults, template=None), None)
    for target in defaults.notify:
        keeper.outboxes[target.key] = outbox.Outbox(
            owed=[outbox.Event(time.time(), "status", "ok", report.summary, (), report, chart)]
        )
    return outbox.deliver([keeper], delivery.courier)[0]
