"""Opens a dataset file as a stream of text."""

import bz2
import gzip
import io
import json
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from msgspec import Struct

from watcher.doctor.traps import Trap
from watcher.support.files import open_regular

_HEAD_CHARACTERS = 2**20
_START_BYTES = 512
_MAX_CONTROLS = 16  # in a text file's start
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_DAMAGED = Trap("critical", "the compressed file is cut off or damaged", "copy or download it again")
_BINARY = Trap("critical", "it is not a text file", "save it as JSON lines, JSON or CSV")
_EXPORT = "to check it, save it as JSON lines with Dataset.to_json"
_OTHER_FORMATS = {
    b"PAR1": Trap("unknown", "it is Parquet, which is not checked", _EXPORT),
    (b"ARROW1", b"\xff\xff\xff\xff"): Trap("unknown", "it is Arrow, which is not checked", _EXPORT),
    b"\x28\xb5\x2f\xfd": Trap("unknown", "it is compressed with Zstandard, and not checked", "unpack it: zstd -d"),
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): Trap(
        "unknown", "it is a spreadsheet or a zip archive, which is not checked", "save it as CSV, or unpack it"
    ),
    b"version https://git-lfs": Trap("critical", "it is a Git LFS pointer, not the data", "run `git lfs pull`"),
}


class Unreadable(Exception):
    """The file as a whole cannot be checked."""

    def __init__(self, trap: Trap) -> None:
        super().__init__(trap.summary)
        self.trap = trap


class Text(Struct):
    stream: TextIO  # each line ends in \n, and a byte that is not UTF-8 is a surrogate
    head: str  # a copy of the stream's start
    encoding: str


@contextmanager
def open_text(path: Path) -> Iterator[Text]:
    with io.BufferedReader(open_regular(path)) as file:  # type: ignore[type-var]
        magic = file.peek()
        unpack = next((unpack for start, unpack in _UNPACKERS.items() if magic.startswith(start)), None)
        if not unpack:
            yield _decode(file)
            return
        try:
            yield _decode(unpack(file))
        except (EOFError, OSError, zlib.error, lzma.LZMAError):
            raise Unreadable(_DAMAGED) from None


def _decode(file: Any) -> Text:
    start = file.read(_START_BYTES)
    for magic, trap in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise Unreadable(trap)
    encoding = json.detect_encoding(start)  # by the byte order mark, or by where the zeros are
    if _is_binary(start.decode(encoding, "ignore"), encoding):
        raise Unreadable(_BINARY)
    file.seek(0)
    stream = io.TextIOWrapper(file, encoding, "surrogateescape" if encoding.startswith("utf-8") else "replace")
    head = stream.read(_HEAD_CHARACTERS)
    stream.seek(0)
    return Text(stream, head, encoding)


def _is_binary(start: str, encoding: str) -> bool:
    """Any bytes with a zero among their first look like UTF-16, but do not then begin with ASCII."""
    if encoding.endswith(("-le", "-be")) and not start[:2].isascii():
        return True
    return len(re.findall(r"[\x00-\x08\x0e-\x1a]", start)) > _MAX_CONTROLS
