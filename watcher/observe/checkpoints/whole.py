"""Has a checkpoint been written to its end? Only the two ends of a file are read."""

import os
import re
from pathlib import Path

from watcher.observe.checkpoints import names
from watcher.support.files import open_regular

TRAINER_STATE = "trainer_state.json"

_POINTERS = ("latest", "latest_checkpointed_iteration.txt")  # DeepSpeed's; Megatron's and verl's
_ZIP_START, _ZIP_END = b"PK\x03\x04", b"PK\x05\x06"  # of what PyTorch and Keras save
_HDF5_START = b"\x89HDF\r\n\x1a\n"
_HDF5_SIZE_AT = {0: 40, 2: 28, 3: 28}  # by the version of its superblock
_NUMBER_BYTES = 8
_END_BYTES = 256
_LARGEST_HEADER = 1024 * 1024
_MOST_FILES = 256


def ends(path: str, length: int) -> tuple[bytes, bytes]:
    """A file's first and last bytes."""
    with open_regular(Path(path)) as file:
        size = os.fstat(file.fileno()).st_size
        return os.pread(file.fileno(), length, 0), os.pread(file.fileno(), length, max(0, size - length))


def is_whole(path: str, earlier: str | None = None) -> bool:
    """`earlier` is the checkpoint before it, which shows what a folder should hold."""
    if names.is_unfinished(path):
        return False
    return _is_whole_folder(path, earlier) if os.path.isdir(path) else _is_whole_file(path)


def _is_whole_folder(folder: str, earlier: str | None) -> bool:
    files = set(os.listdir(folder))
    if TRAINER_STATE in files:  # Trainer writes it last
        return ends(f"{folder}/{TRAINER_STATE}", _END_BYTES)[1].rstrip().endswith(b"}")
    if names.is_numbered(folder):
        if "training_args.bin" in files or _lacks_files_of(earlier, files):
            return False
        if (announced := _announced_step(os.path.dirname(folder))) is not None:
            return (_last_number(folder) or 0) <= announced
    return _has_whole_weights(folder, files)


def _has_whole_weights(folder: str, files: set[str]) -> bool:
    parts = sorted(name for name in files if not name.endswith(".json"))[:_MOST_FILES]
    return bool(parts) and all(_is_whole_file(f"{folder}/{name}") for name in parts if names.is_weights(name))


def _lacks_files_of(earlier: str | None, files: set[str]) -> bool:
    return bool(earlier and names.is_numbered(earlier) and files < set(os.listdir(earlier)))


def _announced_step(folder: str) -> int | None:
    """Once a save is done, these trainers write its name into a file beside it: `global_step100`, or `100`."""
    for pointer in (f"{folder}/{name}" for name in _POINTERS):
        if os.path.isfile(pointer):
            return _last_number(ends(pointer, _END_BYTES)[0].decode(errors="replace").strip())
    return None


def _last_number(text: str) -> int | None:
    digits = text[len(text.rstrip("0123456789")) :]
    return int(digits) if digits else None


def _is_whole_file(path: str) -> bool:
    """A format that does not show where it ends passes."""
    first, last = ends(path, _END_BYTES)
    if first.startswith(_ZIP_START):
        return _ZIP_END in last
    return bool(first) and os.path.getsize(path) >= _declared_size(path, first)


def _declared_size(path: str, first: bytes) -> int:
    version = first[_NUMBER_BYTES : _NUMBER_BYTES + 1]
    if first.startswith(_HDF5_START) and version and (at := _HDF5_SIZE_AT.get(version[0])):
        return int.from_bytes(first[at : at + _NUMBER_BYTES], "little")
    if not path.endswith(".safetensors") or version != b"{":
        return 0
    header_end = _NUMBER_BYTES + int.from_bytes(first[:_NUMBER_BYTES], "little")
    header, _ = ends(path, min(header_end, _LARGEST_HEADER))
    # "lm_head.weight":{"dtype":"F32","shape":[2,2],"data_offsets":[0,16]}
    tensor_ends = re.findall(rb'"data_offsets": ?\[\d+, ?(\d{1,20})\]', header)
    return header_end + max(map(int, tensor_ends), default=0)
