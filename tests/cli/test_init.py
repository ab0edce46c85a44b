import subprocess
import sys

import psutil
import pytest
import yaml
from helpers.cluster import Cluster
from helpers.user import steps, until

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


def test_a_slurm_job_keeps_its_log_after_slurm_has_forgotten_it(user):
    cluster = Cluster(user, "23.11")
    cluster.answer("squeue", cluster.queue_row(104, task=(100, 3)))
    log = user.write("slurm-100_3.out", steps(last=1000))
    assert user.run("init", "--slurm", "100_3").returncode == 0
    assert written(user) == {"name": "train", "slurm": "100_3", "log": str(log)}
    assert user.check()["state"] == "running"
    cluster.answer("squeue")
    assert user.check()["state"] == "finished"


@pytest.mark.parametrize(("pattern", "log"), [("%j-%r.out", "7-0.out"), ("${RUN}.out", "${RUN}.out")])
def test_a_log_that_a_job_file_cannot_name_is_left_to_slurm(user, pattern, log):
    cluster = Cluster(user, "25.11")
    cluster.answer("squeue", cluster.queue_row(7, out=pattern, Name="sft-${RUN}\udce9"))
    user.write(log, steps())
    user.run("init", "--slurm", 7)
    assert written(user) == {"name": "sft-{RUN}", "slurm": 7}
    assert user.check()["progress"]["step"] == 30


@pytest.mark.parametrize(
    ("id", "complaint"),
    [("9", "Slurm knows no job 9"), ("100", "`slurm: 100_3`"), ("5", "HIBERNATING"), ("1;2", "write a job id")],
)
def test_no_file_is_written_for_a_slurm_id_that_cannot_be_watched(user, id, complaint):
    cluster = Cluster(user, "25.11")
    cluster.answer("squeue", cluster.queue_row(104, task=(100, 3)), cluster.queue_row(5, "HIBERNATING"))
    done = user.run("init", "--slurm", id)
    assert complaint in done.stderr
    assert (done.returncode, (user.folder / "job.yaml").exists()) == (3, False)
