"""Against a real Docker and a real Podman: `make test-containers`."""

import os
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import psutil
import pytest
import yaml
from helpers.user import OOM, ROOT, kinds, rules, steps, until

pytestmark = pytest.mark.containers

FOLDER = Path(os.environ.get("DOCKER_DIR") or Path(tempfile.gettempdir(), "watcher-docker"))
ENVIRONMENT = dict(os.environ)  # before each test gets a home and a TMPDIR of its own
PYTHON = os.path.realpath(sys.executable)
HOST_FOLDERS = [folder for folder in ("/usr", "/lib", "/lib64", sys.base_prefix) if os.path.isdir(folder)]
EAT_RAM = "dd if=/dev/zero of=/dev/null bs=200M count=5"
WAIT = "until [ -e go ]; do sleep 0.1; done"
BAR = """
import sys, time
for step in range(1, 1501):
    sys.stderr.write(f"\\r{step // 50:3}%|###   | {step}/5000 [00:{step // 30:02}<02:00, 30.00it/s]")
    sys.stderr.flush()
    if step % 100 == 0:
        print(f"step {step}/5000 loss={0.5 + 20 / step:.4f}", flush=True)
    time.sleep(0.002)
time.sleep(600)
"""
EPOCHS = """
import sys, time
print("Starting", flush=True)
for epoch in (1, 2, 3):
    for step in range(401):
        clock, loss = f"[00:0{step // 200}<00:01, 200.00it/s", 2 / (epoch + step / 400)
        sys.stderr.write(f"\\rEpoch {epoch}/3: {step // 4:3}%|###   | {step}/400 {clock}, loss={loss:.3f}]")
        sys.stderr.flush()
        time.sleep(0.005)
    sys.stderr.write("\\n")
"""


class Live:
    def __init__(self, user, program):
        self.user, self.program, self.name = user, program, f"sft-{uuid.uuid4().hex[:8]}"

    def __call__(self, *words, check=True):
        command = [ROOT / "tests/helpers/docker_up.sh", "run", self.program, *words]
        return subprocess.run(command, capture_output=True, text=True, check=check, env=ENVIRONMENT).stdout.strip()

    def run(self, script, *flags):
        volumes = [word for folder in set(HOST_FOLDERS) for word in ("-v", f"{folder}:{folder}:ro")]
        volumes += ["-v", f"{self.user.folder}:/work", "-w", "/work"]
        self(
            "run", "-d", "--name", self.name, "--network", "host", *volumes, *flags, "localhost/box", "sh", "-c", script
        )

    def shows(self, text):
        until(lambda: text in self("logs", self.name))

    def go_on(self):
        self.user.write("go", "")

    def ends(self):
        until(lambda: self("inspect", "-f", "{{.State.Status}}", self.name, check=False) in ("exited", ""))


@pytest.fixture(params=["docker", "podman"])
def live(request, user, monkeypatch):
    engine = Live(user, request.param)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{FOLDER}/{request.param}.sock")
    user.write("job.yaml", yaml.safe_dump({"container": engine.name, "notify": [user.inbox_target]}))
    user.write("steps.txt", steps())
    user.write("oom.txt", OOM)
    yield engine
    engine("rm", "-f", *(["-t", "0"] if request.param == "podman" else []), engine.name, check=False)


only_docker = pytest.mark.parametrize("live", ["docker"], indirect=True)


@pytest.mark.parametrize("flags", [[], ["-t"]])
def test_a_job_runs_and_crashes(user, live, flags):
    live.run(f"cat steps.txt; {WAIT}; cat oom.txt >&2; exit 1", *flags)
    live.shows("step 30/")
    assert user.tick() == [] and user.last["summary"] == "running at step 30 of 1,000"
    assert "steps.txt" in " ".join(psutil.Process(user.last["process"]["pid"]).cmdline())
    live.go_on()
    live.ends()
    assert [message["summary"] for message in user.tick()] == ["CUDA out of memory at step 30 of 1,000"]
    assert user.tick() == []


def test_a_job_that_ends_at_once_keeps_its_cause(user, live):
    live.run("cat oom.txt; exit 1")
    live.ends()
    assert user.check()["summary"] == "CUDA out of memory"


def test_a_finish(user, live):
    live.run("cat steps.txt")
    live.ends()
    assert kinds(user.tick()) == [("end", {})] and user.last["state"] == "finished"


def test_a_kill_for_memory(user, live):
    live.run(f"cat steps.txt; exec {EAT_RAM}", "--memory", "30m", "--memory-swap", "30m")
    live.ends()
    [alert] = user.check()["alerts"]
    assert alert["cause"] == {"docker": "host_oom", "podman": "killed"}[live.program]
    assert "--memory" in alert["advice"][-1]


@only_docker
def test_a_script_that_outlives_its_killed_trainer_has_failed(user, live):
    live.run(f"cat steps.txt; {EAT_RAM}; echo done", "--memory", "30m", "--memory-swap", "30m")
    live.ends()
    assert user.check()["summary"] == "the container ran out of memory at step 30 of 1,000"


@only_docker
def test_docker_stop_is_only_a_warning(user, live):
    live.run("cat steps.txt; sleep 600")
    live("stop", "-t", "1", live.name)
    assert rules(user.check()) == {"alive": "warning"}


def test_a_paused_container_is_left_paused(user, live):
    live.run("cat steps.txt; sleep 600")
    live("pause", live.name)
    assert user.check()["status"] == "ok" and live("inspect", "-f", "{{.State.Status}}", live.name) == "paused"
    live("unpause", live.name)


def test_a_restart_after_a_crash(user, live):
    script = "if [ -e tried ]; then sleep 1; head -5 steps.txt; echo again; sleep 600; fi"
    live.run(f"{script}; touch tried; cat steps.txt; {WAIT}; cat oom.txt; exit 1", "--restart", "on-failure")
    live.shows("step 30/")
    user.tick()
    live.go_on()
    live.shows("again")
    [message] = user.tick()
    assert message["summary"] == "CUDA out of memory at step 30 of 1,000; it has been started again"
    assert (message["progress"]["step"], user.tick()) == (5, [])


def test_a_crash_loop_is_sent_once(user, live):
    live.run("sleep 1; cat oom.txt; exit 1", "--restart", "always")
    until(lambda: int(live("inspect", "-f", "{{.RestartCount}}", live.name)) >= 3)
    [message] = [message for _ in range(5) for message in user.tick()]
    assert message["status"] == "critical" and "crash loop" in message["summary"]


def test_a_container_that_rm_has_removed(user, live):
    live.run(f"cat steps.txt; {WAIT}; exit 3", "--rm")
    live.shows("step 30/")
    user.tick()
    live.go_on()
    until(lambda: live.name not in live("ps", "-a"))
    [message] = user.tick()
    assert message["summary"] == "it exited with status 3 at step 30 of 1,000"


@pytest.mark.parametrize("flags", [[], ["-t"]])
def test_a_bar_beside_printed_losses_is_one_healthy_run(user, live, flags):
    user.write("bar.py", BAR)
    live.run(f"exec {PYTHON} bar.py", *flags)
    until(lambda: user.tick() or user.last["progress"]["step"] == 1500)
    assert (user.inbox(), len(user.last["runs"]), user.last["metrics"]["loss"]) == ([], 1, 0.5133)


def test_output_that_is_led_into_a_file_is_followed_there(user, live):
    user.write("quiet.py", "import time\nprint(open('steps.txt').read(), flush=True)\ntime.sleep(600)\n")
    live.run(f"{PYTHON} quiet.py > /work/out.log 2>&1; exit")
    until(lambda: (user.folder / "out.log").exists() and (user.folder / "out.log").stat().st_size)
    report = user.check()
    assert (report["logs"], report["progress"]["step"]) == ([str(user.folder / "out.log")], 30)


def test_a_bar_for_each_epoch_is_one_run_to_its_end(user, live):
    user.write("epochs.py", EPOCHS)
    live.run(f"exec {PYTHON} epochs.py")
    until(lambda: user.tick())
    assert (user.last["state"], user.last["progress"]["step"], len(user.last["runs"])) == ("finished", 400, 1)


def test_a_long_log(user, live):
    live.run("""awk 'BEGIN {for (n = 1; n <= 300000; n++) print "step " n "/900000 loss=" 0.5 + 2 / n}'; sleep 600""")
    until(lambda: user.check("--notify", "never")["progress"]["step"] == 300_000, seconds=120)
    assert user.check()["status"] == "ok"
