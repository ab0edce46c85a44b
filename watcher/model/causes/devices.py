"""Errors of a GPU or another accelerator, the most exact first."""

from watcher.model.causes import Cause, Tip
from watcher.model.causes.common import RESUME

_NEW_NODE = ("reset the device or exclude the node", *RESUME)

CAUSES = (
    Cause(
        "gpu_error",
        "a CUDA kernel hit an assertion",
        fragments=("device-side assert triggered", "srcindex < srcselectdimsize", "t >= 0 && t < n_classes"),
        advice=(
            Tip(
                "the model put out NaN while it sampled: use bf16 or fp32 in place of fp16",
                when="sampled_nan",
                unless="bf16",
            ),
            Tip(
                "the weights may have turned NaN: lower the learning rate, and check the sampling settings",
                when="sampled_nan",
            ),
            Tip(
                "check token ids, positions and labels against the sizes of the embeddings and the head",
                unless=("sampled_nan", "images"),
            ),
            Tip("check that each label is below the number of classes", when="images", unless="sampled_nan"),
            "CUDA_LAUNCH_BLOCKING=1 shows the real line",
        ),
        examples=("RuntimeError: CUDA error: device-side assert triggered",),
        look_alikes=("Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.",),
        alone="hint",
        misleads=True,
    ),
    Cause(
        "gpu_error",
        "the GPU has a hardware fault",
        fragments=(
            "uncorrectable ecc error",
            "fallen off the bus",
            "invalid access of peer gpu memory",
            "uncorrectable nvlink",
            "hbm multi-bit ecc",
            "hbm multi bit ecc",
        ),
        advice=_NEW_NODE,
        examples=("RuntimeError: CUDA error: uncorrectable ECC error encountered",),
        look_alikes=("| Volatile Uncorr. ECC |",),
        alone="hint",
        misleads=True,
    ),
    Cause(
        "gpu_error",
        "this build has no code for this GPU",
        fragments=(
            "no kernel image is available",
            "invalid device function",
            "hiperrornobinaryforgpu",
            "tensilelibrary…for gpu arch",
            "unsupported gpu architecture",
            "ptx was compiled with an unsupported",
        ),
        advice=(
            Tip(
                "install a ROCm build that supports this card, or set HSA_OVERRIDE_GFX_VERSION to a close one",
                when="rocm",
            ),
            Tip(
                "install builds of torch and its extensions that support this GPU's architecture; "
                "`watcher doctor` compares them",
                unless="rocm",
            ),
        ),
        examples=(
            "RuntimeError: CUDA error: no kernel image is available for execution on the device",
            "RuntimeError: HIP error: invalid device function",
        ),
        look_alikes=("Loading kernel image",),
        misleads=True,
    ),
    Cause(
        "gpu_error",
        "it asked for a GPU that is not there",
        fragments=("invalid device ordinal", "invalid cuda 'device", "invalid device id"),
        advice=("start no more ranks than there are visible GPUs, and number those from 0 (see CUDA_VISIBLE_DEVICES)",),
        examples=("RuntimeError: CUDA error: invalid device ordinal",),
        look_alikes=("device ordinal 0",),
        misleads=True,
    ),
    Cause(
        "gpu_error",
        "the GPU is too old for a setting",
        fragments=(
            "only supports ampere gpus or newer",
            "doesn't support bf16",
            "does not support bfloat16",
            "bfloat16 is only supported on gpus",
            "bf16 mixed precision requires",
            "tf32 requires ampere",
            "bf16 precision was requested but not",
            "'.bf16' requires .target",
            "bf16 is not supported",
            "requires sm80",
        ),
        advice=("on a GPU older than Ampere, use fp16 or fp32 in place of bf16, and sdpa in place of FlashAttention",),
        examples=("RuntimeError: FlashAttention only supports Ampere GPUs or newer.",),
        look_alikes=("Using bf16 on Ampere",),
    ),
    Cause(
        "gpu_error",
        "a Triton kernel is too large for this GPU",
        fragments=("out of resource: shared memory",),
        advice=(
            "it is the chip's own memory, so a smaller batch does not help: use another attention or loss "
            "kernel, or turn compilation off",
        ),
        examples=("OutOfResources: out of resource: shared memory, Required: 131072, Hardware limit: 101376.",),
        look_alikes=("shared memory: 101376",),
    ),
    Cause(
        "gpu_error",
        "no usable GPU",
        fragments=(
            "found no nvidia driver",
            "driver on your system is too old",
            "no cuda gpus are available",
            "not compiled with cuda",
            "no cuda-capable device",
            "driver version is insufficient",
            "busy or unavailable",
            "cuda driver initialization failed",
            "torch.cuda.is_available() is false",
            "no supported gpu backend",
            "cudagetdevicecount",
            "no hip gpus are available",
            "no rocm-capable device",
            "cannot find any torch accelerator",
            "no nvidia gpu found",
            "only supported with gpus, no gpus found",
        ),
        advice=(
            Tip("check that the job may open /dev/kfd and /dev/dri, and HIP_VISIBLE_DEVICES", when="rocm"),
            Tip(
                "run `watcher doctor`; check CUDA_VISIBLE_DEVICES, and torch's CUDA build against the driver",
                unless=("rocm", "metal"),
            ),
            Tip('a Mac has no CUDA: use the device "mps"', when="metal"),
        ),
        examples=("RuntimeError: No CUDA GPUs are available",),
        look_alikes=("UserWarning: Can't initialize NVML",),
    ),
    Cause(
        "gpu_error",
        "a kernel of bitsandbytes failed",
        fragments=("error … at line … in file …csrc/",),
        advice=("upgrade bitsandbytes; if it stays, use an optimizer that is not 8-bit or paged",),
        examples=("Error invalid configuration argument at line 119 in file /src/csrc/ops.cu",),
        look_alikes=("Error at line 3 in file train.csv",),
        alone="fatal",
    ),
    Cause(
        "gpu_error",
        "",
        fragments=(
            "cudnn algorithm",
            "failed to get convolution algorithm",
            "cudnn_status_not_initialized",
            "cublas_status_not_initialized",
            "dnn library",
            "unable to find an engine to execute",
        ),
        advice=(
            "this often hides a lack of GPU memory: free the card, or lower {batch_size}",
            "otherwise, match cuDNN and CUDA to the framework's build, and see that LD_LIBRARY_PATH names no others",
        ),
        examples=("RuntimeError: Unable to find a valid cuDNN algorithm to run convolution",),
        look_alikes=("Loaded cuDNN version 8902",),
    ),
    Cause(
        "gpu_error",
        "",
        fragments=(
            "cuda error",
            "cudnn error",
            "cudnn_status_",
            "cublas_status_",
            "cuda runtime error",
            "cuda_error_",
            "illegal memory access",
            "launch failed",
            "acceleratorerror",
            "== cudasuccess",
            "launch failure",
            "curand error",
        ),
        advice=(
            "run again with CUDA_LAUNCH_BLOCKING=1: the same step points at the code, the same card at the hardware",
            *RESUME,
        ),
        examples=("RuntimeError: CUDA error: an illegal memory access was encountered",),
        look_alikes=(
            "CUDA kernel errors might be asynchronously reported",
            "ncclUnhandledCudaError: unhandled cuda error",
        ),
        unless=("unhandled cuda error", "hip error"),
        general=True,
        misleads=True,
    ),
)
