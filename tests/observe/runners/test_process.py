import os
import signal
import sys
import time

import psutil
import pytest
from helpers.user import rules, steps, until


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def test_a_zombie_is_dead_and_gives_its_status(user):
    process = user.job()
    process.kill()
    until(lambda: psutil.Process(process.pid).status() == "zombie")
    report = user.check()
    assert (report["state"], report["process"]["exit_code"], report["alerts"][0]["cause"]) == ("failed", 137, "killed")


def test_a_reused_pid_is_not_the_job(user):
    user.append(steps())
    stranger = user.start(log=False)
    age(user.write("job.yaml", f"pid: {stranger.pid}\nlog: train.log\n"), 3600)
    report = user.check()
    assert report["state"] == "gone"
    assert "belongs to another process" in report["notes"][0]


def test_a_process_that_holds_the_log_is_the_job_however_old_the_file(user):
    user.job()
    age("job.yaml", 3600)
    assert user.check()["state"] == "running"


@pytest.mark.parametrize(("name", "state"), [("trainer", "running"), ("pt_data_worker", "gone"), ("tee", "gone")])
def test_a_dead_wrappers_child_is_followed_unless_it_only_helps(user, name, state):
    user.job(alive=False)
    script = f"import time; open('/proc/self/comm', 'w').write('{name[:2]}' + '{name[2:]}'); time.sleep(600)"
    child = user.start(sys.executable, "-c", script)
    until(lambda: psutil.Process(child.pid).name() == name)
    assert user.check()["state"] == state


def test_once_memory_has_seen_the_job_its_survivors_are_leftovers(user):
    process = user.start("sh", "-c", "RANK=1 sleep 600 & wait")
    [rank] = until(psutil.Process(process.pid).children)
    until(lambda: rank.name() == "sleep")
    user.own(rank.pid)
    user.append(steps())
    user.write("job.yaml", f"pid: {process.pid}\nlog: train.log\n")
    user.gpus(f"gpu\nmemory 1000 500\nproc {rank.pid} 500\n")
    user.tick()
    assert [(child["pid"], child["role"]) for child in user.last["process"]["children"]] == [(rank.pid, "rank 1")]
    user.end(process)
    user.tick()
    assert (user.last["state"], rules(user.last)) == ("gone", {"alive": "critical", "leftover": "warning"})
    assert rank.is_running()


def test_a_stopped_process_is_a_stall_and_shows_its_tree(user):
    process = user.job()
    process.send_signal(signal.SIGSTOP)
    until(lambda: psutil.Process(process.pid).status() == "stopped")
    printed = user.run("check", "job.yaml").stdout
    assert f"process {process.pid} is stopped" in printed
    assert f"{process.pid} job: sleep 600" in printed


@pytest.mark.parametrize(("content", "state"), [("{}\n", "running"), ("PID: {}", "running"), ("soon", "unknown")])
def test_a_pid_file(user, content, state):
    user.write("pid.txt", content.format(user.job().pid))
    user.write("job.yaml", "pid_file: pid.txt\nlog: train.log\n")
    report = user.check()
    assert (report["state"], report["code"]) == (state, 0 if state == "running" else 3)


def test_an_exit_file_counts_only_if_it_is_this_runs(user):
    user.job(alive=False, exit_file="train.exit")
    user.write("train.exit", "0\n")
    assert (user.check()["state"], user.check()["code"]) == ("finished", 0)
    age("train.exit", 3600)
    assert user.check()["state"] == "gone"


def test_the_log_alone_or_the_process_alone(user):
    user.append(steps())
    user.write("job.yaml", "log: train.log\n")
    assert (user.check()["state"], user.check()["code"]) == ("running", 0)
    user.append(steps(31, 1000))
    assert user.check()["state"] == "finished"
    user.write("job.yaml", f"pid: {user.start(log=False).pid}\n")
    assert "NaN, α and progress are not watched" in user.check()["notes"][0]
