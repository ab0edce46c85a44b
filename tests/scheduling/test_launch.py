import json
import os
import pty
import signal
import subprocess
import sys

import psutil
import pytest
import yaml
from helpers.user import rules, until

TRAIN = """
import os, time
print("step 1/9 loss=0.5")
while not os.path.exists("go"):
    time.sleep(0.05)
exec(open("go").read())
"""
COMMAND = ["--", sys.executable, "train.py"]
BUSY = "gpu\nmemory 80000 9000\nproc 1 9000\n"
IDLE = "gpu\nmemory 80000 0\n"


@pytest.fixture(autouse=True)
def script(user):
    user.configure(notify=[user.inbox_target], chart="off")
    user.write("train.py", TRAIN)


def launched(user):
    """The job's process, once it has printed."""
    file = until(lambda: next(user.folder.glob("logs/*.yaml"), None))
    keys = yaml.safe_load(file.read_text())
    job = psutil.Process(user.own(keys["pid"]))
    user.own(job.ppid())
    until(lambda: "step 1/9" in (user.folder / keys["log"]).read_text())
    return job, file


def go(user, code):
    user.write("going", code).rename("go")


def test_a_crash_is_reported_after_the_terminal_has_closed_and_the_entry_is_removed(user, crontab):
    terminal, inside = pty.openpty()
    shell = user.start(
        "setsid",
        "--ctty",
        "sh",
        "-c",
        f"watcher launch {' '.join(COMMAND)}; touch back; read line",
        stdin=inside,
        stdout=inside,
        stderr=inside,
    )
    job, file = launched(user)
    until((user.folder / "back").exists)
    assert (job.cmdline(), str(file).encode() in crontab()) == (COMMAND[1:], True)
    os.close(terminal)
    shell.wait(60)
    go(user, "raise MemoryError")
    [message] = until(user.inbox)
    assert (message["job"], message["alerts"][0]["cause"], message["process"]["exit_code"]) == ("train", "host_oom", 1)
    until(lambda: not crontab())


def test_the_job_outlives_its_parent_and_a_later_check_judges_it(user):
    user.run("launch", "--no-install", *COMMAND)
    job, file = launched(user)
    job.parent().kill()
    assert user.check("--notify", "never", file=file)["state"] == "running"
    go(user, "print('step 9/9 loss=0.1')")
    until(lambda: user.check("--notify", "never", file=file)["state"] == "finished")


@pytest.mark.parametrize(
    ("ending", "status", "alerts"),
    [("pass", 0, {}), ("exit(7)", 7, {"alive": "critical"}), (None, 143, {"alive": "warning"})],
)
def test_wait_gives_the_jobs_status_and_passes_signals_on(user, ending, status, alerts):
    waiting = user.start("watcher", "launch", "--wait", *COMMAND, log=False)
    launched(user)
    if ending:
        go(user, ending)
    else:
        waiting.send_signal(signal.SIGTERM)
    assert (waiting.wait(100), [rules(message) for message in user.inbox()]) == (status, [alerts])


def test_a_trainer_that_exits_0_when_asked_to_stop_has_not_finished(user):
    user.write("train.py", "import signal; signal.signal(15, lambda *_: exit())" + TRAIN)
    waiting = user.start("watcher", "launch", "--wait", *COMMAND, log=False)
    launched(user)
    waiting.terminate()
    assert (waiting.wait(100), [message["state"] for message in user.inbox()]) == (0, ["failed"])


def test_a_trainer_that_its_script_left_behind_is_followed(user):
    waiting = user.start("watcher", "launch", "--wait", "--", "sh", "-c", f"{sys.executable} train.py &", log=False)
    until(lambda: any(json.loads(file.read_text())["past"]["members"] for file in user.state.glob("*.json")))
    go(user, "raise MemoryError")
    assert (waiting.wait(100), [message["alerts"][0]["cause"] for message in user.inbox()]) == (0, ["host_oom"])


def test_the_status_of_a_script_is_not_that_of_the_trainer_it_left_behind(user):
    waiting = user.start("watcher", "launch", "--wait", "--", "sh", "-c", f"{sys.executable} train.py &", log=False)
    until(lambda: any(json.loads(file.read_text())["past"]["members"] for file in user.state.glob("*.json")))
    go(user, "os.kill(os.getpid(), 9)")
    waiting.wait(100)
    assert [message["state"] for message in user.inbox()] == ["gone"]


def test_a_helper_that_lives_on_does_not_hold_back_the_finish(user):
    user.run("launch", "--wait", "--", "sh", "-c", "sleep 600 & echo $! > helper; echo step 9/9 loss=0.5")
    helper = user.own(int((user.folder / "helper").read_text()))
    [message] = user.inbox()
    assert (message["state"], str(helper) in message["notes"][0]) == ("finished", True)


def test_signals_reach_a_trainer_behind_a_shell_and_it_may_finish_saving(user):
    handlers = "import signal; signal.signal(10, lambda *_: open('asked', 'w')); signal.signal(15, lambda *_: 0)"
    user.write("train.py", handlers + TRAIN)
    waiting = user.start("watcher", "launch", "--wait", "--", "sh", "-c", f"{sys.executable} train.py; true", log=False)
    user.own(launched(user)[0].children()[0].pid)
    waiting.send_signal(signal.SIGUSR1)
    until((user.folder / "asked").exists)
    waiting.terminate()
    assert (rules(until(user.inbox)[0]), waiting.poll()) == ({"alive": "warning"}, None)
    go(user, "pass")
    assert waiting.wait(100) == 143


def test_an_older_run_in_the_same_log_is_kept_and_ignored(user):
    user.write("old.log", "step 1/9 loss=nan\n")
    done = user.run(
        "launch",
        "--wait",
        "--log",
        "old.log",
        "-o",
        "my.yaml",
        "--name",
        "sft",
        "--set",
        "expect=out.bin",
        "--",
        "touch",
        "out.bin",
    )
    assert (done.returncode, [(message["job"], rules(message)) for message in user.inbox()]) == (0, [("sft", {})])
    assert (user.folder / "old.log").read_text() == "step 1/9 loss=nan\n"


@pytest.mark.parametrize(
    ("scenario", "devices", "flags", "refusal"),
    [
        (BUSY, None, [], "in use by PID 1"),
        (BUSY, None, ["--force"], None),
        (BUSY + IDLE, None, [], "GPU 0 is in use"),
        (BUSY + IDLE, "1", [], None),
        (IDLE, None, ["--need", "100GB"], "is needed"),
        (IDLE + "proc 1 300 graphics", None, [], None),
        (IDLE, None, ["--set", "thresholds.stall=15"], "15m"),
        (IDLE, None, ["--set", "notify=tgram://${NOT_SET}/1"], "${NOT_SET}"),
        (IDLE, None, ["-o", "train.py"], "exists"),
    ],
)
def test_it_checks_before_it_starts_anything(user, monkeypatch, scenario, devices, flags, refusal):
    user.gpus(scenario)
    if devices:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", devices)
    done = user.run("launch", "--wait", "--no-install", *flags, "--", "touch", "started")
    assert (done.returncode, os.path.exists("started"), os.path.exists("logs")) == (
        (3, False, False) if refusal else (0, True, True)
    )
    assert (refusal or "") in done.stderr


def test_with_no_target_and_no_cron_it_says_so_and_goes_on(user):
    user.configure()
    user.program("crontab", "echo not allowed >&2; exit 1")
    done = user.run("launch", "--wait", "--", "true")
    assert (done.returncode, "nobody will be notified" in done.stderr, "not allowed" in done.stderr) == (0, True, True)


def test_no_command_signals_any_of_the_users_processes(user):
    """The bystander is at once the job, a broken run and the user of a full GPU."""
    catcher = "from signal import *; pthread_sigmask(0, all := valid_signals()); print(flush=True); sigwait(all)"
    bystander = user.start(sys.executable, "-c", catcher)
    until(user.log.read_text)
    user.append("step 1/9 loss=nan\n")
    user.write("job.yaml", f"pid: {bystander.pid}\nlog: train.log\n")
    user.gpus(f"gpu\nmemory 1000 999\nproc {bystander.pid} 999")
    user.program("python", "exit 1")
    loop = user.start("watcher", "watch", "job.yaml", log=False)
    until(user.inbox)
    loop.terminate()
    for words in (
        "check job.yaml",
        "install job.yaml",
        "list",
        "uninstall --ended",
        "uninstall job.yaml",
        "doctor --send",
        f"init {bystander.pid} -o new.yaml",
        "launch -- true",
        "launch --force --wait -- true",
        "schema",
        "completion bash",
    ):
        user.run(*words.split())
    assert (loop.wait(60), bystander.poll(), psutil.Process(bystander.pid).status()) == (0, None, "sleeping")


def test_the_stop_command_raises_no_question_and_the_job_file_says_where_its_log_begins(user):
    user.write("old.log", "an earlier job\n")
    printed = user.run("launch", "--no-install", "--log", "old.log", "-o", "job.yaml", "--", "sleep", "600").stdout
    keys = yaml.safe_load((user.folder / "job.yaml").read_text())
    user.own(psutil.Process(user.own(keys["pid"])).ppid())
    subprocess.run(["bash", "-c", printed.partition("Stop")[2]], check=True)
    [message] = until(user.inbox)
    assert (message["status"], keys["log_start"]) == ("warning", len("an earlier job\n"))
    assert "who sent it" not in str(message["alerts"])
