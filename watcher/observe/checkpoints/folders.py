"""Finds what looks like a checkpoint in a folder, whoever wrote it."""

import heapq
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from msgspec import Struct

from watcher.observe.checkpoints import names
from watcher.observe.checkpoints.clues import Effort
from watcher.observe.checkpoints.whole import TRAINER_STATE

_DEEPEST = 5
_SKIPPED = ("__pycache__", "site-packages", "node_modules", "venv", "wandb", "mlruns")
_MODEL_CONFIGS = ("config.json", "adapter_config.json", "model_index.json")


class Saved(Struct, frozen=True, order=True):
    written: float
    path: str


def on_disk(path: str) -> Saved | None:
    """A folder that is written again keeps its date, so its files give it."""
    with suppress(OSError):
        if not os.path.isdir(path):
            return Saved(os.path.getmtime(path), path)
        for name in (TRAINER_STATE, *_MODEL_CONFIGS):
            if os.path.exists(f"{path}/{name}"):
                return Saved(os.path.getmtime(f"{path}/{name}"), path)
        return Saved(os.path.getmtime(path), path)
    return None


def is_checkpoint(path: str) -> bool:
    return names.is_weights(path) or names.is_numbered(path) or _is_a_saved_model(path)


def _is_a_saved_model(folder: str) -> bool:
    """As `save_pretrained` leaves it."""
    weights = ("model.safetensors", "adapter_model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")
    return any(os.path.exists(f"{folder}/{name}") for name in _MODEL_CONFIGS) and any(
        os.path.exists(f"{folder}/{name}") for name in weights
    )


def under(root: str, effort: Effort) -> Iterator[Saved]:
    """The folders that changed last are read first."""
    if names.is_weights(root):  # --save out/model.pt
        yield from filter(None, [on_disk(root)])
    waiting = [(0.0, 0, root)]
    while waiting and effort.folders > 0:
        _, depth, folder = heapq.heappop(waiting)
        effort.folders -= 1
        entries = entries_of(folder, effort)
        found = _checkpoints_among(folder, entries)
        yield from filter(None, map(on_disk, found))
        for entry in entries if depth < _DEEPEST else ():
            with suppress(OSError):
                if entry.is_dir() and entry.path not in found and entry.name not in _SKIPPED:
                    heapq.heappush(waiting, (-entry.stat().st_mtime, depth + 1, entry.path))


def _checkpoints_among(folder: str, entries: list[os.DirEntry[str]]) -> set[str]:
    numbered = {entry.path for entry in entries if names.is_numbered(entry.name) and os.path.isdir(entry.path)}
    weights = {entry.path for entry in entries if names.is_weights(entry.name)}
    if weights and _is_a_saved_model(folder):
        return numbered or {folder}
    return numbered | weights


def entries_of(folder: str, effort: Effort) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as listing:
        entries = list(islice(listing, effort.entries))
        if len(entries) < effort.entries:
            return [entry for entry in entries if not entry.name.startswith(".")]
    return []
