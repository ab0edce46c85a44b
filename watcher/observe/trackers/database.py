"""Reads a tracker's SQLite database with no lock that its writer could meet, and with no new file beside it."""

import fcntl
import os
import sqlite3
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, TypeVar

from watcher.observe.tracker_files import format_of
from watcher.observe.trackers.streams import Row, Stream
from watcher.support.errors import WatcherError
from watcher.support.files import open_regular

_TRIES = 5
_PAUSE_SECONDS = 0.05
_LARGEST_COPY = 64 * 2**20
_READERS_BYTES = (510, 2**30 + 2)  # the length and the start of what each of SQLite's own readers shares
_ROW_BYTES = 64  # what a row counts for, where the sampling speaks of bytes
_ROWS_AT_ONCE = 128

T = TypeVar("T")


def consult(path: Path, ask: Callable[[sqlite3.Connection], T]) -> T:
    """With no lock, a write may tear what is read. SQLite then calls it malformed, and it is read again."""
    for _ in range(_TRIES):
        try:
            with ExitStack() as stack:
                connection = sqlite3.connect(_address(path.resolve(), stack), uri=True, timeout=0)
                connection.text_factory = lambda data: data.decode(errors="replace")
                return ask(stack.enter_context(closing(connection)))
        except (sqlite3.Error, FileNotFoundError, BlockingIOError, UnicodeDecodeError) as error:
            problem = error
        time.sleep(_PAUSE_SECONDS)
    raise WatcherError(f"{path}: {problem}")


def databases_among(files: list[Path]) -> list[Path]:
    return [file for file in files if format_of(file) == "sqlite"]


def has_metrics(file: Path) -> bool:
    return bool(consult(file, lambda connection: columns(connection, "metrics")))


def columns(connection: sqlite3.Connection, table: str) -> set[str]:
    return {name for _, name, *_ in connection.execute(f"PRAGMA table_info({table})")}


def _address(path: Path, stack: ExitStack) -> str:
    """`immutable` takes no lock, but does not see the rows that are still in a write-ahead log."""
    log = Path(f"{path}-wal")
    if not log.is_file() or not log.stat().st_size:
        return f"{path.as_uri()}?immutable=1"
    if path.stat().st_size + log.stat().st_size > _LARGEST_COPY and os.path.exists(f"{path}-shm"):
        _keep_log(path, log, stack)
        return f"{path.as_uri()}?mode=ro&readonly_shm=1"  # beside such a log, a reader never holds up a writer
    return _private_copy(path, log, stack).as_uri()


def _keep_log(path: Path, log: Path, stack: ExitStack) -> None:
    """A writer that closes now would remove its log, and SQLite would make a new one. So we count as a reader first."""
    fcntl.lockf(stack.enter_context(open_regular(path)), fcntl.LOCK_SH | fcntl.LOCK_NB, *_READERS_BYTES)
    log.stat()


def _private_copy(path: Path, log: Path, stack: ExitStack) -> Path:
    """To open the original would create its `-shm` file."""
    import shutil
    import tempfile

    copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="watcher-"))) / "copy.db"
    before = path.stat().st_mtime_ns
    shutil.copyfile(path, copy)
    shutil.copyfile(log, f"{copy}-wal")
    if path.stat().st_mtime_ns != before:
        raise sqlite3.OperationalError("it changes faster than it can be read")
    return copy


class RunTable(Stream):
    """One run's rows in the table `metrics`. A row's id stands for its offset."""

    NOT_FINITE = (b"NaN", b"Infinity")
    COLUMNS: str  # those that `row_of` gets
    SEARCHED: str  # the text in which a needle is looked for

    def __init__(self, name: str, connection: sqlite3.Connection, condition: str, run: str, ids: range) -> None:
        """`condition` picks the rows of `run`, which lie within `ids`."""
        super().__init__(name, len(ids) * _ROW_BYTES)
        self._connection, self._run, self._first = connection, run, ids.start
        self._rows_between = f"FROM metrics WHERE {condition} AND rowid >= ? AND rowid < ?"

    @abstractmethod
    def row_of(self, offset: int, end: int, cells: list[Any]) -> Row: ...

    def rows(self, start: int, end: int) -> Iterator[Row]:
        query = f"SELECT rowid, {self.COLUMNS} {self._rows_between} ORDER BY rowid LIMIT {_ROWS_AT_ONCE}"
        while found := self._connection.execute(query, self._bounds(start, end)).fetchall():
            for row_id, *cells in found:
                if not isinstance(row_id, int) or self._offset(row_id + 1) <= start:
                    raise sqlite3.DatabaseError("its rows are out of order")
                start = self._offset(row_id + 1)
                yield self.row_of(start - _ROW_BYTES, start, cells)

    def hits(self, needle: bytes, start: int, end: int) -> Iterator[int]:
        holds_needle = f"instr(CAST({self.SEARCHED} AS BLOB), ?)"
        query = f"SELECT rowid {self._rows_between} AND {holds_needle} ORDER BY rowid DESC LIMIT {_ROWS_AT_ONCE}"
        for (row_id,) in self._connection.execute(query, (*self._bounds(start, end), needle)).fetchall():
            yield self._offset(row_id)

    def _bounds(self, start: int, end: int) -> tuple[str, int, int]:
        last = min(end, self.size) - 1
        return self._run, self._first + start // _ROW_BYTES, self._first + last // _ROW_BYTES + 1

    def _offset(self, row_id: int) -> int:
        return (row_id - self._first) * _ROW_BYTES
