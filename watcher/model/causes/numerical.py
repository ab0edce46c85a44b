"""The trainer gave up over NaN, infinity or the loss scale."""

from watcher.model.causes import Cause, Tip
from watcher.model.causes.common import AGAINST_NAN, ROLL_BACK

_NOT_FINITE = r"(?:\bnans?\b|\binfs?\b|\binfinit[ye]\b|\bnon-?finite|\bnot (?:a )?finite)"
# ValueError: Loss is not finite
_RAISED = rf"(?:error|exception)\b.{{0,400}}{_NOT_FINITE}"
_BROKEN = rf"(?:{_NOT_FINITE}|invalid loss|\bdiverged|\bexploded)"
# Loss is nan, stopping training; or: Training stopped because the loss is NaN
_GIVES_UP = (
    rf"{_BROKEN}.{{0,60}}\b(?:stop|terminat|abort|exit|quit|giving up|ending|halt)"
    rf"|(?:due to|because|stopping:|halted:|: loss is) .{{0,40}}{_BROKEN}"
)
# Such a line speaks of something else: what might happen, ordinary early stopping, or a single batch.
_GOES_ON = (
    "if ",
    "will ",
    "when ",
    "no nan",
    "instead of",
    "not stop",
    "not abort",
    "without",
    "best",
    "improve",
    "retry",
    "skip",
    "this step",
    "this batch",
    "the batch",
    "this iteration",
    "this sample",
)

CAUSES = (
    Cause(
        "numerical",
        "the loss scale fell to its minimum",
        fragments=("loss scale already at minimum", "minimum loss scale reached"),
        advice=(
            Tip(
                "the gradients overflow fp16 at every step: use bf16, or fp32 if the GPU has none",
                unless=("bf16", "no_bf16"),
            ),
            Tip("the gradients overflow fp16 at every step, and this GPU has nothing better: use fp32", when="no_bf16"),
            Tip("fp16 is on somewhere, since only it has a loss scale: turn it off in every config file", when="bf16"),
            "lower the learning rate",
            *ROLL_BACK,
        ),
        examples=("Exception: Current loss scale already at minimum - cannot decrease scale anymore. Exiting run.",),
        look_alikes=("OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 65536, reducing to 32768",),
        alone="hint",
    ),
    Cause(
        "numerical",
        "the weights to train are in fp16",
        fragments=("attempting to unscale fp16 gradients",),
        advice=(
            "keep the trainable weights in fp32: load the model in float32, or cast the adapters to it",
            Tip("or train in bf16, which needs no loss scale", unless="no_bf16"),
        ),
        examples=("ValueError: Attempting to unscale FP16 gradients.",),
        look_alikes=("unscale_() has already been called",),
    ),
    Cause(
        "numerical",
        "the loss scaler of fp16 met weights in bf16",
        fragments=("check_and_unscale_cuda\" not implemented for 'bfloat16'",),
        advice=(
            Tip("train in bf16 throughout: turn fp16 and its loss scaler off in every config file", unless="no_bf16"),
            "to train in fp16, load the model in float32, or cast the trainable weights to it",
        ),
        examples=("RuntimeError: \"_amp_foreach_non_finite_check_and_unscale_cuda\" not implemented for 'BFloat16'",),
        look_alikes=("unscale_() has already been called",),
    ),
    Cause(
        "numerical",
        "the VAE put out NaN",
        fragments=("nan detected in latents", "nan…produced in vae"),
        advice=(
            Tip(
                "the VAE overflows in fp16: run it in fp32 (--no_half_vae), or use a VAE that was made for fp16",
                unless="vae_in_fp32",
            ),
            Tip("try another VAE, and look at the image that it names", when="vae_in_fp32"),
            "then delete any cached latents",
        ),
        examples=("RuntimeError: NaN detected in latents: img/0001.png",),
        look_alikes=("NaN found in latents, replacing with zeros",),
    ),
    Cause(
        "numerical",
        "the model's output is NaN or infinite",
        fragments=(
            "probability tensor contains either",
            "expects all elements of std >= 0",
            "to satisfy the constraint…found invalid values",
            "matrix contains invalid numeric entries",
            "cost matrix is infeasible",
            "all elements of input should be between 0 and 1",
        ),
        advice=AGAINST_NAN,
        examples=("RuntimeError: normal expects all elements of std >= 0.0",),
        look_alikes=("std: 0.5",),
    ),
    Cause(
        "numerical",
        "it gave up over NaN or infinity",
        fragments=(
            "gradients at all steps are invalid",
            "is not finite…signaling trainer to stop",
            "has stopped (degenerate solution",
        ),
        advice=AGAINST_NAN,
        examples=(
            "WARNING: The gradients at all steps are invalid in this epoch. This training was stopped at 2epoch",
            "Training has stopped (degenerate solution on iteration 60, probably too small l2-regularization)",
        ),
        look_alikes=("The grad norm is nan. Skipping updating the model.",),
        alone="fatal",
    ),
    Cause(
        "numerical",
        "it gave up over NaN or infinity",
        fragments=(
            "stopping training",
            "stopping the training",
            "stop training",
            "terminating training",
            "training stopped",
            "training terminated",
            "training aborted",
            "aborting training",
            ", aborting",
            ". aborting",
            "abort training",
            ", exiting",
            ". exiting",
            "! exiting",
            "nan, exit",
            ", stopping",
            ". stopping",
            "! stopping",
            "stopping due",
            "stopping early",
            "stopped due",
            "terminating due",
            ", terminating",
            ". terminating",
            "ending training",
            "training halted",
            "halting training",
            "early stopping: ",
            ", exit.",
            "giving up",
            "quitting",
        ),
        advice=AGAINST_NAN,
        examples=(
            "Loss is nan, stopping training",
            "Batch 12: Invalid loss, terminating training",
            "Training stopped because the loss is NaN",
            "WARNING: non-finite loss, ending training  tensor([nan, nan, 0., nan])",
            "Early stopping: loss is NaN",
        ),
        look_alikes=(
            "val_auc: nan. No improvement for 5 epochs, stopping",
            "If the loss is NaN we will stop training",
            "best_loss=inf, exiting the warm-up",
            "NaN gradient, aborting this step",
            "nanogpt: stopping training",
        ),
        unless=_GOES_ON,
        pattern=_GIVES_UP,
        alone="fatal",
    ),
    Cause(
        "numerical",
        "it gave up over a loss that is too high",
        fragments=("loss is too high, stopping",),
        advice=(
            "lower the learning rate, or warm it up for longer",
            *ROLL_BACK,
            "if such a loss is usual for this model, raise the limit",
        ),
        examples=("Loss is too high, stopping training (loss_watchdog_threshold)",),
        look_alikes=("loss_watchdog_threshold: 5.0",),
        alone="fatal",
    ),
    Cause(
        "numerical",
        "",
        fragments=(
            "floatingpointerror",
            "nanlossduringtraining",
            "training has diverged",
            "loss explo",
            "loss has exploded",
            "loss diverged",
            "model diverged",
            "training diverged",
        ),
        advice=AGAINST_NAN,
        examples=("FloatingPointError: gradients are too large",),
        look_alikes=("floating point operations: 3e9",),
        general=True,
    ),
    Cause(
        "numerical",
        "",
        fragments=("nan", "inf", "finite"),
        advice=AGAINST_NAN,
        examples=(
            "ValueError: Loss is not finite and patience is exhausted.",
            "RuntimeError: Rank 2: found Inf in local grad norm for bucket #3",
        ),
        look_alikes=(
            "FileNotFoundError: runs/nan/config.yaml",
            "AssertionError: No inf checks were recorded for this optimizer.",
            "KeyError: nan",
            "ValueError: no info on the maintenance",
        ),
        unless=(
            "no inf checks",
            "keyerror",
            "notfounderror",
            "no such file",
            "infinite loop",
            "infinite dataset",
            "infinite recursion",
            "infinitely",
            "command ",
            "overrides",
        ),
        pattern=_RAISED,
        misleads=True,
    ),
)
