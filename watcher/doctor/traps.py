"""The traps that `doctor` knows, and what to do about each."""

from msgspec import Struct

from watcher.model.severity import Severity


class Trap(Struct, frozen=True):
    severity: Severity
    summary: str
    fix: str


TrapAtLine = tuple[int, Trap]

NO_EVAL_DATASET = Trap(
    "critical", "eval_strategy is on, but the trainer gets no eval_dataset", 'pass one, or set eval_strategy="no"'
)
NO_MODEL_ID = Trap(
    "warning", "push_to_hub has no hub_model_id, so output_dir names the repository", 'set hub_model_id="you/model"'
)
NO_TOKEN = Trap("critical", "push_to_hub has no token", "set HF_TOKEN to a write token, or run `hf auth login`")
CUDA_AMP = Trap(
    "warning", "torch.cuda.amp is deprecated", 'write torch.amp.autocast("cuda") and torch.amp.GradScaler("cuda")'
)
PIPED_TO_HEAD = Trap(
    "critical", "training is piped into head, and dies when head exits", "redirect it: > train.log 2>&1"
)
PIPED_TO_TEE = Trap(
    "warning",
    "training is piped into tee, which hides its exit status and dies with the terminal",
    "redirect it, and follow the log with tail -f",
)
NOHUP = Trap(
    "warning",
    "nohup without setsid does not shield a launcher's ranks from a hang-up",
    "put setsid in front, or use `watcher launch`",
)
BUFFERED = Trap(
    "warning", "Python without -u buffers its output, so the log lags", "write python -u, or export PYTHONUNBUFFERED=1"
)
ACCELERATE_BUFFERED = Trap(
    "warning",
    "with one process, accelerate launch runs Python without -u, so the log lags",
    "export PYTHONUNBUFFERED=1",
)
NICE = Trap("warning", "nice starves data loading", "leave it out")


def string_number(text: str) -> Trap:
    mantissa, _, exponent = text.lower().partition("e")
    if "." not in mantissa:
        mantissa += ".0"
    if not exponent.startswith(("+", "-")):
        exponent = f"+{exponent}"
    return Trap("warning", f"PyYAML reads {text} as a string", f"write {mantissa}e{exponent}")


def no_such_length(name: str, argument: str) -> Trap:
    return Trap("critical", f"{name} takes no {argument}", "limit what is generated with max_completion_length")


def unparsable(why: str) -> Trap:
    return Trap("critical", f"it cannot be parsed: {why}", "fix the syntax")
