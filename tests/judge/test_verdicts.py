"""What holds for every rule."""

import re

import pytest
from helpers.judging import job_with, look
from helpers.user import NAN, ROOT, steps
from msgspec.structs import replace

from watcher.deliver.decide import Policy
from watcher.judge import history, verdicts
from watcher.judge.rules import RULES, nans
from watcher.model.run import RunState
from watcher.model.snapshot import Snapshot


def test_a_rule_that_fails_is_reported_and_silences_no_other(monkeypatch):
    broken = replace(nans.nan, id="broken", check=lambda context: 1 / 0)
    monkeypatch.setattr(verdicts, "RULES", (broken, *RULES))
    nan, blind = look(steps() + NAN).alerts
    assert (nan.rule, blind.rule, blind.summary) == ("nan", "blind", "the rule `broken` failed")
    assert blind.evidence == ["ZeroDivisionError: division by zero"]


def test_a_job_that_was_skipped_keeps_its_state_and_clears_nothing():
    before = RunState(run="1", activity="step 30")
    verdict, after = verdicts.judge_safely(job_with(), Snapshot(0, before, skipped=True), before)
    assert (verdict.status, verdict.cleared, after) == ("unknown", set(), before)


def test_nothing_in_the_judge_names_a_runner():
    named = [file.name for file in (ROOT / "watcher/judge").rglob("*.py") if re.search("(?i)slurm", file.read_text())]
    assert named == []


@pytest.mark.parametrize(("interval", "samples"), [(None, 25), (300, 25), (10, 5)])
def test_quick_checks_give_one_sample_a_minute(interval, samples):
    run = RunState()
    for index in range(25):
        run = history.fold(Snapshot(index * 10, run, same_run=bool(index), interval=interval))
    assert len(run.samples) == samples


@pytest.mark.parametrize(("interval", "windows"), [(None, (3, 6)), (60, (3, 6)), (10, (13, 36))])
def test_quick_checks_count_in_groups(interval, windows):
    policy = Policy().at_interval(interval)
    assert (policy.patience, policy.steady_checks) == windows
