"""What a model's config.json says of its size."""

import json
from pathlib import Path
from typing import Any

from watcher.support.errors import WatcherError
from watcher.support.files import read_small

Config = dict[str, Any]

_MAX_BYTES = 64 * 2**20  # the index of a large mixture of experts has tens of megabytes
_LARGEST_DIMENSION = 10**8


def read_object(path: Path) -> Config:
    """Empty if there is no such file."""
    if not path.exists():
        return {}
    try:
        value = json.loads(read_small(path, _MAX_BYTES))
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise WatcherError(f"{path}: it is not a JSON object")
    return value


def section(config: Config, key: str) -> Config:
    value = config.get(key)
    return value if isinstance(value, dict) else {}


def bytes_per_parameter(config: Config) -> int:
    """Where the config does not say, the widest type gives the fewest parameters."""
    return 2 if (config.get("dtype") or config.get("torch_dtype")) in ("float16", "bfloat16") else 4


def quantisation(config: Config) -> str | None:
    settings = section(config, "quantization_config")
    return str(settings.get("quant_method") or "bitsandbytes") if settings else None


def estimate_parameters(config: Config) -> int | None:
    """Counts the matrices of a plain transformer, or of a multimodal model's language part."""
    config = section(config, "text_config") or config
    width = _number(config, "hidden_size", "n_embd")
    layers = _number(config, "num_hidden_layers", "n_layer")
    embeddings = _number(config, "vocab_size") * width
    if not layers or not embeddings:
        return None
    if config.get("tie_word_embeddings") is False:
        embeddings *= 2
    return embeddings + layers * (_attention(config, width) + _feed_forward(config, width))


def _attention(config: Config, width: int) -> int:
    heads = _number(config, "num_attention_heads", "n_head") or 1
    head_width = _number(config, "head_dim") or width // heads
    return 2 * width * head_width * (heads + (_number(config, "num_key_value_heads") or heads))


def _feed_forward(config: Config, width: int) -> int:
    inner = _number(config, "intermediate_size", "ffn_dim", "n_inner") or 4 * width
    if experts := _number(config, "num_local_experts", "num_experts", "n_routed_experts"):
        inner = experts * (_number(config, "moe_intermediate_size") or inner)
    # Llama's kind has a third matrix, the gate. The older kind is four times as wide as the model.
    is_gated = "rms_norm_eps" in config or config.get("hidden_act") == "silu" or inner != 4 * width
    return (3 if is_gated else 2) * width * inner


def _number(config: Config, *keys: str) -> int:
    values = (config.get(key) for key in keys)
    return next((value for value in values if isinstance(value, int) and 0 < value < _LARGEST_DIMENSION), 0)
