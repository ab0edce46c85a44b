"""A package is missing, broken, or of a release that does not fit the others."""

from watcher.model.causes import Cause

CAUSES = (
    Cause(
        "import_error",
        "",
        fragments=(
            "undefined symbol",
            "operator torchvision::nms does not exist",
            "numpy.dtype size changed",
            "compiled using numpy 1.x",
            "dll load failed",
            "version `glibc",
        ),
        advice=(
            "a compiled package was built for another torch, CUDA, NumPy or system: "
            "reinstall it for those that are installed",
        ),
        examples=("ImportError: flash_attn_2_cuda.so: undefined symbol: _ZN3c104cuda9SetDeviceEi",),
        look_alikes=("symbol table loaded",),
    ),
    Cause(
        "import_error",
        "an extension could not be compiled",
        fragments=(
            "error building extension",
            "ninja is required",
            "cudamismatchexception",
            "does not match the version torch was compiled with",
            "cuda_home does not exist",
            "cuda_home environment variable is not set",
            "cpu_adam.so",
            "fused_adam.so",
            "no attribute 'ds_opt_adam'",
            "failed to find c compiler",
            "python.h: no such file",
        ),
        advice=(
            "install a compiler, ninja and the CUDA toolkit of torch's own CUDA version, and set CUDA_HOME",
            "then delete ~/.cache/torch_extensions; the compiler's own error is higher up in the log",
        ),
        examples=("RuntimeError: Error building extension 'fused_adam'",),
        look_alikes=("Building extension module fused_adam...",),
    ),
    Cause(
        "import_error",
        "xformers does not fit this torch or GPU",
        fragments=("no operator found for `memory_efficient_attention", "xformers::", "xformers wasn't build"),
        advice=("install the xformers that was built for this torch and CUDA, or use sdpa in its place",),
        examples=("NotImplementedError: No operator found for `memory_efficient_attention_forward` with inputs:",),
        look_alikes=("Enable xformers for U-Net",),
        misleads=True,
    ),
    Cause(
        "import_error",
        "bitsandbytes cannot use CUDA",
        fragments=("cuda setup failed despite", "libbitsandbytes"),
        advice=("upgrade bitsandbytes to a release for this CUDA version; `python -m bitsandbytes` checks it",),
        examples=("CUDA Setup failed despite GPU being available.",),
        look_alikes=("Welcome to bitsandbytes",),
        misleads=True,
    ),
    Cause(
        "import_error",
        "the installed transformers does not know this model",
        fragments=(
            "does not recognize this architecture",
            "`rope_scaling` must be a dictionary",
            "untagged enum modelwrapper",
            "tokenizer class…does not exist",
        ),
        advice=("upgrade transformers and tokenizers to a release that has this model",),
        examples=(
            "ValueError: The checkpoint has model type `qwen3` but Transformers does not recognize this architecture.",
        ),
        look_alikes=("architectures: Qwen3",),
        misleads=True,
    ),
    Cause(
        "import_error",
        "",
        fragments=("cannot import name",),
        advice=("the installed releases do not fit each other: install those that the script or the framework pins",),
        examples=("ImportError: cannot import name 'AdamW' from 'transformers'",),
        look_alikes=("import name",),
    ),
    Cause(
        "import_error",
        "",
        fragments=(
            "modulenotfounderror",
            "importerror",
            "no module named",
            "packagenotfounderror",
            "failed to import",
            "error while loading shared libraries",
            "cannot open shared object file",
        ),
        advice=("check that the job runs in the environment that you meant, and install or pin the package there",),
        examples=("ModuleNotFoundError: No module named 'peft'",),
        look_alikes=("importing modules",),
        general=True,
    ),
)
