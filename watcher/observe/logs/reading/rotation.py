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
from watcher.observe.logs.reading.source import Source, opened
from watcher.support.errors import WatcherError
from watcher.support.files import open_regular

_UNPACKERS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_PACKED = (*_UNPACKERS, ".zst", ".lz4", ".zip", ".Z")
_TAG = r"[._-](\d[\d._T:-]{0,40}|old|bak)"
_LONGEST_NUMBER = 3  # digits; a longer tag is a date
_MOST_FILES = 50
_CLOCK_GRAIN = 2  # seconds
_UNPACK_SECONDS = 2
_MOST_UNPACKED = 256 * 1024 * 1024
_CHUNK = 1024 * 1024


class Trail(Struct):
    origin: Source | None = None  # the file that the cursor was in
    later: list[Source] = []  # files that were begun and rotated away since, oldest first
    whole: bool = True  # nothing is known to be missing between them


def tag_of(name: str, log: Path) -> str | None:
    """What rotation added to a log's name: train.log.1, train.log-20261231.gz or train.2026-12-31.log."""
    stem, suffix = re.escape(log.stem), re.escape(log.suffix)
    if name.endswith(_PACKED):
        name = name.rpartition(".")[0]
    found = re.fullmatch(f"{stem}(?:{suffix}{_TAG}|{_TAG}{suffix})", name)
    return found and (found[1] or found[2])


def has_been_rotated(log: Path) -> bool:
    return any(tag_of(path.name, log) for path in _siblings(log, since=0))


def follow(cursor: Cursor, besides: list[Source], stack: ExitStack) -> Trail:
    """`besides` are the files that are read anyway. The others stay open as long as the stack."""
    log = Path(cursor.path)
    opener = _Opener(stack, besides)
    siblings = _siblings(log, since=cursor.modified - _CLOCK_GRAIN)
    trail = Trail()
    for path in sorted(siblings, key=lambda path: (path.name.endswith(_PACKED), path))[:_MOST_FILES]:
        if cursor.offset and (source := opener.open(path)) and source.continues(cursor):
            trail.origin = source
            break
    tags = {path: tag for path in siblings if (tag := tag_of(path.name, log))}
    later = [path for path in tags if _is_later(path, tags, siblings[path], cursor, trail.origin)]
    later.sort(key=lambda path: _age(tags[path]))
    sources = [opener.open(path) for path in later[-_MOST_FILES:]]
    trail.later = [source for source in sources if source]
    unread = [path for path in later if not opener.covers(path)]
    trail.whole = not unread and not _has_gap(trail.origin, tags)
    return trail


def _siblings(log: Path, since: float) -> dict[Path, float]:
    """The files whose names begin like the log's, each with the time of its last change."""
    found = {}
    with suppress(OSError):
        for path in [log.parent / name for name in os.listdir(log.parent) if name.startswith(log.stem)]:
            with suppress(OSError):
                found[path] = path.stat().st_mtime
    return {path: modified for path, modified in found.items() if modified >= since}


def _age(tag: str) -> tuple[int, str]:
    """Sorts the oldest first: a number grows with each rotation, but a date stays."""
    if tag.isdecimal() and len(tag) <= _LONGEST_NUMBER:
        return -int(tag), ""
    return 0, tag


def _is_later(path: Path, tags: dict[Path, str], modified: float, cursor: Cursor, origin: Source | None) -> bool:
    if not origin or origin.path not in tags:
        return modified > cursor.modified and not (origin and origin.path == path)
    # Some schemes count upwards. A packed file's time may be that of its packing, and so shows nothing.
    written_later = modified > origin.modified and not path.name.endswith(_PACKED)
    is_twin = tags[path] == tags[origin.path]  # it is being packed
    return not is_twin and (written_later or _age(tags[path]) > _age(tags[origin.path]))


def _has_gap(origin: Source | None, tags: dict[Path, str]) -> bool:
    """From train.log.3, rotation has left a train.log.2 and a train.log.1."""
    if not origin or origin.path not in tags:
        return False
    number, _ = _age(tags[origin.path])
    return not {str(newer) for newer in range(1, -number)} <= {tag.lstrip("0") for tag in tags.values()}


class _Opener:
    """Opens each file once, and unpacks within one budget of time and space."""

    def __init__(self, stack: ExitStack, besides: list[Source]) -> None:
        self._stack, self._besides = stack, {source.identity for source in besides}
        self._sources: dict[Path, Source | None] = {}
        self._deadline, self._room = time.monotonic() + _UNPACK_SECONDS, _MOST_UNPACKED

    def open(self, path: Path) -> Source | None:
        """None for a file that cannot be read, or is read anyway."""
        if path not in self._sources:
            self._sources[path] = None
            with suppress(OSError, WatcherError):
                is_packed = path.suffix in _UNPACKERS
                self._sources[path] = self._unpack(path) if is_packed else self._stack.enter_context(opened(path))
        source = self._sources[path]
        return source if source and source.identity not in self._besides else None

    def covers(self, path: Path) -> bool:
        return self._sources.get(path) is not None

    def _unpack(self, path: Path) -> Source:
        import tempfile

        plain = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 (the stack closes it)
        with open_regular(path) as file:
            try:
                self._copy(importlib.import_module(_UNPACKERS[path.suffix]).open(file), plain)
            except Exception as error:  # each format has errors of its own, and Python may lack its module
                raise WatcherError(f"{path}: it cannot be unpacked") from error
            source = Source(path, plain.fileno())
            source.modified, source.unpacked = os.fstat(file.fileno()).st_mtime, True
        return source

    def _copy(self, packed: BinaryIO, plain: BinaryIO) -> None:
        while chunk := packed.read(_CHUNK):
            self._room -= len(chunk)
            if self._room < 0 or time.monotonic() > self._deadline:
                raise WatcherError("it is too large")
            plain.write(chunk)
        plain.flush()
