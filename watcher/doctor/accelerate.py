"""Whether `accelerate launch` runs one process. It then starts Python itself, and unlike torchrun adds no -u."""

import os
import re
from pathlib import Path

from watcher.observe.hub import hub_home
from watcher.support.errors import WatcherError
from watcher.support.files import absolute, read_small

_DISTRIBUTED = ("--multi_gpu", "--use_deepspeed", "--use_fsdp", "--use_megatron_lm", "--tpu")
_MAX_CONFIG_BYTES = 2**16


def is_launch(command: list[str]) -> bool:
    return (
        command[:2] == ["accelerate", "launch"]
        or command[:1] == ["accelerate-launch"]
        or "accelerate.commands.launch" in command
    )


def runs_one_process(command: list[str], gpu_count: int) -> bool:
    """False where that cannot be known."""
    options = _options(command)
    if any(name in options for name in _DISTRIBUTED):
        return False
    if "--cpu" in options:
        return True
    if "--config_file" in options:
        return _says_not_distributed(absolute(options["--config_file"]))
    default_config = hub_home(os.environ) / "accelerate/default_config.yaml"
    if os.path.isfile(default_config):
        return _says_not_distributed(default_config)
    if "--num_processes" in options:
        return options["--num_processes"] == "1"
    return gpu_count <= 1


def _options(command: list[str]) -> dict[str, str]:
    """The options before the script, with their values: --num-processes 1, --num_processes=1."""
    options = {}
    for word, following in zip(command, [*command[1:], ""], strict=True):
        if word.endswith(".py"):
            break
        if word.startswith("--"):
            name, _, value = word.removeprefix("--").partition("=")
            options["--" + name.replace("-", "_")] = value or following
    return options


def _says_not_distributed(config: Path) -> bool:
    try:
        text = read_small(config, _MAX_CONFIG_BYTES).decode(errors="replace")
    except (OSError, ValueError, WatcherError):
        return False
    return bool(re.search(r"""distributed_type"?: *['"]?NO\b""", text))  # distributed_type: 'NO'
