"""`watcher check` with a name, a PID or a log."""

import os

import pytest
from helpers.user import NAN, rules, steps

from watcher.jobfile.kinds import is_a_log


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("train.log", "", True),
        ("train.log.1", "starting\n", True),
        ("sft.yaml.log", steps(), True),
        ("slurm-7.out", "name: sft\npid: 7\n" + steps(), True),
        ("output", steps(), True),
        ("metrics.csv", "epoch,loss\n1,0.5\n", True),
        ("log.json", '{"step": 1, "loss": 0.5}\n', True),
        ("job.conf", steps(), False),
        ("job.yaml.bak", steps(), False),
        ("train.py", "for step in range(9):\n    print(loss)\n", False),
        ("run", "#!/bin/sh\npython fit.py --epochs 3\n", False),
        ("job", "", False),
        ("job", "pdi: 7\n", False),
        ("job.txt", "log: [train.log\nnames:\n  loss: total\n", False),
        ("job.json", '{\n  "pid": "error",\n}\n', False),
        ("job.log", "pid = 7\n", False),
    ],
    ids=lambda value: str(value)[:14],
)
def test_a_file_is_a_log_only_if_it_cannot_be_meant_as_a_job_file(user, name, text, expected):
    assert is_a_log(user.write(name, text)) == expected


def test_a_log_and_a_trackers_file(user):
    user.write("run[1]/${A}.log", steps() + NAN)
    user.write("out/trainer_state.json", '{"global_step": 10, "log_history": [{"loss": 2.0, "step": 10}]}')
    report = user.check(file="run[1]/${A}.log")
    assert (report["job"], rules(report), report["code"]) == ("${A}", {"nan": "critical"}, 2)
    report = user.check(file="out/trainer_state.json")
    assert (report["job"], report["metrics"]["loss"], user.state.exists()) == ("out", 2.0, False)


def test_a_pid_to_its_end(user):
    process = user.start()
    user.append(steps())
    for state in ("running", "gone"):
        report = user.check("--state", "kept", file=process.pid)
        assert (report["job"], report["state"], report["progress"]["step"]) == ("sleep", state, 30)
        user.end(process)
    done = user.run("check", process.pid)
    assert (done.returncode, f"there is no process {process.pid}" in done.stderr) == (3, True)


def test_a_name_comes_after_a_file(user):
    user.job(name="sft", thresholds={"metrics": {"loss": {"above": 0.1}}})
    user.tick()
    os.mkdir("sft")
    assert rules(user.check(file="sft")) == {"metric": "warning"}
    done = user.run("check", "stf")
    assert (done.returncode, "no job is called stf" in done.stderr, "  sft:" in done.stderr) == (3, True, True)
    os.rmdir("sft")
    user.write("sft", "pid: zero\n")
    assert rules(user.check(file="sft")) == {"config": "unknown"}


def test_a_script_stands_for_its_job_and_is_never_read_as_a_log(user):
    user.write("sft.py", "raise RuntimeError('CUDA out of memory')\n")
    assert rules(user.check(file="sft.py")) == {"config": "unknown"}
    user.job(name="sft")
    user.tick()
    assert user.check(file="sft.py")["state"] == "running"


def test_a_vanished_job_file_is_reported_even_if_another_job_has_its_name(user):
    user.configure(notify=user.inbox_target, chart="off")
    for file in ("sft", "other.yaml"):
        user.job(file=file, name="sft")
        user.tick(file=file)
    done = user.run("check", "sft", cwd=user.home)
    assert (done.returncode, done.stderr.count("  sft:")) == (3, 2)
    os.unlink("sft")
    assert [rules(message) for message in user.tick(file="sft")] == [{"config": "unknown"}]
