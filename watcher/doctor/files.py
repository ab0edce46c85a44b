"""Gives each FILE of `watcher doctor` to the check for its kind."""

from collections.abc import Iterator, Sequence
from functools import cache

from watcher.doctor import Finding, environment, scripts
from watcher.doctor.dataset import kinds
from watcher.doctor.dataset import report as dataset
from watcher.doctor.weights import fit
from watcher.doctor.weights import report as model
from watcher.model.gpu import Gpu
from watcher.support.files import absolute


def examine(names: Sequence[str], cards: list[Gpu], devices: str | None) -> Iterator[Finding]:
    """`devices` is CUDA_VISIBLE_DEVICES, and `cards` are those that it may mean."""
    others = []
    versions = cache(environment.versions)  # it starts a Python
    for name in dict.fromkeys(names):
        path = absolute(name)
        if model.is_model(path):
            yield from model.examine(name, path, fit.room_of(cards, devices))
        elif kinds.is_dataset(path):
            yield from dataset.examine(name, path, versions())
        else:
            others.append(name)
    yield from scripts.examine(others, len(cards))
