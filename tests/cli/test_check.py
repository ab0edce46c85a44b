import gzip
import json
import os
import shutil
import subprocess
import sys

import pytest
from helpers.user import NAN, OOM, ROOT, rules, steps


def test_the_report(user):
    user.write("train.exit", "1")
    process = user.job(steps(more=" α=1.31") + OOM, alive=False, name="sft", exit_file="train.exit")
    done = user.run("check", "job.yaml")
    assert done.returncode == 2
    assert done.stdout.startswith("CRITICAL sft: CUDA out of memory at step 30 of 1,000\n")
    for line in (
        "  at train.py:88 in training_step\n",
        "  Try: halve the batch size",
        f"  Process   {process.pid} exited with status 1\n",
        f"  Where     {os.uname().nodename}:{user.log}\n",
        "  Progress  30 / 1,000 (3%)\n",
        "  Loss      0.5667  █",
        "  α         1.31 (limit 2.0)\n",
        f"  Chart     http://127.0.0.1:{user.closed_port}/chart?",
    ):
        assert line in done.stdout
    assert (done.stdout.count("Tried to allocate"), "│" in done.stdout) == (1, False)


def test_one_bad_job_never_stops_the_next_and_the_worst_gives_the_code(user):
    user.write("jobs/a.yaml", "pid: zero\n")
    user.job(file="jobs/b.yaml")
    done = user.run("check", "jobs", "missing.yaml", "--json")
    assert [(report["job"], rules(report)) for report in map(json.loads, done.stdout.splitlines())] == [
        ("a", {"config": "unknown"}),
        ("b", {}),
        ("missing", {"config": "unknown"}),
    ]
    assert done.returncode == 3
    user.append("step 31/1000 loss=nan\n" + steps(32, 33))
    assert user.run("check", "jobs").returncode == 1
    user.append(NAN)
    assert user.run("check", "jobs").returncode == 2


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["check"],
        ["check", "job.yaml", "--nope"],
        ["check", "job.yaml", "--notify", "often"],
        ["watch", "x", "--every", "5"],
    ],
)
def test_a_bad_argument_is_3(user, words):
    assert user.run(*words).returncode == 3


def test_quiet_prints_only_when_the_watcher_itself_failed(user):
    user.job(steps() + NAN)
    done = user.run("check", "job.yaml", "--quiet")
    assert (done.returncode, done.stdout, done.stderr) == (2, "", "")
    user.write("job.yaml", "pid: 0\n")
    assert "job.yaml:1: pid" in user.run("check", "job.yaml", "--quiet").stderr


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda path: None, "No such file"),
        (os.mkfifo, "a pipe"),
        (lambda path: path.symlink_to("/dev/zero"), "a device"),
        (lambda path: path.write_bytes(gzip.compress(b"loss=1")), "compressed"),
        (lambda path: path.write_bytes(steps().encode("utf-16")), "UTF-16"),
        (lambda path: path.write_bytes(steps().encode("utf-16-le")), "UTF-16"),
    ],
)
def test_an_unreadable_log_is_blind_and_the_process_is_still_judged(user, make, reason):
    make(user.folder / "odd.log")
    user.job(log="odd.log")
    report = user.check()
    assert (report["state"], rules(report), report["code"]) == ("running", {"blind": "unknown"}, 3)
    assert "odd.log" in report["alerts"][0]["evidence"][0]
    assert reason in report["alerts"][0]["evidence"][0]


def test_a_pattern_that_never_ends_costs_only_its_own_job(user):
    user.job(steps() + "a" * 60 + "!\n", file="a.yaml", patterns={"failed": "(a+)+$"})
    user.job(NAN, file="b.yaml")
    reports = map(json.loads, user.run("check", ".", "--json").stdout.splitlines())
    assert [(report["state"], rules(report)) for report in reports] == [
        ("running", {"blind": "unknown"}),
        ("running", {"nan": "critical"}),
    ]


def test_a_log_on_a_hung_mount_costs_only_its_own_job(user):
    (user.folder / "hung").mkdir()
    user.job(file="a.yaml", log="hung/train.log", alive=False)
    user.job(NAN, file="b.yaml")
    # A FUSE mount whose server never answers, in a mount namespace of its own.
    mount = "exec 7<>/dev/fuse && mount -i -t fuse -o fd=7,rootmode=40000,user_id=0,group_id=0 none hung"
    script = f"{mount} && touch mounted && watcher check a.yaml b.yaml --json"
    done = subprocess.run(["unshare", "-m", "sh", "-c", script], capture_output=True, text=True, timeout=200)
    if not (user.folder / "mounted").exists():
        pytest.skip(f"no FUSE mount can be made here: {done.stderr}")
    assert (done.returncode, done.stderr) == (2, "")
    hung, other = map(json.loads, done.stdout.splitlines())
    assert (hung["alerts"][-1]["summary"], rules(other)) == ("cannot read the log", {"nan": "critical"})
    assert hung["state"] == "gone"
    assert any("was given up" in note for note in other["notes"])


def test_a_line_of_50_mb(user):
    user.job(steps() + NAN + "x" * 50_000_000 + "\n")
    assert rules(user.check()) == {"nan": "critical"}


def test_a_glob_means_its_newest_match(user):
    os.utime(user.write("run[1]/z.log", NAN), (1, 1))
    user.write("run[1]/a.log", steps())
    user.write("run[1]/job.yaml", "log: '*.log'\n")
    assert user.check(file="run[1]/job.yaml")["code"] == 0


def test_a_template_of_ones_own_and_one_that_fails(user):
    user.job(steps() + "{{ 7*7 }} hf_" + "a" * 34 + "\n", name="sft", template="mine.j2")
    user.write("mine.j2", "{{ job }} {{ state }} {{ metrics.loss | number }} {{ tail[-1] }}")
    assert user.run("check", "job.yaml").stdout == "sft running 0.5667 {{ 7*7 }} hf_***\n"
    user.write("mine.j2", "\n{% if %}")
    printed = user.run("check", "job.yaml").stdout
    assert printed.startswith("OK sft: running")
    assert "mine.j2:2" in printed


# An audit hook would miss `import_module`, by which runners and notifiers are loaded.
RECORD_IMPORTS = """
import sys

class Recorder:
    file = open("imports", "w", buffering=1)  # forked probes write to it too

    def find_spec(self, name, *_):
        print(name, file=self.file)

sys.meta_path.insert(0, Recorder())
from watcher.__main__ import main
main()
"""


def imported_by_a_check(user, *flags):
    subprocess.run([sys.executable, "-c", RECORD_IMPORTS, "check", "job.yaml", *flags], check=True, capture_output=True)
    return set((user.folder / "imports").read_text().split())


def test_a_healthy_check_loads_nothing_heavy_and_no_other_runner(user):
    user.job(notify="json://127.0.0.1:1")
    loaded = imported_by_a_check(user, "--state", user.state)
    assert {"jinja2", "pynvml", "watcher.observe.runners.process"} <= loaded
    assert not loaded & {"apprise", "httpx", "matplotlib", "crontab", "importlib.metadata", "watcher.notifiers"}
    assert not loaded & {"watcher.doctor", "watcher.scheduling"}
    assert [name for name in loaded if "slurm" in name] == []


def test_a_healthy_check_from_cron_loads_no_templates(user):
    user.job(notify="json://127.0.0.1:1")
    assert "jinja2" not in imported_by_a_check(user, "--state", user.state, "--quiet")


def test_prometheus(user):
    process = user.job(steps(more=" α=1.5") + NAN, file="jobs/a.yaml", name='a "b" \\c')
    user.write("jobs/b.yaml", "name: a\n")
    user.gpus(f"gpu\nmemory 1024 512\nproc {process.pid} 512")
    done = user.run("check", "jobs", "--format", "prometheus", "--output", "out.prom")
    assert (done.returncode, done.stdout, os.stat("out.prom").st_mode & 0o44) == (2, "", 0o44)
    labels = f'name="a \\"b\\" \\\\c",file="{user.folder}/jobs/a.yaml"'
    lines = (user.folder / "out.prom").read_text().splitlines()
    for sample in (
        f'watcher_job_state{{{labels},state="running"}} 1',
        f'watcher_rule_severity{{{labels},rule="nan"}} 2',
        f'watcher_rule_severity{{{labels},rule="alive"}} 0',
        f"watcher_step{{{labels}}} 999",
        f"watcher_loss{{{labels}}} NaN",
        f"watcher_alpha{{{labels}}} 1.5",
        f'watcher_vram_used_bytes{{{labels},gpu="0"}} {2**29}',
    ):
        assert sample in lines
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    subprocess.run(["promtool", "check", "metrics"], input="\n".join(lines) + "\n", text=True, check=True)
    subprocess.run(["promtool", "test", "rules", ROOT / "examples/alerts_test.yml"], check=True)


def test_a_notice_is_sent_once_only_with_state_and_changes_no_exit_code(user):
    def stretch(n):
        return f"step {n}0/1000 loss={5 / n:.4f}\nstep {n}0/1000 val_loss={2 + abs(n - 4) / 5:.4f}\n"

    user.job("".join(map(stretch, range(1, 31))), notify=user.inbox_target, chart="off")
    report = user.check()
    assert (report["code"], [notice["rule"] for notice in report["notices"]], user.inbox()) == (0, ["overfit"], [])
    assert [(message["event"]["kind"], message["status"]) for message in user.tick()] == [("notice", "ok")]
    assert user.tick() == []
    user.edit(mute=["overfit"])
    assert user.check()["notices"] == []
