"""Whether the user's torch can use the GPU."""

import json
import shutil
import subprocess
from collections.abc import Iterator

from watcher.doctor import Finding
from watcher.model.gpu import Driver

_ASK_TORCH = """
import json, torch
print(json.dumps([str(torch.__version__), torch.version.cuda, torch.cuda.is_available()]))
"""


def examine(driver: Driver) -> Iterator[Finding]:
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
