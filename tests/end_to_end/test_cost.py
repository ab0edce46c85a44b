"""Imports are most of a check's cost, so these list what a healthy check must do without."""

import json
import subprocess
import sys
import time

import pytest
from helpers.trackers import first_event, scalars
from helpers.user import steps

# The probes run in children, which have no stderr, so `-X importtime` would not show their imports.
RECORDING = """
import os, sys
record = os.open("imported.txt", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
class Recorder:
    def find_spec(self, name, *_):
        os.write(record, f"{name}\\n".encode())
sys.meta_path.insert(0, Recorder())
from watcher.__main__ import main
main()
"""
ONLY_FOR_TROUBLE = (
    "apprise",
    "httpx",
    "matplotlib",
    "watcher.deliver.sending",
    "watcher.judge.advice.",
    "watcher.judge.hangs",
    "watcher.model.causes.catalogue",
    "watcher.notifiers",
    "watcher.observe.logs.runs.earlier_runs",
    "watcher.observe.logs.errors",
    "watcher.observe.logs.finish",
    "watcher.observe.stacks",
    "watcher.scheduling",
)
SCORES = "watcher.observe.logs.scores.scored"
TRACKERS = "watcher.observe.trackers"
TEXT_LOGS = "watcher.observe.logs.sampler"
ENGINES = tuple(f"watcher.observe.runners.{name}" for name in ("container", "hf_job", "kubernetes", "slurm"))
FOR_ANY_ENGINE = ("watcher.observe.runners.engines", "watcher.observe.runners.tails", "http.client")
EVALUATION = "{'eval_loss': 0.61, 'eval_runtime': 3.2, 'epoch': 0.1}\n"
MOST_MODULES = 200  # of our own; each costs about a five-hundredth of the floor


def imported_by_a_check(user):
    command = [sys.executable, "-c", RECORDING, "check", "job.yaml", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=user.folder)
    assert json.loads(done.stdout)["status"] == "ok"
    return set((user.folder / "imported.txt").read_text().split())


def among(modules, prefixes):
    return sorted(name for name in modules if name.startswith(prefixes))


@pytest.mark.parametrize("evaluation", ["", EVALUATION])
def test_a_healthy_check_of_a_log_loads_only_what_it_needs(user, evaluation):
    user.job(steps(1, 20) + evaluation + steps(21, 30))
    imported = imported_by_a_check(user)
    assert TEXT_LOGS in imported
    assert (SCORES in imported) == bool(evaluation)
    assert among(imported, (*ONLY_FOR_TROUBLE, TRACKERS, *ENGINES, *FOR_ANY_ENGINE)) == []
    assert len(among(imported, "watcher.")) <= MOST_MODULES


def test_a_healthy_check_of_a_container_loads_no_other_engine(user, engine):
    engine.add().prints(steps())
    user.edit(notify="off")
    imported = imported_by_a_check(user)
    assert ENGINES[0] in imported
    assert among(imported, (*ENGINES[1:], "httpx")) == []


def test_a_healthy_check_of_a_tracker_does_not_load_the_reader_of_text_logs(user):
    began = time.time() - 30
    records = [scalars(began + step, step, {"train/loss": 2 - step / 100}) for step in range(1, 30)]
    events = user.folder / "events.out.tfevents.1.box"
    events.write_bytes(first_event(began) + b"".join(records))
    user.job("", log=str(events))
    imported = imported_by_a_check(user)
    assert TRACKERS in imported
    assert among(imported, (*ONLY_FOR_TROUBLE, TEXT_LOGS)) == []
