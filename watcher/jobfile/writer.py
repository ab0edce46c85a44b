"""Writes the job files of `init` and `launch`."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from watcher.support.errors import WatcherError

_LONGEST_NAME = 60
_NO_WRAPPING = 10_000  # a line width that no value reaches
_VARIABLE = "${"  # a job file fills in ${NAME}, which an #SBATCH line leaves in names and paths
_HINTS = {
    "notify": "notify: tgram://${TELEGRAM_TOKEN}/${TELEGRAM_CHAT}   # or once for all jobs, in config.yaml",
    "env_file": "env_file: .env                                       # where ${VARIABLES} come from under cron",
    "expect": "expect: out/model.safetensors                        # what the run must have saved by its end",
    "thresholds": "thresholds: {alpha: 2.0, vram: 95%, stall: 15m}",
}
_HINTS_FOR_THE_HUB = {
    "expect": "expect: hf://OWNER/MODEL/*.safetensors               # what the run must have pushed by its end"
}


def job_text(title: str, keys: Mapping[str, Any]) -> str:
    body = yaml.safe_dump(dict(keys), sort_keys=False, allow_unicode=True, width=_NO_WRAPPING)
    known = _HINTS | _HINTS_FOR_THE_HUB if "hf_job" in keys else _HINTS
    hints = "".join(f"# {hint}\n" for key, hint in known.items() if key not in keys)
    return f"# {' '.join(title.split())}\n{body}\n{hints}"


def plain_name(name: str) -> str:
    return "".join(filter(str.isprintable, name)).replace(_VARIABLE, "{").strip()


def is_literal(text: str) -> bool:
    """Would a job file give this text back as it is?"""
    return text.isprintable() and _VARIABLE not in text


def one_or_list(paths: list[str]) -> str | list[str]:
    return paths if len(paths) > 1 else paths[0]


def script_name(words: Sequence[str]) -> str:
    """What to call a job that runs this command."""
    return re.sub(r"[^\w.-]+", "-", _main_word(words))[:_LONGEST_NAME] or "job"


def _main_word(words: Sequence[str]) -> str:
    """`train` in `python train.py`, in `python -m lab.train` and in `./train`."""
    for word in words:
        if word.endswith((".py", ".sh")):
            return Path(word).stem
    for flag, module in pairwise(words):
        if flag == "-m":
            return module.rpartition(".")[2]
    return Path(words[0]).name if words else ""


def apply_setting(keys: dict[str, Any], setting: str) -> None:
    """Put `thresholds.stall=30m` into the keys. A list or a mapping is written as in YAML."""
    key, equals, text = setting.partition("=")
    if not equals or not key:
        raise WatcherError("write --set KEY=VALUE, as in --set thresholds.stall=30m")
    try:
        value = yaml.load(text, yaml.BaseLoader) if text.startswith(("[", "{")) else text
    except (yaml.YAMLError, RecursionError):
        raise WatcherError(f"--set {key}: the value is not valid YAML") from None
    *parents, last = key.strip().lower().split(".")
    section = keys
    for parent in parents:
        section = section.setdefault(parent, {})
        if not isinstance(section, dict):
            raise WatcherError(f"--set {key}: `{parent}` has been set to a single value")
    section[last] = value
