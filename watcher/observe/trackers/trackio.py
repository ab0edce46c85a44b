"""Trackio's `PROJECT.db`. Each row of its table `metrics` holds the values of one step, as JSON."""

import sqlite3
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from watcher.model.tracker import TrackerReading
from watcher.observe.trackers.database import RunTable, columns, consult, databases_among
from watcher.observe.trackers.numbers import read_streams
from watcher.observe.trackers.runs import TrackerRun
from watcher.observe.trackers.streams import (
    Row,
    TrackerQuery,
    as_number,
    as_step,
    as_time,
    from_json,
    numbers_in,
    true_step,
)

TITLE = "Trackio"

_MOST_RUNS = 1000


class TrackioTable(RunTable):
    COLUMNS = "timestamp, step, CAST(metrics AS BLOB)"
    SEARCHED = "metrics"

    def row_of(self, offset: int, end: int, cells: list[Any]) -> Row:
        written, step, text = cells
        values = numbers_in(from_json(text or b""))
        return Row(offset, end, _time_of(written), true_step(values, as_step(as_number(step))), values)


def runs(files: list[Path]) -> list[TrackerRun]:
    return [run for file in databases_among(files) for run in consult(file, partial(_runs, file))]


def read(run: TrackerRun, query: TrackerQuery) -> TrackerReading:
    return consult(run.files[0], partial(_read, run, query))


def _runs(file: Path, connection: sqlite3.Connection) -> list[TrackerRun]:
    if not {"run_name", "metrics"} <= columns(connection, "metrics"):
        return []
    key, found = _run_column(connection), []
    for run_id in _run_ids(connection, key):
        (_, started, name), (_, modified, _) = _first_and_last(connection, key, run_id)
        times = _time_of(modified) or 0, _time_of(started)
        found.append(TrackerRun("trackio", f"{file}#{run_id}", (file,), *times, id=run_id, name=str(name)))
    return found


def _read(run: TrackerRun, query: TrackerQuery, connection: sqlite3.Connection) -> TrackerReading:
    key = _run_column(connection)
    (first, *_), (last, *_) = _first_and_last(connection, key, run.id)
    # The plus keeps SQLite to the order of the ids, where an index would have it sort the whole run.
    table = TrackioTable(run.path, connection, f"+{key} = ?", run.id, range(first, last + 1))
    return read_streams([table], query, _settings(connection, key, run.id))


def _run_column(connection: sqlite3.Connection) -> str:
    """In older releases, a run has only a name."""
    return "run_id" if "run_id" in columns(connection, "metrics") else "run_name"


def _run_ids(connection: sqlite3.Connection, key: str) -> Iterator[str]:
    """It hops through the index, where DISTINCT would read all of it."""
    run_id = ""
    for _ in range(_MOST_RUNS):
        (run_id,) = connection.execute(f"SELECT min({key}) FROM metrics WHERE {key} > ?", [run_id]).fetchone()
        if not isinstance(run_id, str):
            return
        yield run_id


def _first_and_last(connection: sqlite3.Connection, key: str, run_id: str) -> list[Any]:
    question = f"SELECT rowid, timestamp, run_name FROM metrics WHERE {key} = ? ORDER BY timestamp {{0}}, rowid {{0}}"
    ends = [connection.execute(f"{question.format(order)} LIMIT 1", [run_id]).fetchone() for order in ("ASC", "DESC")]
    if not all(ends):
        raise sqlite3.DatabaseError("a run has gone from it")
    return ends


def _settings(connection: sqlite3.Connection, key: str, run_id: str) -> dict[str, float]:
    if not {key, "config"} <= columns(connection, "configs"):
        return {}
    found = connection.execute(f"SELECT CAST(config AS BLOB) FROM configs WHERE {key} = ?", [run_id]).fetchone()
    return numbers_in(from_json(found[0] or b"")) if found else {}


def _time_of(text: object) -> float | None:
    """Reads `2026-12-25T11:39:12.921953+00:00`."""
    try:
        return as_time(datetime.fromisoformat(str(text)).timestamp())
    except (ValueError, OverflowError):
        return None
