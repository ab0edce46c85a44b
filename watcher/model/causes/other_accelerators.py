"""Errors of AMD's GPUs, TPUs, Ascend's NPUs and Apple's GPUs. Running out of memory on them is in `memory`."""

from watcher.model.causes import Cause, Depth, Tip
from watcher.model.causes.common import RESUME, RETRIED, SLOW_PHASES, WAITED

CAUSES = (
    Cause(
        "gpu_error",
        "the AMD GPU hung",
        fragments=("hw exception by gpu node",),
        advice=("look in `dmesg -T` for amdgpu; try another release of ROCm and its driver, and another card", *RESUME),
        examples=("HW Exception by GPU node-4 (Agent handle: 0x1c5e0) reason :GPU Hang",),
        look_alikes=("GPU node-4: gfx942",),
        alone="hint",
    ),
    Cause(
        "gpu_error",
        "an error on the AMD GPU",
        fragments=(
            "memory access fault by gpu node",
            "hsa_status_error",
            "hip error",
            "hiperror",
            "miopenstatus",
            "blas_status_internal_error…hip",
            "hipblas_status_",
            "rocblas error",
        ),
        advice=(
            "check that this ROCm release and this build of the framework support the card; "
            "another release often cures it",
            "run again with AMD_SERIALIZE_KERNEL=3 to find the kernel, and try without compilation or fused kernels",
        ),
        examples=(
            "Memory access fault by GPU node-2 (Agent handle: 0x55d0) on address 0x7f00. Reason: Page not present.",
            "RuntimeError: HIP error: an illegal memory access was encountered",
        ),
        look_alikes=("HIP runtime version: 6.2",),
        unless=RETRIED,
        alone="hint",
        misleads=True,
    ),
    Cause(
        "gpu_error",
        "the TPU could not be opened",
        fragments=(
            "tpu is already in use",
            "tpu initialization failed",
            "unable to initialize backend 'tpu'",
            "libtpu.so is already in use",
        ),
        advice=(
            "only one process can hold a TPU: end the one before, and remove a stale /tmp/libtpu_lockfile",
            "check that libtpu's version matches the framework's",
        ),
        examples=(
            "RuntimeError: Unable to initialize backend 'tpu': ABORTED: "
            "The TPU is already in use by process with pid 77.",
        ),
        look_alikes=("Found 8 TPU cores",),
        unless=("info", "warning"),
        misleads=True,
    ),
    Cause(
        "gpu_error",
        "the TPU failed",
        fragments=(
            "core halted unexpectedly",
            "tpu…halted",
            "slice_failure",
            "job:tpu_worker",
            "tpu…unhealthy",
            "tpu…ici…fail",
            "tpu driver…error",
        ),
        advice=("start it again; if it fails at another step, recreate the TPU", *RESUME),
        examples=(
            "XlaRuntimeError: INTERNAL: Core halted unexpectedly: INTERNAL: Accelerator device halted prematurely",
        ),
        look_alikes=("Running on TPU v4-8",),
    ),
    Cause(
        "distributed",
        "an NPU waited too long for the others",
        fragments=("ei0002", "ei0006", "ee1002", "error code is 507046", "error code is 107020"),
        advice=(
            *WAITED,
            Tip("see whether another rank failed or lagged first", unless=SLOW_PHASES),
            "a slow rank needs a longer timeout: HCCL_CONNECT_TIMEOUT and HCCL_EXEC_TIMEOUT",
        ),
        examples=("EI0002: The wait execution of the Notify register times out.",),
        look_alikes=("HCCL_EXEC_TIMEOUT=1800",),
        depth=Depth.SYMPTOM,
        misleads=True,
    ),
    Cause(
        "distributed",
        "HCCL failed",
        fragments=(
            "hccl error",
            "hccl function error",
            "hcclcomminit",
            "hccl…failed",
            "function error: hccl",
            "ej0001",
        ),
        advice=(
            "end what is left of an earlier run, which may still hold the NPUs",
            "find the rank that failed first in the plog under ~/ascend/log, and check the network with hccn_tool",
        ),
        examples=("RuntimeError: HCCL error in: ProcessGroupHCCL.cpp:64",),
        look_alikes=("backend: hccl",),
        depth=Depth.SYMPTOM,
        misleads=True,
    ),
    Cause(
        "gpu_error",
        "an error on the Ascend NPU",
        fragments=(
            "npu function error",
            "acl stream synchronize failed",
            "aicore exception",
            "aicore error",
            "vector core exception",
            "call acl…failed",
            "npu error, error code",
            "acl error",
            "ascend error message",
            "ascend kernel",
            "aicpu…failed",
            "aclnn…failed",
            "the inner error is reported as above",
        ),
        advice=(
            "run again with ASCEND_LAUNCH_BLOCKING=1 to find the operator, and read the plog under ~/ascend/log",
            "match the versions of CANN, the driver and the framework",
        ),
        examples=("RuntimeError: ACL stream synchronize failed, error code:507018",),
        look_alikes=("torch_npu 2.1.0 loaded",),
        misleads=True,
    ),
    Cause(
        "gpu_error",
        "an operation is missing on Apple's GPU",
        fragments=("implemented for the mps device", "mps framework doesn't support", "is not supported on mps"),
        advice=("set PYTORCH_ENABLE_MPS_FALLBACK=1, keep tensors in float32, or update torch",),
        examples=("NotImplementedError: The operator 'aten::roll' is not currently implemented for the MPS device.",),
        look_alikes=("Using the MPS device",),
        misleads=True,
    ),
    Cause(
        "gpu_error",
        "an error on Apple's GPU",
        fragments=("command buffer execution failed", "command buffer exited with error"),
        advice=(
            "give the GPU less at a time: a smaller batch, or shorter sequences",
            "close other programs that use it, and let the display sleep",
        ),
        examples=(
            "[METAL] Command buffer execution failed: Caused GPU Timeout Error "
            "(00000002:kIOGPUCommandBufferCallbackErrorTimeout)",
        ),
        look_alikes=("command buffer committed",),
        alone="hint",
    ),
    Cause(
        "gpu_error",
        "a kernel of Apple's GPU hit an assertion",
        fragments=("mps…failed assertion `", "metal…failed assertion `"),
        advice=("update torch and macOS; if it stays, run that step on the CPU",),
        examples=("MPSNDArray.mm:782: failed assertion `[MPSNDArray] Error: buffer is not large enough",),
        look_alikes=("MPS available: True",),
        alone="fatal",
    ),
)
