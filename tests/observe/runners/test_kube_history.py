"""What checks with state send as a job's pods come and go."""

import pytest
from helpers.kube import (
    FakeCluster,
    condition,
    context,
    deleting,
    event,
    exited,
    indexed,
    job,
    pod,
    pytorchjob,
    replica,
    running,
    verdict,
    waiting,
)
from helpers.user import NAN, OOM, steps

ENTRY_BYTES = 16 * 1024
STOPPING = "Stopping container train"


@pytest.fixture
def cluster(user):
    cluster = FakeCluster(user)
    cluster.watch("job/sft")
    cluster.prints("a")
    return cluster


def test_a_retry_is_one_warning_and_the_finish_outlasts_the_job(cluster, user):
    sft = job("sft", active=1)
    assert cluster.tick(sft, pod("a", owner=sft)) == []
    cluster.prints("a", OOM, at=15)
    first = pod("a", exited(1, 15), sft)
    [warning] = cluster.tick(job("sft", failed=1), first)
    assert verdict(warning) == ("pending", ("warning", "gpu_oom"))
    cluster.prints("b", at=5)
    assert cluster.tick(job("sft", failed=1, active=1), first, pod("b", owner=sft, created=8)) == []
    assert user.last["state"] == "running"
    done = job("sft", condition("Complete", at=1), failed=1, succeeded=1)
    [finish] = cluster.tick(done, first, pod("b", exited(0, 2, 8), sft, created=8))
    assert verdict(finish) == ("finished",)
    assert (cluster.tick(), verdict(user.last)) == ([], ("finished",))


def test_an_end_that_was_seen_stays_as_its_pods_are_deleted(cluster, user):
    cluster.watch("pytorchjob/sft")
    owner = pytorchjob("sft")
    cluster.prints("sft-worker-0", OOM)
    cluster.prints("sft-master-0")
    [death] = cluster.tick(replica(owner, "master"), replica(owner, "worker", exited(1)))
    assert verdict(death) == ("failed", ("critical", "gpu_oom"))
    for left in ([deleting(replica(owner, "master", exited(0, 1)), at=5)], []):
        assert (cluster.tick(*left), verdict(user.last)) == ([], verdict(death))


def test_pods_that_are_deleted_between_two_checks(cluster, user):
    names = ("completed", "late", "crashing", "cancelled", "drained", "unexplained", "suspended")
    jobs = {name: job(name, active=1) for name in names}
    pods = {name: pod(f"{name}-x", owner=jobs[name]) for name in names}
    pods["crashing"] = pod("crashing-x", exited(1), jobs["crashing"], spec={"restartPolicy": "OnFailure"})
    pods |= {name: pod(name) for name in ("preempted", "lost")}
    addresses = [*(f"job/{name}" for name in names), "pod/preempted", "pod/lost"]
    for each in pods.values():
        cluster.prints(each["metadata"]["name"])
    cluster.prints("crashing-x", OOM)
    cluster.has(*jobs.values(), *pods.values())
    flags = ("--state", user.state)
    cluster.check(*addresses, flags=flags)
    stopped = ("late", "cancelled", "drained", "suspended", "preempted")
    cluster.has(
        *(event(pods[name], "Killing", STOPPING, at=5) for name in stopped),
        event(jobs["completed"], "Completed"),
        job("late", condition("Failed", "DeadlineExceeded"), failed=1),
        job("crashing", condition("Failed", "BackoffLimitExceeded"), failed=1),
        *(job("drained", failed=1, active=1), pod("a", owner=jobs["drained"], created=3)),
        job("suspended", spec={"suspend": True}),
        event(pods["preempted"], "Preempted", "Preempted by pod 5e1f on node n1"),
        event(pods["lost"], "NodeNotReady", "Node is not ready"),
    )
    reports = cluster.check(*addresses, flags=flags)
    assert {address: verdict(report) for address, report in reports.items()} == {
        "job/completed": ("finished",),
        "job/late": ("failed", ("critical", "time_limit")),
        "job/crashing": ("failed", ("critical", "gpu_oom")),
        "job/cancelled": ("failed", ("warning", "cancelled")),
        "job/drained": ("running", ("warning", "evicted")),
        "job/unexplained": ("gone", ("critical", None)),
        "job/suspended": ("pending",),
        "pod/preempted": ("failed", ("critical", "preempted")),
        "pod/lost": ("failed", ("critical", "node_failure")),
    }
    assert reports["job/late"]["progress"]["step"] == reports["job/unexplained"]["progress"]["step"] == 30
    cluster.has(*(each for each in cluster.objects if each["kind"] != "Event"))
    assert list(map(verdict, cluster.check(*addresses, flags=flags).values())) == list(map(verdict, reports.values()))


def test_an_operator_that_deletes_every_pod_at_the_finish(cluster):
    cluster.watch("pytorchjob/sft")
    owner = pytorchjob("sft")
    master, worker = replica(owner, "master"), replica(owner, "worker")
    cluster.tick(master, worker)
    [finish] = cluster.tick(event(worker, "Killing", STOPPING), event(owner, "PyTorchJobSucceeded"))
    assert verdict(finish) == ("finished",)


def test_a_crash_loop_is_told_once_with_the_error_of_the_attempt_before(cluster):
    cluster.watch("pod/a")
    again = {"spec": {"restartPolicy": "OnFailure"}, "lastState": exited(1, 40, 50)}
    cluster.prints("a", OOM, container="train/previous")
    [loop] = cluster.tick(pod("a", running(30), restartCount=3, **again))
    assert verdict(loop) == ("running", ("critical", "gpu_oom"))
    cluster.prints("a", OOM)
    again["lastState"] = exited(1, 15, 30)
    assert cluster.tick(pod("a", waiting("CrashLoopBackOff"), restartCount=3, **again)) == []
    assert cluster.tick(pod("a", running(3), restartCount=4, **again)) == []


def test_indexes_that_take_turns_are_one_run(cluster, user):
    sft = job("sft", spec={"completions": 2})
    cluster.prints("sft-0-x", steps(total=30))
    cluster.prints("sft-1-x", steps(last=5, total=30), at=5)
    first = indexed(sft, 0, exited(0, 15))
    assert cluster.tick(sft, first) == []
    assert cluster.tick(sft, first, indexed(sft, 1, created=9)) == []
    assert (user.last["state"], user.last["progress"]["step"]) == ("running", 5)
    [finish] = cluster.tick(sft, first, indexed(sft, 1, exited(0, 1, 9), created=9))
    assert verdict(finish) == ("finished",)


def test_a_job_of_the_same_name_is_a_new_run(cluster, user):
    old, new = job("sft", condition("Failed", "BackoffLimitExceeded")), job("sft", created=8)
    cluster.prints("a", OOM)
    assert len(cluster.tick(old, pod("a", exited(1), old))) == 1
    cluster.prints("b", at=5)
    cluster.tick(new, pod("a", exited(1), old), pod("b", owner=new, created=8))
    assert (verdict(user.last), user.last["kubernetes"]["restarts"]) == (("running",), 0)


def test_an_earlier_run_is_not_blamed_once_this_one_is_deleted(cluster, user):
    cluster.watch("app=sft")
    old = pod("old", exited(137, 800, 900, "OOMKilled"), created=900, labels={"app": "sft"})
    assert cluster.tick(old, pod("a", labels={"app": "sft"})) == []
    [gone] = cluster.tick(old)
    assert verdict(gone) == ("gone", ("critical", None))
    assert "deleted between two checks" in gone["alerts"][0]["advice"][0]


def test_another_context_or_namespace_is_no_death(cluster, user):
    sft = job("sft", active=1)
    objects = sft, pod("a", owner=sft)
    cluster.tick(*objects)
    cluster.config |= {
        "current-context": "other",
        "contexts": [context("renamed", namespace="b"), context("other", "there")],
    }
    assert (cluster.tick(*objects), verdict(user.last)) == ([], ("running",))
    for contexts in ([context("other", "there")], [context("other", "there"), context("renamed", "there")]):
        cluster.config["contexts"] = contexts
        cluster.tick(*objects)
        assert verdict(user.last) == ("unknown", ("unknown", None))


def test_the_tail_is_bounded_and_the_curve_outlives_the_log(cluster, user):
    cluster.watch("pod/a")
    cluster.prints("a", steps(31, 6000, total=9000), at=19)
    assert cluster.tick(pod("a")) == []
    cluster.logs.clear()  # it has been rotated
    cluster.prints("a", steps(6001, 6003, total=9000) + NAN.replace("999/1000", "6004/9000"), at=5)
    [alert] = cluster.tick(pod("a"))
    assert (alert["alerts"][0]["rule"], alert["progress"]["step"], len(alert["runs"])) == ("nan", 6004, 1)
    first, second = (call[2] for call in cluster.calls if "/log?" in call[2])
    assert ("tailLines=5000" in first, "tailLines=5000" in second, "sinceTime" in second) == (True, True, True)


def test_a_bar_that_never_ends_its_line_is_read_on(cluster, user):
    cluster.watch("pod/a", thresholds={"stall": "1m"})
    cluster.logs.clear()
    bar = "".join(
        f"\r{step // 10:3}%|#| {step}/1000 [00:01<00:09, 1.0it/s, loss={2 / step:.4f}]" for step in range(1, 401)
    )
    cuts = bar.index("200/1000") + 6, bar.index("400/1000") + 2
    cluster.prints("a", bar[:1000], at=280)
    cluster.prints("a", bar[1000 : cuts[0]], at=20)
    assert (cluster.tick(pod("a")), user.last["progress"]["step"]) == ([], 199)
    cluster.prints("a", bar[cuts[0] : cuts[1]], at=5)
    assert (cluster.tick(pod("a")), user.last["progress"]["step"], len(user.last["runs"])) == ([], 399, 1)


def test_a_log_that_could_not_be_read_at_the_end_is_read_later(cluster, user):
    cluster.watch("pod/a")
    cluster.logs["a/train"] = "InternalError"
    cluster.tick(pod("a", exited(1)))
    assert verdict(user.last) == ("failed", ("critical", "exception"), ("unknown", None))
    cluster.logs.clear()
    cluster.prints("a", OOM)
    cluster.tick(pod("a", exited(1)))
    assert verdict(user.last) == ("failed", ("critical", "gpu_oom"))


def test_a_jobset_of_the_same_name_that_ends_between_two_checks(cluster, user):
    cluster.watch("jobset/sft")
    labels = {"jobset.sigs.k8s.io/jobset-name": "sft"}
    cluster.tick(pod("a", exited(0, 100), labels=labels))
    [death] = cluster.tick(pod("b", exited(1, 5, 50), created=50, labels=labels))
    assert verdict(death) == ("failed", ("critical", "exception"))


def test_a_job_that_has_run_out_of_restarts_is_not_called_drained(cluster, user):
    sft, over = job("sft", active=1), job("sft", condition("Failed", "BackoffLimitExceeded"), failed=1)
    cluster.tick(sft, pod("a", waiting("ContainerCreating"), sft, spec={"restartPolicy": "OnFailure"}))
    [death] = cluster.tick(over)
    assert verdict(death) == ("failed", ("critical", "exception"))
    assert "restartPolicy: Never" in death["notes"][0]


@pytest.mark.parametrize("has_events", [True, False])
def test_the_last_crash_that_was_seen_explains_a_job_that_has_deleted_its_pod(cluster, has_events):
    sft, over = job("sft", active=1), job("sft", condition("Failed", "BackoffLimitExceeded", at=5), failed=1)
    before = exited(137, 40, reason="OOMKilled")
    again = pod("a", running(30), sft, spec={"restartPolicy": "OnFailure"}, restartCount=1, lastState=before)
    cluster.tick(sft, again)
    [death] = cluster.tick(over, *[event(again, "Killing", STOPPING, at=5)] * has_events)
    assert (verdict(death), death["progress"]["step"]) == (("failed", ("critical", "host_oom")), 30)


def test_a_pod_that_repeats_a_finished_training_is_told_once(cluster):
    cluster.watch("pod/a")
    always = {"spec": {"restartPolicy": "Always"}}
    [warning] = cluster.tick(pod("a", exited(0, 15), **always))
    assert (warning["status"], "is started again" in warning["summary"]) == ("warning", True)
    assert cluster.tick(pod("a", running(10), restartCount=1, lastState=exited(0, 15), **always)) == []
    assert cluster.tick(pod("a", running(2), restartCount=2, lastState=exited(0, 5, 10), **always)) == []


def test_a_log_without_stamps_that_grows_is_not_silent(cluster, user):
    cluster.watch("pod/a", thresholds={"stall": "1m"})
    for last in (30, 40):
        cluster.logs["a/train"] = steps(last=last)
        assert (cluster.tick(pod("a")), user.last["progress"]["step"], len(user.last["runs"])) == ([], last, 1)


def test_a_job_that_is_deleted_while_it_is_suspended(cluster, user):
    assert cluster.tick(job("sft", spec={"suspend": True})) == []
    [end] = cluster.tick()
    assert verdict(end) == ("failed", ("warning", "cancelled"))
    assert (cluster.tick(), verdict(user.last)) == ([], verdict(end))


def containerd_entries(last, printed, postfix=""):
    """Of a bar on stderr beside lines on stdout. The bar comes in parts of 16 KiB, and its end when the job ends."""
    bar = ""
    for step in range(1, last + 1):
        bar += f"\r{step // 10:3}%|#####     | {step}/1000 [00:01<00:09, 1.00it/s{postfix.format(loss=2 / step)}]"
        if len(bar) >= ENTRY_BYTES:
            yield bar[:ENTRY_BYTES]
            bar = bar[ENTRY_BYTES:]
        if step % 10 == 0:
            yield printed.format(step=step, loss=2 / step, epoch=step / 1000) + "\n"
    if last == 1000:
        yield bar + "\n"


@pytest.mark.parametrize(
    "prints",
    [
        ("step {step}/1000 loss={loss:.4f}",),
        ("{{'loss': {loss:.4f}, 'epoch': {epoch}}}",),
        ("saved", ", loss={loss:.4f}"),
    ],
)
def test_a_bar_that_comes_late_and_in_the_middle_of_a_line_is_no_new_run(cluster, user, prints):
    cluster.watch("pod/a")
    cluster.logs["a/train"], sent = [], []
    for last, state in ((300, running()), (400, running()), (700, running()), (1000, exited(0, 1))):
        for entry in list(containerd_entries(last, *prints))[len(cluster.logs["a/train"]) :]:
            cluster.prints("a", entry, at=110 - last // 10)
        sent += cluster.tick(pod("a", state))
        assert len(user.last["runs"]) <= 1
    [finish] = sent
    assert (verdict(finish), finish["progress"]["step"], len(finish["sparkline"])) == (("finished",), 1000, 12)
