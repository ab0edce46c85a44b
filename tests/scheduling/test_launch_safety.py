"""A launched job has files of its own, gets no stray signal, and is watched whatever fails."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import yaml
from helpers.user import rules, until

# It ends once the file $GO exists, whatever has become of its own folder.
WAIT = 'echo step 1/9 loss=0.5; until [ -e "$GO" ]; do sleep 0.05; done'
CRASH = f"{WAIT}; echo 'torch.OutOfMemoryError: CUDA out of memory.'; exit 1"
QUICK = ["watcher", "launch", "--no-install"]


@pytest.fixture(autouse=True)
def go(user, monkeypatch):
    user.configure(notify=[user.inbox_target], chart="off", gpus=[])
    monkeypatch.setenv("GO", str(user.home / "go"))
    yield (user.home / "go").touch
    (user.home / "go").touch()


def started(user, pattern="logs/*.yaml"):
    """The job's process, and its file."""
    file = until(lambda: next(user.folder.glob(pattern), None))
    keys = yaml.safe_load(file.read_text())
    job = psutil.Process(user.own(keys["pid"]))
    user.own(job.ppid())
    until(lambda: "step 1/9" in Path(keys["log"]).read_text())
    return job, file


def causes(user):
    return [alert["cause"] for message in user.inbox() for alert in message["alerts"]]


def await_exit(process):
    until(lambda: not process.is_running() or process.status() == psutil.STATUS_ZOMBIE)


def run_as_cron(line):
    command = line.decode().split(maxsplit=5)[5]
    return subprocess.run(["sh", "-c", command], env={"PATH": "/usr/bin:/bin"}, capture_output=True, text=True)


def in_namespace(*flags):
    if subprocess.run(["unshare", *flags, "true"], capture_output=True).returncode:
        pytest.skip("namespaces need root")
    return ["unshare", *flags]


# Files of its own


@pytest.mark.parametrize(("flags", "logs"), [([], 3), (["--log", "logs/shared.log"], 1)])
def test_launches_at_once_each_get_their_own_files(user, flags, logs):
    """Each has the same PID in a namespace of its own, and the names give the same stem."""
    container = in_namespace("--pid", "--fork", "--mount-proc")
    launches = [
        user.start(*container, *QUICK, "--wait", "--name", name, *flags, "--", "sh", "-c", f"exit {status}", log=False)
        for name, status in (("a b", 4), ("a/b", 5), ("a+b", 6))
    ]
    assert [launch.wait(150) for launch in launches] == [4, 5, 6]
    assert {message["job"]: message["process"]["exit_code"] for message in user.inbox()} == {
        "a b": 4,
        "a/b": 5,
        "a+b": 6,
    }
    assert sorted(file.suffix for file in Path("logs").iterdir()) == [".exit"] * 3 + [".log"] * logs + [".yaml"] * 3


def test_only_one_of_several_launches_with_the_same_job_file_starts(user, go):
    command = [*QUICK, "-o", "my.yaml", "--", "sh", "-c", f"echo >> starts; {CRASH}"]
    launches = [user.start(*command, log=False) for _ in range(3)]
    assert sorted(launch.wait(100) for launch in launches) == [0, 3, 3]
    started(user, "my.yaml")
    assert (Path("starts").read_text(), len(os.listdir("logs"))) == ("\n", 2)
    go()
    until(user.inbox)
    assert user.run(*QUICK[1:], "--wait", "-o", "my.yaml", "--", "true").returncode == 0
    assert [message["state"] for message in user.inbox()] == ["failed", "finished"]


def test_a_job_file_stays_taken_where_its_pid_cannot_be_seen_and_when_it_is_deleted(user):
    container = in_namespace("--pid", "--fork", "--mount-proc")
    user.run(*QUICK[1:], "-o", "my.yaml", "--", "sh", "-c", WAIT)
    started(user, "my.yaml")
    again = [*QUICK, "-o", "my.yaml", "--", "true"]
    assert user.start(*container, *again).wait(60) == 3
    os.remove("my.yaml")
    assert user.start(*again).wait(60) == 3


# Watched, or not started


@pytest.mark.parametrize("line", ["{} >&- 2>&- <&-", "{} >/dev/full 2>&1", "{} 2>&1 | true"])
def test_output_that_cannot_be_written_does_not_stop_the_launch(user, go, line):
    user.program("crontab", "exit 1")  # so that there is a warning too
    go()
    launch = line.format('watcher launch --wait -- sh -c "$0"')
    shell = user.start("bash", "-o", "pipefail", "-c", launch, CRASH, log=False)
    assert (shell.wait(100), causes(user)) == (1, ["gpu_oom"])


def test_with_no_room_for_the_job_file_nothing_starts(user):
    os.mkdir("logs")
    script = "mount -t tmpfs -o size=4k none logs; watcher launch --no-install -- touch ran; echo $? $(ls -A logs)"
    done = subprocess.run([*in_namespace("-m"), "sh", "-c", script], capture_output=True, text=True)
    assert (done.stdout, "No space left" in done.stderr, os.path.exists("ran")) == ("3\n", True, False)


def test_a_command_that_cannot_be_run_leaves_no_file(user):
    user.write("broken", "#!/no/such/shell\n").chmod(0o755)
    done = user.run(*QUICK[1:], "--", "./broken")
    assert (done.returncode, "could not be started" in done.stderr, os.listdir("logs")) == (3, True, [])


def test_a_state_folder_that_cannot_be_written(user, go):
    user.write(user.state, "a file")
    go()
    done = user.run(*QUICK[1:], "--wait", "--", "sh", "-c", CRASH)
    assert (done.returncode, causes(user), "cannot be saved" in done.stderr) == (1, ["gpu_oom"], True)


@pytest.mark.parametrize(("flags", "number"), [([], signal.SIGINT), (["--wait"], signal.SIGKILL)])
def test_neither_a_hung_crontab_nor_the_end_of_launch_holds_back_the_message(user, go, flags, number):
    user.program("crontab", f"until [ -s {user.inbox_file} ]; do sleep 0.05; done; exit 1")
    launch = user.start("watcher", "launch", *flags, "--", "sh", "-c", CRASH, start_new_session=True)
    started(user)
    until(lambda: "Started" in user.log.read_text())
    os.killpg(launch.pid, number)
    launch.wait(60)
    go()
    [message] = until(user.inbox)
    assert (causes(user), message["process"]["exit_code"]) == (["gpu_oom"], 1)


def test_wait_stays_if_the_jobs_parent_is_killed(user, go):
    launch = user.start(*QUICK, "--wait", "--", "sh", "-c", CRASH)
    started(user)[0].parent().kill()
    until(lambda: "has been killed" in user.log.read_text())
    go()
    assert (launch.wait(100), causes(user)) == (3, ["gpu_oom"])


def test_a_crash_under_a_broken_job_file_is_reported_once_that_is_repaired(user, go):
    user.run(*QUICK[1:], "--", "sh", "-c", CRASH)
    _, file = started(user)
    text = file.read_text()
    file.write_text(text + "no_such_key: 1\n")
    go()
    until(user.inbox)
    file.write_text(text)
    until(lambda: "gpu_oom" in causes(user))
    assert user.inbox()[-1]["process"]["exit_code"] == 1


def test_the_command_line_of_a_parent_from_the_first_release(user):
    user.job(alive=False, launched=True, exit_file=str(user.write("job.exit", "7\n")))
    done = user.run("check", user.folder / "job.yaml", "--json", "--state", user.state, "--wait-for-lock", "120")
    report = json.loads(done.stdout)
    assert (report["state"], [delivery["sent"] for delivery in report["delivery"]]) == ("failed", [True])


# Deleted files


@pytest.mark.parametrize(
    "deletion",
    [
        "rm -r work",
        "mv work/logs work/old",
        "rm work/logs/*.yaml",
        "rm work/logs/*.exit",
        'for log in work/logs/*.log; do rm "$log"; touch "$log"; done',
    ],
)
def test_deleting_the_files_hides_no_crash_raises_no_alert_and_leaves_no_entry(user, crontab, go, deletion):
    user.write("work/.env", f"INBOX={user.inbox_file}\n")
    target = "notify={type: command, run: [sh, -c, 'cat >> ${INBOX}']}"
    user.run("launch", "--set", "env_file=.env", "--set", target, "--", "sh", "-c", CRASH, cwd="work")
    parent = started(user, "work/logs/*.yaml")[0].parent()
    subprocess.run(["sh", "-c", deletion], check=True)
    left = sorted(Path().rglob("*"))
    from_cron = run_as_cron(crontab())
    assert (from_cron.returncode, from_cron.stderr, user.inbox()) == (0, "", [])
    go()
    await_exit(parent)
    assert (causes(user), user.inbox()[0]["process"]["exit_code"], crontab()) == (["gpu_oom"], 1, b"")
    assert sorted(Path().rglob("*")) == left


@pytest.mark.parametrize("deletion", ["rm -r logs", "rm logs/old.log; touch logs/old.log"])
def test_an_older_run_in_a_deleted_log_is_still_ignored(user, deletion):
    user.write("logs/old.log", "step 1/9 loss=nan\n")
    user.run(*QUICK[1:], "--wait", "--log", "logs/old.log", "--", "sh", "-c", deletion)
    assert [(message["state"], rules(message)) for message in user.inbox()] == [("finished", {})]


def test_with_its_files_and_its_parent_gone_that_is_reported_and_the_entry_is_removed(user, crontab):
    user.run("launch", "--", "sh", "-c", WAIT)
    parent = started(user)[0].parent()
    parent.kill()
    await_exit(parent)
    shutil.rmtree("logs")
    run_as_cron(crontab())
    assert ([list(rules(message)) for message in user.inbox()], crontab()) == ([["config"]], b"")


# Signals

MASKS = ["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"]


@pytest.mark.parametrize("flags", [[], ["--wait"]])
@pytest.mark.parametrize("line", ["trap '' PIPE TERM; nohup \"$@\" & wait", '{blocking} "$@"'])
def test_the_job_ignores_and_blocks_what_it_would_without_us(user, flags, line):
    user.write(
        "blocking.py",
        "import os, sys\nfrom signal import *\npthread_sigmask(SIG_BLOCK, [SIGUSR1, SIGTERM])\n"
        "signal(SIGCHLD, SIG_IGN), signal(SIGPIPE, SIG_DFL), signal(SIGXFSZ, SIG_DFL)\n"
        "os.execvp(sys.argv[1], sys.argv[1:])",
    )
    shell = ["sh", "-c", line.format(blocking=f"{sys.executable} blocking.py"), "sh"]
    plain = subprocess.run([*shell, *MASKS], capture_output=True, text=True).stdout
    subprocess.run([*shell, *QUICK, *flags, "--log", "masks", "--", *MASKS], capture_output=True, check=True)
    [message] = until(user.inbox)
    assert (Path("masks").read_text(), message["process"]["exit_code"]) == (plain, 0)


# A trainer and its worker, which note the signals that they get.
NOTING = """
import os, signal, time
role = "trainer" if os.fork() else "worker"
for number in (1, 2, 10, 15):
    signal.signal(number, lambda number, _: print(role, number, file=open("got", "a")))
open(role, "w")
print("step 1/9 loss=0.5")
while not os.path.exists(os.environ["GO"]):
    time.sleep(0.05)
"""


def noting(user, *command):
    user.write("train.py", NOTING)
    got = user.write("got", "")
    launch = user.start(*command, log=False, start_new_session=True)
    started(user)
    until(lambda: os.path.exists("trainer") and os.path.exists("worker"))
    return launch, lambda: sorted(got.read_text().splitlines())


def test_a_signal_reaches_the_workers_only_if_it_was_sent_to_the_group(user, go):
    launch, got = noting(user, "nohup", *QUICK, "--wait", "--", sys.executable, "train.py")
    os.killpg(launch.pid, signal.SIGHUP)
    os.killpg(launch.pid, signal.SIGUSR1)
    until(lambda: len(got()) >= 2)
    launch.send_signal(signal.SIGUSR1)
    until(lambda: len(got()) >= 3)
    launch.send_signal(signal.SIGTERM)
    until(lambda: len(got()) >= 4)
    go()
    assert (launch.wait(100), got()) == (0, ["trainer 10", "trainer 10", "trainer 15", "worker 10"])


def test_a_script_with_a_trap_keeps_the_signal_to_itself(user, go):
    script = f"trap 'echo script >> got' USR1 TERM; {sys.executable} train.py & until wait; do :; done"
    launch, got = noting(user, *QUICK, "--wait", "--", "sh", "-c", script)
    for count, number in enumerate((signal.SIGUSR1, signal.SIGTERM), 1):
        launch.send_signal(number)
        until(lambda count=count: len(got()) >= count)
    go()
    launch.wait(100)
    assert got() == ["script", "script"]


def test_a_signal_to_every_process_is_still_reported(user):
    user.run(*QUICK[1:], "--", "sh", "-c", WAIT)
    job, _ = started(user)
    job.parent().terminate()
    job.terminate()
    assert until(user.inbox)[0]["process"]["exit_code"] == 143
