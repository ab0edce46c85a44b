"""How the cluster is asked: through kubectl or as a service account, with few rights, and from cron."""

import json
import shlex
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from helpers import fake_kube
from helpers.kube import LEAST_RIGHTS, FakeCluster, condition, event, exited, job, pod, verdict, waiting
from helpers.user import OOM

BLIND = ("unknown", None)
ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


@pytest.fixture
def cluster(user):
    cluster, sft = FakeCluster(user), job("sft", active=1)
    cluster.watch("job/sft")
    cluster.prints("a")
    cluster.has(sft, pod("a", owner=sft))
    return cluster


def test_it_only_reads_and_keeps_nothing_of_a_pods_env_or_command(cluster, user):
    sft = job("sft", failed=1)
    secret = {"name": "train", "command": ["hunter-command"], "env": [{"name": "A", "value": "hunter-value"}]}
    refusal = event(sft, "FailedCreate", 'spec.containers[0].env[0].value: Invalid value: "hunter-value": too long')
    cluster.prints("a", "token hf_" + "hunter" * 6 + "\n" + OOM)
    sent = cluster.tick(sft, pod("a", exited(1), sft, spec={"containers": [secret]}), refusal)
    stored = "".join(path.read_text() for path in user.state.rglob("*.json"))
    assert "CUDA out of memory" in stored
    assert "hunter" not in json.dumps([sent, user.last]) + stored
    assert {tuple(call[:2]) for call in cluster.calls} == {("config", "view"), ("get", "--raw")}


def test_nothing_from_a_job_file_becomes_a_flag(cluster):
    reports = cluster.check("--server=https://example.test", "job/sft -n --all", "a=b --token=c")
    assert [report["alerts"][0]["rule"] for report in reports.values()] == ["config", "config", "blind"]
    assert [(len(call), call[2][:5]) for call in cluster.calls if call[0] == "get"] == [(5, "/api/")]


def test_many_jobs_share_their_requests(cluster):
    jobs = [job(f"j{number}") for number in range(4)]
    cluster.rights = (*LEAST_RIGHTS, "list jobs")
    cluster.has(*jobs, *(pod(f"p{number}", owner=each) for number, each in enumerate(jobs)))
    assert set(map(verdict, cluster.check(*(f"job/j{number}" for number in range(4))).values())) == {("running",)}
    assert len(cluster.calls) == 3 + len(jobs)  # the config, the Jobs, the pods, and each log


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("list pods", [("unknown", BLIND)] * 3),
        ("get pods/log", [("running", BLIND), ("pending", ("warning", "exception"), BLIND), ("pending",)]),
        ("get jobs", [("running",), ("pending", ("warning", "exception")), ("pending",)]),
        ("list events", [("running",), ("pending", ("warning", "exception")), ("pending", ("warning", None))]),
    ],
)
def test_with_fewer_rights(cluster, right, expected):
    cluster.rights = [each for each in LEAST_RIGHTS if each != right]
    retrying, creating = job("retrying", failed=1), pod("c", waiting("ContainerCreating"), created=3600)
    cluster.has(*cluster.objects, retrying, pod("b", exited(1, at=0), retrying), creating)
    assert list(map(verdict, cluster.check("job/sft", "job/retrying", "pod/c").values())) == expected


def test_a_silent_cluster_is_asked_once_for_fifty_jobs(cluster):
    cluster.hangs = "/namespaces/"
    cluster.save()
    reports = cluster.check(*(f"pod/p{number}" for number in range(50)))
    assert {verdict(report) for report in reports.values()} == {("unknown", BLIND)}
    assert len(cluster.calls) == 2


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("read answer || read answer </dev/tty || { echo 'Please log in' >&2; exit 1; }", "Please log in"),
        ("echo 'error: EOF' >&2; exit 1", "not logged in"),
        ("""echo '{"contexts": null, "current-context": ""}'""", "no current context"),
        ("echo '<html>'", "makes no sense"),
    ],
)
def test_a_kubectl_that_cannot_ask(cluster, user, script, words):
    user.program("kubectl", script)
    [alert] = user.check()["alerts"]
    assert (alert["rule"], words in alert["evidence"][0]) == ("blind", True)


@pytest.mark.parametrize("otherwise", ["exit 1", "echo default", "echo '{}'"])
def test_a_wrapper_that_only_passes_requests_on(cluster, user, otherwise):
    real = (user.home / "bin/kubectl").rename(user.home / "bin/real")
    user.program("kubectl", f'if [ "$1 $2 $#" = "get --raw 3" ]; then {real} "$@" --context=test; else {otherwise}; fi')
    assert (user.tick(), user.tick(), user.last["progress"]["step"]) == ([], [], 30)


def test_init_writes_down_the_namespace(cluster, user):
    assert user.run("init", "--kubernetes", "jobs.batch/sft", "-o", "new.yaml").returncode == 0
    keys = yaml.safe_load((user.folder / "new.yaml").read_text())
    assert keys == {"name": "sft", "kubernetes": "job/sft", "namespace": "default"}
    refused = user.run("init", "--kubernetes", "job/sft", "-n", "team", "-o", "other.yaml")
    assert (refused.returncode, "no job/sft in namespace team" in refused.stderr) == (3, True)


def test_install_carries_what_the_plug_in_needs_and_no_secret(cluster, user, monkeypatch):
    cluster.config["users"][0]["user"] = {"exec": {"command": "aws", "args": ["eks", "get-token"]}}
    cluster.save()
    user.write("cloud/aws", "#!/bin/sh\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(user.folder / "cloud"), prepend=":")
    shell = {"KUBECONFIG": "one::/two", "AWS_PROFILE": "ml", "HTTPS_PROXY": "http://proxy.test:3128"}
    for name, value in {**shell, "AWS_SECRET_ACCESS_KEY": "hunter2000", "AZURE_CLIENT_SECRET": "unused"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("AWS_SESSION_TOKEN", raising=False)
    refused = user.run("install", "job.yaml", "--print")
    assert (refused.returncode, "AWS_SECRET_ACCESS_KEY" in refused.stderr) == (3, True)
    user.write(".env", "AWS_SECRET_ACCESS_KEY=hunter2000\n")
    user.edit(env_file=".env")
    entry = user.run("install", "job.yaml", "--print").stdout
    carried = dict(word.split("=", 1) for word in shlex.split(entry) if "=" in word)
    assert carried.items() >= {**shell, "KUBECONFIG": f"{user.folder}/one:/two"}.items()
    assert carried["PATH"].split(":")[:2] == [str(user.folder / "cloud"), str(user.home / "bin")]
    assert "hunter" not in entry


@contextmanager
def api_server(cluster, host, account):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):  # any other method gets a 501
            server.tokens.add(self.headers["Authorization"])
            try:
                code, text = 200, fake_kube.answer(cluster.state, self.path)
            except fake_kube.Refused as error:
                code, text = fake_kube.CODES[error.args[0]], json.dumps({"message": error.args[1]})
            self.send_response(code)
            self.end_headers()
            self.wfile.write(text.encode())

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*certificate(account))
    try:
        server = Server((host, 0), Handler)
    except OSError:
        pytest.skip(f"this machine has no {host}")
    with server:
        server.socket, server.tokens = tls.wrap_socket(server.socket, server_side=True), set()
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def certificate(folder):
    files = folder / "ca.crt", folder / "key.pem"
    key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    words = f"openssl req -x509 {key} -addext subjectAltName=IP:127.0.0.1,IP:::1".split()
    subprocess.run([*words, "-out", files[0], "-keyout", files[1]], check=True, capture_output=True)
    return files


@pytest.fixture
def account(user, namespaces, monkeypatch, closed_port):
    folder = user.write(user.home / "account/namespace", "default").parent
    user.write(folder / "token", "first-token\n")
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{closed_port}")
    return folder


def in_a_pod(account, server):
    host, port = server.server_address[:2]
    script = f'mount -t tmpfs tmpfs /var/run && mkdir -p {ACCOUNT} && mount --bind {account} {ACCOUNT} && exec "$@"'
    service = [f"KUBERNETES_SERVICE_HOST={host}", f"KUBERNETES_SERVICE_PORT={port}"]
    return ["env", *service, "unshare", "-m", "sh", "-c", script, "sh"]


def test_inside_the_cluster_it_asks_as_its_service_account(cluster, user, account, monkeypatch):
    with api_server(cluster, "127.0.0.1", account) as server:
        inside = in_a_pod(account, server)
        assert (user.tick(under=inside), user.last["progress"]["step"]) == ([], 30)
        user.write(account / "token", "second-token\n")
        cluster.has()
        assert verdict(user.tick(under=inside)[0]) == ("gone", ("critical", None))
        assert server.tokens == {"Bearer first-token", "Bearer second-token"}
        certificate(account)  # another authority's
        assert "CERTIFICATE_VERIFY_FAILED" in user.check(under=inside)["alerts"][0]["evidence"][0]
        assert not (user.home / "calls").exists()
        monkeypatch.setenv("KUBECONFIG", "config")
        user.check(under=inside)
        assert cluster.calls


def test_inside_a_cluster_with_ipv6(cluster, user, account):
    with api_server(cluster, "::1", account) as server:
        assert verdict(user.check(under=in_a_pod(account, server))) == ("running",)


def test_a_job_file_in_a_configmap_keeps_its_state_from_pod_to_pod(cluster, user):
    sft = job("sft", condition("Complete"))
    cluster.has(sft)
    (user.folder / "map").mkdir()
    (user.folder / "map/sft.yaml").symlink_to("..data/sft.yaml")
    for version in ("..2026_01_31_09_30_00.1234", "..2026_01_31_09_35_00.987654321"):
        cluster.watch("job/sft", f"map/{version}/sft.yaml")
        (user.folder / "map/..data").unlink(missing_ok=True)
        (user.folder / "map/..data").symlink_to(version)
        user.tick(file="map")
    assert len(user.inbox()) == 1
