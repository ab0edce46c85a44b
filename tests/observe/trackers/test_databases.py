"""A tracker's database is read with no lock, and no new file."""

import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import datetime, timezone

import pytest
from helpers.user import DATA, rules

from watcher.jobfile.schema import Job
from watcher.observe.trackers import database, formats
from watcher.observe.trackers.runs import Owner
from watcher.observe.trackers.streams import TrackerQuery

# As an older Trackio has it, with no run ids.
TABLE = "CREATE TABLE metrics (id INTEGER PRIMARY KEY, timestamp TEXT, run_name TEXT, step INTEGER, metrics TEXT)"


@pytest.fixture
def trackio(user):
    with closing(sqlite3.connect(user.write("store/demo.db", ""), isolation_level=None)) as connection:
        connection.executescript(f"PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF; {TABLE}")
        yield connection


def log(connection, run, losses, first=0, began=None):
    """A step each second."""
    began = began or time.time()
    for step, loss in enumerate(losses, first):
        written = datetime.fromtimestamp(began + step - first, timezone.utc).isoformat()
        connection.execute(
            "INSERT INTO metrics VALUES (NULL, ?, ?, ?, ?)", [written, run, step, json.dumps({"loss": loss})]
        )


def contents(folder):
    """Read by another process, since closing a file would drop this one's locks on it."""
    return subprocess.check_output(["sha256sum", *sorted(folder.iterdir())])


def test_rows_in_the_write_ahead_log_are_read_and_nothing_changes(user, trackio):
    log(trackio, "sft", [3, 2, "NaN"])
    left_behind = user.write("left/demo.db", "").parent  # by a job that was killed
    subprocess.run(["cp", "store/demo.db", "store/demo.db-wal", left_behind], cwd=user.folder, check=True)
    for folder in (user.folder / "store", left_behind):
        before = contents(folder)
        user.write("job.yaml", f"tracker: {folder}")
        assert rules(user.check()) == {"nan": "critical"}
        assert contents(folder) == before


def test_a_large_database_is_read_in_place(user, trackio):
    log(trackio, "sft", [3, 2, 1])
    script = "from watcher.observe.trackers import database, formats; database._LARGEST_COPY = 0; import sys; "
    script += "print(formats.runs_in(sys.argv[1])['trackio'][0].name)"
    before = contents(user.folder / "store")
    assert subprocess.check_output([sys.executable, "-c", script, user.folder / "store"], text=True) == "sft\n"
    assert contents(user.folder / "store") == before


def test_a_writer_that_closes_as_a_large_database_is_opened_leaves_it_readable(user, monkeypatch):
    path, connect = user.write("store/demo.db", ""), sqlite3.connect
    script = f"import sqlite3; c = sqlite3.connect('{path}'); c.executescript('PRAGMA journal_mode=WAL; {TABLE}'); "
    script += "print(flush=True); input(); c.close()"
    writer = user.start(sys.executable, "-c", script, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    writer.stdout.readline()
    files = {file: file.stat().st_size for file in path.parent.iterdir()}

    def connect_once_it_has_closed(*arguments, **options):
        writer.communicate(b"\n")
        return connect(*arguments, **options)

    monkeypatch.setattr(database, "_LARGEST_COPY", 0)
    monkeypatch.setattr(sqlite3, "connect", connect_once_it_has_closed)
    assert database.has_metrics(path)
    assert (writer.returncode, {file: file.stat().st_size for file in path.parent.iterdir()}) == (0, files)


def test_a_writers_lock_is_neither_met_nor_waited_for(user):
    path = user.write("mlflow.db", (DATA / "trackers/mlflow-sqlite/mlflow.db").read_bytes())
    user.write("job.yaml", "tracker: mlflow.db#healthy")
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        assert user.check()["progress"]["step"] == 120


def test_runs_side_by_side_are_not_guessed_between(user, trackio):
    log(trackio, "mine", [1.0] * 60, began=time.time() - 60)
    log(trackio, "theirs", ["NaN"] * 30, began=time.time() - 40)
    user.write("job.yaml", "tracker: store/demo.db")
    [alert] = user.check()["alerts"]
    assert alert["rule"] == "blind"
    assert "set `tracker`" in alert["evidence"][0]
    user.write("job.yaml", "tracker: store/demo.db#mine")
    assert user.check()["code"] == 0


def test_only_a_run_that_began_with_the_job_is_its_own(user, trackio):
    log(trackio, "yesterday", ["NaN"] * 3, began=time.time() - 86400)
    log(trackio, "neighbour", ["NaN"] * 100, began=time.time() - 90)
    user.job("", tracker="store/demo.db")
    assert (user.check()["alerts"], user.check()["metrics"]["loss"]) == ([], None)
    log(trackio, "mine", [2.5])
    assert user.check()["metrics"]["loss"] == 2.5


def test_a_long_run_is_sampled_from_end_to_end(user, trackio):
    trackio.execute("BEGIN")
    log(trackio, "sft", [1.0] * 4321 + ["NaN"] * 3000)
    trackio.execute("COMMIT")
    [run] = formats.runs_in(str(user.folder / "store"))["trackio"]
    points = formats.load("trackio").read(run, TrackerQuery(Job(), Owner(), {})).numbers.series["loss"].points
    assert (points[0].step, points[-1].step, len(points) < 1000) == (0, 7320, True)
    assert next(point.step for point in points if point.value != 1) == 4321


def test_a_damaged_database_is_blind(user):
    user.write("mlflow.db", (DATA / "trackers/mlflow-sqlite/mlflow.db").read_bytes()[:5000])
    user.write("job.yaml", "log: mlflow.db")
    assert rules(user.check()) == {"blind": "unknown"}
