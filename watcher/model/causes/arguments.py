"""Wrong arguments: common mistakes first, then any on the command line, then any in a call or a configuration."""

from watcher.model.causes import Cause, Tip

CAUSES = (
    Cause(
        "bad_argument",
        "evaluation is on, but there is no eval_dataset",
        fragments=("didn't pass an `eval_dataset", "requires an eval_dataset"),
        advice=('pass an eval_dataset to the trainer, or set eval_strategy="no"',),
        examples=("ValueError: Trainer: evaluation requires an eval_dataset.",),
        look_alikes=("Tokenizing eval_dataset",),
    ),
    Cause(
        "bad_argument",
        "max_seq_length is no longer an argument",
        fragments=("unexpected keyword argument 'max_seq_length'",),
        advice=("TRL renamed max_seq_length: write max_length, in SFTConfig",),
        examples=("TypeError: SFTConfig.__init__() got an unexpected keyword argument 'max_seq_length'",),
        look_alikes=("max_seq_length=512",),
    ),
    Cause(
        "bad_argument",
        "evaluation_strategy is no longer an argument",
        fragments=("unexpected keyword argument 'evaluation_strategy'",),
        advice=("transformers renamed it: write eval_strategy",),
        examples=("TypeError: TrainingArguments.__init__() got an unexpected keyword argument 'evaluation_strategy'",),
        look_alikes=("evaluation_strategy=steps",),
    ),
    Cause(
        "bad_argument",
        "tokenizer is no longer an argument",
        fragments=("trainer.__init__() got an unexpected keyword argument 'tokenizer'",),
        advice=("it was renamed: write processing_class",),
        examples=("TypeError: SFTTrainer.__init__() got an unexpected keyword argument 'tokenizer'",),
        look_alikes=("tokenizer=tok",),
    ),
    Cause(
        "bad_argument",
        "",
        fragments=("trainer.__init__() got an unexpected keyword argument",),
        advice=(
            "the trainer's arguments have changed: give it in the config (such as SFTConfig), "
            "or pin the release that the script was written for",
        ),
        examples=("TypeError: SFTTrainer.__init__() got an unexpected keyword argument 'packing'",),
        look_alikes=("packing=True",),
    ),
    Cause(
        "bad_argument",
        "a number was read as a string",
        fragments=(
            "between instances of 'float' and 'str'",
            "between instances of 'str' and 'float'",
            "multiply sequence by non-int of type 'float'",
            "unsupported operand…'float' and 'str'",
        ),
        advice=("PyYAML reads 3e-4 as a string: write 3.0e-4, or cast with float()",),
        examples=("TypeError: '<=' not supported between instances of 'float' and 'str'",),
        look_alikes=("TypeError: '<' not supported between instances of 'int' and 'NoneType'",),
    ),
    Cause(
        "bad_argument",
        "",
        fragments=("check batch related parameters", "deepspeed config values that mismatch"),
        advice=(
            'make DeepSpeed\'s config agree with the trainer: under Trainer, write "auto" for those values',
            "train_batch_size must be the micro batch times the accumulation steps times the ranks",
        ),
        examples=(
            "AssertionError: Check batch related parameters. train_batch_size is not equal to "
            "micro_batch_per_gpu * gradient_acc_step * world_size",
        ),
        look_alikes=("batch related: 8",),
    ),
    Cause(
        "bad_argument",
        "",
        fragments=("divisible by", "only support equal chunk"),
        advice=("change one of the two sizes, so that it divides the other; the number of GPUs is often a factor",),
        examples=("ValueError: generation_batch_size (6) must be divisible by num_generations (4).",),
        look_alikes=("padded to a multiple of 8",),
    ),
    Cause(
        "bad_argument",
        "",
        fragments=(
            "early stopping conditioned on metric",
            "could not find the monitored key",
            "`metric_for_best_model` training argument is set",
        ),
        advice=("monitor a name that the run logs, and see that the evaluation runs and has batches",),
        examples=("RuntimeError: Early stopping conditioned on metric `val_loss` which is not available.",),
        look_alikes=("monitor=val_loss",),
    ),
    Cause(
        "bad_argument",
        "a sequence is longer than a micro batch may be",
        fragments=("max_token_len must be greater than",),
        advice=(
            "raise ppo_max_token_len_per_gpu and log_prob_max_token_len_per_gpu to the longest prompt plus response",
        ),
        examples=("AssertionError: max_token_len must be greater than the sequence length. Got max_token_len=4096",),
        look_alikes=("max_token_len=4096",),
    ),
    Cause(
        "bad_argument",
        "",
        fragments=("template … does not exist",),
        advice=("name a template that this release has; a new model needs a new release",),
        examples=("ValueError: Template qwen3 does not exist.",),
        look_alikes=("template: qwen3",),
    ),
    Cause(
        "bad_argument",
        "",
        fragments=("output directory…already exists and is not empty",),
        advice=("resume from it, or choose another output directory",),
        examples=("ValueError: Output directory (out) already exists and is not empty.",),
        look_alikes=("Output directory: out",),
    ),
    Cause(
        "bad_argument",
        "LoRA's target modules are not in the model",
        fragments=(
            "target module…not found in the base model",
            "target module…is not supported",
            "please specify `target_modules`",
        ),
        advice=('name linear layers that this model has, or write target_modules="all-linear"',),
        examples=("ValueError: Target modules {'q_proj'} not found in the base model.",),
        look_alikes=("target_modules=all-linear",),
    ),
    Cause(
        "bad_argument",
        "",
        fragments=(
            "not compatible with `low_cpu_mem_usage",
            "loaded with `device_map='auto'` in any distributed",
            "precision on a different device than",
        ),
        advice=('drop device_map="auto" when there are several ranks: each must hold the model on its own GPU',),
        examples=(
            "ValueError: You can't train a model that has been loaded with `device_map='auto'` in any "
            "distributed mode.",
        ),
        look_alikes=("device_map=auto",),
    ),
    Cause(
        "bad_argument",
        "",
        fragments=(
            "error: unrecognized arguments",
            "error: the following arguments are required",
            ": error: argument ",
            "error: ambiguous option",
            "could not override '",
            "fatal flags parsing error",
            "error: no such option",
        ),
        advice=("compare the command line with the script's --help",),
        examples=("train.py: error: unrecognized arguments: --lr-decay 3",),
        look_alikes=("arguments: --lr 3e-4",),
        alone="fatal",
    ),
    Cause(
        "bad_argument",
        "",
        fragments=(
            "unexpected keyword argument",
            "not used by the hfargumentparser",
            "required positional argument",
            "misconfigurationexception",
            "omegaconf.errors",
            "hydra.errors.config",
            "missingconfigexception",
            "multiple values for",
            "is not a valid yolo argument",
            "validation error for axolotl",
        ),
        advice=(
            Tip(
                "an argument is misspelt, missing or renamed: compare it with the installed version, and pin that",
                unless="library",
            ),
            Tip(
                "an argument is misspelt, or the installed releases do not fit: compare it with this {library}, "
                "or install the versions that the script pins",
                when="library",
            ),
        ),
        examples=("TypeError: Adam.__init__() got an unexpected keyword argument 'momentum'",),
        look_alikes=("FutureWarning: `tokenizer` is deprecated",),
        general=True,
    ),
)
