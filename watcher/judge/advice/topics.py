"""Advice for what the rules find in a run's numbers."""

from watcher.judge.advice import Topic
from watcher.model.causes import Tip, Tips
from watcher.model.causes.common import AGAINST_NAN, ROLL_BACK, WIDER_NUMBERS

_MASKED = "see that some labels are left after masking and truncation{max_length}"
_CUT_SHORT = Tip(
    "nearly every completion is cut off at the length limit: allow longer ones ({max_completion})",
    when="completions_cut",
)

TOPICS: dict[Topic, Tips] = {
    "nan": AGAINST_NAN,
    "hidden_nan": (
        Tip("the logged loss is not to be trusted: Trainer's logging_nan_inf_filter hides NaN", when="trainer"),
        *AGAINST_NAN,
    ),
    "diverged": (
        Tip("lower the learning rate", when="trees"),
        Tip("lower the learning rate or warm it up for longer, and {clipping}", unless="trees"),
        Tip("hold the policy nearer to its reference, with a larger KL penalty", when="rollouts"),
        *ROLL_BACK,
        Tip("fp16 may be overflowing: use bf16", when="fp16", unless=("no_bf16", "ultralytics")),
        Tip("if it rises at the same step again, look at the data there", unless=("at_once", "trees", "control")),
    ),
    "below_zero": (
        "see that the labels fit the loss: a binary cross-entropy needs them between 0 and 1",
        "check the sign of each term of the loss, and that none is unbounded",
    ),
    "zero_loss": (
        Tip("a loss of exactly 0 is often NaN that Trainer hides (logging_nan_inf_filter)", when="trainer"),
        *WIDER_NUMBERS,
        Tip(_MASKED, when="language_model"),
        Tip(
            "see that the labels are not all masked or the same, and do not leak into the inputs",
            unless="language_model",
        ),
        "lower the learning rate",
        *ROLL_BACK,
    ),
    "no_boxes": (
        "it may have found no labels: see that labels/ lies beside images/, with a .txt file of boxes for each image",
        "then delete the labels' .cache file",
        Tip("if the labels are found, turn mixed precision off (amp=False)", unless="fp32"),
    ),
    "zero_gradient": (
        _CUT_SHORT,
        Tip(
            "every completion of a group gets the same reward: print a few with their rewards",
            when="rollouts",
            unless="rewards_differ",
        ),
        Tip(
            "if they are alike, sample at a higher temperature; if they are all right, use harder prompts",
            when="rollouts",
            unless=("rewards_differ", "completions_cut"),
        ),
        Tip(
            "the rewards differ, so no gradient reaches the weights: see that some are not frozen, "
            "and try another release of the trainer or of DeepSpeed",
            when="rewards_differ",
        ),
        Tip("see that some weights are trainable, and that the loss is not detached from them", unless="rollouts"),
        Tip("with gradient checkpointing and LoRA, call enable_input_require_grads()", when="lora", unless="rollouts"),
        Tip(_MASKED, when="language_model", unless="rollouts"),
    ),
    "zero_reward": (
        _CUT_SHORT,
        "print a few completions with their rewards: the reward function may not find the answer in them",
        "if the task is too hard, start with easier prompts, or reward the format too",
    ),
    "reward_collapse": (
        *ROLL_BACK,
        Tip("lower the learning rate, and raise the KL penalty", when="rollouts"),
        Tip("lower the learning rate, and make smaller updates to the policy", unless="rollouts"),
        _CUT_SHORT,
        "see that the reward function or the environment still works",
    ),
    "skipped_updates": (
        Tip(
            "the gradients overflow fp16 at every step: use bf16, or fp32 if the GPU has none",
            unless=("bf16", "no_bf16"),
        ),
        Tip("the gradients overflow fp16 at every step, and this GPU has nothing better: use fp32", when="no_bf16"),
        "lower the learning rate, and check the batches for NaN",
        *ROLL_BACK,
    ),
    "replaced_nans": (
        Tip(
            "the VAE overflows in fp16: keep it in fp32 (--no_half_vae), and delete cached latents",
            when="diffusion",
            unless="vae_in_fp32",
        ),
        "the model trains on what stands in for the NaN: find which input or layer gives it",
        Tip("fp16 overflows easily: use bf16 or fp32", when="fp16", unless=("no_bf16", "diffusion")),
    ),
}
