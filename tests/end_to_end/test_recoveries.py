"""A recovery needs fresh evidence that this very alert has cleared, and different alerts are sent apart."""

import signal

import psutil
import pytest
from helpers.user import NAN, OOM, backdate, kinds, steps, until

EVAL_LIMIT = {"metrics": {"eval_loss": {"above": 1}, "grad_norm": {"above": 100}}}


@pytest.fixture
def job(user):
    return user.job(more(1, 30), notify=[user.inbox_target], chart="off", thresholds=EVAL_LIMIT)


def more(first, last, extra=""):
    return steps(first, last, 10**6, f" grad_norm=1.0{extra}")


def loss(step, value):
    return f"step {step}/1000000 loss={value}\n"


def recovered(messages):
    return [name for message in messages for name in message["event"]["recovered"]]


def test_a_metric_recovers_by_a_new_value_well_within_its_limit(user, job):
    sent = []
    for value in (3.0, 0.99, "nan", "inf", 0.5):
        user.append(f"{{'eval_loss': {value}}}\n")
        sent.append([message["event"]["kind"] for message in user.tick()])
    assert (sent, recovered(user.inbox())) == ([["alert"], [], [], [], ["recovery"]], ["metric eval_loss"])


@pytest.mark.parametrize("limit", [{"above": 1}, {"below": 0.2}])
def test_nan_crosses_any_limit(user, limit):
    user.job(
        steps(more=" reward=0.5") + "step 31/1000 loss=0.5 reward=nan\n", thresholds={"metrics": {"reward": limit}}
    )
    assert [alert["summary"][:13] for alert in user.check()["alerts"]] == ["reward is NaN"]


def test_an_alpha_that_becomes_nan_has_not_recovered(user, job):
    user.edit(mute=["nan"])
    user.append(more(31, 32, " alpha=3.0"))
    user.tick()
    user.append(more(33, 34, " alpha=nan"))
    assert (user.tick(), user.last["status"]) == ([], "critical")


@pytest.mark.parametrize("line", ["{'eval_loss': 3.0}\n", more(31, 32, " alpha=3.0"), more(31, 32, " alpha=nan")])
def test_a_line_that_has_left_the_tail_is_no_recovery(user, job, line):
    user.append(line)
    assert len(user.tick()) == 1
    for first in (33, 20_000):
        user.append(more(first, first + 19_000))
        assert user.tick() == []


@pytest.mark.parametrize(
    ("line", "edit"),
    [
        (loss(31, "nan"), {"mute": ["nan"]}),
        (more(31, 32, " alpha=3.0"), {"thresholds": {"alpha": "off"}}),
        (more(31, 32, " alpha=3.0"), {"thresholds": {"alpha": 5}}),
        ("{'eval_loss': 3.0}\n", {"thresholds": {"metrics": {"grad_norm": {"above": 100}}}}),
        ("{'eval_loss': 3.0}\n", {"thresholds": {"metrics": {"eval_loss": {"above": 9}}}}),
    ],
)
def test_to_mute_a_rule_or_move_its_limit_is_no_recovery(user, job, line, edit):
    user.append(line)
    assert len(user.tick()) == 1
    user.edit(**edit)
    user.append(line)
    assert user.tick() == user.tick() == []


def test_a_rule_that_is_unmuted_sends_what_still_fires(user, job):
    user.append(loss(31, "nan"))
    user.tick()
    user.edit(mute=["nan"])
    user.tick()
    user.edit(mute=[])
    assert kinds(user.tick()) == [("alert", {"nan": "critical"})]


def test_finite_values_after_nan_are_one_recovery(user, job):
    user.append(loss(31, "nan"))
    user.tick()
    user.append(loss(32, "nan") + more(33, 40))
    assert (kinds(user.tick()), user.tick()) == ([("recovery", {})], [])


def test_a_diverged_loss_has_not_recovered_when_it_is_nan_or_its_start_is_gone(user, job):
    user.append("".join(loss(step, 9 + step % 3) for step in range(31, 60)))
    assert kinds(user.tick()) == [("alert", {"diverged": "warning"})]
    user.write("train.log", "".join(loss(step, 9 + step % 3) for step in range(60, 90)))
    assert user.tick() == []
    user.append(loss(90, "nan"))
    assert recovered(user.tick()) == []
    user.append(more(91, 120))
    assert recovered(user.tick()) == ["diverged", "nan"]


def test_an_error_clears_when_steps_follow_it_and_not_when_the_log_is_emptied(user, job):
    user.append(OOM)
    backdate(user.log, 90)
    assert kinds(user.tick()) == [("alert", {"error": "critical"})]
    user.write("train.log", "")
    assert user.tick() == []
    user.append(more(31, 40))
    assert recovered(user.tick()) == ["error"]


def test_a_stopped_process_that_goes_on_has_recovered(user, job):
    for number, status, kind in ((signal.SIGSTOP, "stopped", "alert"), (signal.SIGCONT, "sleeping", "recovery")):
        job.send_signal(number)
        until(lambda status=status: psutil.Process(job.pid).status() == status)
        assert [message["event"]["kind"] for message in user.tick()] == [kind]


def test_each_passing_nan_is_sent_once(user, job):
    user.tick()
    for step in range(31, 81, 10):
        user.append(loss(step, "nan") + more(step + 1, step + 9))
        assert [f"step {step} " in message["summary"] for message in user.tick()] == [True]
    assert user.tick() == []


@pytest.mark.parametrize(("fault", "rule"), [("temp 95", "temperature"), ("ecc 0 2", "gpu")])
def test_a_second_gpu_is_an_alert_of_its_own(user, job, fault, rule):
    def set_cards(*faults):
        user.gpus("".join(f"gpu\nmemory 1000 10\nproc {job.pid} 10\n{fault}\n" for fault in faults))

    sent = []
    for faults in ((fault, ""), (fault, fault), ("", fault)):
        set_cards(*faults)
        sent += [(message["event"]["kind"], message["summary"][:5]) for message in user.tick()]
    assert (sent, recovered(user.inbox())) == ([("alert", "GPU 0"), ("alert", "GPU 1"), ("recovery", "GPU 1")], [rule])


def test_a_reading_that_fails_is_no_recovery(user, job):
    card = f"gpu\nmemory 1000 10\nproc {job.pid} 10\ntemp 95\n"
    user.gpus(card)
    user.tick()
    user.gpus(card + "fail nvmlDeviceGetTemperature* 999\n")
    assert user.tick() == []


def test_a_second_full_disk_is_an_alert_of_its_own(user, job, namespaces):
    def with_free(first, second):
        mounts = f"mount -t tmpfs -o size={first}m none a && mount -t tmpfs -o size={second}m none b"
        return user.tick(under=["unshare", "-m", "sh", "-c", f'mkdir -p a b; {mounts} && exec "$@"', "sh"])

    user.edit(disks=["a", "b"], thresholds={"disk_free": "10MB"})
    user.write("train.log", "")  # before the first step, so that no drop is taken for a checkpoint
    assert [[message["summary"][-2:] for message in with_free(*free)] for free in ((5, 50), (5, 5))] == [["/a"], ["/b"]]


def test_a_value_that_swings_is_said_to_swing_and_then_left_alone(user, job):
    for step in range(31, 43):
        user.append(more(step, step, f" alpha={3.0 if step % 2 else 1.0}"))
        user.tick()
    assert [message["event"]["kind"] for message in user.inbox()] == ["alert", "recovery"] * 2 + ["alert"]
    assert "keeps swinging" in user.inbox()[-1]["notes"][0]


def test_a_replacement_target_gets_nothing_below_its_min_severity(user):
    user.job(steps(), notify=[{"type": "command", "run": ["false"]}], chart="off")
    user.tick()
    for text in ("step 31/1000 loss=nan\n" + steps(32, 40), NAN):
        user.append(text)
        user.tick()
    user.edit(notify=[{**user.inbox_target, "min_severity": "critical"}])
    assert kinds(user.tick()) == [("alert", {"nan": "critical"})]


def test_one_ranks_log_says_nothing_about_anothers(user, job):
    user.edit(log="rank*.log")
    for rank, text in ((0, more(1, 30) + loss(31, "nan")), (1, more(1, 32)), (0, loss(32, "nan")), (1, more(33, 34))):
        backdate(user.write(f"rank{rank}.log", text), 0)
        user.tick()
    assert kinds(user.inbox()) == [("alert", {"nan": "critical"})]


def test_one_rank_that_stays_nan_in_a_shared_log_is_critical_whichever_prints_last(user, job):
    for first in (31, 41):
        user.append("".join(f"[rank0]: {loss(n, 'nan')}[rank1]: {loss(n, 0.5)}" for n in range(first, first + 10)))
        user.tick()
    assert kinds(user.inbox()) == [("alert", {"nan": "critical"})]


def test_a_nan_that_a_second_rank_logs_a_check_later_is_the_same_event(user, job):
    user.tick()
    for rank in (0, 1):
        user.append("".join(f"[rank{rank}]: {loss(n, 'nan' if n == 33 else 0.5)}" for n in range(31, 36)))
        user.tick()
    assert kinds(user.inbox()) == [("alert", {"nan": "warning"})]


@pytest.mark.parametrize("emptied", [False, True])
def test_passing_nans_at_the_same_batch_or_the_same_byte_are_different_events(user, job, emptied):
    lap = "".join(f"batch {n}/20 loss={'nan' if n == 5 else 0.5}\n" for n in range(1, 21))
    user.write("train.log", "")
    for _ in range(2):
        if emptied:
            user.write("train.log", "")
        user.tick()
        user.append(lap)
        assert kinds(user.tick()) == [("alert", {"nan": "warning"})]


def test_a_number_that_is_half_written_is_no_recovery(user, job):
    for text in (more(31, 32, " alpha=15.2"), more(33, 33, " alpha=1").rstrip(), "5.2\n"):
        user.append(text)
        user.tick()
    assert kinds(user.inbox()) == [("alert", {"alpha": "critical"})]
