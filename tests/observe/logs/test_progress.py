"""How far a run is, and how fast it goes."""

from datetime import datetime, timedelta

import pytest
from helpers.judging import fired, look, read
from helpers.user import OOM, rules, steps


@pytest.mark.parametrize(
    ("texts", "active"),
    [
        ([""], False),
        (["loading the model\n"], False),
        ([steps()], True),
        (["loss=0.5\n"], True),
        (["model.bin:  10%|#  | 1.00G/10.0G [00:10<01:30, 100MB/s]"], True),
        (["", steps()], True),
    ],
)
def test_a_log_is_active_if_it_shows_a_step_a_loss_or_a_count(texts, active):
    assert read(*texts).numbers.pacing.active is active


def bar(count, total="10.0k", drawn=" 19%|█▉        |", times="00:19<01:10", rest="120it/s, loss=0.8", label="train:"):
    return f"\r{label}{drawn} {count}/{total} [{times}, {rest}]"


def test_a_crash_under_a_bar_that_counts_in_thousands_is_sent(user):
    user.job("".join(bar(f"1.{n}0k") for n in range(1, 10)) + "\n" + OOM, alive=False, notify=user.inbox_target)
    assert len(user.tick()) == 1
    assert (user.last["progress"]["step"], user.last["progress"]["total"]) == (1900, 10_000)
    assert rules(user.last) == {"alive": "critical"}


@pytest.mark.parametrize(
    ("text", "step", "total"),
    [
        (bar("950"), 950, 10_000),
        (bar("12.0"), 12, 10_000),
        (bar("1.90k", label="", rest="120it/s"), 1900, 10_000),
        (bar("1.90k", label="", rest="2.50s/step"), 1900, 10_000),
        (bar("190k", "1.00M", rest="1.20kit/s"), 190_000, 10**6),
        (bar("1.25G", "10.0G", rest="52.0ktok/s, loss=2.5"), 1_250_000_000, 10**10),
        ("\rtrain: 1.90kit [1:00:15, 120it/s, loss=0.8]", 1900, None),
        (bar("1.90G", "10.0G", label="train.parquet:", rest="52.0MB/s"), None, None),
        (bar("1.90G", "10.0G", label="", rest="52.0Mbytes/s"), None, None),
        (bar("1.90G", "10.0G", label="", rest="52.0M/s"), None, None),
        (bar("1.90k", label="Tokenizing:", rest="120it/s"), None, None),
        (bar("1.90k", label="", rest="120 examples/s"), None, None),
        (bar("0.5", "3", label="Epoch 1:"), None, None),
    ],
)
def test_scaled_bars_are_steps_unless_they_count_bytes_or_prepare_data(text, step, total):
    progress = read(text).numbers.progress
    assert (progress.step, progress.total) == (step, total)


@pytest.mark.parametrize(
    ("drawn", "times", "end", "state"),
    [
        ("100%|█████████▉|", "01:23<00:00", "\n", "gone"),
        ("100%|#########9|", "01:23<00:00", "\n", "gone"),
        ("100%|██████████|", "01:23<00:30", "\n", "gone"),
        ("100%|██████████|", "01:23<00:00", "", "gone"),
        ("100%|██████████|", "01:23<00:00", "\n", "finished"),
    ],
)
def test_a_rounded_count_finishes_only_when_its_bar_is_full_and_closed(drawn, times, end, state):
    assert look(bar("9.90k") + bar("10.0k", drawn=drawn, times=times) + end, alive=False).state == state


def test_the_expected_gap_allows_for_a_rounded_count():
    before, after = read(bar("1.90M", "10.0M") * 20).numbers.pacing, read(bar("1.91M", "10.0M")).numbers.pacing
    assert before.line_gap == pytest.approx(10_000 / 120)
    assert before.activity != after.activity


def stamped(start, form="%Y-%m-%d %H:%M:%S", count=14, jump_at=None, jump=0):
    """A line every 30 minutes."""
    lines = []
    for n in range(count):
        minutes = 30 * n + (jump if jump_at is not None and n >= jump_at else 0)
        time = datetime.fromisoformat(start) + timedelta(minutes=minutes)
        lines.append(f"{time:{form}} step {n + 1}00/1000000 loss=0.5\n")
    return "".join(lines)


@pytest.mark.parametrize("count", [2, 14])
@pytest.mark.parametrize("day", ["2026-12-31", "2028-02-28", "2028-02-29", "2027-02-28", "2027-04-30", "2027-05-12"])
@pytest.mark.parametrize("date", ["%Y-%m-%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "[%m/%d/%y", "%m/%d", "I%m%d"])
def test_the_pace_holds_across_any_midnight(day, date, count):
    pacing = read(stamped(f"{day} 23:45", f"{date} %H:%M:%S", count)).numbers.pacing
    assert (pacing.line_gap, pacing.elapsed) == (1800, 1800 * (count - 1))


@pytest.mark.parametrize("jump", [60, -60, -20, 3 * 24 * 60, -400 * 24 * 60])
@pytest.mark.parametrize(("count", "jump_at"), [(4, 3), (14, 7), (14, 13), (5000, 3000), (5000, 4999)])
def test_one_jump_of_the_clock_leaves_the_pace_alone(jump, count, jump_at):
    text = stamped("2026-10-25 00:00", count=count, jump_at=jump_at, jump=jump)
    assert read(text).numbers.pacing.line_gap == pytest.approx(1800, rel=0.02)


def test_a_suspend_under_a_bar_does_not_hide_a_later_stall():
    text = "".join(bar(n, "100", times=f"{9 * (n > 15)}:{n:02}:00<10:00") for n in range(1, 21))
    assert fired(look(text, quiet_for=3600)) == {"stall": "critical"}


@pytest.mark.parametrize("noise", ["GPU util: {}%", "memory {}G/80G", "gpu {}%", "waiting for a lock, try {}/99"])
def test_a_gauge_or_a_retry_does_not_count_as_activity(noise):
    assert len({read(steps() + noise.format(n) + "\n").numbers.pacing.activity for n in (7, 9)}) == 1
