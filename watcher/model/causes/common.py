"""What several families of causes share."""

from watcher.model.causes import Tip
from watcher.model.facts import Fact

RETRIED = ("retry", "skipping", "warning")  # the job caught the error, and goes on

RESUME = (
    Tip("resume from {checkpoint}", when="checkpoint"),
    Tip("resume from the last checkpoint, if it saved one", when="may_have_saved"),
    Tip(
        'its disk goes with it: it can resume only from a checkpoint that it pushed (hub_strategy="checkpoint")',
        when="may_have_pushed",
    ),
)
IF_NOT_MEANT = (
    Tip("if that was not meant, resume from {checkpoint}", when="checkpoint"),
    Tip("if that was not meant, resume from the last checkpoint, if it saved one", when="may_have_saved"),
    Tip("if that was not meant, start it again", unless=("checkpoint", "may_have_saved")),
)
DETACH = "start it with `watcher launch`, or `setsid python -u train.py > train.log 2>&1`; never through a pipe"

LESS_RAM = (
    Tip("it was loading the model: load it in half precision, with low_cpu_mem_usage=True", when="loading"),
    Tip("it was preparing the data: use fewer processes and smaller batches for that, or stream it", when="tokenising"),
    Tip("it was evaluating: keep fewer predictions, and evaluate on fewer samples", when="evaluating"),
    Tip("it was saving, which gathers the weights in RAM: save in shards, or without the optimizer", when="saving"),
    Tip("offloading moves weights and optimizer state into RAM: offload less", when="offload"),
    Tip("run fewer Ray workers on each node, or add a node", when="ray"),
    Tip("do not cache the images in RAM (cache=False)", when="ultralytics"),
    Tip(
        "use fewer {workers}, and do not hold the whole dataset in RAM",
        unless=("loading", "tokenising", "saving", "no_workers", "ray", "trees"),
    ),
    Tip("ask for more RAM", unless="advised"),
)

# For NaN, infinity and overflow.
WIDER_NUMBERS = (
    Tip(
        "turn mixed precision off (amp=False): on some cards, such as the GTX 16 series, it gives NaN",
        when="ultralytics",
        unless="fp32",
    ),
    Tip("fp16 overflows easily: use bf16, or fp32 if the GPU has none", when="fp16", unless=("no_bf16", "ultralytics")),
    Tip(
        "fp16 overflows easily, and this GPU has nothing better: use fp32",
        when=("fp16", "no_bf16"),
        unless="ultralytics",
    ),
    Tip(
        "if it runs in fp16, which overflows easily, use bf16 or fp32",
        when="language_model",
        unless=("fp16", "bf16", "fp32", "no_bf16", "mlx"),
    ),
    Tip("keep the VAE in fp32 (--no_half_vae)", when="kohya", unless=("vae_in_fp32", "bf16")),
)
ROLL_BACK = (
    Tip("resume from a checkpoint saved before it began", when="checkpoint", unless="at_once"),
    Tip(
        "if it saved a checkpoint before this began, go back to that",
        when="may_have_saved",
        unless=("at_once", "trees"),
    ),
)
AGAINST_NAN = (
    Tip("check the labels and the features for NaN, infinity or values that the objective cannot take", when="trees"),
    Tip("lower the learning rate, and raise the regularisation", when="trees"),
    Tip("check the observations and the rewards for NaN or huge values, and clip them", when="control"),
    *WIDER_NUMBERS,
    Tip("with CTC, drop the utterances that are too short for their transcripts", when="speech"),
    Tip(
        "it began at once, so check the first batches and the loaded weights for NaN or bad labels",
        when="at_once",
        unless=("trees", "control", "language_model"),
    ),
    Tip(
        "it began at once: look for samples with no label left after masking or truncation",
        when=("at_once", "language_model"),
        unless=("rollouts", "megatron"),
    ),
    Tip("lower the learning rate, and {clipping}", unless="trees"),
    *ROLL_BACK,
    Tip("look for batches whose labels are all masked", when="language_model", unless=("at_once", "rollouts")),
    Tip("if it comes back at the same step, look at that batch", unless=("at_once", "trees", "control")),
)

# For ranks that timed out while one of them was at something slow.
SLOW_PHASES: tuple[Fact, ...] = ("tokenising", "loading", "saving", "evaluating", "generating")
WAITED = (
    Tip(
        "the others waited while one rank tokenised: prepare the data once beforehand, "
        "or raise the timeout (ddp_timeout)",
        when="tokenising",
    ),
    Tip(
        "the others waited while one rank loaded the model: download it beforehand, or raise the timeout",
        when="loading",
    ),
    Tip("it was saving: every rank must call the save, and a slow disk needs a longer timeout", when="saving"),
    Tip(
        "it was evaluating: every rank must take part, with as many batches, or the timeout must be longer",
        when="evaluating",
    ),
    Tip("the others waited for a slow generation: shorten the completions, or raise the timeout", when="generating"),
)

OTHER_RELEASES = (
    Tip(
        "upgrade unsloth and unsloth_zoo together, and keep trl and transformers at releases that they support",
        when="unsloth",
    ),
    Tip(
        "the installed releases may not fit each other: install those that the script or {library} pins",
        when="library",
        unless="unsloth",
    ),
)
