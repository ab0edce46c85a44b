"""Against a real Kubernetes: `make test-containers`."""

import json
import os
import re
import shlex
import subprocess
import tempfile
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml
from helpers import kube_image
from helpers.kube import verdict
from helpers.user import OOM, ROOT, steps, until

pytestmark = pytest.mark.containers

ENVIRONMENT = dict(os.environ)  # before each test gets a home and a TMPDIR of its own
FOLDER = Path(os.environ.get("KUBE_DIR") or Path(tempfile.gettempdir(), "watcher-kube"))
BUSYBOX = Path(os.environ.get("KUBE_TOOLS") or f"{FOLDER}-tools", "box")
EXAMPLE = ROOT / "examples/kubernetes"
NODE = "192.0.2.1"  # the cluster's own address, in its private network
PATIENCE = 180
TRAIN = f"printf %s {shlex.quote(steps())}"
FOR_EVER = f"{TRAIN}; sleep 9999"
CRASH = f"{TRAIN}; printf %s {shlex.quote(OOM)}; exit 1"
WHEN_TOLD = "until [ -e /tmp/go ]; do sleep 0.2; done"


def helper(script, *words, **options):
    command = [ROOT / "tests/helpers" / script, *words]
    done = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def spec(script, restart="Never", pod=None, **container):
    trainer = {"name": "train", "image": "localhost/box:1", "command": ["sh", "-c", script], **container}
    return {"restartPolicy": restart, "terminationGracePeriodSeconds": 1, "containers": [trainer], **(pod or {})}


def pod(name, *script, **keys):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec(*script, **keys)}


def job(name, template, **keys):
    body = {"template": {"spec": template}, **keys}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": body}


class Live:
    """A namespace of the test's own."""

    def __init__(self, user):
        self.user, self.namespace = user, f"test-{uuid.uuid4().hex[:8]}"

    def __call__(self, *words, **options):
        return helper("kube_up.sh", "run", "kubectl", "-n", self.namespace, *words, **options)

    def apply(self, *objects):
        self("apply", "-f", "-", input=yaml.safe_dump_all(objects))

    def shows(self, what, text):
        until(lambda: text in self("get", *what.split(), "-o", "json"), PATIENCE)

    def is_gone(self, what):
        until(lambda: not self("get", *what.split(), "--ignore-not-found", "-o", "name"), PATIENCE)

    def check(self, *addresses):
        """With state. The reports are by address."""
        files = [f"{address.replace('/', '-')}.yaml" for address in addresses]
        for file, address in zip(files, addresses, strict=True):
            self.user.write(file, yaml.safe_dump({"kubernetes": address, "namespace": self.namespace}))
        lines = self.user.run("check", *files, "--json", "--state", self.user.state).stdout.splitlines()
        return dict(zip(addresses, map(json.loads, lines), strict=True))

    def verdicts(self, *addresses):
        return {address: verdict(report) for address, report in self.check(*addresses).items()}


@pytest.fixture
def live(user, monkeypatch):
    assert ENVIRONMENT.get("KUBECONFIG") == str(FOLDER / "kubeconfig"), "run it through `kube_up.sh run`"
    monkeypatch.setenv("KUBECONFIG", ENVIRONMENT["KUBECONFIG"])
    user.configure(notify=user.inbox_target, chart="off")
    live = Live(user)
    live("create", "namespace", live.namespace)
    live.shows("serviceaccounts", '"default"')
    yield live
    live("delete", "namespace", live.namespace, "--wait=false")


def failed(cause):
    return "failed", ("critical", cause)


def test_how_pods_end_or_wait(live):
    sidecar = pod("sidecar", CRASH)
    sidecar["spec"]["containers"].insert(0, {**spec("sleep 9999")["containers"][0], "name": "istio-proxy"})
    live.apply(
        pod("healthy", FOR_EVER, readinessProbe={"exec": {"command": ["false"]}}),
        pod("finished", TRAIN),
        pod("failed", CRASH),
        pod("oom", f"{TRAIN}; sleep 2; exec tail /dev/zero", resources={"limits": {"memory": "32Mi"}}),
        pod("loop", CRASH, "OnFailure"),
        pod(
            "disk",
            "dd if=/dev/zero of=/tmp/x bs=1M count=20; sleep 9999",
            resources={"limits": {"ephemeral-storage": "5Mi"}},
        ),
        pod("late", FOR_EVER, pod={"activeDeadlineSeconds": 25}),
        pod("image", "true", image="127.0.0.1:1/none:1"),
        pod("gpu", "true", resources={"limits": {"nvidia.com/gpu": 1}}),
        sidecar,
    )
    signs = {"finished": "Succeeded", "failed": '"Error"', "oom": "OOMKilled", "sidecar": '"Error"'}
    signs |= {"disk": "Evicted", "late": "DeadlineExceeded", "loop": '"restartCount": 3'}
    for name, sign in signs.items():
        live.shows(f"pod/{name}", sign)
    until(lambda: verdict(live.check("pod/image")["pod/image"]) != ("pending",), PATIENCE)
    expected = {
        "pod/healthy": ("running",),
        "pod/finished": ("finished",),
        "pod/failed": failed("gpu_oom"),
        "pod/oom": failed("host_oom"),
        "pod/disk": failed("evicted"),
        "pod/late": failed("time_limit"),
        "pod/image": ("pending", ("critical", None)),
        "pod/gpu": ("pending",),
        "pod/sidecar": failed("gpu_oom"),
    }
    assert live.verdicts(*expected) == expected
    [loop] = live.check("pod/loop")["pod/loop"]["alerts"]
    assert (loop["severity"], loop["cause"], "crash loop" in loop["summary"]) == ("critical", "gpu_oom", True)
    del expected["pod/image"], expected["pod/gpu"], expected["pod/healthy"]
    live("delete", "pods", "--all")
    assert live.verdicts(*expected) == expected


def test_jobs_whose_pods_are_deleted_between_two_checks(live):
    ranks = f"[ $JOB_COMPLETION_INDEX = 0 ] && {{ {FOR_EVER}; }}; {WHEN_TOLD}; printf %s {shlex.quote(OOM)}; exit 1"
    live.apply(
        job("ranks", spec(ranks), completions=2, parallelism=2, completionMode="Indexed", backoffLimit=0),
        job("ttl", spec(f"{TRAIN}; {WHEN_TOLD}"), ttlSecondsAfterFinished=0),
        *(job(name, spec(FOR_EVER)) for name in ("late", "drained", "cancelled", "suspended")),
    )
    names = [f"job/{name}" for name in ("ranks", "ttl", "late", "drained", "cancelled", "suspended")]
    until(lambda: {each["progress"]["step"] for each in live.check(*names).values()} == {30}, PATIENCE)
    assert (set(live.verdicts(*names).values()), live.user.inbox()) == ({("running",)}, [])

    def pod_of(selector):
        return live("get", "pods", "-l", selector, "-o", "name").strip().removeprefix("pod/")

    live.shows("job/ranks", '"ready": 2')
    for selector in ("job-name=ttl", "batch.kubernetes.io/job-completion-index=1"):
        live("exec", pod_of(selector), "--", "sh", "-c", "(sleep 1; touch /tmp/go) >/dev/null 2>&1 &")
    live("patch", "job/late", "-p", '{"spec": {"activeDeadlineSeconds": 1}}')
    live("patch", "job/suspended", "-p", '{"spec": {"suspend": true}}')
    live("delete", "job/cancelled")
    drained = pod_of("job-name=drained")
    eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": drained}})
    live("create", "--raw", f"/api/v1/namespaces/{live.namespace}/pods/{drained}/eviction", "-f", "-", input=eviction)
    for what in ("job/ttl", f"pod/{drained}", "pods -l job-name=late", "pods -l job-name=suspended"):
        live.is_gone(what)
    live.shows("job/ranks", '"Failed"')
    live.shows("job/drained", '"ready": 1')
    reports = live.check(*names)
    assert {name: verdict(report) for name, report in reports.items()} == {
        "job/ranks": failed("gpu_oom"),
        "job/ttl": ("finished",),
        "job/late": failed("time_limit"),
        "job/drained": ("running", ("warning", "evicted")),
        "job/cancelled": ("failed", ("warning", "cancelled")),
        "job/suspended": ("pending",),
    }
    assert reports["job/ranks"]["progress"]["step"] == reports["job/late"]["progress"]["step"] == 30


def test_init_and_the_entry_for_cron(live, user):
    live.apply(job("sft", spec(CRASH), backoffLimit=0))
    live.shows("job/sft", '"Failed"')
    assert user.run("init", "--kubernetes", "job/sft", "-n", live.namespace).returncode == 0
    command = user.run("install", "job.yaml", "--print").stdout.split(maxsplit=5)[5]
    subprocess.run(["sh", "-c", command], env={"PATH": "/usr/bin:/bin"}, cwd="/", check=False)
    assert list(map(verdict, user.inbox())) == [failed("gpu_oom")]


def test_preemption(live):
    urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 9}
    same_port = {"ports": [{"containerPort": 29500, "hostPort": 29500}]}  # only one of them fits on the node
    live.apply(urgent, pod("low", FOR_EVER, **same_port))
    until(lambda: live.check("pod/low")["pod/low"]["progress"]["step"], PATIENCE)
    live.apply(pod("high", FOR_EVER, pod={"priorityClassName": "urgent"}, **same_port))
    live.is_gone("pod/low")
    assert live.verdicts("pod/low") == {"pod/low": failed("preempted")}


@pytest.fixture
def image(user):
    """Built from the example's Dockerfile, on a stand-in for its base image."""
    base = re.search(r"(?m)^FROM (\S+)", (EXAMPLE / "Dockerfile").read_text())[1]
    archive, name = user.home / "image.tar", "localhost/watcher:1"
    kube_image.write_base(archive, BUSYBOX)
    settings = [word for setting in kube_image.SETTINGS for word in ("-c", setting)]
    helper("docker_up.sh", "run", "docker", "import", *settings, archive, base)
    sources = ("pyproject.toml", "README.md", "LICENSE", "watcher", "notifiers", "templates", "examples")
    subprocess.run(["tar", "-cf", archive, "--exclude=__pycache__", *sources], cwd=ROOT, check=True)
    with archive.open("rb") as context:
        build = ("build", "--network", "none", "-f", "examples/kubernetes/Dockerfile", "-t", name, "-")
        helper("docker_up.sh", "run", "docker", *build, stdin=context)
    helper("docker_up.sh", "run", "docker", "save", "-o", archive, name)
    with archive.open("rb") as saved:
        helper("kube_up.sh", "load", stdin=saved)
    archive.unlink()
    return name


@pytest.fixture
def hook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer((NODE, 0), Handler) as server:
        server.messages = []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def local_volume(live):
    """This cluster provisions none. Like a new disk, it belongs to root."""
    folder = live.user.home / "volume"
    folder.mkdir()
    anywhere = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}]}
    body = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": str(folder)}}
    body |= {"nodeAffinity": {"required": anywhere}, "claimRef": {"namespace": live.namespace, "name": "watcher-state"}}
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": live.namespace}, "spec": body}


def test_the_example_cronjob_sends_an_alert_once(live, image, hook):
    live("label", "namespace", live.namespace, "pod-security.kubernetes.io/warn=restricted")
    live("create", "secret", "generic", "watcher", f"--from-literal=NOTIFY_URL=json://{NODE}:{hook.server_port}/")
    live.apply(local_volume(live), job("sft", spec(CRASH), backoffLimit=0))
    live.shows("job/sft", '"Failed"')
    example = (EXAMPLE / "cronjob.yaml").read_text().replace("training-watcher:1", image)
    live("apply", "--warnings-as-errors", "-f", "-", input=example.replace("*/5 * * * *", "* * * * *"))
    checks = {}  # what each has printed

    def has_checked_twice():
        for name in live("get", "pods", "-o", "name", "--field-selector=status.phase=Succeeded").split():
            checks[name] = checks.get(name) or live("logs", name)
        return len(checks) >= 2

    until(has_checked_twice, 2 * PATIENCE)
    assert all("CRITICAL sft: CUDA out of memory" in printed for printed in checks.values()), checks
    [message] = hook.messages
    assert "CUDA out of memory" in message["title"]
    assert message["attachments"]  # the chart


def test_a_lost_node_that_comes_back(live):
    live.apply(pod("sft", FOR_EVER))
    until(lambda: live.check("pod/sft")["pod/sft"]["progress"]["step"], PATIENCE)
    helper("kube_up.sh", "node", "stop")
    try:
        until(lambda: '"False"' in live("get", "pod/sft", "-o", "json"), PATIENCE)
        assert live.verdicts("pod/sft") == {"pod/sft": ("running", ("critical", "node_failure"))}
    finally:
        helper("kube_up.sh", "node", "start")
    live("wait", "--for=condition=Ready", "pod/sft", f"--timeout={PATIENCE}s")
    assert live.verdicts("pod/sft") == {"pod/sft": ("running",)}
