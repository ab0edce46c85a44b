import json

import pytest
from helpers.cluster import Cluster
from helpers.machine import Machine
from helpers.user import NAN, OOM, backdate, steps, until

CAUGHT = (
    "Traceback (most recent call last):\n  File \"/srv/app.py\", line 9, in handle\n    run()\nKeyError: 'prompt'\n"
)
BARS = "100%|██████████| 50/50 [00:03<00:00, 14.2it/s]\nstep 3/50\nstep 4/50\n"
REQUEST = 'INFO:     127.0.0.1:5012 - "POST /generate HTTP/1.1" 500 Internal Server Error\n'
DAY = 86400


@pytest.fixture
def machine(user, namespaces):
    return Machine(user)


def kept(user):
    return sorted(file.name.partition("@")[0] for file in user.state.rglob("*@*"))


def test_each_launch_is_a_job_and_each_event_is_sent_once(machine, user):
    machine.run("lora.py", steps(), cue="first")
    second = f"lora-{machine.run('lora.py', steps(), cue='second')}"
    assert (machine.tick(), set(machine.reports)) == ([], {"lora", second})
    machine.end("first", OOM)
    machine.say("second", NAN)
    assert machine.tick() == [("lora", "end", "gpu_oom"), (second, "alert", "nan")]
    assert (machine.tick(), set(machine.reports)) == ([], {second})
    assert json.loads(machine.watcher("check", next(user.state.rglob("lora-*.yaml")), "--json").stdout)["job"] == second


def test_a_check_by_name_knows_how_a_job_ended_and_sends_nothing(machine, user):
    pid = machine.run("lora.py", steps(), cue="first")
    machine.tick()
    machine.end("first", OOM)
    machine.tick()
    before = {file: file.read_bytes() for file in user.state.glob("*.json")}

    def state(*words):
        return json.loads(machine.watcher("check", *words, "--json").stdout)["state"]

    assert (state("lora"), state(pid), len(user.inbox())) == ("failed", "failed", 1)
    assert (state("lora", "--notify", "always"), len(user.inbox())) == ("failed", 2)
    (user.folder / "first.out").unlink()
    assert state("lora") == "failed"
    assert before == {file: file.read_bytes() for file in user.state.glob("*.json")}


def test_a_mute_reaches_todays_job_and_not_yesterdays(machine):
    machine.run("lora.py", steps(), cue="first")
    machine.tick()
    machine.end("first", OOM)
    machine.run("lora.py", steps(), cue="second")
    machine.tick()
    machine.watcher("mute", "lora")
    machine.say("second", NAN)
    assert machine.tick() == []
    machine.watcher("unmute", "lora")
    assert machine.tick() == [("lora", "alert", "nan")]


def test_what_does_not_train_stays_silent_and_so_does_its_end(machine, user):
    pids = [
        machine.run("api.py", steps() + "Uvicorn running on http://0.0.0.0:8000\n" + BARS + REQUEST + CAUGHT),
        machine.run("sample.py", BARS + CAUGHT),
        machine.run("generate.py", "restored epoch 3, step 5000, loss=0.3\n" + BARS),
        machine.run("game.py", "", gpu="graphics"),
        machine.run("plot.py", steps() + NAN, gpu=None),
    ]
    machine.start("setpriv --reuid 65534 sleep 600 >> plot.out")
    stranger = until(lambda: [each for each in machine.init.children() if each.uids().real == 65534])[0]
    with open(f"/proc/{stranger.pid}/status") as status:
        machine.hold_gpu(next(line.split()[-1] for line in status if line.startswith("NSpid")))
    assert (machine.tick(), machine.reports, kept(user)) == ([], {}, ["api", "game", "generate", "sample"])
    for pid in pids:
        machine.kill(pid)
    assert (machine.tick(), machine.reports, machine.last.returncode, kept(user)) == ([], {}, 0, [])
    assert [file.name[:5] for file in user.state.glob("*.json")] == ["auto-"]


def test_a_silent_job_speaks_once_it_trains_or_dies_of_an_error(machine):
    for script in ("early.py", "late.py", "stopped.py"):
        machine.run(script, "loading\n")
    assert machine.tick() == []
    machine.end("early", how="1 / 0")
    machine.end("stopped", how="raise KeyboardInterrupt")
    machine.end("late", "* Running on local URL:  http://127.0.0.1:7860\n" + steps(1, 1000))
    assert machine.tick() == [("early", "end", "exception"), ("late", "end", "finished")]


def test_a_tracker_is_enough_and_a_viewer_of_it_is_not(machine):
    hold = "!held = open('events.out.tfevents.1.box', 'ab')\n"
    machine.run("fit.py", hold + steps(), gpu=None)
    machine.run("mlflow", "!held = open('mlflow.db', 'ab')\n" + steps(), cue="ui", gpu=None)
    machine.tick()
    assert list(machine.reports) == ["fit"]


def test_a_kernel_that_has_gone_idle_ends_in_silence(machine):
    machine.start(machine.puppet("ipykernel_launcher.py", "cell", "").replace(" cell", " -f cell") + " > /dev/null")
    kernel = machine.ready("cell")
    machine.say("cell", f"!sys.stdout = open('fit.log', 'w'); print({steps()!r}, flush=True)\n")
    assert (machine.tick(), list(machine.reports)) == ([], ["notebook"])
    with open("cell", "a") as cell:
        cell.write("!import select; select.epoll().poll()\n")
    until(lambda: "poll" in machine.process(kernel).joinpath("wchan").read_text())
    assert (machine.tick(), machine.reports) == ([], {})
    machine.kill(kernel)
    assert machine.tick() == []


def test_a_sweeps_crashed_run_is_reported_though_the_next_has_begun(machine, user):
    runs = [machine.puppet("fit.py", cue, steps()) for cue in ("lr1", "lr2")]
    user.write("sweep.sh", f"{runs[0]} > lr1.out 2>&1\n{runs[1]} > lr2.out 2>&1\n")
    machine.start("bash sweep.sh > /dev/null 2>&1")
    machine.ready("lr1")
    machine.tick()
    machine.end("lr1", OOM)
    machine.ready("lr2")
    assert machine.tick() == [("sweep", "alert", "gpu_oom")]
    assert machine.tick() == []
    machine.end("lr2", steps(31, 1000))
    until(lambda: not machine.process(machine.reports["sweep"]["process"]["pid"]).exists())
    machine.tick()
    assert [(run["label"], run["state"]) for run in user.inbox()[-1]["runs"]] == [
        ("lr1", "failed"),
        ("lr2", "finished"),
    ]


def test_a_script_that_leaves_its_run_in_the_background_is_not_the_job(machine, user):
    user.write("start.sh", f"{machine.puppet('fit.py', 'fit', steps())} 2>&1 | tee fit.out &\nsleep 600\nexit\n")
    machine.start("bash start.sh > /dev/null 2>&1")
    machine.ready("fit")
    machine.tick()
    machine.end("fit", steps(31, 1000))
    assert machine.tick() == [("fit", "end", "finished")]


def test_a_launcher_or_a_sweep_is_one_job_and_a_shell_is_none(machine, user):
    spawn = "import subprocess as s, sys\nranks = [s.Popen(['env', f'RANK={n}', 'python', sys.argv[1], f'r{n}'], "
    user.write("torchrun", spawn + "start_new_session=True) for n in (0, 1)]\n[rank.wait() for rank in ranks]\n")
    machine.puppet("ddp.py", "r0", steps())
    machine.puppet("ddp.py", "r1", "")
    machine.start("python torchrun ddp.py > ddp.out 2>&1")
    runs = [machine.puppet("fit.py", cue, steps()) for cue in ("lr1", "lr2", "typed", "left", "right")]
    user.write("sweep.sh", f"timeout 600 {runs[0]} > lr1.out 2>&1\n{runs[1]} > lr2.out 2>&1\n")
    machine.start("bash sweep.sh > /dev/null 2>&1")
    user.write("keys", f"{runs[2]} > typed.out\n")
    machine.start("bash --norc -i < keys > /dev/null 2>&1")
    for cue in ("r0", "r1", "lr1", "typed"):
        machine.ready(cue)
    machine.tick()
    assert sorted(machine.reports) == ["ddp", "fit", "sweep"]
    machine.end("lr1", steps(31, 1000))
    machine.ready("lr2")
    user.write("both.sh", f"{runs[3]} > left.out &\n{runs[4]} > right.out &\nwait\n")
    machine.start("bash both.sh > /dev/null 2>&1")
    side_by_side = [f"fit-{machine.ready(cue)}" for cue in ("left", "right")]
    assert (machine.tick(), set(machine.reports)) == ([], {"ddp", "fit", "sweep", *side_by_side})
    assert machine.reports["sweep"]["logs"] == [str(user.folder / "lr2.out")]


def test_a_job_that_is_watched_already_is_not_reported_twice(machine, user, crontab):
    pids = {name: machine.run(f"{name}.py", steps()) for name in ("installed", "looped", "timed", "free")}
    machine.watcher("launch", "--no-install", "--force", "--", *machine.puppet("launched.py", "own", steps()).split())
    machine.ready("own")
    machine.tick()
    assert set(machine.reports) == set(pids)
    user.write("installed.yaml", f"pid: {pids['installed']}\n")
    user.write("jobs/looped.yaml", "log: ../looped.out\n")
    user.write("timed.yaml", "pid_file: timed.pid\n")
    machine.watcher("install", "installed.yaml")
    machine.watcher("check", "timed.yaml", "--state", user.state)
    machine.start("watcher watch jobs --state elsewhere > loop.out")
    until((user.folder / "loop.out").exists)
    until((user.folder / "loop.out").read_text)
    machine.end("installed", OOM)
    assert (machine.tick(), list(machine.reports), kept(user)) == ([], ["free"], ["free"])


def test_without_state_nothing_is_read_or_written(machine, user):
    assert machine.watcher("check", "--auto").stdout == "No training job was found.\n"
    machine.run("lora.py", steps() + NAN)
    machine.watcher("check", "--auto", "--state", user.state, "--notify", "never")
    assert (machine.watcher("check", "--auto").returncode, len(user.inbox()), user.state.exists()) == (2, 1, False)


def test_broken_defaults_are_reported_once_and_no_end_is_lost(machine, user):
    machine.run("old.py", steps())
    machine.tick()
    user.configure(notify=[user.inbox_target], thresholds={"stall": "soon"})
    machine.run("new.py", steps())
    assert (machine.tick(), machine.last.returncode) == ([("auto", "alert", "config")], 3)
    machine.end("old", OOM)
    machine.end("new", OOM)
    assert machine.tick() == []
    user.configure(notify=[user.inbox_target], chart="off", name="one", log="other.log", pid=1)
    assert machine.tick() == [("auto", "recovery", "running"), ("new", "end", "gpu_oom"), ("old", "end", "gpu_oom")]


def test_an_end_waits_for_its_delivery_and_is_forgotten_after_a_week(machine, user):
    user.configure(
        chart="off",
        notify={"type": "command", "run": ["sh", "-c", f"test -e {user.home}/up && cat >> {user.inbox_file}"]},
    )
    machine.run("lora.py", steps())
    machine.tick()
    machine.end("lora", OOM)
    assert machine.tick() == []
    user.write(user.home / "up", "")
    assert machine.tick() == [("lora", "end", "gpu_oom")]
    for days, left in ((6, ["lora"]), (8, [])):
        for file in user.state.glob("auto/*+*"):
            backdate(file, days * DAY)
        assert (machine.tick(), kept(user)) == ([], left)
    assert not [*user.state.glob("auto/*+*"), *user.state.glob("lora*")]


def test_batch_jobs(machine, user):
    cluster = Cluster(user, "24.11")
    for name, text in {"a": steps(), "b": OOM, "c": BARS, "d": steps(1, 1000)}.items():
        user.write(f"{name}.out", text)
    rows = [
        cluster.queue_row(1, out="a.out", Name="sft.sbatch"),
        cluster.queue_row(2, "FAILED", 1, out="b.out", Name="sft.sbatch"),
        cluster.queue_row(3, "TIMEOUT", out="c.out", Name="embed"),
        cluster.queue_row(4, "FAILED", 1, Name="bash", StdOut="(null)"),
        cluster.queue_row(5, "PENDING"),
    ]
    cluster.answer("squeue", *rows)
    done = {"StdOut": f"{user.folder}/d.out", "JobName": "grid"}
    cluster.answer(
        "sacct", cluster.account_row("6_1", JobIDRaw="7", **done), cluster.account_row(8, End="1700000000", **done)
    )
    assert machine.tick() == [("grid-6_1", "end", "finished"), ("sft-2", "end", "gpu_oom")]
    assert (machine.tick(), list(machine.reports)) == ([], ["sft"])
    cluster.answer("squeue", error="slurm_load_jobs error: Unable to contact slurm controller")
    assert [machine.tick() for _ in range(3)] == [[], [], [("auto", "alert", "blind"), ("sft", "alert", "blind")]]


def test_an_old_sacct_tells_a_batch_job_from_a_shell_by_its_steps(machine, user):
    cluster = Cluster(user, "22.05")
    rows = [cluster.account_row(id, "FAILED", 1, JobName=name) for id, name in ((1, "sft"), (2, "bash"))]
    cluster.answer("sacct", *rows)
    jobs = (user.home / "bin/sacct").read_text()
    user.program("sacct", f'case "$*" in *"-o JobID") printf "1\\n1.batch\\n2\\n2.0\\n"; exit;; esac\n{jobs}')
    assert machine.tick() == [("sft", "end", "exception")]


def test_the_entry(user, crontab, monkeypatch):
    Cluster(user, "24.11")
    monkeypatch.setenv("SLURM_CONF", "/opt/slurm/slurm.conf")
    user.configure(notify=[user.inbox_target], log="train.log")
    user.job()
    user.run("install", "job.yaml")
    before = crontab()
    user.run("install", "--auto", "--every", "1m")
    assert "`log` is about one job" in user.run("install", "--auto").stderr
    [line] = crontab().removeprefix(before).decode().splitlines()
    assert f"check --auto --quiet --state {user.state} #" in line
    assert (line.startswith("*/5 "), "SLURM_CONF=/opt" in line, f"PATH={user.home}/bin:" in line) == (True,) * 3
    row = json.loads(user.run("list", "--json").stdout.splitlines()[1])
    assert (row["job"], row["file"], row["status"], row["overdue"]) == ("auto", "--auto", "ok", False)
    user.run("uninstall", "--ended")
    assert line.encode() in crontab()
    assert (user.run("uninstall", "--auto").returncode, crontab()) == (0, before)
    assert user.run("uninstall", "--auto").returncode == 3


def test_a_secret_that_cron_would_lack_is_refused(user, monkeypatch):
    user.configure(notify="json://${HOOK}")
    monkeypatch.setenv("HOOK", "127.0.0.1:9")
    done = user.run("install", "--auto", "--print")
    assert (done.returncode, "add `env_file: .env` to config.yaml" in done.stderr) == (3, True)


@pytest.mark.parametrize("words", ["install --auto --stateless", "install a.yaml --auto", "watch --auto --until-done"])
def test_flags_that_make_no_sense_with_it(user, words):
    done = user.run(*words.split())
    assert (done.returncode, "--auto" in done.stderr) == (3, True)


def test_watch(machine, user):
    machine.start("watcher watch --auto --every 1s > loop.out")
    machine.run("lora.py", steps(), gpu=None)
    machine.say("lora", "!held = open('events.out.tfevents.1.box', 'ab')\n")
    until(lambda: "lora" in (user.folder / "loop.out").read_text())
    machine.end("lora", OOM)
    assert until(user.inbox)[0]["state"] == "failed"
