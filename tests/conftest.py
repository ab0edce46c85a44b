"""Every test has a home, a crontab, a GPU driver and channels of its own."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
import yaml
from helpers.chat_mock import ChatMock
from helpers.fake_engine import Engine
from helpers.user import BIN, SPOOL, User

SUPPORT = Path(__file__).parent / "helpers"


@pytest.fixture(scope="session")
def driver_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", SUPPORT / "fake_nvml.c"], check=True)
    return folder


@pytest.fixture(scope="session")
def closed_port():
    """Bound, so that it is nobody else's, but not listening."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture(scope="session")
def real_crontab():
    """The real program, if it can be given a spool of its own in a mount namespace."""
    program = shutil.which("crontab")
    can_mount = (
        shutil.which("unshare") and not subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode
    )
    return program if can_mount and os.path.isdir(SPOOL) else None


@pytest.fixture(autouse=True)
def user(tmp_path, tmp_path_factory, monkeypatch, driver_folder, closed_port, real_crontab):
    private = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(
            ("HF_", "HUGGING", "WATCHER_", "XDG_", "CUDA_", "PYTHONDONT", "DOCKER_", "CONTAINER_", "KUBE")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed_port}")  # never the real Hub, or the user's Docker
    monkeypatch.setenv("DOCKER_HOST", f"unix://{private}/no-engine.sock")
    monkeypatch.setenv("HOME", str(private))
    monkeypatch.setenv("TMPDIR", str(private))
    monkeypatch.setenv("MPLCONFIGDIR", str(tmp_path_factory.getbasetemp() / "matplotlib"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver_folder))
    monkeypatch.setenv("PATH", f"{private / 'bin'}:{BIN}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    person = User(tmp_path, private, monkeypatch, closed_port)
    if real_crontab:
        person.spool.mkdir(mode=0o1777)
        inside = f'mount --bind {person.spool} {SPOOL} && exec {real_crontab} "$@"'
        person.program("crontab", f"""exec unshare -m sh -c '{inside}' crontab "$@" """)
    else:
        person.program("crontab", "echo 'cron is out of reach in these tests' >&2; exit 1")
    yield person
    person.end_processes()


@pytest.fixture
def crontab(real_crontab):
    if not real_crontab:
        pytest.skip("a private crontab needs cron, and root for a mount namespace")

    def read_or_write(table=None):
        if table is not None:
            subprocess.run(["crontab", "-"], input=table, check=True)
        return subprocess.run(["crontab", "-l"], capture_output=True).stdout

    return read_or_write


@pytest.fixture
def namespaces():
    if subprocess.run(["unshare", "-mupf", "--mount-proc", "true"], capture_output=True).returncode:
        pytest.skip("namespaces need root")


@pytest.fixture
def clock():
    """Gives the words that run a command some minutes from now. `really`: the steady clock has moved on too."""
    if not shutil.which("faketime"):
        pytest.skip("faketime is not installed")

    def later(minutes, really=True):
        settings = ["NO_FAKE_STAT=1", f"FAKETIME_DONT_FAKE_MONOTONIC={int(not really)}"]
        return ["env", *settings, "faketime", "-f", f"{minutes:+}m"]

    return later


@pytest.fixture
def chat(monkeypatch):
    with ChatMock() as mock:
        for name, value in mock.env().items():
            monkeypatch.setenv(name, value)
        yield mock


@pytest.fixture
def engine(user, monkeypatch):
    """A Docker with no container yet, and a job file for one named sft."""
    with Engine(user.home / "docker.sock") as server:
        monkeypatch.setenv("DOCKER_HOST", server.address)
        user.write("job.yaml", yaml.safe_dump({"container": "sft", "notify": [user.inbox_target]}))
        yield server
