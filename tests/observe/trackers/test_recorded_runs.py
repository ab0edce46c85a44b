"""Real trackers' files, against the values that their own readers gave."""

import json
import math
import shutil
import sys
from contextlib import ExitStack

import pytest
import yaml
from helpers.user import DATA, rules

from watcher.jobfile.schema import Job
from watcher.observe.trackers import formats
from watcher.observe.trackers.event_file import EventFile
from watcher.observe.trackers.runs import Owner
from watcher.observe.trackers.streams import TrackerQuery

RECORDED = DATA / "trackers"
EXPECTED = json.loads((RECORDED / "expected.json").read_text())


def approximately(values):
    """MLflow's own reader gives the largest number where infinity was logged."""
    numbers = [math.inf if value == sys.float_info.max else float(value) for value in values]
    return pytest.approx(numbers, rel=1e-6, nan_ok=True)


def check(user, name, key="tracker", **keys):
    folder = name.partition("/")[0]
    shutil.copytree(RECORDED / folder, user.folder / folder, copy_function=shutil.copyfile)  # dated now
    user.write("job.yaml", yaml.safe_dump({key: name, **keys}))
    return user.check()


@pytest.mark.parametrize("name", [name for name in EXPECTED if "tfevents" in name])
def test_an_event_file_gives_the_values_of_tensorboards_own_reader(name):
    with ExitStack() as stack:
        file = EventFile(RECORDED / name, stack)
        rows = list(file.rows(0, file.size))
    for tag, points in EXPECTED[name].items():
        if not tag.endswith("_vs_iterations"):
            assert [row.step for row in rows if tag in row.values] == [step for step, _ in points]
            assert [row.values[tag] for row in rows if tag in row.values] == approximately(v for _, v in points)


@pytest.mark.parametrize("name", [name for name in EXPECTED if "tfevents" not in name])
def test_a_run_gives_the_losses_of_its_trackers_own_reader(name):
    [run] = [run for runs in formats.runs_in(str(RECORDED / name)).values() for run in runs]
    numbers = formats.load(run.format).read(run, TrackerQuery(Job(), Owner(), {})).numbers
    assert numbers.series["loss"].name in ("train/loss", "loss")
    assert numbers.evaluations
    expected = {tag.replace(".", "/"): points for tag, points in EXPECTED[name].items()}  # a nested key
    for series in (*numbers.series.values(), *numbers.evaluations.values()):
        assert [point.value for point in series.points] == approximately(v for _, v in expected[series.name])


@pytest.mark.parametrize(
    ("name", "state", "step", "loss", "result"),
    [
        ("tb-keras-healthy", "running", 29, 0.21412, "validation/epoch_loss"),
        ("tb-lightning-healthy", "running", 149, 0.21254, "val_loss"),
        ("tb-torch-mixed", "running", 40, 0.49298, "Loss/val"),
        ("tb-trainer-healthy", "finished", 150, 1.14849, "eval/loss"),
        ("wandb-blocks", "finished", 129, 0.31943, "eval/loss"),
        ("mlflow-sqlite/mlflow.db#healthy", "finished", 120, 0.22421, "eval_loss"),
    ],
)
def test_a_healthy_run_is_quiet(user, name, state, step, loss, result):
    report = check(user, name)
    assert (report["code"], report["state"], report["progress"]["step"]) == (0, state, step)
    assert report["metrics"]["loss"] == pytest.approx(loss, abs=1e-5)
    assert report["results"][0]["name"] == result
    assert report["chart_url"]
    assert report["logs"][0].startswith(str(user.folder / name.partition("#")[0]))


@pytest.mark.parametrize(
    ("name", "key", "words"),
    [
        ("tb-torch-nan/events.out.*", "log", "at step 81"),
        ("tb-trainer-nan", "tracker", "the gradients are NaN at step 105 of 150"),
        ("wandb-nan/run-nan.wandb", "log", "at step 82"),
        ("trackio/demo.db#nan", "tracker", "at step 85"),
        ("trainer-state-nan/trainer_state.json", "log", "the gradients are NaN at step 105 of 150"),
    ],
)
def test_nan_is_critical(user, name, key, words):
    report = check(user, name, key)
    assert rules(report)["nan"] == "critical"
    assert words in report["summary"]


def test_a_restart_supersedes_the_nan_before_it(user):
    report = check(user, "tb-torch-restart")
    assert (report["alerts"], report["progress"]["step"]) == ([], 90)


def test_wandb_gives_the_cause_of_a_crash_with_or_without_its_output_log(user):
    with_log = check(user, "wandb-crash")
    (user.folder / "wandb-crash/files/output.log").unlink()
    for report in (with_log, user.check()):
        assert report["state"] == "failed"
        assert "out of memory" in report["summary"]
        assert report["metrics"]["loss"] == pytest.approx(EXPECTED["wandb-crash/run-crash.wandb"]["train/loss"][-1][1])


def test_the_latest_of_runs_that_follow_each_other_is_read(user):
    assert check(user, "mlflow-files")["logs"][0].endswith("4a31839fffec414eb6e9a2bab4ff3e21")
