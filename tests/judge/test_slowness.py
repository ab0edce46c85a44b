"""The time left follows the recent pace, and a lasting slowdown is a notice."""

from datetime import datetime, timedelta
from itertools import accumulate

import pytest
from helpers.judging import job_with, look, process, read
from helpers.user import OOM

from watcher.judge.context import RuleContext
from watcher.judge.rules import deadlines, slowness
from watcher.model.run import JobStatus, RunState, Sample
from watcher.model.series import Numbers, Point, Series
from watcher.model.snapshot import Snapshot
from watcher.observe.runners.process import status_of

TOTAL = 1000


def timed(durations):
    return enumerate(accumulate(durations), start=1)


def stamped(durations):
    start = datetime(2026, 3, 1)
    return "".join(
        f"{start + timedelta(seconds=at):%Y-%m-%d %H:%M:%S} step {n}/{TOTAL} loss 0.5\n" for n, at in timed(durations)
    )


def frame(count, total, seconds, title=""):
    return f"\r{title}50%|#####     | {count}/{total} [{timedelta(seconds=int(seconds))}<01:00, 1.0it/s, loss=0.5]"


def bar(durations):
    return "".join(frame(n, TOTAL, at) for n, at in timed(durations))


def bar_for_each_epoch(durations):
    epochs = [durations[start : start + 50] for start in range(0, len(durations), 50)]
    return "".join(
        frame(n, 50, at, f"Epoch {epoch}/20: ") for epoch, own in enumerate(epochs, start=1) for n, at in timed(own)
    )


def printed_pace(durations):
    return "".join(
        f"iteration {n}/{TOTAL} | elapsed time per iteration (ms): {1000 * seconds} | lm loss: 0.5\n"
        for n, seconds in enumerate(durations, start=1)
    )


def context(numbers, samples=()):
    snapshot = Snapshot(0, runner=status_of(process()), numbers=numbers)
    return RuleContext(job_with(), snapshot, JobStatus("running"), RunState(samples=list(samples)))


def notices(numbers, samples=()):
    return [notice.summary for notice in slowness.slow.check(context(numbers, samples))]


CLOCKS = [stamped, bar, bar_for_each_epoch, printed_pace]


@pytest.mark.parametrize("log", CLOCKS)
def test_a_lasting_slowdown_is_a_notice_and_sets_the_time_left(log):
    numbers = read(log([2] * 300 + [6] * 60), over=False).numbers
    [summary] = notices(numbers)
    assert summary.startswith("steps have taken 3.0 times as long for ")
    assert summary.endswith(": 6 s each, up from 2 s")
    assert numbers.progress.eta_seconds == pytest.approx(6 * 640, rel=0.1)


@pytest.mark.parametrize("log", CLOCKS)
@pytest.mark.parametrize(
    "durations",
    [
        pytest.param(([2] * 49 + [400]) * 6, id="evaluations"),
        pytest.param([2] * 300 + [900, 300], id="an evaluation and a save"),
        pytest.param([2] * 200 + [6] * 60 + [2] * 60, id="it has passed"),
        pytest.param([2] * 300 + [3] * 100, id="less than twice"),
        pytest.param([20] * 10 + [2] * 300, id="a slow start"),
        pytest.param([0.01] * 300 + [4] * 60, id="a resumed run skips steps"),
        pytest.param([2] * 300 + [6] * 5, id="not for long"),
    ],
)
def test_what_is_no_slowdown(log, durations):
    assert notices(read(log(durations), over=False).numbers) == []


@pytest.mark.parametrize(
    ("durations", "left"), [([0.05] * 900 + [0.5] * 38, 31), ([10] * 300 + [1] * 100, 600)], ids=["slower", "faster"]
)
def test_the_time_left_follows_the_recent_pace(durations, left):
    assert look(stamped(durations)).progress.eta_seconds == pytest.approx(left, rel=0.2)


def test_a_few_slow_steps_leave_a_long_runs_time_left_alone():
    assert look(stamped([20] * 500 + [60] * 3)).progress.eta_seconds == pytest.approx(20 * 497, rel=0.1)


def test_a_series_with_times_shows_a_slowdown():
    points = [Point(0.5, step=n, time=at) for n, at in timed([2] * 300 + [6] * 60)]
    assert len(notices(Numbers(series={"loss": Series("loss", points)}))) == 1


def checks(steps_between):
    return [Sample(60 * index, done=done) for index, done in timed(steps_between)]


def test_the_checks_time_a_log_that_has_no_clock():
    numbers = read("step 639/1000 loss 0.5\nstep 640/1000 loss 0.5\n", over=False).numbers
    samples = checks([60] * 10 + [10] * 4)
    assert notices(numbers, samples) == ["steps have taken 6.0 times as long for 4m: 6 s each, up from 1 s"]
    assert deadlines.time_left(context(numbers, samples)) == pytest.approx(6 * 360)


@pytest.mark.parametrize("steps_between", [[60] * 10 + [0] * 9 + [60], [60] * 10 + [-590] + [10] * 4])
def test_a_pause_or_a_slower_next_run_is_no_slowdown(steps_between):
    assert notices(Numbers(), checks(steps_between)) == []


@pytest.mark.parametrize(
    ("text", "quiet_for"),
    [(bar([9] * 100), 3600), (bar([9] * 100) + "\n" + OOM, 90), (bar([1] * 970), 90)],
    ids=["stalled", "stuck on an error", "overdue"],
)
def test_a_hung_job_shows_no_time_left(text, quiet_for):
    assert look(text).progress.eta_seconds
    assert look(text, quiet_for=quiet_for).progress.eta_seconds is None
