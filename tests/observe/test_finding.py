"""Logs and trackers that no job file names."""

import math
import os
import shutil
import socket
import subprocess
import sys
import time

import psutil
import pytest
import yaml
from helpers.cluster import Cluster
from helpers.trackers import exit_record, first_event, history, scalars, wandb_file
from helpers.user import DATA, OOM, backdate, kinds, rules, steps, until

from watcher.observe.finding.signs import writes_a_tracker

HOST = socket.gethostname()
WAITS = "import time; time.sleep(600)"
NAN_TABLE = "epoch,step,train_loss\n0,49,0.9\n0,99,0.8\n0,149,nan\n0,199,nan\n"
NO_PROCESS = 4_999_999


def watch(user, pid, **keys):
    user.write("job.yaml", yaml.safe_dump({"pid": pid, **keys}))


def silent_job(user, **options):
    job = user.start(log=False, **options)
    watch(user, job.pid)
    return job


def events(user, folder, pid, last=0.25, ago=0, host=HOST):
    began = time.time() - ago
    records = b"".join(scalars(began, step, {"train/loss": loss}) for step, loss in enumerate([1, 0.5, last, last], 1))
    path = user.write(f"{folder}/events.out.tfevents.{int(began)}.{host}.{pid}.0", first_event(began) + records)
    backdate(path, ago)
    return path


def child_of(process):
    return until(lambda: [child for child in psutil.Process(process.pid).children() if child.name() == "sleep"])[0]


def says(report, words):
    return any(words in note for note in report["notes"])


def test_a_pid_alone_finds_the_log_and_keeps_it_after_the_exit(user):
    job = user.start()
    user.append(steps())
    watch(user, job.pid, notify=user.inbox_target)
    assert (user.tick(), user.last["progress"]["step"]) == ([], 30)
    user.append(OOM)
    user.end(job)
    assert [message["alerts"][0]["cause"] for message in user.tick()] == ["gpu_oom"]


def test_the_log_behind_two_filters_is_found(user):
    job = user.start(stdout=subprocess.PIPE)
    middle = user.start("cat", stdin=job.stdout, stdout=subprocess.PIPE, log=False)
    user.start("tee", "teed.log", stdin=middle.stdout, log=False)
    until((user.folder / "teed.log").exists)
    watch(user, job.pid)
    user.log.unlink()
    assert user.check()["logs"] == [str(user.folder / "teed.log")]


def test_a_shells_other_work_is_not_the_jobs_log(user):
    shell = user.start("sh", "-c", "exec 3>other.log; echo 'step 9/10 loss=nan' | tee other.log; sleep 600; true")
    watch(user, child_of(shell).pid)
    report = user.check()
    assert (report["logs"], rules(report)) == ([], {})


def test_a_kernel_never_gets_its_servers_log(user):
    user.append("step 9/10 loss=nan\n")
    kernel = f"{sys.executable} -c 'import os, time; os.dup(1); print(flush=True); time.sleep(600)' ipykernel_launcher"
    server = user.start("sh", "-c", f"{kernel} -f kernel-1.json; true")
    until(lambda: user.log.read_text().endswith("\n\n"))
    watch(user, psutil.Process(server.pid).children()[0].pid)
    assert user.check()["logs"] == []


def test_only_the_run_with_its_pid_is_read(user):
    neighbour, job = user.start(log=False), silent_job(user)
    events(user, "runs", neighbour.pid, math.nan)
    events(user, "runs/yesterday", job.pid, math.nan, ago=86400)
    events(user, "runs/ended", NO_PROCESS, math.nan)
    assert user.check()["logs"] == []
    assert not writes_a_tracker(job.pid)

    own = events(user, "runs", job.pid)
    report = user.check()
    assert (report["logs"], rules(report), report["progress"]["step"]) == ([str(own)], {}, 4)
    assert writes_a_tracker(job.pid)
    user.edit(tracker="off")
    assert user.check()["logs"] == []


@pytest.mark.parametrize("how", ["command", "environment"])
def test_a_folder_that_the_job_names_is_searched(user, how, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    words = [f"--tb_dir={elsewhere}"] if how == "command" else []
    variables = {} if words else {"TENSORBOARD_DIR": str(elsewhere)}
    job = user.start(sys.executable, "-c", WAITS, *words, log=False, env={**os.environ, **variables})
    watch(user, job.pid)
    events(user, elsewhere / "sft", job.pid, math.nan)
    assert rules(user.check()) == {"nan": "critical"}


def test_an_open_wandb_run_is_remembered_and_tells_the_end(user, tmp_path_factory):
    run = tmp_path_factory.mktemp("elsewhere") / "wandb/offline-run-20261225_113912-ab12"
    rows = [history(time.time(), step, {"loss": 1 / step}) for step in range(1, 9)]
    user.write(run / "run-ab12.wandb", wandb_file(rows))
    with user.write(run / "logs/debug.log", "").open("a") as held:
        job = silent_job(user, pass_fds=[held.fileno()])
    user.edit(notify=user.inbox_target)
    assert (user.tick(), user.last["logs"]) == ([], [str(run / "run-ab12.wandb")])
    user.write(run / "run-ab12.wandb", wandb_file([*rows, exit_record(0)]))
    user.end(job)
    user.tick()
    assert user.last["state"] == "finished"


def test_a_table_is_taken_only_where_no_other_job_could_have_written_it(user):
    silent_job(user)
    neighbour = user.start(sys.executable, "-c", WAITS, log=False)
    user.write("lightning_logs/version_1/metrics.csv", NAN_TABLE)
    user.write("results.csv", "name,loss\nfirst,nan\n")
    report = user.check()
    assert (rules(report), report["logs"]) == ({}, [])
    assert says(report, "set `tracker`")
    user.end(neighbour)
    assert rules(user.check()) == {"nan": "critical"}


def test_a_run_that_the_log_names_is_the_jobs(user):
    user.job("Epoch 0:  10%|█ | 4/40 [00:02<00:20, 2.00it/s, v_num=1]\n")
    user.start(sys.executable, "-c", WAITS, log=False)
    own = user.write("lightning_logs/version_1/metrics.csv", NAN_TABLE.replace("nan", "0.7"))
    user.write("lightning_logs/version_2/metrics.csv", NAN_TABLE)
    report = user.check()
    assert (rules(report), report["logs"]) == ({}, [str(user.log), str(own)])


def test_an_old_run_in_a_database_is_not_taken(user):
    silent_job(user)
    shutil.copy(DATA / "trackers/mlflow-sqlite/mlflow.db", user.folder)
    user.write("cache.db", "junk")
    report = user.check()
    assert (report["logs"], rules(report)) == ([], {})


def test_a_sweep_moves_on_to_its_next_run(user):
    job = silent_job(user)
    user.edit(notify=user.inbox_target)
    events(user, "runs/a", job.pid)
    assert user.tick() == []
    second = events(user, "runs/b", job.pid, math.nan, ago=-1)
    assert kinds(user.tick()) == [("alert", {"nan": "critical"})]
    assert user.last["logs"] == [str(second)]


def test_a_launched_job_that_no_check_saw_alive(user):
    user.configure(notify=user.inbox_target)
    user.write("table", NAN_TABLE)
    backdate(user.write("lightning_logs/version_0/metrics.csv", NAN_TABLE.replace("nan", "0.7")), 3600)
    script = "mkdir lightning_logs/version_1; cp table lightning_logs/version_1/metrics.csv"
    user.run("launch", "--wait", "--no-install", "--", "sh", "-c", script)
    assert "nan" in rules(until(user.inbox)[0])
    [job_file] = user.folder.glob("logs/*.yaml")
    assert "nan" in rules(user.check("--notify", "never", file=job_file))


def test_under_slurm_only_a_run_from_its_nodes_with_no_other_job_beside_it(user):
    cluster = Cluster(user, "25.11")
    cluster.answer("squeue", cluster.queue_row(7, NodeList="gpu[07-08]", StartTime=str(int(time.time() - 60))))
    user.write("job.yaml", "slurm: 7\n")
    user.write("slurm-7.out", "starting\n")
    own = events(user, "runs/a", 4321, math.nan, host="gpu08.cluster")
    assert str(own) in user.check()["logs"]
    user.write("slurm-8.out", "starting\n")
    report = user.check()
    assert (rules(report), says(report, "set `tracker`")) == ({}, True)


def test_a_good_log_starts_no_search_until_it_is_still(user):
    job = user.job()
    own = events(user, "runs/a", job.pid, math.nan)
    assert user.check()["logs"] == [str(user.log)]
    backdate(user.log, 3600)
    report = user.check()
    assert (report["logs"], rules(report)) == ([str(user.log), str(own)], {"nan": "critical"})


def test_init_names_the_tracker_that_it_sees(user):
    job = user.start(log=False)
    events(user, "runs/a", job.pid)
    done = user.run("init", job.pid)
    assert "Its numbers are read from runs/a/events" in done.stdout
    assert "cannot be seen" not in done.stderr


def test_a_run_that_the_log_announces_is_found_outside_the_working_folder(user, tmp_path_factory):
    run = tmp_path_factory.mktemp("elsewhere") / "detect/train3"
    user.job(f"Logging results to \x1b[1m{run}\x1b[0m\n")
    own = user.write(run / "results.csv", "epoch,train/box_loss\n1,0.9\n2,0.8\n")
    assert user.check()["logs"] == [str(user.log), str(own)]


def test_a_short_run_beside_the_jobs_own_is_dropped_once_that_goes_on(user):
    silent_job(user)
    user.edit(notify=user.inbox_target)
    healthy = NAN_TABLE.replace("nan", "0.7")
    user.write("lightning_logs/version_0/hparams.yaml", "{}")
    own = user.write("lightning_logs/version_0/metrics.csv", healthy)
    user.tick()
    user.write("lightning_logs/version_1/metrics.csv", healthy)
    user.tick()
    backdate(own, -5)
    user.tick()
    assert user.last["logs"] == [str(own)]


def test_a_summary_in_the_log_does_not_replace_the_trackers_curve(user):
    job = user.job("wandb: Run summary:\nwandb: loss nan\n", alive=False)
    user.edit(tracker=str(events(user, "runs/a", job.pid, math.nan)))
    assert "train/loss is NaN at step 3" in [alert["summary"] for alert in user.check()["alerts"]]
