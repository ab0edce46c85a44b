"""A tracker from check to check, alone and beside a log."""

import json
import math
import os
import subprocess
import sys
import time

import pytest
from helpers import trackers as write
from helpers.user import backdate, kinds, rules, steps

HOUR = 3600


def events(user, rows, first=1, name="runs/events.out.tfevents.1.box", ago=0):
    """Appends a step for each row, a hundredth of a second apart. A bare number is a loss."""
    path = user.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    began = time.time() - ago - len(rows) / 100
    with path.open("ab") as file:
        for index, row in enumerate(rows):
            file.write(
                write.scalars(began + index / 100, first + index, row if isinstance(row, dict) else {"loss": row})
            )
    backdate(path, ago)
    return path


def wandb_run(user, records, name="a"):
    return user.write(f"wandb/run-{name}/run-{name}.wandb", write.wandb_file(records))


def history(count, ago=0):
    return [write.history(time.time() - ago - count + step, step, {"loss": 1.0}) for step in range(count)]


def test_a_nan_between_two_checks_is_sent_once(user):
    user.job("", tracker="runs", notify=user.inbox_target)
    events(user, [3.0 - step / 10 for step in range(20)])
    assert user.tick() == []
    events(user, [1.0] * 1700 + [math.nan] + [1.0] * 1700, first=21)
    [message] = user.tick()
    assert message["alerts"][0]["summary"] == "loss was NaN at step 1,721, and is finite again"
    assert user.tick() == []


def test_a_restart_in_a_new_file_recovers_and_drops_later_evaluations(user):
    user.job("", tracker="runs", notify=user.inbox_target)
    events(user, [{"loss": 1.0, "val_loss": 2.0}] * 10 + [{"loss": math.nan, "val_loss": math.nan}] * 10, ago=5)
    assert kinds(user.tick()) == [("alert", {"nan": "critical"})]
    events(user, [0.5] * 3, first=9, name="runs/events.out.tfevents.2.box")
    assert kinds(user.tick()) == [("recovery", {})]
    assert (user.last["progress"]["step"], user.last["results"][0]["last"]) == (11, 2.0)


def test_a_tracker_fills_in_what_the_log_lacks(user):
    user.job(tracker="runs", thresholds={"metrics": {"kl": {"above": 1}}})
    events(user, [{"train/loss": 9.0, "train/kl": 3.0, "train/alpha": 0.5, "eval/accuracy": 0.75}] * 5)
    report = user.check()
    assert rules(report) == {"metric": "warning"}
    assert report["metrics"] == {"loss": 0.5667, "alpha": 0.5, "grad_norm": None, "kl": 3.0}
    assert (report["progress"]["total"], report["results"][0]["last"], len(report["logs"])) == (1000, 0.75, 2)
    user.edit(tracker="off")
    assert user.check()["code"] == 0


def test_a_nan_that_a_buffered_log_lacks_is_seen(user):
    user.job(tracker="runs")
    events(user, [1.0] * 40 + [math.nan] * 3)
    assert "NaN at step 41" in user.check()["summary"]


def test_the_job_file_names_the_loss(user):
    events(user, [{"loss": 1.0, "fit error (smooth)": 0.25}] * 3)
    user.write("job.yaml", "tracker: runs\nnames: {loss: fit error (smooth)}")
    assert user.check()["metrics"]["loss"] == 0.25


def test_movement_in_either_source_keeps_stall_quiet(user):
    backdate(user.write("train.log", steps()), HOUR)
    events(user, [1.0] * 5, ago=HOUR)
    user.write("job.yaml", "log: train.log\ntracker: runs")
    assert rules(user.check()) == {"stall": "critical"}
    events(user, [1.0], first=6)
    assert user.check()["code"] == 0


def test_system_metrics_are_no_movement(user):
    events(user, [1.0] * 5, ago=HOUR)
    events(user, [{"system/gpu_0_utilization": 99.0}] * 400, first=6)
    wandb_run(user, history(5, ago=HOUR) + [write.system_statistics(time.time())] * 3)
    for tracker in ("runs", "wandb"):
        user.write("job.yaml", f"tracker: {tracker}")
        assert rules(user.check()) == {"stall": "critical"}


def test_a_first_epoch_shows_how_long_the_second_may_take(user):
    events(user, [1.0], name=f"runs/events.out.tfevents.{int(time.time()) - 2 * HOUR}.box", ago=HOUR)
    user.write("job.yaml", "tracker: runs")
    assert user.check()["code"] == 0


def test_epochs_that_count_from_zero_give_the_share_that_is_done(user):
    settings = write.sized(5, write.sized(1, write.sized(1, b"epochs") + write.sized(16, b"4")))
    rows = [write.history(time.time() - 20 + 10 * epoch, epoch + 1, {"loss": 1, "epoch": epoch}) for epoch in (0, 1)]
    wandb_run(user, [settings, *rows])
    user.write("job.yaml", "tracker: wandb")
    progress = user.check()["progress"]
    assert (progress["epochs"], progress["fraction"], round(progress["eta_seconds"])) == (4, 0.5, 20)


def test_with_state_only_new_steps_end_a_stall(user):
    user.write("job.yaml", json.dumps({"tracker": "runs", "notify": user.inbox_target}))
    events(user, [1.0] * 5, ago=HOUR)
    user.tick()
    events(user, [{"gpu_memory": 1.0}], first=6)
    assert kinds(user.tick()) == [("alert", {"stall": "critical"})]
    events(user, [0.5], first=7)
    assert kinds(user.tick()) == [("recovery", {})]


@pytest.mark.parametrize(
    ("end", "state"), [([write.exit_record(0)], "finished"), ([write.exit_record(3)], "failed"), ([], "gone")]
)
def test_wandbs_exit_record_says_how_a_process_ended(user, end, state):
    user.job("", alive=False, tracker="wandb")
    wandb_run(user, history(5) + end)
    assert user.check()["state"] == state


def test_an_exit_record_does_not_end_a_job_that_lives(user):
    user.job("", tracker="wandb")
    wandb_run(user, [*history(5), write.exit_record(1)])
    assert (user.check()["state"], user.check()["code"]) == ("running", 0)


def test_with_no_process_the_next_run_is_watched_after_an_end(user):
    user.write("job.yaml", json.dumps({"tracker": "wandb", "notify": user.inbox_target}))
    wandb_run(user, [*history(5, ago=60), write.exit_record(0)])
    user.tick()
    wandb_run(user, history(2), name="b")
    user.tick()
    assert (user.last["state"], user.last["progress"]["step"]) == ("running", 1)


def test_of_two_runs_side_by_side_the_one_with_the_jobs_pid_is_read(user):
    pid, now = user.job("", tracker="runs").pid, int(time.time())
    events(user, [0.5] * 3, name=f"runs/version_0/events.out.tfevents.{now}.box.{pid}.0")
    events(user, [math.nan] * 3, name=f"runs/version_1/events.out.tfevents.{now + 1}.box.{os.getpid()}.0")
    assert user.check()["metrics"]["loss"] == 0.5


def test_ultralytics_and_lightning_tables_are_trackers(user):
    user.write("yolo/args.yaml", "model: yolo11n.pt\nepochs: 10\n")
    user.write("yolo/results.csv", "epoch,train/box_loss,val/box_loss\n1,1.5,1.7\n2,1.25,1.6\n")
    user.write("logs/version_0/metrics.csv", "epoch,step,train_loss,val_loss\n0,49,0.5,\n0,49,,0.7\n1,99,nan,\n")
    user.write("job.yaml", "tracker: yolo")
    report = user.check()
    assert (report["metrics"]["loss"], report["progress"]["epochs"]) == (1.25, 10)
    user.write("job.yaml", "tracker: logs")
    assert rules(user.check()) == {"nan": "critical"}


def test_the_latest_checkpoint_that_is_whole_gives_trainers_state(user):
    state = {"global_step": 20, "log_history": [{"loss": 2.0, "step": 10}], "max_steps": 50, "num_train_epochs": 1}
    user.write("out/checkpoint-20/trainer_state.json", json.dumps(state, indent=2))
    user.write("out/checkpoint-40/trainer_state.json", "")
    user.write("job.yaml", "tracker: out")
    report = user.check()
    assert (report["metrics"]["loss"], report["progress"]["step"], report["progress"]["total"]) == (2.0, 20, 50)


@pytest.mark.parametrize(
    "name", ["a.tfevents", "a.wandb", "trainer_state.json", "mlflow.db", "metrics.csv", "notes.txt"]
)
def test_junk_is_blind(user, name):
    user.write(name, b"\x01junk\xff" * 500)
    user.write("job.yaml", f"tracker: {name}")
    [alert] = user.check()["alerts"]
    assert (alert["rule"], name in alert["evidence"][0]) == ("blind", True)


def test_a_file_that_is_still_empty_is_no_alert(user):
    user.job("", tracker=str(user.write("events.out.tfevents.1.box", "")))
    assert user.check()["code"] == 0


def test_a_check_with_no_tracker_loads_no_decoder(user):
    user.job()
    command = [sys.executable, "-X", "importtime", "-m", "watcher", "check", "job.yaml"]
    imported = subprocess.run(command, capture_output=True, text=True, cwd=user.folder).stderr
    assert "watcher.observe.probes" in imported
    assert "watcher.observe.trackers" not in imported
