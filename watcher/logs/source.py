"""Finds and opens a log, and reads parts of it."""

import glob
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from watcher.errors import WatcherError
from watcher.files import open_regular
from watcher.model.log import Cursor

_UNREADABLE = {
    b"\x1f\x8b": "compressed (gzip)",
    b"BZh91AY": "compressed (bzip2)",
    b"\xfd7zXZ": "compressed (xz)",
    b"\x28\xb5\x2f\xfd": "compressed (zstd)",
    b"\x04\x22\x4d\x18": "compressed (lz4)",
    b"PK\x03\x04": "compressed (zip)",
    b"\xff\xfe": "in UTF-16",
    b"\xfe\xff": "in UTF-16",
}


class Source:
    """An open log, as long as it was when it was opened."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self.path, self._descriptor = path, descriptor
        status = os.fstat(descriptor)
        self.size, self.modified, self.changed = status.st_size, status.st_mtime, status.st_ctime

    def read(self, start: int, end: int) -> bytes:
        return os.pread(self._descriptor, max(0, min(end, self.size) - start), start)

    def fingerprint(self, offset: int) -> int:
        """Of the content up to an offset. Unlike an inode, it notices a file that was rewritten in place."""
        return zlib.crc32(self.read(0, min(offset, 512)) + self.read(max(0, offset - 512), offset))

    def continues(self, cursor: Cursor) -> bool:
        return cursor.offset <= self.size and self.fingerprint(cursor.offset) == cursor.fingerprint


def resolve(pattern: str) -> Path:
    """The path itself, or a glob's newest match."""
    if os.path.lexists(pattern) or not glob.has_magic(pattern):
        return Path(pattern)
    folder = Path(pattern).parent
    while not folder.is_dir():  # a real folder's name is not a pattern, whatever brackets it holds
        folder = folder.parent
    matches = glob.glob(str(Path(pattern).relative_to(folder)), root_dir=folder, recursive=True)
    if not (files := [folder / match for match in matches if (folder / match).is_file()]):
        raise WatcherError(f"{pattern}: no file matches")
    return max(files, key=lambda file: (file.stat().st_mtime, file))


@contextmanager
def opened(path: Path) -> Iterator[Source]:
    with open_regular(path) as file:
        source = Source(path, file.fileno())
        head = source.read(0, 64)
        kind = next((kind for magic, kind in _UNREADABLE.items() if head.startswith(magic)), None)
        if len(head) > 7 and {any(head[::2]), any(head[1::2])} == {True, False}:
            kind = "in UTF-16"
        if kind:
            raise WatcherError(f"{path}: it is {kind}, and only plain text can be read")
        yield source


def rotated(cursor: Cursor, besides: Path) -> Path | None:
    """Where the log that a cursor was in has been moved or copied to."""
    path = Path(cursor.path)
    for sibling in sorted(path.parent.glob(f"{glob.escape(path.stem)}*"))[:50]:
        with suppress(OSError, WatcherError), opened(sibling) as source:
            if sibling != besides and cursor.offset and source.continues(cursor):
                return sibling
    return None
