"""Finds and opens a log, and reads parts of it."""

import errno
import glob
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from watcher.model.log import Cursor
from watcher.observe.logs.reading.text import HOLE
from watcher.support.errors import WatcherError
from watcher.support.files import open_regular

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
_NUL_CHUNK = 256 * 1024
_MOST_NUL_CHUNKS = 2048  # read in one go, where the NULs are really stored


class Source:
    """An open log, as long as it was when it was opened."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self.path, self._descriptor = path, descriptor
        status = os.fstat(descriptor)
        self.size, self.modified, self.changed = status.st_size, status.st_mtime, status.st_ctime
        self.inode, self.identity = status.st_ino, (status.st_dev, status.st_ino)
        self.unpacked = False  # it is a passing copy of a compressed file

    def read(self, start: int, end: int) -> bytes:
        return os.pread(self._descriptor, max(0, min(end, self.size) - start), start)

    def fingerprint(self, offset: int) -> int:
        """Of the content up to an offset. Unlike an inode, it notices a file that was rewritten in place."""
        return zlib.crc32(self.read(0, min(offset, 512)) + self.read(max(0, offset - 512), offset))

    def continues(self, cursor: Cursor) -> bool:
        return cursor.offset <= self.size and self.fingerprint(cursor.offset) == cursor.fingerprint

    def data_from(self, offset: int) -> int:
        """The end of the run of NULs at an offset, such as truncation leaves under a job that does not append."""
        if self.read(offset, offset + len(HOLE)) != HOLE:
            return offset
        for _ in range(_MOST_NUL_CHUNKS):
            offset = self._seek(offset, os.SEEK_DATA, otherwise=offset)
            chunk = self.read(offset, offset + _NUL_CHUNK)
            if not chunk or chunk != bytes(len(chunk)):
                return offset + len(chunk) - len(chunk.lstrip(b"\0"))
            offset += len(chunk)
        return offset

    def data_before(self, offset: int) -> int:
        """The start of the run of NULs that ends at an offset."""
        if self.read(max(0, offset - len(HOLE)), offset) != HOLE:
            return offset
        offset = self._stored_before(offset)
        for _ in range(_MOST_NUL_CHUNKS):
            chunk = self.read(max(0, offset - _NUL_CHUNK), offset)
            if not chunk or chunk != bytes(len(chunk)):
                return offset - len(chunk) + len(chunk.rstrip(b"\0"))
            offset -= len(chunk)
        return offset

    def _stored_before(self, offset: int) -> int:
        """Where the last part of a sparse file that is stored ends. The system only seeks forwards."""
        end = 0
        while end < offset and (start := self._seek(end, os.SEEK_DATA, otherwise=end)) < offset:
            end = max(start + 1, self._seek(start, os.SEEK_HOLE, otherwise=offset))
        return min(end, offset)

    def _seek(self, offset: int, whence: int, otherwise: int) -> int:
        try:
            return min(os.lseek(self._descriptor, offset, whence), self.size)
        except OSError as error:
            return self.size if error.errno == errno.ENXIO else otherwise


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
def opened(path: Path, through: Path | None = None) -> Iterator[Source]:
    """`through` is where the log that was at `path` can be reached now."""
    with open_regular(through or path) as file:
        source = Source(path, file.fileno())
        head = source.read(0, 64)
        kind = next((kind for magic, kind in _UNREADABLE.items() if head.startswith(magic)), None)
        if len(head) > 7 and any(head[:2]) and {any(head[::2]), any(head[1::2])} == {True, False}:
            kind = "in UTF-16"
        if kind:
            raise WatcherError(f"{path}: it is {kind}, and only plain text can be read")
        yield source
