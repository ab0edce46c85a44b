"""MLflow's SQLite store, which is `mlflow.db` by default."""

import math
import sqlite3
import sys
from functools import partial
from pathlib import Path
from typing import Any

from watcher.model.tracker import TrackerReading
from watcher.observe.trackers import mlflow
from watcher.observe.trackers.database import RunTable, columns, consult, databases_among
from watcher.observe.trackers.numbers import read_streams
from watcher.observe.trackers.runs import TrackerRun
from watcher.observe.trackers.streams import Row, TrackerQuery, as_number, as_step

TITLE = "MLflow"

_MOST_RUNS = 200
_MOST_PARAMETERS = 1000
_RUNS = f"""
    SELECT run_uuid, name, start_time,
        (SELECT timestamp FROM metrics WHERE metrics.run_uuid = runs.run_uuid ORDER BY rowid DESC LIMIT 1)
    FROM runs WHERE lifecycle_stage IS NOT 'deleted' ORDER BY start_time DESC LIMIT {_MOST_RUNS}
"""


class MlflowTable(RunTable):
    COLUMNS = "key, value, is_nan, timestamp, step"
    SEARCHED = "key || CASE WHEN is_nan OR abs(value) > 1e308 THEN ' NaN' ELSE '' END"

    def row_of(self, offset: int, end: int, cells: list[Any]) -> Row:
        """NaN is stored as 0, and infinity as the largest number."""
        key, stored, is_nan, milliseconds, step = cells
        row = Row(offset, end, mlflow.time_of(milliseconds), as_step(as_number(step)))
        value = math.nan if is_nan else as_number(stored)
        if value is not None:
            row.values[str(key)] = value * math.inf if abs(value) == sys.float_info.max else value
        return row


def runs(files: list[Path]) -> list[TrackerRun]:
    return [run for file in databases_among(files) for run in consult(file, partial(_runs, file))]


def read(run: TrackerRun, query: TrackerQuery) -> TrackerReading:
    return consult(run.files[0], partial(_read, run, query))


def _runs(file: Path, connection: sqlite3.Connection) -> list[TrackerRun]:
    """Without those that have no metric, such as the parent of a sweep's runs."""
    if "run_uuid" not in columns(connection, "metrics"):
        return []
    return [
        TrackerRun(
            "mlflow_database",
            f"{file}#{run_id}",
            (file,),
            modified=mlflow.time_of(last_metric) or 0,
            started=mlflow.time_of(started),
            id=str(run_id),
            name=str(name or ""),
            command=_pairs(connection, "tags", run_id).get(mlflow.SOURCE_TAG, ""),
        )
        for run_id, name, started, last_metric in connection.execute(_RUNS).fetchall()
        if last_metric is not None
    ]


def _read(run: TrackerRun, query: TrackerQuery, connection: sqlite3.Connection) -> TrackerReading:
    def one(question: str) -> Any:
        return (connection.execute(question, [run.id]).fetchone() or [None])[0]

    first, last = (one(f"SELECT {end}(rowid) FROM metrics WHERE run_uuid = ?") or 0 for end in ("min", "max"))
    table = MlflowTable(run.path, connection, "run_uuid = ?", run.id, range(first, last + 1))
    reading = read_streams([table], query, mlflow.settings_in(_pairs(connection, "params", run.id)))
    reading.end = mlflow.end_of(one("SELECT status FROM runs WHERE run_uuid = ?"))
    return reading


def _pairs(connection: sqlite3.Connection, table: str, run_id: str) -> dict[str, str]:
    if not columns(connection, table):
        return {}
    found = connection.execute(f"SELECT key, value FROM {table} WHERE run_uuid = ? LIMIT {_MOST_PARAMETERS}", [run_id])
    return {str(key): str(value) for key, value in found}
