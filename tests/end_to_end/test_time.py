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


@pytest.mark.parametrize(
    "change",
    [
        lambda user: (user.folder / "other.log").unlink(),
        lambda user: user.edit(log=["train.log"]),
        lambda user: user.edit(thresholds={"startup": "1h"}),
        lambda user: user.append("Watchdog: 7/8 ranks joined the barrier\n"),
    ],
)
def test_only_progress_ends_a_stall(user, clock, change):
    user.write("other.log", "a warning\n")
    user.edit(log=["train.log", "other.log"])
    user.tick(clock(0))
    assert kinds(user.tick(clock(16))) == STALL
    change(user)
    assert user.tick(clock(20)) == []
    user.append(steps(31, 32))
    assert [message["event"]["recovered"] for message in user.tick(clock(25))] == [["stall"]]


def test_hung_ranks_whose_logs_take_turns_as_the_newest_are_a_stall(user, clock):
    user.edit(log="rank*.log")
    for minutes, rank in ((0, 0), (5, 1), (10, 0), (21, 1), (25, 0), (30, 1)):
        backdate(user.write(f"rank{rank}.log", steps(last=50 - rank)), 0)
        user.tick(clock(minutes))
    assert kinds(user.inbox()) == STALL


def test_a_file_server_that_is_behind_costs_neither_the_quiet_minute_nor_the_exit_status(user, job):
    user.edit(exit_file="train.exit")
    for text in (steps(31, 32), steps(33, 34) + OOM, steps(35, 40)):
        user.append(text)
        backdate(user.log, 1200)
        assert user.tick() == []
    user.end(job)
    backdate(user.write("train.exit", "0"), 1200)
    assert [message["state"] for message in user.tick()] == ["finished"]


def test_a_sweep_whose_runs_are_shorter_than_the_interval_is_no_stall(user, clock):
    user.edit(log="run*.log")
    for index in range(4):
        user.write(f"run{index}.log", steps(last=20))
        assert user.tick(clock(index * 10)) == []


def test_an_older_runs_exit_file_is_not_believed_because_the_new_run_has_not_written_yet(user, job):
    user.edit(exit_file="train.exit", thresholds={"stall": "off"})
    for file in (user.log, user.write("train.exit", "0")):
        backdate(file, 3600)
    user.tick()
    user.end(job)
    assert [message["state"] for message in user.tick()] == ["gone"]


def test_an_older_runs_exit_file_does_not_hide_the_process_that_writes_the_log(user):
    user.write("job.yaml", "log: train.log\nexit_file: train.exit\nthresholds: {stall: off}\n")
    for file in (user.log, user.write("train.exit", "1")):
        backdate(file, 3600)
    assert user.check()["state"] == "running"


def test_the_log_of_a_rank_that_hung_a_step_later_is_no_recovery(user, clock):
    user.edit(log="rank*.log")
    user.write("rank0.log", steps(last=49))
    user.tick(clock(0))
    assert kinds(user.tick(clock(16))) == STALL
    user.write("rank1.log", steps(last=50))
    assert user.tick(clock(20)) == []
