"""What one look at a cluster says. Each test judges many jobs in one check."""

import json

import pytest
from helpers.kube import (
    FakeCluster,
    condition,
    deleting,
    event,
    exited,
    indexed,
    job,
    pod,
    pytorchjob,
    recorded,
    replica,
    running,
    verdict,
    waiting,
    with_sidecar,
)
from helpers.user import DATA, NAN, OOM, steps

NCCL = (
    "Traceback (most recent call last):\n"
    '  File "/work/train.py", line 88, in step\n    dist.all_reduce(loss)\n'
    "RuntimeError: [../gloo/transport/tcp/pair.cc:534] Connection closed by peer [198.51.100.7]:4711\n"
)
RUNNING, PENDING, FINISHED = ("running",), ("pending",), ("finished",)
STUCK = ("pending", ("critical", None))


def failed(cause):
    return "failed", ("critical", cause)


@pytest.fixture
def cluster(user):
    return FakeCluster(user)


def expect(cluster, objects, table):
    """`table` has, by address, a verdict and words of the report."""
    cluster.has(*objects)
    reports = cluster.check(*table)
    assert {name: verdict(report) for name, report in reports.items()} == {name: row[0] for name, row in table.items()}
    for name, (_, *phrases) in table.items():
        for phrase in phrases:
            assert phrase in json.dumps(reports[name]), reports[name]
    return reports


def test_every_recorded_pod(cluster):
    table = {
        "running": (RUNNING, "running at step 30"),
        "unready": (RUNNING,),
        "succeeded": (FINISHED,),
        "native-sidecar": (FINISHED,),
        "failed": (failed("exception"), "RuntimeError: boom"),
        "oom": (failed("host_oom"), "raise resources.limits.memory, which is 32Mi"),
        "oom-child-exit0": (failed("host_oom"), "one of its processes"),
        "crashloop-backoff": (("pending", ("critical", "gpu_oom")), "crash loop (restart 4)", "Restarting"),
        "crashloop-between": (("pending", ("critical", "exception")), "crash loop (restart 3)"),
        "sidecar-hides-failure": (failed("exception"), "status 3", "another container keeps"),
        "node-lost": (("running", ("critical", "node_failure")), "node n1 has stopped answering"),
        "unschedulable": (PENDING, "it waits for a GPU: 0/1 nodes are available"),
        "image-pull": (STUCK, "its image cannot be pulled", "connection refused", "imagePullSecrets"),
        "config-error": (STUCK, "a Secret that it needs is missing"),
        "mount-stuck": (STUCK, "a ConfigMap that it needs is missing"),
        "init-failed": (failed("exception"), "init container fetch", "no data"),
        "start-error": (failed("file_not_found"), "its command is not in the image"),
        "deadline": (failed("time_limit"), "limit of 25s", "activeDeadlineSeconds"),
        "evicted-storage": (failed("evicted"), "more than its disk limit"),
        "evicted-node-pressure": (failed("evicted"), "short of RAM", "resources.requests.memory"),
        "status-unknown": (failed("evicted"), "short of RAM"),
        "drained": (failed("evicted"), "drained", "PodDisruptionBudget"),
        "preempted": (failed("preempted"), "PriorityClass"),
    }
    pods = [recorded(f"pod-{name}") for name in table]
    for name, each in zip(table, pods, strict=True):
        each["metadata"]["name"] = name
    cluster.prints("running")
    cluster.prints("unready")
    cluster.prints("crashloop-backoff", steps() + OOM)
    cluster.prints("init-failed", "no data\n", container="fetch")
    cluster.logs["node-lost/train"] = "InternalError"
    cluster.logs["evicted-storage/train"] = "unable to retrieve container logs for containerd://08baaa07"
    events = [{"kind": "Event", **each} for each in recorded("events-warning")["items"]]
    reports = expect(cluster, pods + events, {f"pod/{name}": row for name, row in table.items()})
    assert "unable to retrieve" not in json.dumps(reports)
    assert "nope" not in json.dumps(reports["pod/start-error"])  # its command
    assert reports["pod/running"]["kubernetes"] == {
        "name": "pod/running",
        "namespace": "default",
        "state": "Running",
        "reason": "",
        "pod": "running",
        "pods": {"running": 1},
        "nodes": "n1",
        "limit_seconds": None,
        "restarts": 0,
    }


def test_every_recorded_job(cluster):
    names = [path.stem for path in (DATA / "kubernetes").glob("*job-*.json")]
    events = recorded("events-warning")["items"] + recorded("events-team")["items"]
    cluster.prints("job-indexed-0-j5fks")
    cluster.prints("job-backoff-h8xcp", OOM)
    table = {
        "job/job-complete": (FINISHED,),
        "job/job-backoff": (failed("gpu_oom"),),
        "job/job-onfailure": (failed("exception"), "BackoffLimitExceeded"),
        "job/job-deadline": (failed("time_limit"), "limit of 40s"),
        "job/job-suspended": (PENDING, "suspended"),
        "job/job-indexed": (RUNNING, "step 30"),
        "job/job-no-pods": (STUCK, "refuses to create its pod", "serviceaccount"),
        "job/job-queues -n team": (PENDING, "room in the namespace's quota"),
        "job/job-too-big -n team": (STUCK, "whole quota"),
        "job/typo": (("unknown", ("unknown", None)), "no job/typo in namespace default"),
    }
    expect(cluster, [*map(recorded, names), *events], table)


def test_what_passes_by_itself_raises_no_alert(cluster):
    pull, creating = waiting("ImagePullBackOff", "Back-off pulling image"), waiting("ContainerCreating")
    first, third = pod("first", pull, created=900), pod("third", pull, created=50)
    attaching, stuck = pod("attaching", creating), pod("stuck", creating, created=900)
    mounted = pod("mounted", creating, created=900)
    stale = pod("stale")
    stale["status"]["conditions"].append(condition("DisruptionTarget", "PreemptionByScheduler"))
    gated, back = pod("gated"), recorded("pod-node-lost")
    gated["status"]["conditions"] = [
        condition("Ready", "ReadinessGatesNotReady", status="False"),
        condition("ContainersReady"),
    ]
    objects = [
        *(first, event(first, "Failed", 'Failed to pull image "sft:1": unexpected EOF')),
        *(third, event(third, "Failed", 'Failed to pull image "sft:1": not found', count=3)),
        *(attaching, event(attaching, "FailedAttachVolume", "Multi-Attach error for volume")),
        *(stuck, event(stuck, "FailedAttachVolume", "Multi-Attach error for volume")),
        *(mounted, event(mounted, "FailedMount", 'secret "hf" not found', at=800), event(mounted, "Pulling", at=700)),
        pod("new", waiting("CreateContainerConfigError", 'secret "hf" not found'), created=0),
        pod("misspelt", waiting("InvalidImageName"), created=0),
        *(stale, gated, back),
    ]
    for name in ("stale", "gated", "running"):
        cluster.prints(name)
    table = {
        "pod/first": (PENDING, "tries again"),
        "pod/third": (STUCK,),
        "pod/attaching": (PENDING,),
        "pod/stuck": (STUCK, "its volume cannot be mounted"),
        "pod/mounted": (PENDING, "being pulled"),
        "pod/new": (PENDING,),
        "pod/misspelt": (STUCK,),
        "pod/stale": (RUNNING,),
        "pod/gated": (RUNNING,),
        "pod/running": (RUNNING,),  # it is still marked as on a lost node, but its log goes on
    }
    expect(cluster, objects, table)


def test_sidecars_and_stops(cluster):
    held, shipper = job("held", active=1), job("shipper", condition("Failed", "BackoffLimitExceeded"), failed=1)
    on_gpu = with_sidecar(pod("on-gpu", exited(1)), "trainer-ui", running())
    on_gpu["spec"]["containers"][1]["resources"] = {"limits": {"nvidia.com/gpu": "1"}}
    diffusers = with_sidecar(pod("diffusers", exited(1)), "helper", running())
    diffusers["spec"]["containers"][1]["image"] = "huggingface/diffusers-pytorch-cpu"  # no FUSE daemon
    late = {"phase": "Failed", "reason": "DeadlineExceeded"}
    shutdown = {
        "phase": "Failed",
        "reason": "Terminated",
        "message": "Pod was terminated in response to node shutdown.",
    }
    objects = [
        *(held, with_sidecar(pod("held-x", exited(0), held), "istio-proxy", running())),
        *(shipper, with_sidecar(pod("s", exited(0), shipper, status={"phase": "Failed"}), "logs", exited(137, 5))),
        with_sidecar(pod("broken-sidecar"), "helper", exited(1), image="fluent/fluent-bit:3"),
        *(on_gpu, diffusers),
        with_sidecar(pod("done", exited(0, 200), spec={"activeDeadlineSeconds": 200}, status=late), "x", exited(137)),
        deleting(pod("saved", exited(0)), because="PreemptionByScheduler"),
        deleting(pod("tidied", exited(0, at=100))),
        deleting(pod("deleted")),
        pod("spot", exited(143), status=shutdown),
        pod("refused", waiting(""), status={"phase": "Failed", "reason": "UnexpectedAdmissionError"}),
        pod("full", waiting(""), status={"phase": "Failed", "reason": "Evicted", "message": "[DiskPressure]."}),
        pod("child", exited(0, reason="OOMKilled")),
    ]
    cluster.prints("broken-sidecar", steps() + NAN)
    cluster.prints("on-gpu", OOM)
    cluster.prints("child", steps(total=30))
    table = {
        "job/held": (FINISHED, "another container keeps"),
        "job/shipper": (FINISHED,),
        "pod/broken-sidecar": (("running", ("critical", None)), "NaN"),
        "pod/on-gpu": (failed("gpu_oom"),),
        "pod/diffusers": (failed("exception"),),
        "pod/done": (FINISHED,),
        "pod/saved": (failed("preempted"),),
        "pod/tidied": (FINISHED,),
        "pod/deleted": (("failed", ("warning", "cancelled")),),
        "pod/spot": (failed("node_failure"), "shut down"),
        "pod/refused": (failed("node_failure"), "UnexpectedAdmissionError"),
        "pod/full": (failed("evicted"), "short of disk space"),
        "pod/child": (FINISHED,),
    }
    expect(cluster, objects, table)


def test_the_first_pod_to_fail_gives_the_cause_and_the_master_the_numbers(cluster):
    ends = {  # the master's and the worker's
        "later": (exited(1, 10), exited(1, 100)),
        "tie": (exited(1, 10), exited(1, 10)),
        "slow": (exited(1, 12), exited(1, 10)),
        "hangs": (running(), exited(1, 10)),
        "killed": (exited(1, 10), exited(137, 10, reason="OOMKilled")),
        "tidied": (exited(0, 20), exited(137, 10)),
        "lingers": (exited(0, 20), running()),
        "early": (running(), exited(0)),
    }
    objects = []
    for name, (master, worker) in ends.items():
        owner = pytorchjob(name)
        objects += [replica(owner, "worker", worker), replica(owner, "master", master)]
        cluster.prints(f"{name}-master-0", steps() + NCCL * (name in ("later", "tie", "slow", "killed")))
        cluster.prints(f"{name}-worker-0", OOM * (name in ("later", "tie", "slow", "hangs")))
    table = {f"pytorchjob/{name}": (failed("gpu_oom"), f"pod {name}-worker-0") for name in list(ends)[:4]}
    table["pytorchjob/killed"] = (failed("host_oom"),)
    table |= {"pytorchjob/tidied": (FINISHED,), "pytorchjob/lingers": (FINISHED,), "pytorchjob/early": (RUNNING,)}
    assert {report["progress"]["step"] for report in expect(cluster, objects, table).values()} == {30}


def test_retries_indexes_and_earlier_runs(cluster):
    two = {"completions": 2, "parallelism": 2}
    retried, waits = job("retried", condition("Complete"), failed=1, succeeded=1), job("waits", failed=1)
    old, new = job("again", created=900), job("again", active=1)
    turns, gang, sweep = (
        job("turns", spec={"completions": 3}, succeeded=1),
        job("gang", spec=two),
        job("sweep", spec=two),
    )
    in_set = {"jobset.sigs.k8s.io/jobset-name": "set"}
    fetch = job(
        "fetch", condition("Complete"), labels={**in_set, "jobset.sigs.k8s.io/replicatedjob-name": "initializer"}
    )
    node = job("node", labels={**in_set, "jobset.sigs.k8s.io/replicatedjob-name": "node"}, failed=1)
    no_gpu = {"conditions": [condition("PodScheduled", status="False", message="1 Insufficient nvidia.com/gpu.")]}
    unscheduled = {"spec": {"nodeName": ""}, "status": no_gpu}
    objects = [
        *(retried, pod("r1", exited(1, 200), retried), pod("r2", exited(0), retried, created=190)),
        *(waits, pod("w1", exited(1), waits)),
        *(new, pod("a1", exited(1, 800, 900), old, created=900), pod("a2", owner=new)),
        *(turns, indexed(turns, 0, exited(0))),
        *(gang, indexed(gang, 0), indexed(gang, 1, waiting(""), **unscheduled)),
        *(sweep, indexed(sweep, 0), indexed(sweep, 1, waiting(""), **unscheduled)),
        pod("old", exited(1, 800, 900), created=900, labels={"app": "sft"}),
        pod("new", labels={"app": "sft"}),
        pod("eval", exited(1), labels={"app": "sft", "stage": "eval"}),
        *(fetch, pod("f", exited(0, 280), fetch), node, pod("n1", exited(1, 200), node, created=270)),
        pod("n2", owner=node, created=190),
    ]
    for name in ("a2", "sweep-0-x", "new", "n2"):
        cluster.prints(name)
    cluster.prints("w1", OOM)
    table = {
        "job/retried": (FINISHED,),
        "job/waits": (("pending", ("warning", "gpu_oom")), "it waits to start again"),
        "job/again": (RUNNING,),
        "job/turns": (PENDING,),
        "job/gang": (PENDING, "waits for a GPU"),
        "job/sweep": (RUNNING,),
        "app=sft,stage!=eval": (RUNNING,),
        "jobset/set": (("running", ("warning", "exception")), "step 30", "started again"),
    }
    expect(cluster, objects, table)


def test_pods_that_end_apart(cluster):
    two = {"completions": 2, "parallelism": 2}
    shares, ranks, moved = job("shares", spec=two), job("ranks", spec=two), job("moved", failed=1, active=1)
    done = job("done", condition("Complete"), labels={"app": "mixed"})
    sweep = job("sweep", spec={"completions": 9}, failed=4, failedIndexes="1,3-5")
    unready = {"conditions": [condition("Ready", at=200, status="False"), condition("ContainersReady")]}
    objects = [
        *(shares, indexed(shares, 0, exited(0, 200)), indexed(shares, 1)),
        *(ranks, indexed(ranks, 0, exited(0, 5)), indexed(ranks, 1)),
        *(done, pod("d", exited(0), done), pod("bare", exited(1), labels={"app": "mixed"})),
        deleting(pod("stranded", owner=moved, status=unready), at=50, because="DeletionByTaintManager"),
        *(moved, pod("m", owner=moved, created=40)),
        *(sweep, indexed(sweep, 4, exited(1, 20)), indexed(sweep, 6, created=15)),
    ]
    table = {
        "job/shares": (RUNNING, '"pod": "shares-1-x"'),
        "job/ranks": (RUNNING, '"pod": "ranks-0-x"'),
        "app=mixed": (failed("exception"),),
        "job/sweep": (("running", ("warning", "exception")), "index 4 is not tried again"),
        "job/moved": (("running", ("warning", "node_failure")), '"pod": "m"'),
    }
    expect(cluster, objects, table)


def test_the_limit_counts_from_the_start_of_the_job(cluster):
    bar = " 10%|█         | 100/1000 [04:00<36:00,  2.40s/it, loss=0.5]\n"
    limit = {"activeDeadlineSeconds": 3600}
    fresh, queued = job("fresh", spec=limit), job("queued", created=2400, spec=limit)
    objects = [
        fresh,
        pod("a", owner=fresh),
        queued,
        pod("b", owner=queued),
        pod("c", spec={"activeDeadlineSeconds": 900}),
    ]
    for name in "abc":
        cluster.prints(name, bar)
    late = ("running", ("warning", None))
    table = {
        "job/fresh": (RUNNING,),
        "job/queued": (late, "more, and has", "add the 35m of waiting", "can be raised while it runs"),
        "pod/c": (late, "activeDeadlineSeconds"),
    }
    reports = expect(cluster, objects, table)
    assert reports["job/queued"]["kubernetes"]["limit_seconds"] == 3600
    assert "can be raised" not in json.dumps(reports["pod/c"])  # a pod's can only be lowered


def test_which_pods_are_a_jobs_own(cluster):
    again, adopts, elsewhere = job("again", active=1), job("adopts", failed=1), job("elsewhere", active=1, ready=1)
    old = job("old", active=1)
    manual = job("manual", spec={"manualSelector": True, "selector": {"matchLabels": {"run": "7"}}})
    before_1_27, chosen = pod("o", owner=old), pod("m", owner=manual)
    before_1_27["metadata"]["labels"], chosen["metadata"]["labels"] = {"job-name": "old"}, {"run": "7"}
    orphan = pod("orphan", exited(1), labels={**again["metadata"]["labels"], "controller-uid": "an earlier Job's"})
    objects = [
        *(again, pod("a", owner=again), orphan),
        *(adopts, pod("b", exited(1), labels=adopts["metadata"]["labels"])),
        *(old, before_1_27, manual, chosen, elsewhere),
    ]
    table = {
        "job/again": (RUNNING,),
        "job/adopts": (("pending", ("warning", "exception")),),
        "job/old": (RUNNING, '"pod": "o"'),
        "job/manual": (RUNNING, '"pod": "m"'),
        "job/elsewhere": (RUNNING, "no log is read"),
    }
    expect(cluster, objects, table)
