"""What a path's name says about a checkpoint."""

import os
import re

_WEIGHTS = (".pt", ".pth", ".ckpt", ".safetensors", ".h5", ".hdf5", ".keras", ".pth.tar", ".pdparams", ".nemo")
_ANY_DATA = (".bin", ".pkl", ".zip", ".npz", ".msgpack", ".tar")  # weights only if the name says so
_MODEL = frozenset(("model", "checkpoint", "ckpt", "chkpt", "snapshot", "weights"))
_COUNTED = _MODEL | {"global", "step", "steps", "iter", "iteration", "epoch", "ep", "e", "update"}
_LAST = frozenset(("last", "latest", "final"))
_ANY_JOBS = _COUNTED | _LAST | {"best", "checkpoints", "ckpts", "models", "saved", "val", "loss", "acc", "v", "ema"}
NOT_THE_MODEL = frozenset(
    """optimizer optim scheduler scaler rng args config tokenizer vocab cache cached data dataset buffer stats metrics
    history results pred preds predictions logits features embeddings samples matrix""".split()  # noqa: SIM905
)
_OF_A_WHOLE = frozenset(("checkpoint", "global", "step", "iter"))
_DEEPEST_PART = 3
_UNFINISHED = frozenset(("tmp", "temp", "part", "partial", "unfinished", "incomplete"))


def is_weights(path: str) -> bool:
    """`epoch=3-step=400.ckpt` and `pytorch_model.bin`, but not `optimizer.pt`."""
    if not path.endswith(_WEIGHTS + _ANY_DATA):
        return False
    words = _words(path)
    return NOT_THE_MODEL.isdisjoint(words) and (path.endswith(_WEIGHTS) or not _MODEL.isdisjoint(words))


def is_numbered(path: str) -> bool:
    """A folder such as `checkpoint-20`, `global_step100` or `iter_0000100`."""
    words = _words(path)
    return path[-1:].isdigit() and bool(words) and _COUNTED.issuperset(words) and words != {"model"}


def is_dated(path: str) -> bool:
    """A folder such as `ckpt/20250511T222551` or `save/CKPT+2022-03-31+10-49-23+00`."""
    name = os.path.basename(path)
    return "ckpt" in "/".join(path.split("/")[-2:]).lower() and sum(map(str.isdigit, name)) >= len("20250511")


def is_unfinished(path: str) -> bool:
    """`tmp-checkpoint-20`, which is renamed once it is whole."""
    return not _UNFINISHED.isdisjoint(_words(path))


def is_best(path: str) -> bool:
    return "best" in _words(path)


def is_last_or_best(path: str) -> bool:
    """`last.ckpt` or `checkpoint_best.pt`: a name that a job writes again and again, with nothing of its own in it."""
    words = _words(path)
    return _ANY_JOBS.issuperset(words) and not words.isdisjoint(_LAST | {"best"})


def owner(path: str) -> tuple[str, ...]:
    """The parts of a path that tell one job's checkpoints from another's: not the step, nor words that all use."""
    *folders, name = path.split("/")
    own_folders = [folder for folder in folders if not folder.isalpha() or folder.lower() not in _ANY_JOBS]
    return (*own_folders, *sorted(_words(name) - _ANY_JOBS))


def whole_checkpoint(path: str) -> str:
    """`out/checkpoint-20/global_step20/states.pt` is a part of `out/checkpoint-20`."""
    parts = path.split("/")
    for index in range(max(0, len(parts) - 1 - _DEEPEST_PART), len(parts)):
        if is_numbered(parts[index]) and _OF_A_WHOLE.issuperset(_words(parts[index])):
            return "/".join(parts[: index + 1])
    return path


def _words(path: str) -> set[str]:
    name = os.path.basename(path).lower()
    suffix = next((suffix for suffix in _WEIGHTS + _ANY_DATA if name.endswith(suffix)), "")
    return set(re.findall("[a-z]+", name.removesuffix(suffix)))
