"""Time is judged by what the checks saw, whatever a file's time or the wall clock says."""

import pytest
from helpers.user import OOM, backdate, kinds, rules, steps

STALL = [("alert", {"stall": "critical"})]
DAY = 24 * 60


@pytest.fixture(autouse=True)
def job(user):
    return user.job(notify=[user.inbox_target], chart="off", remind="off")


def test_a_hang_is_a_stall_and_a_step_is_its_recovery(user, clock):
    assert [kinds(user.tick(clock(minutes))) for minutes in (0, 14, 16, 30)] == [[], [], STALL, []]
    user.append(steps(31, 32))
    assert kinds(user.tick(clock(35))) == [("recovery", {})]


@pytest.mark.parametrize("seconds", [1200, 86400, -1200])
def test_steps_that_advance_are_never_a_stall(user, clock, seconds):
    for index in range(3):
        user.append(steps(31 + index, 31 + index))
        backdate(user.log, seconds)
        assert (user.tick(clock(index * 30)), user.last["status"]) == ([], "ok")


def test_a_log_that_was_still_before_the_first_check_is_a_stall_at_the_second(user):
    backdate(user.log, 3600)
    assert rules(user.check("--notify", "never")) == {"stall": "critical"}
    assert (user.tick(), "by the next check" in " ".join(user.last["notes"])) == ([], True)
    assert kinds(user.tick()) == STALL


@pytest.mark.parametrize("text", [steps(), "Loading the model\n"])
@pytest.mark.parametrize("jump", [8 * 60, -8 * 60])
def test_a_suspend_or_a_correction_neither_raises_a_stall_nor_hides_one(user, clock, text, jump):
    user.write("train.log", text)
    user.tick(clock(0))
    assert user.tick(clock(jump, really=False)) == []
    assert list(rules(user.tick(clock(31))[0])) == ["stall"]


def test_a_clock_that_was_ahead_once_hides_no_later_hang(user, clock):
    backdate(user.log, -86400)
    assert [kinds(user.tick(clock(minutes))) for minutes in (DAY, 180, 720)] == [[], [], STALL]


def test_a_file_server_that_is_ahead_hides_no_fatal_error(user, clock):
    user.append(OOM)
    backdate(user.log, -3600)
    assert [kinds(user.tick(clock(minutes))) for minutes in (0, 5)] == [[], [("alert", {"error": "critical"})]]


def test_a_log_that_is_emptied_neither_ends_a_stall_nor_hides_one(user, clock):
    user.tick(clock(0))
    user.write("train.log", "")
    assert kinds(user.tick(clock(16))) == STALL
    user.append("still waiting\n")
    assert user.tick(clock(20)) == []


def test_without_state_a_log_from_the_future_is_noted(user):
    backdate(user.log, -86400)
    assert any("ahead of this clock" in note for note in user.check()["notes"])
