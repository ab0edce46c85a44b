"""Several runs of one job that only a tracker shows, and runs that may be another job's."""

import math
import socket
import sqlite3
import sys
import time
from contextlib import closing

import psutil
import pytest
import yaml
from helpers import trackers as write
from helpers.user import DATA, OOM, backdate, kinds, rules, steps, until

HOST = socket.gethostname()
NO_PROCESS = 4_999_999
WAITS = "import time; time.sleep(600)"
FALLS = [1.0, 0.8, 0.6, 0.5]
BREAKS = [1.0, 0.8, math.nan, math.nan]


def watch(user, job, **keys):
    user.write("job.yaml", yaml.safe_dump({"pid": job.pid, "notify": user.inbox_target, **keys}))


def events(user, folder, losses, pid=None, first=1, ago=0):
    """Adds to the folder's event file, or begins one. With no PID, it is named as tensorboardX names it."""
    now, writer = time.time() - ago, f".{pid}.0" if pid else ""
    begun = user.folder / folder / f"events.out.tfevents.{int(now)}.{HOST}{writer}"
    path = next(begun.parent.glob(f"*{HOST}{writer}"), begun)
    before = path.read_bytes() if path.exists() else write.first_event(now)
    rows = [write.scalars(now, step, {"loss": loss}) for step, loss in enumerate(losses, first)]
    backdate(user.write(path, before + b"".join(rows)), ago)
    return path


def wandb_run(user, name, losses, *last_records):
    rows = [write.history(time.time(), step, {"loss": loss}) for step, loss in enumerate(losses, 1)]
    backdate(user.write(f"wandb/{name}/logs/debug.log", "").parent, 0)  # the file system's own clock is coarser
    user.write(f"wandb/{name}/run-{name}.wandb", write.wandb_file([*rows, *last_records]))


def summaries(messages):
    return [alert["summary"] for message in messages for alert in message["alerts"]]


@pytest.mark.parametrize("tracker", ["auto", "runs"])
def test_a_nan_in_a_run_that_is_over_is_sent_once(user, tracker):
    job = user.start(log=False)
    watch(user, job, tracker=tracker)
    events(user, "runs/lr=1", FALLS, job.pid)
    assert user.tick() == []
    events(user, "runs/lr=1", [math.nan], job.pid, first=5)
    events(user, "runs/lr=2", FALLS, job.pid)
    events(user, "runs/lr=3", BREAKS, job.pid)
    events(user, "runs/lr=4", FALLS, job.pid)
    assert sorted(summaries(user.tick())) == [
        "lr=1: loss is NaN at step 5; the job goes on",
        "lr=3: loss is NaN at step 3; the job goes on",
    ]
    assert user.tick() == []
    assert [run["label"] for run in user.last["runs"]] == ["lr=1", "lr=2", "lr=3", "lr=4"]


def test_a_nan_that_was_sent_is_not_sent_again_when_the_next_run_begins(user):
    job = user.start(log=False)
    watch(user, job)
    events(user, "runs/a", BREAKS, job.pid)
    assert kinds(user.tick()) == [("alert", {"nan": "critical"})]
    events(user, "runs/b", FALLS, job.pid)
    assert user.tick() == []
    events(user, "runs/b", [math.nan], job.pid, first=5)
    assert kinds(user.tick()) == [("alert", {"nan": "critical"})]


@pytest.mark.parametrize("tracker", ["auto", "runs"])
def test_a_scripts_run_whose_process_no_check_saw_is_the_jobs(user, tracker):
    script = user.start("sh", "-c", "sleep 600; true", log=False)
    watch(user, script, tracker=tracker)
    events(user, "runs/yesterday", BREAKS, NO_PROCESS, ago=86400)
    events(user, "runs/a", BREAKS, NO_PROCESS)
    events(user, "runs/b", FALLS, until(psutil.Process(script.pid).children)[0].pid)
    assert summaries(user.tick()) == ["a: loss is NaN at step 3; the job goes on"]


def test_a_crash_that_wandb_has_recorded_is_sent_with_its_cause(user):
    watch(user, user.start(log=False))
    wandb_run(user, "a", FALLS, write.printed(OOM.encode()), write.exit_record(1))
    wandb_run(user, "b", FALLS)
    [message] = user.tick()
    assert [(alert["rule"], alert["cause"]) for alert in message["alerts"]] == [("alive", "gpu_oom")]


@pytest.mark.parametrize(("first", "code"), [(1, 1), (5, 0)])
def test_the_end_sums_up_unless_the_failed_run_was_resumed(user, first, code):
    job = user.start(log=False)
    watch(user, job)
    user.tick()
    events(user, "runs/a", BREAKS, job.pid)
    events(user, "runs/b", FALLS, job.pid, first=first)
    user.write("status", "0\n")
    user.edit(exit_file="status")
    user.end(job)
    user.tick()
    assert (user.last["state"], user.last["code"], len(user.last["runs"])) == ("finished", code, 2)


def test_wandbs_summaries_in_the_log_do_not_hide_its_runs(user):
    job = user.start()
    watch(user, job)
    for name, losses in (("a", FALLS), ("b", FALLS), ("c", BREAKS)):
        wandb_run(user, name, losses, write.exit_record(0))
        user.append(f"wandb: Run summary:\nwandb:     loss {losses[-1]}\nwandb: val_loss 0.15\nwandb: \n")
    wandb_run(user, "d", FALLS)
    assert summaries(user.tick()) == ["run 3: loss is NaN at step 3; the job goes on"]


def test_runs_that_the_log_shows_are_not_counted_twice(user):
    job = user.job(steps(total=30) + "=== next\n" + steps(last=9, total=30), tracker="runs")
    events(user, "runs/a", FALLS, job.pid)
    events(user, "runs/b", FALLS, job.pid)
    assert len(user.check()["runs"]) == 2


def test_a_doubt_is_sent_once_and_outlives_the_other_job(user):
    watch(user, user.start(log=False))
    neighbour = user.start(sys.executable, "-c", WAITS, log=False)
    own = events(user, "runs/a", FALLS)
    events(user, "runs/b", BREAKS)
    [message] = user.tick()
    assert (message["event"]["kind"], message["status"]) == ("notice", "ok")
    assert "`tracker`" in message["notices"][0]["advice"][0]
    user.end(neighbour)
    assert (user.tick(), user.last["logs"]) == ([], [])
    events(user, "runs/a", [0.4], first=5)
    assert (user.tick(), user.last["logs"], len(user.last["runs"])) == ([], [str(own)], 1)


def test_a_named_folder_gives_neither_a_neighbours_run_nor_yesterdays(user):
    neighbour, job = user.start(log=False), user.start(log=False)
    events(user, "runs/theirs", FALLS, neighbour.pid, ago=600)
    events(user, "runs/theirs", [math.nan], neighbour.pid, first=5)
    events(user, "logs", BREAKS, NO_PROCESS, ago=86400)
    events(user, "logs", [], job.pid)
    for tracker, alerts in (("runs", {}), ("logs", {}), ("runs/theirs", {"nan": "critical"})):
        watch(user, job, tracker=tracker)
        assert rules(user.check("--notify", "never")) == alerts


def test_a_resumed_run_in_a_database_that_the_job_holds_is_found(user):
    path = user.write("mlflow.db", (DATA / "trackers/mlflow-sqlite/mlflow.db").read_bytes())
    with path.open("r+b") as held:
        watch(user, user.start(log=False, pass_fds=[held.fileno()]))
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(
            "INSERT INTO metrics (key, value, timestamp, run_uuid, step, is_nan) "
            "SELECT 'train/loss', 0, ?, run_uuid, 121, 1 FROM runs WHERE name = 'healthy'",
            [int(time.time() + 5) * 1000],
        )
    assert summaries(user.tick()) == ["train/loss is NaN at step 121"]


def test_one_value_logged_again_for_the_same_step_hides_no_stall(user):
    user.write("job.yaml", "tracker: runs")
    events(user, "runs", FALLS, NO_PROCESS, ago=3600)
    events(user, "runs", FALLS[-1:], NO_PROCESS, first=len(FALLS))
    assert rules(user.check()) == {"stall": "critical"}
