"""What each framework calls the settings that advice names. Each value fits into a sentence of that advice."""

from watcher.model.facts import Fact, Facts

_IN_GENERAL: Facts = {
    "batch_size": "the batch size",
    "accumulation": ", and accumulate gradients over twice as many steps",
    "eval_batch_size": "the evaluation's batch size",
    "max_completion": "max_completion_length",
    "max_length": "",
    "workers": "data-loader workers",
    "clipping": "clip the gradients",
}

# A script that shows no framework is most often built on Trainer.
_UNKNOWN: Facts = {
    "accumulation": ", and double the accumulation (in Trainer, gradient_accumulation_steps)",
    "eval_batch_size": "the evaluation's batch size (in Trainer, per_device_eval_batch_size)",
}

# A later one is built on an earlier one, and overrides it.
_BY_FRAMEWORK: dict[Fact, Facts] = {
    "jax": {},
    "keras": {"accumulation": "", "clipping": "clip the gradients (clipnorm)"},
    "lightning": {
        "accumulation": ", and double accumulate_grad_batches",
        "clipping": "clip the gradients (gradient_clip_val)",
    },
    "trainer": {
        "batch_size": "the batch size (per_device_train_batch_size)",
        "accumulation": ", and double gradient_accumulation_steps",
        "eval_batch_size": "per_device_eval_batch_size",
        "workers": "data-loader workers (dataloader_num_workers)",
        "clipping": "clip the gradients harder (max_grad_norm)",
    },
    "llamafactory": {"max_length": " (cutoff_len)"},
    "axolotl": {
        "batch_size": "micro_batch_size",
        "eval_batch_size": "eval_batch_size",
        "max_length": " (sequence_len)",
    },
    "unsloth": {"max_length": " (max_seq_length)"},
    "megatron": {
        "batch_size": "the micro batch size",
        "accumulation": "",
        "max_length": " (--seq-length)",
        "clipping": "clip the gradients harder (--clip-grad)",
    },
    "verl": {
        "batch_size": "the micro batch size (ppo_micro_batch_size_per_gpu, or ppo_max_token_len_per_gpu)",
        "accumulation": "",
        "eval_batch_size": "data.val_batch_size",
        "max_completion": "data.max_response_length",
        "max_length": " (data.max_prompt_length and data.max_response_length)",
        "clipping": "clip the gradients harder (grad_clip)",
    },
    "ultralytics": {
        "batch_size": "the batch size (batch)",
        "accumulation": "",
        "eval_batch_size": "the batch size (batch)",
        "workers": "data-loader workers (workers)",
        "clipping": "check the labels' boxes",
    },
    "kohya": {
        "batch_size": "train_batch_size",
        "accumulation": ", and double gradient_accumulation_steps",
        "workers": "data-loader workers (max_data_loader_n_workers)",
        "clipping": "clip the gradients harder (max_grad_norm)",
    },
    "mlx": {"batch_size": "the batch size (--batch-size)", "accumulation": "", "max_length": " (--max-seq-length)"},
}


def setting_names(facts: Facts) -> Facts:
    in_use = [names for framework, names in _BY_FRAMEWORK.items() if framework in facts]
    merged = dict(_IN_GENERAL)
    for names in in_use or [_UNKNOWN]:
        merged |= names
    return merged
