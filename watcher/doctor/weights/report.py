"""The findings on one model."""

import os
from collections.abc import Iterator
from pathlib import Path

from watcher.doctor import Finding
from watcher.doctor.weights import config, fit, folder
from watcher.doctor.weights.fit import Room
from watcher.doctor.weights.folder import Weights
from watcher.support.errors import WatcherError, describe
from watcher.support.redact import shorten
from watcher.support.units import size

_NAME_WIDTH = 100
_BILLION, _MILLION = 10**9, 10**6


def is_model(path: Path) -> bool:
    return path.suffix.lower() in (".safetensors", ".gguf") or os.path.isdir(path)


def examine(name: str, path: Path, room: Room | None) -> list[Finding]:
    try:
        return list(_findings(name, folder.snapshot_of(path), room))
    except (OSError, ValueError, WatcherError) as error:
        return [Finding("model", "unknown", describe(error), "check the path, or download the model again")]


def _findings(name: str, path: Path, room: Room | None) -> Iterator[Finding]:
    path.stat()
    if path.suffix.lower() == ".gguf" and not path.is_dir():
        yield Finding(
            "model", "unknown", f"{name} is GGUF, which is not checked", "name the model's safetensors folder"
        )
    elif path.is_dir() and (adapter := config.read_object(path / "adapter_config.json")):
        yield from _adapter(name, path, str(adapter.get("base_model_name_or_path") or ""), room)
    elif weights := folder.read(path):
        yield from _verdict(name, weights, room, lora_only=False)
    else:
        yield _no_model(name, path)


def _adapter(name: str, path: Path, base: str, room: Room | None) -> Iterator[Finding]:
    """The base model takes the VRAM, and the adapter next to none."""
    title = f"{name}, an adapter for {shorten(base, _NAME_WIDTH) or 'an unnamed model'}"
    place = folder.find_base(base, path) if base else None
    weights = (place and folder.read(place)) or folder.read(path)
    if weights:
        yield from _verdict(title, weights, room, lora_only=True)
    else:
        yield Finding("model", "unknown", f"{title}: its base model is not here", "name the base model's folder")


def _no_model(name: str, path: Path) -> Finding:
    fix = "name a model's folder, or the files in this one"
    if inner := max(path.glob("*/*config.json"), key=lambda file: (len(str(file)), file), default=None):
        fix = f"name a folder in it, such as {shorten(inner.parent.name, _NAME_WIDTH)}"
    return Finding("model", "unknown", f"{name} is a folder with no weights that can be measured", fix)


def _verdict(name: str, weights: Weights, room: Room | None, lora_only: bool) -> Iterator[Finding]:
    if weights.faults:
        yield _incomplete(name, weights.faults)
    elif weights.is_estimate:
        summary = f"{name} holds no weights, so its size is estimated from config.json"
        yield Finding("model", "warning", summary, "download them before you train")
    if not weights.bytes:
        return
    title = f"{name}: {_describe(weights)}"
    if not room:
        yield Finding("model", "ok", f"{title}; {fit.needs(weights, lora_only)}", fit.gpus_to_rent(weights, lora_only))
    elif trap := fit.obstacle(weights, room, lora_only):
        yield Finding("model", trap.severity, f"{title}; {trap.summary}", trap.fix)
    else:
        summary = f"{title}; {fit.needs(weights, lora_only)}, within {room}"
        yield Finding("model", "ok", summary, fit.if_tight(weights, room, lora_only))


def _incomplete(name: str, faults: list[str]) -> Finding:
    summary = f"{name}: {shorten(faults[0], _NAME_WIDTH)}"
    if len(faults) > 1:
        summary += f"; in all, {len(faults):,} files of weights cannot be loaded"
    fix = "run `git lfs pull` in it" if "LFS" in faults[0] else "download or copy the model again"
    return Finding("model", "critical", summary, fix)


def _describe(weights: Weights) -> str:
    about = "about " if weights.is_estimate else ""
    if weights.quantisation:
        return f"{about}{size(weights.bytes)} of quantised weights ({shorten(weights.quantisation, _NAME_WIDTH)})"
    return f"{about}{_count(weights.parameters)} parameters in {size(weights.bytes)}"


def _count(parameters: int) -> str:
    if parameters >= _BILLION:
        return f"{parameters / _BILLION:,.1f}B"
    if parameters >= _MILLION:
        return f"{parameters / _MILLION:.0f}M"
    return f"{parameters:,}"
