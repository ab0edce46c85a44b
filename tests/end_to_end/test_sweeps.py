"""What is sent, check by check, about a job of several runs."""

import os
import time

import pytest
from helpers.user import OOM, backdate, kinds, steps, until

from watcher.model.process import START_SLACK_SECONDS

DONE = steps(1, 30, 30)
CRASH = steps(1, 12, 30) + OOM


def nans(first, last):
    return "".join(f"step {n}/30 loss=nan\n" for n in range(first, last + 1))


def summaries(messages):
    return [message["summary"] for message in messages]


@pytest.fixture
def job(user):
    process = user.job("=== lr=1\n" + steps(1, 5, 30), notify=[user.inbox_target], chart="off", exit_file="exit")
    assert user.tick() == []
    return process


def finish(user, process):
    user.end(process)
    user.write("exit", "0\n")
    return user.tick()


def test_a_crash_between_two_checks_is_sent_once_and_the_end_sums_up(user, job):
    user.append(steps(6, 30, 30) + f"=== lr=2\n{CRASH}=== lr=3\n" + steps(1, 9, 30))
    assert summaries(user.tick()) == ["lr=2: CUDA out of memory at step 12 of 30; the job goes on"]
    user.append(steps(10, 30, 30) + f"=== lr=4\n{DONE}")
    assert user.tick() == []
    assert summaries(finish(user, job)) == ["3 of 4 runs finished; lr=2 ran out of GPU memory at step 12"]
    assert (user.tick(), user.last["state"], user.last["code"]) == ([], "finished", 1)


def test_a_nan_that_was_sent_is_not_sent_again_and_the_next_run_is_no_recovery(user, job):
    user.append(nans(6, 9))
    assert kinds(user.tick()) == [("alert", {"nan": "critical"})]
    user.append(nans(10, 30) + "=== lr=2\n" + steps(1, 9, 30))
    assert user.tick() == []
    user.append(nans(10, 12))
    assert summaries(user.tick()) == ["lr=2: loss is NaN at step 10 of 30"]


def test_a_trial_that_fails_on_a_nan_that_was_sent_is_not_sent_again(user, job):
    user.append(nans(6, 9))
    assert len(user.tick()) == 1
    user.append("[W 2026-01-01 12:00:00,000] Trial 0 failed with parameters: {'lr': 1} because of the following ")
    user.append("error: The value nan is not acceptable.\n" + steps(1, 9, 30))
    assert (user.tick(), user.last["runs"][0]["cause"]) == ([], "numerical")


def test_a_nan_and_a_rollback_between_two_checks_is_sent_and_the_job_ends_well(user, job):
    user.append(steps(6, 20, 30) + nans(21, 24) + steps(16, 30, 30))
    assert summaries(user.tick()) == ["lr=1: loss is NaN at step 21 of 30; the job goes on"]
    assert (kinds(finish(user, job)), user.last["code"]) == ([("end", {})], 0)


def test_an_error_that_was_sent_is_not_sent_again_and_the_retry_is_no_recovery(user, job):
    user.append(OOM)
    backdate(user.log, 90)
    assert kinds(user.tick()) == [("alert", {"error": "critical"})]
    for text in (steps(1, 9, 30), steps(10, 15, 30)):
        user.append(text)
        assert user.tick() == []


def test_a_crash_loop_is_one_message_that_counts(user, job):
    user.append(OOM + CRASH * 3 + steps(1, 5, 30))
    assert summaries(user.tick()) == ["it has crashed 4 times in a row: CUDA out of memory at step 12 of 30"]
    user.append(OOM + CRASH + steps(1, 5, 30))
    assert user.tick() == []


def test_a_crash_on_standard_error_is_placed_in_its_run(user, job):
    user.write("train.err", "")
    user.edit(log=["train.log", "train.err"])
    user.write("train.err", OOM)
    user.append(steps(6, 12, 30) + f"=== lr=2\n{DONE}")
    assert summaries(user.tick()) == ["lr=1: CUDA out of memory at step 12 of 30; the job goes on"]
    assert summaries(finish(user, job)) == ["1 of 2 runs finished; lr=1 ran out of GPU memory at step 12"]


def test_a_crash_just_before_a_rotation_is_sent(user, job):
    user.append(OOM)
    os.rename(user.log, "train.log.1")
    user.append("=== lr=2\n" + steps(1, 9, 30))
    assert summaries(user.tick()) == ["lr=1: CUDA out of memory at step 5 of 30; the job goes on"]
    assert user.tick() == []


@pytest.mark.parametrize(("is_old", "sent"), [(True, 0), (False, 1)])
def test_the_first_check_sends_an_earlier_crash_only_from_a_log_that_began_with_the_job(user, is_old, sent):
    process = user.job(CRASH + steps(1, 9, 30), notify=[user.inbox_target], chart="off")
    if is_old:
        user.end(process)
        created = os.stat(user.log).st_mtime
        until(lambda: time.time() > created + 2 * START_SLACK_SECONDS)
        user.job(steps(10, 12, 30), notify=[user.inbox_target], chart="off")
    assert (len(user.tick()), [run["state"] for run in user.last["runs"]]) == (sent, ["failed", "running"])


def test_a_later_job_in_the_same_log_does_not_change_how_this_one_ended(user, job):
    user.append(OOM)
    user.end(job)
    user.write("exit", "1\n")
    assert summaries(user.tick()) == ["CUDA out of memory at step 5 of 30"]
    user.append(DONE)
    assert (user.tick(), user.last["summary"]) == ([], "CUDA out of memory at step 5 of 30")


def test_a_crash_before_a_pause_is_sent_once_and_its_repeats_are_counted(user, job):
    sent = []
    for _ in range(3):
        user.append(f"{OOM}It crashed, retrying in 300 seconds\n")
        backdate(user.log, 90)
        sent += user.tick()
        user.append(steps(1, 5, 30))
        sent += user.tick()
    assert summaries(sent) == [
        "CUDA out of memory at step 5 of 30; the job goes on",
        "it has crashed 3 times in a row: CUDA out of memory at step 5 of 30",
    ]


def test_later_checks_sum_up_a_sweep_that_is_gone_in_the_same_words(user, job):
    user.append(steps(6, 30, 30) + "=== lr=2\n" + steps(1, 9, 30))
    user.end(job)
    sent = summaries(user.tick())
    assert (user.tick(), [user.last["summary"]]) == ([], sent)
    assert user.last["runs"][1]["summary"] == "cut off at step 9 of 30, with no error"


def test_the_last_run_of_a_sweep_that_is_gone_stays_gone(user):
    run = steps(1, 9, 30).replace("/30", "")
    user.job(f"=== lr=1\n{run}=== lr=2\n{run}", alive=False)
    for _ in range(2):
        user.tick()
        assert [run["state"] for run in user.last["runs"]] == ["finished", "gone"]
