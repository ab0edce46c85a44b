"""The fields of the JSON report."""

import math
import os

import msgspec
from helpers.judging import job_with
from helpers.user import steps

from watcher.model.checkpoints import Checkpoints
from watcher.model.results import Result
from watcher.model.run import JobStatus
from watcher.model.runner import RunnerStatus
from watcher.model.series import Point, Series
from watcher.model.snapshot import Snapshot
from watcher.model.sweep import Run
from watcher.model.verdict import Notice, Verdict
from watcher.present import report


def as_json(snapshot=None, **verdict):
    built, _ = report.build(job_with(), snapshot or Snapshot(0), Verdict(JobStatus("running"), **verdict))
    return msgspec.json.decode(msgspec.json.encode(built))


def test_the_host_and_the_whole_path_of_the_log(user):
    log = user.write("/".join(["long" * 40] * 4) + "/train.log", steps())
    user.job(log=str(log))
    shown = user.check()
    assert (shown["host"], shown["logs"]) == (os.uname().nodename, [str(log)])
    assert (shown["checkpoints"], shown["notices"]) == ({"last": None, "best": None}, [])


def test_the_host_of_a_scheduled_job_is_never_the_one_that_checks():
    for nodes, host in (("gpu[01-04]", "gpu[01-04]"), ("", None)):
        runner = RunnerStatus(phase="running", details={"nodes": nodes})
        assert as_json(Snapshot(0, runner=runner, is_local=False))["host"] == host


def test_results_runs_notices_and_checkpoints():
    result = Result("eval_loss", math.nan, 3.04, 20, None, "lower", sampled=True)
    run = Run(label="lr=2 hf_" + "a" * 30, state="failed", loss=Series("loss", [Point(math.inf)]), results=[result])
    path = "/out" * 200 + "/checkpoint-20"
    shown = as_json(
        Snapshot(0, checkpoints=Checkpoints(last=path)),
        results=[result],
        runs=[run],
        notices=[Notice("eval_loss has risen", rule="overfit")],
    )
    expected = {"name": "eval_loss", "last": "nan", "best": 3.04, "best_step": 20, "best_epoch": None}
    assert shown["results"] == shown["runs"][0]["results"] == [{**expected, "better": "lower", "sampled": True}]
    assert (shown["runs"][0]["label"], shown["runs"][0]["loss"]) == ("lr=2 hf_***", "inf")
    assert shown["notices"] == [{"rule": "overfit", "summary": "eval_loss has risen", "evidence": [], "advice": []}]
    assert (shown["status"], shown["checkpoints"]["last"]) == ("ok", path)
