"""What the first release stored keeps working. tests/data/released/README.md describes the samples."""

import hashlib
import json
import os
import re
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from helpers.cluster import Cluster
from helpers.user import BIN, DATA, OOM, TELEGRAM, kinds, rules, steps

RELEASED = DATA / "released"
RECORDED_JOB_FILE = "/home/ada/sft/job.yaml"
RECORDED_PID = re.compile(r'(?:(?<=pid": )|(?<=pid: )|(?<=named": "))4242\b')  # "pid": 4242
RECORDED_TIME = re.compile(r"\b17982\d{5}\b")  # the whole seconds of 1798206516.115
START_TICKS_FIELD = 19  # of /proc/PID/stat, counted from the state
OPEN_ALERTS = {"nan": "critical", "metric": "warning", "temperature": "warning", "disk": "warning"}


def job_key(path):
    """As the first release made it, for a state file's name and for a crontab line's tag."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]


class Sample:
    """One job as the first release left it a moment ago, in the user's own folder and with a real process."""

    def __init__(self, user, name):
        self.user, self.source = user, RELEASED / name
        self.job_file = user.folder / "job.yaml"
        self.state_file = user.state / f"job-{job_key(self.job_file)}.json"
        self.process = user.start()
        self.seconds_later = int(time.time() - json.loads((self.source / "state.json").read_text())["ticked_at"])
        self.stored = json.loads(self.text("state.json"))
        user.inbox_file = user.folder / "inbox.jsonl"
        self._adopt_process()
        self._write_files()
        if self.stored["past"]["ending"]:
            user.end(self.process)

    def text(self, name):
        text = (self.source / name).read_text()
        replacements = {
            job_key(RECORDED_JOB_FILE): job_key(self.job_file),
            "/home/ada/sft": str(self.user.folder),
            "/home/ada": str(self.user.home),
            "/opt/watcher/bin": str(BIN),
            "00000000-0000-4000-8000-000000000000": Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
            "gpu-box": os.uname().nodename,
        }
        text = RECORDED_TIME.sub(lambda seconds: str(int(seconds[0]) + self.seconds_later), text)
        text = RECORDED_PID.sub(str(self.process.pid), text)
        return re.sub("|".join(replacements), lambda recorded: replacements[recorded[0]], text)

    def _adopt_process(self):
        past = self.stored["past"]
        if past["members"] and not past["ending"]:
            fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
            past["members"][0]["ticks"] = int(fields[START_TICKS_FIELD])
            past["started"] = psutil.Process(self.process.pid).create_time()

    def _write_files(self):
        for file in self.source.iterdir():
            if file.suffix in (".yaml", ".log", ".exit"):
                self.user.write(file.name, self.text(file.name))
        os.utime(self.user.log, (self.stored["past"]["log_modified"],) * 2)
        self.user.write(self.state_file, json.dumps(self.stored))

    def saved(self):
        return json.loads(self.state_file.read_text())

    def set_temperature(self, degrees):
        self.user.gpus(f"gpu\ntemp {degrees}\nmemory 81559 20000\nproc {self.process.pid} 20000\n" * 2)

    def set_slurm_state(self, state):
        cluster = Cluster(self.user, "22.05")
        started = str(int(self.stored["past"]["started"]))
        cluster.answer("squeue", cluster.queue_row(4821, state, out="train.log", StartTime=started))


def restore(user, name):
    sample = Sample(user, name)
    if name == "open_alerts":
        sample.set_temperature(90)
    if name == "slurm":
        sample.set_slurm_state("RUNNING")
    return sample


def run_as_cron(line):
    command = line.split(maxsplit=5)[-1]
    private = {name: os.environ[name] for name in ("HOME", "TMPDIR", "MPLCONFIGDIR", "LD_LIBRARY_PATH")}
    path = f"{private['HOME']}/bin:/usr/bin:/bin"  # the test's own `crontab` comes first
    return subprocess.run(["/bin/sh", "-c", command], env={"PATH": path, **private}, capture_output=True)


def leaves(value, path=""):
    """Each plain value in some JSON, by its path."""
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {inner: leaf for key, item in items for inner, leaf in leaves(item, f"{path}/{key}").items()}


def about(value):
    """A file's time loses digits when it is set."""
    return pytest.approx(value, abs=0.001) if isinstance(value, float) else value


def test_open_alerts_are_not_repeated_and_still_recover(user):
    sample = restore(user, "open_alerts")
    [pending] = user.tick()
    assert (pending["summary"], rules(pending)) == ("loss is NaN at step 36 of 1,000", OPEN_ALERTS)
    assert (user.tick(), rules(user.last)) == ([], OPEN_ALERTS)

    sample.set_temperature(60)
    user.append(steps(37, 60, more=" grad_norm=1.5"))
    [recovery] = user.tick()
    assert (recovery["event"]["kind"], rules(recovery)) == ("recovery", {"disk": "warning"})
    assert recovery["event"]["recovered"] == ["metric grad_norm", "nan", "temperature"]

    user.append(OOM)
    user.end(sample.process)
    assert kinds(user.tick()) == [("end", {"alive": "critical"})]
    assert user.tick() == []


def test_alerts_that_clear_during_the_upgrade_recover(user):
    sample = restore(user, "open_alerts")
    sample.set_temperature(60)
    user.append(steps(37, 60, more=" grad_norm=1.5"))
    pending, recovery = user.tick()
    assert rules(pending) == OPEN_ALERTS
    assert recovery["event"]["recovered"] == ["metric grad_norm", "nan", "temperature"]
    assert user.tick() == []


def test_many_pending_events_go_as_one_digest(user):
    restore(user, "digest")
    [digest] = user.tick()
    assert [event["kind"] for event in digest["event"]["digest"]] == ["alert", "recovery", "alert", "recovery", "alert"]
    assert digest["summary"] == "loss is NaN at step 51 of 1,000"
    assert (user.tick(), rules(user.last)) == ([], {"nan": "critical"})


def test_a_new_target_gets_the_digest_with_its_stored_chart(user, chat):
    restore(user, "digest")
    user.edit(notify=TELEGRAM, chart="off")
    user.tick()
    user.tick()
    text, photo = chat.delivered("telegram")
    assert "loss is NaN at step 51" in text.text
    assert [data[:4] for data in photo.files.values()] == [b"\x89PNG"]


def test_a_transient_alert_is_sent_once_with_no_recovery(user):
    restore(user, "transient")
    assert kinds(user.tick()) == [("alert", {"nan": "warning"})]
    user.append(steps(41, 50))
    assert user.tick() == []
    user.append("step 51/1000 loss=nan\n" + steps(52, 60))
    assert kinds(user.tick()) == [("alert", {"nan": "warning"})]


def test_a_stall_recovers_only_when_the_job_moves(user):
    restore(user, "stalled")
    assert (user.tick(), rules(user.last)) == ([], {"stall": "critical"})
    user.append(steps(31, 40))
    [recovery] = user.tick()
    assert recovery["event"]["recovered"] == ["stall"]


def test_a_slurm_job_is_the_same_run(user):
    sample = restore(user, "slurm")
    [pending] = user.tick()
    assert (rules(pending), pending["slurm"]["id"]) == ({"nan": "critical"}, "4821")
    assert user.tick() == []
    sample.set_slurm_state("TIMEOUT")
    [end] = user.tick()
    assert (end["event"]["kind"], end["alerts"][0]["cause"]) == ("end", "time_limit")


def test_an_end_that_was_sent_is_not_sent_again(user):
    restore(user, "ended")
    assert (user.tick(), user.last["state"], user.last["alerts"][0]["cause"]) == ([], "failed", "gpu_oom")


@pytest.mark.parametrize("name", sorted(state.parent.name for state in RELEASED.glob("*/state.json")))
def test_saving_loses_no_field(user, name):
    sample = restore(user, name)
    user.write("outage", "")
    user.tick()
    stored, saved = leaves(sample.stored), leaves(sample.saved())
    assert saved["/ticked_at"] > stored["/ticked_at"]
    # An open alert's key gains its subject, and a transient one is no longer kept as open.
    rekeyed = re.compile("/told/(firing|passed)/")
    read_again = re.compile("/ticked_at|/past/oom/|/past/started|/past/ending/advice/")
    kept = {path: value for path, value in stored.items() if not rekeyed.search(path)}
    assert kept.keys() - saved.keys() == set()
    unchanged = {path: value for path, value in kept.items() if not read_again.match(path)}
    assert {path: saved[path] for path in unchanged} == {path: about(value) for path, value in unchanged.items()}


def test_an_installed_entry_is_listed_run_and_uninstalled(user, crontab):
    line = restore(user, "digest").text("../open_alerts/crontab")
    theirs = b"@daily backup\n"
    crontab(theirs + line.encode())
    row = json.loads(user.run("list", "--json").stdout)
    assert (row["job"], row["every_seconds"], row["undelivered"], row["program_error"]) == ("sft", 300, 5, None)
    done = run_as_cron(line)
    assert (done.returncode, done.stdout, done.stderr, len(user.inbox())) == (2, b"", b"", 1)
    assert user.run("uninstall", "sft").returncode == 0
    assert crontab() == theirs


def test_installing_again_replaces_the_old_entry(user, crontab):
    crontab(restore(user, "open_alerts").text("crontab").encode())
    user.run("install", "job.yaml", "--every", "1m")
    [line] = crontab().splitlines()
    assert line.startswith(b"* * * * * ")


def test_a_launched_entry_goes_once_the_end_is_delivered(user, crontab):
    line = restore(user, "launched").text("crontab")
    crontab(line.encode())
    outage = user.write("outage", "")
    run_as_cron(line)
    assert crontab() == line.encode()
    outage.unlink()
    run_as_cron(line)
    [end] = user.inbox()
    assert (end["event"]["kind"], end["process"]["exit_code"], crontab()) == ("end", 3, b"")


def test_the_released_parents_command_line(user):
    """That parent stays alive through an upgrade. It reads `state` and each delivery's `sent`."""
    sample = restore(user, "launched")

    def check():
        done = user.run("check", sample.job_file, "--json", "--state", user.state, "--wait-for-lock", "120")
        report = json.loads(done.stdout)
        return report["state"], report["process"]["exit_code"], [delivery["sent"] for delivery in report["delivery"]]

    outage = user.write("outage", "")
    assert check() == ("failed", 3, [False])
    outage.unlink()
    assert check() == ("failed", 3, [True])
    assert check() == ("failed", 3, [])
    assert kinds(user.inbox()) == [("end", {"alive": "critical"})]
