"""Finds the line in which a framework says that it could not use a GPU, and goes on with the CPU."""

import re

from watcher.support.redact import shorten

_FALLBACK = (
    r"(?:fall(?:ing|s)?|fell) ?back (?:to|on) (?:the |using )?cpu"  # No GPU/TPU found, falling back to CPU.
    r"|changed from gpu to cpu|setting device to cpu"  # XGBoost: No visible GPU is found, setting device to CPU.
    r"|cuda initialization: "  # PyTorch: UserWarning: CUDA initialization: The NVIDIA driver ... is too old
    r"|gpu available: true\b.{0,12}used: false"  # Lightning: GPU available: True (cuda), used: False
)
_ABOUT_THE_DEVICE = r"gpu|cuda|nvidia|tpu|rocm"
# One operation or one helper falls back, or it only might.
_NOT_THE_TRAINING = (
    r"\b(?:op|ops|operator|operation|kernel|if|will|may fall)\b|fallback_|_fallback|tensorflow|onnx|faiss|bitsandbytes"
    r"|decod|tokeniz|metric|augment|offload|render"
)
_JAX = r"jax|xla_bridge|no gpu/tpu found"  # other jobs import it by the way
_NOT_A_JAX_JOB = r"torch|tensorflow device|accelerator device"
# device: cuda, cuda:0, used: True, NCCL INFO, or TensorFlow's Created device /job:localhost/.../device:GPU:0
_USES_A_GPU = r"device\W{1,12}(?:cuda|mps|gpu:\d)|cuda:\d|used: true|nccl (?:info|version)|cudadevice\(|gpu_mem"
_LONGEST_LINE = 300


def fallback_line(opening: bytes, secrets: list[str]) -> str | None:
    """`opening` is the text before the run's first step. Any sign that a GPU is in use counts for more."""
    text = opening.decode(errors="replace")
    lowered = text.lower()
    said = [line for line in text.splitlines() if _is_a_fallback(line.lower())]
    if re.search(_NOT_A_JAX_JOB, lowered):
        said = [line for line in said if not re.search(_JAX, line.lower())]
    if not said or re.search(_USES_A_GPU, lowered[lowered.rfind(said[-1].lower()) + len(said[-1]) :]):
        return None
    return shorten(said[0].strip(), _LONGEST_LINE, secrets)


def _is_a_fallback(line: str) -> bool:
    found = re.search(_FALLBACK, line)
    if not found or not re.search(_ABOUT_THE_DEVICE, line):
        return False
    return not re.search(_NOT_THE_TRAINING, line[: found.end()])
