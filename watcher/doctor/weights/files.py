"""Measures one file of weights from its first bytes. Nothing is loaded, and nothing is unpickled."""

import math
import re
from pathlib import Path

import msgspec
from msgspec import Struct

from watcher.support.files import open_regular

_START_BYTES = 2**16
_LENGTH_BYTES = 8
_LARGEST_HEADER = 100 * 10**6  # safetensors' own limit
_FLOATS = ("F64", "F32", "F16", "BF16")
_LFS_POINTER = re.compile(rb"version https://git-lfs.*\nsize (\d{1,15})", re.DOTALL)  # …oid sha256:4d7a…\nsize 1234
_STORAGE = re.compile(rb"(Float|Half|BFloat16)Storage")  # in the pickle: ctorch\nBFloat16Storage\n
_ZIP_START, _ZIP_END = b"PK\x03\x04", b"PK\x05\x06"


class Shard(Struct):
    bytes: int = 0  # of the whole file, even if only a part is here
    parameters: int | None = None  # None if only the size is known
    packed_bytes: int = 0  # in tensors of integers or 8-bit floats
    fault: str | None = None


class _Tensor(Struct):
    dtype: str
    shape: list[int]
    data_offsets: tuple[int, int]


def measure(path: Path) -> Shard:
    if not path.exists():
        return Shard(fault="is missing")
    size, start = path.stat().st_size, _read(path, 0, _START_BYTES)
    if pointer := _LFS_POINTER.match(start):
        return Shard(int(pointer[1]), fault="is a Git LFS pointer")
    if path.suffix == ".safetensors":
        return _measure_safetensors(path, size, int.from_bytes(start[:_LENGTH_BYTES], "little"))
    if not size or (start.startswith(_ZIP_START) and _ZIP_END not in _read(path, size - _START_BYTES, _START_BYTES)):
        return Shard(fault="is cut off")
    if storage := _STORAGE.search(start):
        return Shard(size, size // (4 if storage[1] == b"Float" else 2))
    return Shard(size)


def _measure_safetensors(path: Path, size: int, length: int) -> Shard:
    tensors = _tensors(path, length)
    if tensors is None:
        return Shard(fault="is damaged")
    shard = Shard(max((tensor.data_offsets[1] for tensor in tensors), default=0))
    shard.parameters = sum(map(_parameters, tensors))
    shard.packed_bytes = sum(_size(tensor) for tensor in tensors if tensor.dtype not in _FLOATS)
    if shard.parameters > shard.bytes or shard.bytes >= 2**63:
        return Shard(fault="is damaged")
    if size < _LENGTH_BYTES + length + shard.bytes:
        shard.fault = "is cut off"
    return shard


def _tensors(path: Path, length: int) -> list[_Tensor] | None:
    if length > _LARGEST_HEADER:
        return None
    try:
        entries = msgspec.json.decode(_read(path, _LENGTH_BYTES, length), type=dict[str, msgspec.Raw])
        return [msgspec.json.decode(entry, type=_Tensor) for name, entry in entries.items() if name != "__metadata__"]
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None


def _parameters(tensor: _Tensor) -> int:
    is_mask = tensor.shape[:2] == [1, 1]  # GPT-2 and its kin save one for each layer: [1, 1, 1024, 1024]
    return math.prod(tensor.shape) if tensor.dtype in _FLOATS and not is_mask else 0


def _size(tensor: _Tensor) -> int:
    start, end = tensor.data_offsets
    return end - start


def _read(path: Path, offset: int, count: int) -> bytes:
    with open_regular(path) as file:
        file.seek(max(offset, 0))
        return file.read(count)
