import subprocess
import sys

import psutil
import yaml
from support.user import steps, until

FORKS = "import os, time\nos.fork()\nprint('step 1/9 loss=0.5', flush=True)\ntime.sleep(600)\n"


def written(user):
    return yaml.safe_load((user.folder / "job.yaml").read_text())


def test_it_finds_the_job_from_its_wrapper_or_its_worker(user):
    user.write("train.py", FORKS)
    wrapper = user.start("sh", "-c", f"{sys.executable} train.py; true")
    until(lambda: user.log.read_text().count("step") == 2)
    job, worker = psutil.Process(wrapper.pid).children(recursive=True)
    for given in (wrapper, job, worker):
        (user.folder / "job.yaml").unlink(missing_ok=True)
        assert user.run("init", given.pid).returncode == 0
        assert written(user) == {"name": "train", "pid": job.pid, "log": str(user.log)}
    assert user.check()["progress"]["step"] == 1
    assert "exists" in user.run("init", job.pid).stderr


def test_output_into_a_pipe_is_explained(user):
    done = user.run("init", user.start(stdout=subprocess.PIPE, stderr=subprocess.STDOUT).pid)
    assert (done.returncode, "log" in written(user)) == (0, False)
    assert "a pipe" in done.stderr
    assert "watcher launch" in done.stderr


def test_the_file_behind_tee_is_found(user):
    job = user.start(stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    user.start("tee", "teed.log", stdin=job.stdout, log=False)
    until((user.folder / "teed.log").exists)
    user.run("init", job.pid)
    assert written(user)["log"] == str(user.folder / "teed.log")


def test_install_at_once_and_no_such_process(user, crontab):
    process = user.start()
    user.append(steps())
    user.run("init", process.pid, "--install", "-o", "sft.yaml")
    assert b"sft.yaml" in crontab()
    user.end(process)
    assert user.run("init", process.pid).stderr == f"watcher: there is no process {process.pid}\n"
