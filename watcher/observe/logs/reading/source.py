"""Where a log's bytes come from: what every source offers, and the source that is a file."""

import errno
import glob
import os
import zlib
from abc import ABC, abstractmethod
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
_STRAY_SHARE = 0.03
_SNIFFED = 64  # bytes that show a file's format
_IN_TEXT = b"\0\a\b\t\n\v\f\r\x1b" + bytes(range(ord(" "), 256))
_SHORTEST_UTF_16 = 8
_FINGERPRINTED = 512  # bytes at each end
_NUL_CHUNK = 256 * 1024
_MOST_NUL_CHUNKS = 2048  # that one search reads, where the NULs are really stored


class Source(ABC):
    """A log's bytes, as they were at one moment. A new kind of source implements `read`."""

    def __init__(self, name: str, size: int, modified: float, inode: int = 0) -> None:
        self.name = name  # the same at each check; a cursor holds it
        self.size = size
        self.modified = modified  # when the job last wrote
        self.inode = inode  # 0 unless it is a file

    @abstractmethod
    def read(self, start: int, end: int) -> bytes:
        """The bytes between two offsets. `end` may be past the size, or before `start`."""

    @property
    def short_name(self) -> str:
        return self.name

    def fingerprint(self, offset: int) -> int:
        """A checksum of the content up to an offset. Unlike an inode, it notices a log that was rewritten in place."""
        first = self.read(0, min(offset, _FINGERPRINTED))
        last = self.read(max(0, offset - _FINGERPRINTED), offset)
        return zlib.crc32(first + last)

    def continues(self, cursor: Cursor) -> bool:
        """Does it begin with the text that was read up to the cursor?"""
        return cursor.offset <= self.size and self.fingerprint(cursor.offset) == cursor.fingerprint

    def data_from(self, offset: int) -> int:
        """The end of the run of NULs at an offset, such as truncation leaves under a job that does not append."""
        if self.read(offset, offset + len(HOLE)) != HOLE:
            return offset
        for _ in range(_MOST_NUL_CHUNKS):
            offset = self._stored_from(offset)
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

    def _stored_from(self, offset: int) -> int:
        """Where the next stored byte is. Only a sparse file has bytes that are not stored."""
        return offset

    def _stored_before(self, offset: int) -> int:
        """Where the stored bytes before an offset end."""
        return offset


class FileSource(Source):
    """An open file. What is appended after it was opened is left for the next check."""

    def __init__(self, path: Path, descriptor: int) -> None:
        status = os.fstat(descriptor)
        super().__init__(str(path), status.st_size, status.st_mtime, status.st_ino)
        self.path, self._descriptor = path, descriptor
        self.changed = status.st_ctime
        self.identity = (status.st_dev, status.st_ino)
        self.unpacked = False  # it is a temporary copy of a compressed file

    def read(self, start: int, end: int) -> bytes:
        return os.pread(self._descriptor, max(0, min(end, self.size) - start), start)

    @property
    def short_name(self) -> str:
        return self.path.name

    def _stored_from(self, offset: int) -> int:
        return self._seek(offset, os.SEEK_DATA, otherwise=offset)

    def _stored_before(self, offset: int) -> int:
        """The system only seeks forwards, so this walks the stored parts from the top."""
        end = 0
        while end < offset and (start := self._stored_from(end)) < offset:
            end = max(start + 1, self._seek(start, os.SEEK_HOLE, otherwise=offset))
        return min(end, offset)

    def _seek(self, offset: int, whence: int, otherwise: int) -> int:
        try:
            return min(os.lseek(self._descriptor, offset, whence), self.size)
        except OSError as error:
            return self.size if error.errno == errno.ENXIO else otherwise


def gap_note(name: str) -> str:
    return f"{name} was rotated, truncated or replaced, and some lines since the last check may not have been read"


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
def opened(path: Path, through: Path | None = None) -> Iterator[FileSource]:
    """`through` is where the log that was at `path` can be reached now."""
    with open_regular(through or path) as file:
        source = FileSource(path, file.fileno())
        if kind := _unreadable_format(source):
            raise WatcherError(f"{path}: it is {kind}, and only plain text can be read")
        yield source


def _unreadable_format(source: Source) -> str | None:
    head = source.read(0, _SNIFFED)
    if _is_utf_16(head):
        return "in UTF-16"
    kind = next((kind for magic, kind in _UNREADABLE.items() if head.startswith(magic)), None)
    return kind or ("binary" if _is_binary(source) else None)


def _is_binary(source: Source) -> bool:
    """A log may hold some stray bytes, or a run of NULs. A binary file has many stray bytes at both of its ends."""
    end = source.data_before(source.size)
    head, tail = source.read(0, _SNIFFED), source.read(max(0, end - _SNIFFED), end)
    return b"\0" in head and all(map(_has_many_stray_bytes, (head, tail)))


def _has_many_stray_bytes(part: bytes) -> bool:
    return len(part.translate(None, _IN_TEXT)) > _STRAY_SHARE * len(part)


def _is_utf_16(head: bytes) -> bool:
    """For a file with no byte order mark: every second byte is NUL."""
    if len(head) < _SHORTEST_UTF_16 or head.startswith(b"\0\0"):
        return False
    even, odd = head[::2], head[1::2]
    return any(even) != any(odd)
