"""Output that a runner has fetched is read like a log."""

import time

from helpers.judging import job_with
from helpers.user import steps

from watcher.judge.verdicts import has_finished, judge_safely
from watcher.model.run import RunState
from watcher.model.runner import Output, RunnerStatus
from watcher.model.snapshot import Snapshot
from watcher.observe.probes import observe
from watcher.observe.runners import process


def test_fetched_output_is_read_on_from_the_last_check(monkeypatch):
    job, run, text, found = job_with("gpus: []"), RunState(), "", []
    for more in (steps() + "step 31/1000 loss=nan\n" + steps(32, 40), steps(41, 50)):
        text += more
        status = RunnerStatus(phase="running", output=Output("the pane", text.encode(), time.time()))
        monkeypatch.setattr(process, "poll", lambda jobs, seconds, status=status: [status])
        snapshot = Snapshot(time.time(), run, is_kept=True)
        observe([(job, snapshot)], has_finished, 60, None)
        verdict, run = judge_safely(job, snapshot, run)
        found.append((verdict.job_status.summary, [alert.rule for alert in verdict.alerts]))
    assert found == [("running at step 40 of 1,000", ["nan"]), ("running at step 50 of 1,000", [])]
