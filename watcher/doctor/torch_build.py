"""Whether the user's torch can use the GPU."""

import re
import subprocess

import msgspec
from msgspec import Struct

from watcher.doctor import Finding, environment
from watcher.model.gpu import Driver, Gpu
from watcher.support.errors import WatcherError, describe

_ASK_TORCH = """
import json, torch

def ask(question):  # each release and each build lacks some of these
    try:
        return question()
    except AttributeError:
        return None

if getattr(torch.version, "hip", None):  # ROCm answers under CUDA's name
    other, device = "ROCm " + torch.version.hip, torch.cuda
elif getattr(torch.version, "xpu", None):
    other, device = "Intel GPUs", torch.xpu
elif ask(lambda: torch.backends.mps.is_built()):
    other, device = "Apple GPUs", torch.backends.mps
else:
    other, device = None, torch.cuda
print(json.dumps({
    "version": str(torch.__version__),
    "cuda": torch.version.cuda,
    "other_platform": other,
    "sees_gpu": bool(device.is_available()),
    "architectures": ask(lambda: torch.cuda.get_arch_list()) or [],
}))
"""
_ACTIVATE = "activate the training environment, and run this again"
_CUDA_13, _OLDEST_UNDER_CUDA_13 = 13, (7, 5)


class Torch(Struct):
    version: str
    cuda: str | None
    other_platform: str | None
    sees_gpu: bool
    architectures: list[str]

    @property
    def cuda_major(self) -> int:
        major, _, _ = (self.cuda or "0").partition(".")
        return int(major)

    def __str__(self) -> str:
        if self.cuda:
            return f"torch {self.version}, built for CUDA {self.cuda}"
        return f"torch {self.version}, built for {self.other_platform or 'the CPU alone'}"


def find() -> Torch | Finding:
    """The torch of the `python` on the PATH, or why there is none."""
    if not (python := environment.find_python()):
        return Finding("torch", "warning", "there is no python on the PATH", _ACTIVATE)
    try:
        return msgspec.convert(environment.ask(python, _ASK_TORCH), Torch)
    except subprocess.TimeoutExpired:
        summary = f"torch did not answer in {environment.PYTHON_SECONDS} s"
        return Finding("torch", "critical", summary, "the driver may hang: try nvidia-smi")
    except (OSError, msgspec.ValidationError) as error:
        return Finding("torch", "unknown", f"{python} cannot be asked: {describe(error)}", _ACTIVATE)
    except WatcherError as error:
        if "No module named 'torch'" in str(error):
            return Finding("torch", "warning", f"{python} has no torch", _ACTIVATE)
        return Finding("torch", "critical", f"torch cannot be imported: {error}", "install torch again")


def sees_other_gpu(torch: Torch | Finding) -> bool:
    return isinstance(torch, Torch) and bool(torch.other_platform) and torch.sees_gpu


def examine(torch: Torch | Finding, driver: Driver, cards: list[Gpu]) -> Finding:
    """`cards` are those that the job may get."""
    if isinstance(torch, Finding):
        return torch
    if not torch.sees_gpu:
        return _why_no_gpu(torch, driver)
    unfit = [card for card in cards if torch.cuda and card.capability and not _has_kernels(torch, card.capability)]
    if not unfit:
        return Finding("torch", "ok", f"{torch}, sees the GPU")
    summary = f"{torch}, has no kernels for {', '.join(map(_describe_card, unfit))}"
    if len(unfit) < len(cards):
        return Finding("torch", "warning", summary, "pin the job to another card by its UUID, or install another build")
    fix = "install a build for this card: an old card needs an older CUDA, such as 12.6, and a new one a newer"
    return Finding("torch", "critical", summary, fix)


def _describe_card(card: Gpu) -> str:
    return f"GPU {card.index} ({card.name}, capability {'.'.join(map(str, card.capability or ()))})"


def _why_no_gpu(torch: Torch, driver: Driver) -> Finding:
    if torch.other_platform:
        fix = (
            "install a CUDA build of torch" if driver.gpus else "check that GPU's driver, and this user's access to it"
        )
        return Finding("torch", "critical", f"{torch}, sees no GPU", fix)
    if not torch.cuda:
        return Finding("torch", "critical", str(torch), "install a CUDA build of torch")
    if driver.cuda:
        major, minor = driver.cuda
        if torch.cuda_major > major:  # a newer minor version runs on an older driver
            summary = f"{torch}, is too new for a driver that supports CUDA {major}.{minor}"
            return Finding("torch", "critical", summary, f"upgrade the driver, or install torch for CUDA {major}")
    return Finding("torch", "critical", f"{torch}, sees no GPU", "check the driver and CUDA_VISIBLE_DEVICES")


def _has_kernels(torch: Torch, capability: tuple[int, int]) -> bool:
    if not torch.architectures:
        return torch.cuda_major < _CUDA_13 or capability >= _OLDEST_UNDER_CUDA_13
    return any(_runs_on(architecture, capability) for architecture in torch.architectures)


def _runs_on(architecture: str, capability: tuple[int, int]) -> bool:
    # sm_86, sm_90a, sm_100f, compute_120
    if not (match := re.fullmatch(r"(sm|compute)_(\d+)(\d)([a-z]?)", architecture)):
        return True  # not known to fail
    kind, major, minor, suffix = match.groups()
    target = (int(major), int(minor))
    if suffix == "a":  # for that one architecture
        return capability == target
    if kind == "compute" and not suffix:  # PTX, which the driver compiles for any later card
        return capability >= target
    return target <= capability < (int(major) + 1, 0)
