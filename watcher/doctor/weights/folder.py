"""Finds the one set of weights in a model's folder that Transformers would load, and adds it up."""

import os
import re
from pathlib import Path

from msgspec import Struct

from watcher.doctor.weights import config, files
from watcher.doctor.weights.config import Config
from watcher.doctor.weights.files import Shard
from watcher.observe.hub import hub_home
from watcher.support.files import absolute, read_small

_PREFERRED = ("model.safetensors", "pytorch_model.bin")
_SUFFIXES = (".safetensors", ".bin", ".pth", ".pt")
_SHARD = re.compile(r"-(\d{1,6})-of-(\d{1,6})(?=\.)")  # model-00001-of-00004.safetensors
_PART = re.compile(r"\.\d\d(?=\.)")  # consolidated.00.pth
_MAX_SHARDS = 2000
_SMALLEST_SHARD = 10**7  # bytes; less is an error page, or the start of a download
_MAX_REFERENCE_BYTES = 100


class Weights(Struct):
    parameters: int
    bytes: int  # as they are stored
    quantisation: str | None = None
    is_estimate: bool = False  # for want of files that can be read
    faults: list[str] = []


def snapshot_of(folder: Path) -> Path:
    """In the Hub's cache, models--owner--name stands for its current snapshot."""
    if not (folder / "snapshots").is_dir():
        return folder
    if (reference := folder / "refs/main").is_file():
        return folder / "snapshots" / read_small(reference, _MAX_REFERENCE_BYTES).decode(errors="replace").strip()
    return max((folder / "snapshots").iterdir(), key=os.path.getmtime, default=folder)


def find_base(name: str, adapter: Path) -> Path | None:
    """An adapter names its base model by a path, or by its name on the Hub."""
    cache = absolute(os.environ.get("HF_HUB_CACHE") or hub_home(os.environ) / "hub")
    places = (absolute(name), absolute(name, adapter), cache / f"models--{name.replace('/', '--')}")
    return next((snapshot_of(place) for place in places if os.path.isdir(place)), None)


def read(path: Path) -> Weights | None:
    """`path` is a folder, or one file of weights, which stands for all its shards."""
    if not path.is_dir():
        return _read_set(path.parent, _set_name(path.name))
    if chosen := _choose(path):
        return _read_set(path, chosen)
    return _estimate(config.read_object(path / "config.json"), [])


def _read_set(folder: Path, chosen: str) -> Weights:
    settings = config.read_object(folder / "config.json")
    index = {} if (folder / chosen).exists() else config.read_object(folder / f"{chosen}.index.json")
    shards = {name: files.measure(folder / name) for name in _shard_names(folder, chosen, index)}
    faults = [f"{name} {shard.fault}" for name, shard in shards.items() if shard.fault]
    if all(shard.bytes for shard in shards.values()):
        return _add_up(list(shards.values()), settings, faults)
    paths = [folder / name for name in shards]
    return _from_index(index, settings, faults) or _estimate(settings, faults) or _from_sizes(paths, settings, faults)


def _from_sizes(paths: list[Path], settings: Config, faults: list[str]) -> Weights:
    """Files whose headers cannot be read still show how large the model is at least."""
    sizes = [path.stat().st_size for path in paths if path.exists()]
    weights = _add_up([Shard(size) for size in sizes if size >= _SMALLEST_SHARD], settings, faults)
    weights.is_estimate = True
    return weights


def _from_index(index: Config, settings: Config, faults: list[str]) -> Weights | None:
    total = config.section(index, "metadata").get("total_size")
    if isinstance(total, int) and 0 < total < 2**63:
        return _add_up([Shard(total)], settings, faults)
    return None


def _set_name(name: str) -> str:
    """What a file's weights would be called in one piece."""
    return _PART.sub("", _SHARD.sub("", name.removesuffix(".index.json")))


def _choose(folder: Path) -> str | None:
    """A folder often holds the same weights in several forms."""
    names = {_set_name(name) for name in os.listdir(folder) if not name.startswith(".")}
    return min(filter(_holds_weights, sorted(names)), key=_rank, default=None)


def _holds_weights(name: str) -> bool:
    """Other pickles hold an optimizer's state, arguments or data."""
    if name.endswith(".safetensors"):
        return not name.startswith(("adapter_", "optimizer"))
    return name.endswith(_SUFFIXES) and name.startswith(("pytorch_model", "diffusion_pytorch_model", "consolidated"))


def _rank(name: str) -> tuple[bool, int, int]:
    return name not in _PREFERRED, _SUFFIXES.index(Path(name).suffix), len(name)


def _shard_names(folder: Path, chosen: str, index: Config) -> list[str]:
    if (folder / chosen).exists():
        return [chosen]
    if listed := config.section(index, "weight_map"):
        return sorted(set(map(str, listed.values())))[:_MAX_SHARDS]
    here = sorted(name for name in os.listdir(folder) if name.endswith(_SUFFIXES) and _set_name(name) == chosen)
    return _with_missing(here) if here else [chosen]


def _with_missing(here: list[str]) -> list[str]:
    """With no index, the shards' names say how many there should be."""
    shard = _SHARD.search(here[0])
    if not shard or len(here) >= int(shard[2]):
        return here
    numbers = (str(number + 1).zfill(len(shard[1])) for number in range(min(int(shard[2]), _MAX_SHARDS)))
    return [_SHARD.sub(f"-{number}-of-{shard[2]}", here[0]) for number in numbers]


def _add_up(shards: list[Shard], settings: Config, faults: list[str]) -> Weights:
    width = config.bytes_per_parameter(settings)
    parameters = sum(shard.bytes // width if shard.parameters is None else shard.parameters for shard in shards)
    size = sum(shard.bytes for shard in shards)
    quantisation = config.quantisation(settings)
    if not quantisation and sum(shard.packed_bytes for shard in shards) * 2 > size:
        quantisation = "8 bits or fewer"
    return Weights(parameters, size, quantisation, faults=faults)


def _estimate(settings: Config, faults: list[str]) -> Weights | None:
    parameters = config.estimate_parameters(settings)
    if not parameters:
        return None
    quantisation = config.quantisation(settings)
    size = parameters // 2 if quantisation else parameters * config.bytes_per_parameter(settings)
    return Weights(parameters, size, quantisation, is_estimate=True, faults=faults)
