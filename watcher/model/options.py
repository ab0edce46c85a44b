"""The options of a job's command line that advice depends on."""

# Parts of an option's name.
_MEMORY = ("batch", "checkpointing", "lora", "bit", "zero", "offload", "deepspeed", "fsdp", "workers", "streaming")
_ARITHMETIC = ("fp16", "bf16", "amp", "precision", "dtype", "half")
_CUES = _MEMORY + _ARITHMETIC

_WORDS = ("true", "false", "no", "fp16", "bf16", "fp32", "float16", "bfloat16", "float32", "16-mixed", "bf16-mixed")
_MOST_DIGITS = 4


def options_in(command: str) -> str:
    """As `--batch_size=1 --bf16`. It is stored, so it keeps no value that could be a secret."""
    words = command.lower().split()
    options = []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        name, equals, value = word.partition("=")
        is_option = name.startswith("--") or (equals and name.replace(".", "_").lstrip("+").isidentifier())
        if is_option and any(cue in name for cue in _CUES):
            value = value or following
            options.append(f"{name}={value}" if _is_harmless(value) else name)
    return " ".join(options)


def _is_harmless(value: str) -> bool:
    return value in _WORDS or (value.isdigit() and len(value) <= _MOST_DIGITS)
