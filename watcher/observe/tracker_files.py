"""Tells a tracker's file from a text log, without loading any decoder."""

import os
from pathlib import Path

from watcher.support.errors import WatcherError
from watcher.support.files import open_regular

WANDB_MAGIC = b":W&B\xe1\xbe\0"
_SQLITE_MAGIC = b"SQLite format 3\0"
_EVENTS_VERSION = b"\x1a\x0dbrain.Event:"  # in an event file's first record
_SNIFFED = 48  # bytes


def format_of(file: Path) -> str | None:
    """By its name, else by its first bytes. None for text, and for a file that cannot be read."""
    if known := format_by_name(file.name):
        return known
    try:
        with open_regular(file) as opened:
            head = opened.read(_SNIFFED)
    except (OSError, WatcherError):
        return None
    if head.startswith(WANDB_MAGIC):
        return "wandb"
    if head.startswith(_SQLITE_MAGIC):
        return "sqlite"
    if _EVENTS_VERSION in head:
        return "tensorboard"
    return "mlflow_files" if mlflow_run_of(file) else None


def format_by_name(name: str) -> str | None:
    if ".tfevents" in name:
        return "tensorboard"
    if name.endswith(".wandb"):
        return "wandb"
    return "trainer_state" if name == "trainer_state.json" else None


def mlflow_run_of(file: Path) -> Path | None:
    """The run's folder, for `RUN/meta.yaml` or `RUN/metrics/train/loss`."""
    if file.name == "meta.yaml":
        return file.parent if os.path.isdir(file.with_name("metrics")) else None
    metrics = (folder for folder in file.parents if folder.name == "metrics")
    return next((folder.parent for folder in metrics if os.path.isfile(folder.with_name("meta.yaml"))), None)
