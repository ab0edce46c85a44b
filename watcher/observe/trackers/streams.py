"""What all formats have in common: rows of values, which can be read from any place."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec import Struct

from watcher.jobfile.schema import Job
from watcher.observe.trackers.runs import Owner
from watcher.support.errors import WatcherError
from watcher.support.files import open_regular

_SEARCHED_FIRST, _SEARCHED_AT_ONCE = 4096, 256 * 1024
_LAST_ROWS = 256  # bytes
_HEAD = 32 * 1024
_TRAINERS_STEPS = ("train/global_step", "trainer/global_step", "global_step")
_LATEST_TIME = 4e9  # in the year 2096
_LARGEST_STEP = 2**53


class TrackerQuery(Struct, frozen=True):
    """What to read from a run."""

    job: Job
    owner: Owner
    cursors: dict[str, str]  # by stream, from the last check; empty without state


class Row(Struct):
    """One record. It may hold no value, as an image does."""

    offset: int
    end: int
    time: float | None = None
    step: int | None = None
    values: dict[str, float] = {}


class Logged(Struct):
    """One value of a metric. It becomes a `Point` only if the metric is chosen."""

    value: float
    position: int
    step: int | None
    time: float | None
    new: bool


class Stream(ABC):
    """Rows in the order of their writing. An offset is a byte's, or what stands for one."""

    NOT_FINITE: tuple[bytes, ...] = ()  # a row with NaN or infinity holds one of these

    def __init__(self, name: str, size: int) -> None:
        self.name = name  # the same at each check
        self.size = size
        self.modified: float | None = None  # unknown where other runs write the same file
        self.changed: float | None = None  # as `modified`, but a copy has the time at which it was made

    @abstractmethod
    def rows(self, start: int, end: int) -> Iterator[Row]:
        """The whole, undamaged rows that reach into this stretch."""

    @abstractmethod
    def hits(self, needle: bytes, start: int, end: int) -> Iterator[int]:
        """The places in this stretch that hold some bytes, the last one first."""

    def last_time(self, reach: int = _LAST_ROWS) -> float | None:
        return max((row.time for row in self.rows(max(0, self.size - reach), self.size) if row.time), default=None)

    def needle(self, name: str) -> bytes:
        """What each row with this metric holds."""
        return name.encode(errors="replace") or b"\0"


class FileStream(Stream):
    """What is appended after the file was opened is left for the next check."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._descriptor = stack.enter_context(open_regular(path)).fileno()
        status = os.fstat(self._descriptor)
        super().__init__(str(path), status.st_size)
        self.modified, self.changed = status.st_mtime, max(status.st_mtime, status.st_ctime)
        self._origin = 0  # the byte that offsets count from

    def read(self, start: int, end: int) -> bytes:
        return os.pread(self._descriptor, max(0, min(end, self.size) - start), self._origin + start)

    def hits(self, needle: bytes, start: int, end: int) -> Iterator[int]:
        upto, length = min(end, self.size), _SEARCHED_FIRST
        while upto > start:
            begin = max(start, upto - length)
            data = self.read(begin, upto + len(needle) - 1)
            found = len(data)
            while (found := data.rfind(needle, 0, found)) >= 0:
                yield begin + found
            upto, length = begin, min(2 * length, _SEARCHED_AT_ONCE)


class TextStream(FileStream):
    """A file whose records a pattern finds."""

    RECORD: bytes
    LONGEST: int  # bytes in a record

    @abstractmethod
    def row_of(self, offset: int, end: int, record: re.Match[bytes]) -> Row: ...

    def rows(self, start: int, end: int) -> Iterator[Row]:
        for first in range(start, min(end, self.size), _HEAD):
            last, begin = min(end, first + _HEAD), max(0, first - self.LONGEST)
            data = self.read(begin, last + self.LONGEST)
            for record in re.compile(self.RECORD).finditer(data, 1 if begin else 0):  # so that `^` needs a line's end
                offset, record_end = begin + record.start(), begin + record.end()
                if first <= offset < last or offset < first == start < record_end:
                    yield self.row_of(offset, record_end, record)


def last_time_in(open_stream: Callable[[ExitStack], Stream]) -> float | None:
    """None if the stream cannot be opened, which is reported once it is read."""
    with suppress(OSError, WatcherError), ExitStack() as stack:
        return open_stream(stack).last_time()
    return None


def as_time(seconds: float | None) -> float | None:
    """None for what cannot be a Unix time."""
    return seconds if seconds is not None and 0 < seconds < _LATEST_TIME else None


def as_step(number: float | None) -> int | None:
    return int(number) if number is not None and 0 <= number < _LARGEST_STEP else None


def true_step(values: dict[str, float], otherwise: int | None) -> int | None:
    """A tracker's own step may only count the calls of `log`. The trainer's is then among the values."""
    return next((as_step(values[name]) for name in _TRAINERS_STEPS if name in values), otherwise)


def as_number(value: object) -> float | None:
    """Of a value from JSON or a database. Where JSON has no NaN, trackers write it as text."""
    if isinstance(value, float):
        return value
    if value in ("NaN", "Infinity", "-Infinity") or (type(value) is int and abs(value) < _LARGEST_STEP):
        return float(str(value))
    return None


def numbers_in(values: object, prefix: str = "") -> dict[str, float]:
    """Those of a dict from JSON. `{"train": {"loss": 1}}` gives `train/loss`."""
    numbers: dict[str, float] = {}
    for key, value in values.items() if isinstance(values, dict) else ():
        if (number := as_number(value)) is not None:
            numbers[prefix + key] = number
        elif isinstance(value, dict) and "_type" not in value:  # with a type, it is an image or a histogram
            numbers |= numbers_in(value, f"{prefix}{key}/")
    return numbers


def from_json(text: bytes | str) -> object:
    """None for what is not JSON. Unlike msgspec, `json` takes a bare NaN."""
    import json

    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def head_of(path: Path) -> bytes:
    """The start of a small file that lies beside a run. Empty if there is none."""
    try:
        with open_regular(path) as file:
            return file.read(_HEAD)
    except (OSError, WatcherError):
        return b""
