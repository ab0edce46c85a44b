"""What advice can depend on. A fact that the evidence does not show is absent, which does not make it false."""

from typing import Literal

# What the run was doing. One at most holds.
Phase = Literal["loading", "tokenising", "training", "generating", "evaluating", "saving"]

# One at most holds.
Precision = Literal["fp16", "bf16", "fp32"]

# Several may hold, since one is built on another.
Framework = Literal[
    "axolotl",
    "jax",
    "keras",
    "kohya",
    "lightning",
    "llamafactory",
    "megatron",
    "mlx",
    "ray",
    "trainer",  # that of transformers
    "ultralytics",
    "unsloth",
    "verl",
    "vllm",
]

Task = Literal[
    "control",  # reinforcement learning in a game or a simulator
    "diffusion",
    "images",
    "language_model",
    "rollouts",  # a language model learns from its own completions
    "speech",
    "trees",  # boosted ones
]

InUse = Literal[
    "batch_of_1",
    "checkpointing",  # of gradients
    "eval_batch_of_1",
    "expandable_segments",
    "lora",
    "no_workers",
    "offload",
    "quantised",
    "several_ranks",
    "vae_in_fp32",
    "zero_3",  # or FSDP
]

Hardware = Literal["ascend", "metal", "no_bf16", "rocm", "tpu"]

# Where and how the error arose.
Circumstance = Literal[
    "completions_cut",  # nearly all of them reach the length limit
    "fragmented",  # the allocator holds enough for the request, but in pieces
    "in_optimizer",
    "in_worker",  # of a data loader
    "instructed",  # the error itself says what to do
    "library",  # its value is the package that raised the error
    "named_file",  # its value is a file that a library's error names
    "named_setting",  # likewise
    "own_code",
    "rewards_differ",  # within a group of completions, where the trouble began
    "sampled_nan",  # a kernel found NaN among the probabilities
]

History = Literal[
    "advised",  # the job's runner says what to do, in its own terms
    "at_once",  # the trouble began with the first steps
    "checkpoint",  # its value is the path of the last one
    "launched",  # by `watcher launch`
    "may_have_pushed",  # it has trained for a while, and its disk goes with it
    "may_have_saved",  # it has trained for a while, and no checkpoint is known
    "rented",  # its machine and its disk go with it, as on Hugging Face Jobs
    "time_to_ask",  # its value says how long the run needs
    "trained",
]

# These always hold. Each one's value is what the run's framework calls that setting.
SettingName = Literal[
    "accumulation", "batch_size", "clipping", "eval_batch_size", "max_completion", "max_length", "workers"
]

Fact = Phase | Precision | Framework | Task | InUse | Hardware | Circumstance | History | SettingName
Facts = dict[Fact, str]  # most have no value
