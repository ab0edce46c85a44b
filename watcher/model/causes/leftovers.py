"""Errors that count only where no other family matches."""

from watcher.model.causes import Cause, Depth, Tip
from watcher.model.causes.common import DETACH, RESUME

CAUSES = (
    Cause(
        "broken_pipe",
        "its output pipe closed",
        fragments=("brokenpipeerror",),
        advice=(DETACH, *RESUME),
        examples=("BrokenPipeError: [Errno 32] Broken pipe",),
        look_alikes=("pipeline parallel size: 1",),
        signal="SIGPIPE",
        general=True,
    ),
    Cause(
        "exception",
        "the experiment tracker has no API key",
        fragments=("api key configured", "api_key not configured"),
        advice=("set WANDB_API_KEY, or WANDB_MODE=offline",),
        examples=("wandb.errors.UsageError: No API key configured.",),
        look_alikes=("wandb: Network error, entering retry loop.",),
    ),
    Cause(
        "exception",
        "",
        fragments=("attributeerror",),
        advice=(
            Tip(
                "the installed releases may not fit each other: install those that {library} or the script pins",
                when="library",
            ),
            Tip("start at the line of your own code that the traceback names", when="own_code"),
            Tip("check the name against the installed release", unless="library"),
        ),
        examples=("AttributeError: 'AcceleratorState' object has no attribute 'distributed_type'",),
        look_alikes=("attribute: name",),
    ),
    Cause(
        "exception",
        "vLLM's engine failed",
        fragments=("engine core initialization failed", "enginedeaderror", "enginecore encountered an issue"),
        advice=(
            "the engine's own error is higher up in the log; it is most often GPU memory (gpu_memory_utilization, "
            "max_model_len)",
        ),
        examples=("RuntimeError: Engine core initialization failed. See root cause above.",),
        look_alikes=("Initializing a V1 LLM engine",),
        depth=Depth.SYMPTOM,
    ),
    Cause(
        "segfault",
        "it aborted in native code",
        fragments=(
            "fatal python error: aborted",
            "aborted (core dumped)",
            "line … aborted  ",
            "exitcode: -6",
            "terminate called after",
            "terminating due to uncaught exception",
            "terminating with uncaught exception",
        ),
        advice=("read the lines just above; run with PYTHONFAULTHANDLER=1 to see where",),
        examples=("Fatal Python error: Aborted",),
        look_alikes=("Transfer aborted, retrying",),
        alone="fatal",
        depth=Depth.SYMPTOM,
        signal="SIGABRT",
        general=True,
    ),
    Cause(
        "exception",
        "one of its processes failed",
        fragments=(
            "childfailederror",
            "failed (exitcode:",
            "exits with return code",
            "exited with exit code",
            "due to task failure",
            "command…python…returned non-zero exit status",
            "forcefully terminating all other",
            "processexitedexception",
            "error in sys.excepthook",
        ),
        advice=("the log does not show why: look in that rank's own output",),
        examples=("torch.distributed.elastic.multiprocessing.errors.ChildFailedError:",),
        look_alikes=("3/3 attempts left; will restart worker group", "exited with exit code 0"),
        unless=("exit code 0", "return code = 0"),
        alone="fatal",
        depth=Depth.WRAPPER,
        misleads=True,
    ),
)
