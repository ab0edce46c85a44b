"""Finds what a job wrote to its log between the last check and one or more rotations."""

import importlib
import os
import re
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from watcher.model.log import Cursor
from watcher.observe.logs.reading.source import FileSource, opened
from watcher.support.errors import WatcherError
from watcher.support.files import open_regular

_UNPACKERS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_PACKED = (*_UNPACKERS, ".zst", ".lz4", ".zip", ".Z")
_TAG = r"[._-](\d[\d._T:-]{0,40}|old|bak)"  # .1, -20261231, _2026-12-31T23:00 or .old
_LONGEST_NUMBER = 3  # digits; a longer tag is a date
_MOST_FILES = 50
_CLOCK_GRAIN = 2  # seconds
_UNPACK_SECONDS = 2
_MOST_UNPACKED = 256 * 1024 * 1024
_CHUNK = 1024 * 1024


class Rotated(Struct):
    origin: FileSource | None  # the file that the cursor was in
    later: list[FileSource]  # files that were begun and rotated away since, oldest first
    complete: bool  # nothing is known to be missing between them


class _Sibling(Struct):
    """A file beside the log whose name begins like the log's."""

    path: Path
    modified: float
    tag: str  # empty if its name is not that of a rotated log

    @property
    def is_packed(self) -> bool:
        return self.path.name.endswith(_PACKED)

    @property
    def number(self) -> int:
        """The 3 of train.log.3, and 0 where the tag is a date or a word."""
        return int(self.tag) if self._is_numbered() else 0

    def age(self) -> tuple[int, str]:
        """Sorts the oldest first: a number grows with each rotation, but a date stays."""
        return -self.number, "" if self._is_numbered() else self.tag

    def _is_numbered(self) -> bool:
        return self.tag.isdecimal() and len(self.tag) <= _LONGEST_NUMBER


def tag_of(name: str, log: Path) -> str | None:
    """What rotation added to a log's name: train.log.1, train.log-20261231.gz or train.2026-12-31.log."""
    stem, suffix = re.escape(log.stem), re.escape(log.suffix)
    if name.endswith(_PACKED):
        name = name.rpartition(".")[0]
    found = re.fullmatch(f"{stem}(?:{suffix}{_TAG}|{_TAG}{suffix})", name)
    return found and (found[1] or found[2])


def has_been_rotated(log: Path) -> bool:
    return any(sibling.tag for sibling in _siblings(log, since=0))


def follow(cursor: Cursor, besides: list[FileSource], stack: ExitStack) -> Rotated:
    """`besides` are the files that are read anyway. The others stay open as long as the stack."""
    opener = _Opener(stack, besides)
    siblings = _siblings(Path(cursor.path), since=cursor.modified - _CLOCK_GRAIN)
    origin = _find_origin(cursor, siblings, opener)
    rotated = [sibling for sibling in siblings if sibling.tag]
    later = sorted(_written_since(cursor, origin, rotated), key=_Sibling.age)
    sources = opener.open_all(later[-_MOST_FILES:])
    if not origin:
        return Rotated(None, sources, opener.could_open(later))
    return Rotated(opener.open(origin.path), sources, opener.could_open(later) and not _has_gap(origin, rotated))


def _siblings(log: Path, since: float) -> list[_Sibling]:
    found = []
    with suppress(OSError):
        for path in [log.parent / name for name in os.listdir(log.parent) if name.startswith(log.stem)]:
            with suppress(OSError):
                found.append(_Sibling(path, path.stat().st_mtime, tag_of(path.name, log) or ""))
    return [sibling for sibling in found if sibling.modified >= since]


def _find_origin(cursor: Cursor, siblings: list[_Sibling], opener: "_Opener") -> _Sibling | None:
    """The file that the cursor fits. A cursor at offset 0 fits every file, and so finds none."""
    if not cursor.offset:
        return None
    plain_first = sorted(siblings, key=lambda sibling: (sibling.is_packed, sibling.path))
    for sibling in plain_first[:_MOST_FILES]:
        source = opener.open(sibling.path)
        if source and source.continues(cursor):
            sibling.modified = source.modified  # the job may have written since the folder was listed
            return sibling
    return None


def _written_since(cursor: Cursor, origin: _Sibling | None, rotated: list[_Sibling]) -> list[_Sibling]:
    if origin and origin.tag:
        return [sibling for sibling in rotated if _is_later(sibling, origin)]
    return [sibling for sibling in rotated if sibling.modified > cursor.modified]


def _is_later(sibling: _Sibling, origin: _Sibling) -> bool:
    if sibling.tag == origin.tag:
        return False  # the origin itself, or its copy that is being packed
    # Some schemes count upwards. A packed file's time may be that of its packing, and so shows nothing.
    written_later = sibling.modified > origin.modified and not sibling.is_packed
    return written_later or sibling.age() > origin.age()


def _has_gap(origin: _Sibling, rotated: list[_Sibling]) -> bool:
    """If the origin is train.log.3, there must be a train.log.2 and a train.log.1."""
    tags = {sibling.tag.lstrip("0") for sibling in rotated}
    return any(str(number) not in tags for number in range(1, origin.number))


class _Opener:
    """Opens each file once, and unpacks within one budget of time and space."""

    def __init__(self, stack: ExitStack, besides: list[FileSource]) -> None:
        self._stack, self._besides = stack, {source.identity for source in besides}
        self._sources: dict[Path, FileSource | None] = {}
        self._deadline, self._room = time.monotonic() + _UNPACK_SECONDS, _MOST_UNPACKED

    def open(self, path: Path) -> FileSource | None:
        """None for a file that cannot be read, or is read anyway."""
        if path not in self._sources:
            self._sources[path] = None
            with suppress(OSError, WatcherError):
                self._sources[path] = self._open(path)
        source = self._sources[path]
        return source if source and source.identity not in self._besides else None

    def open_all(self, siblings: list[_Sibling]) -> list[FileSource]:
        return [source for sibling in siblings if (source := self.open(sibling.path))]

    def could_open(self, siblings: list[_Sibling]) -> bool:
        return all(self._sources.get(sibling.path) for sibling in siblings)

    def _open(self, path: Path) -> FileSource:
        if path.suffix in _UNPACKERS:
            return self._unpack(path)
        return self._stack.enter_context(opened(path))

    def _unpack(self, path: Path) -> FileSource:
        import tempfile

        plain = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 (the stack closes it)
        with open_regular(path) as file:
            try:
                self._copy(importlib.import_module(_UNPACKERS[path.suffix]).open(file), plain)
            except Exception as error:  # each format has errors of its own, and Python may lack its module
                raise WatcherError(f"{path}: it cannot be unpacked") from error
            source = FileSource(path, plain.fileno())
            source.modified, source.unpacked = os.fstat(file.fileno()).st_mtime, True
        return source

    def _copy(self, packed: BinaryIO, plain: BinaryIO) -> None:
        while chunk := packed.read(_CHUNK):
            self._room -= len(chunk)
            if self._room < 0 or time.monotonic() > self._deadline:
                raise WatcherError("it is too large")
            plain.write(chunk)
        plain.flush()
