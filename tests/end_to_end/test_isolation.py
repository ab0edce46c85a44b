"""Nothing blocks a message: a fault in one job, or in the state's disk, costs only that."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.user import NAN, OOM, TELEGRAM, kinds, rules, steps, until

from watcher import tick
from watcher.jobfile.finder import MOST_JOBS, load_all
from watcher.judge import verdicts
from watcher.present import chart
from watcher.state import store

# While a write lease is held, whoever else opens the file waits.
HOLD = """
import fcntl, os, signal, sys, time
signal.signal(signal.SIGIO, signal.SIG_IGN)
fcntl.fcntl(os.open(sys.argv[1], os.O_RDWR), fcntl.F_SETLEASE, fcntl.F_WRLCK)
print(flush=True)
time.sleep(600)
"""
READ_ONLY = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'


@pytest.fixture(autouse=True)
def defaults(user):
    user.configure(notify=[user.inbox_target], chart="off")


def hang(user, path):
    user.start(sys.executable, "-c", HOLD, path, stdout=subprocess.PIPE).stdout.readline()


def heard(user):
    return sorted((message["job"], rules(message)) for message in user.inbox())


def read_only(user):
    return ["unshare", "-m", "sh", "-c", READ_ONLY, user.state]


def test_a_job_file_that_hangs_is_reported_and_costs_no_other_in_its_folder(user):
    user.job(steps() + NAN, file="jobs/a.yaml")
    user.job("", file="jobs/b.yaml")
    hang(user, "jobs/a.yaml")
    user.run("check", "jobs", "--quiet", "--state", user.state)
    assert heard(user) == [("a", {"config": "unknown"}), ("b", {"nan": "critical"})]


def test_defaults_that_hang_are_reported_to_the_jobs_own_target(user):
    user.job(name="a", notify=[user.inbox_target])
    hang(user, user.home / ".config/watcher/config.yaml")
    assert kinds(user.tick()) == [("alert", {"config": "unknown"})]


def test_a_state_file_that_hangs_blocks_no_message(user):
    user.job()
    user.tick()
    user.append(NAN)
    hang(user, store.file_for(user.state, user.folder / "job.yaml"))
    [message] = user.tick()
    assert (rules(message), "cannot be saved" in message["notes"][-1]) == ({"nan": "critical"}, True)


def test_paths_that_are_not_utf8_are_watched_like_any_other(user):
    folder = os.fsdecode(b"caf\xe9")
    log = user.write(f"{folder}/train.log", steps() + NAN)
    process = user.start(cwd=folder, log=False)
    user.write(f"{folder}/job.yaml", f"pid: {process.pid}\nlog: train.log\n")
    assert [len(user.tick(file=folder)) for _ in range(2)] == [1, 0]
    [kept] = user.state.glob("*.json")
    assert store.read(kept)[0].past.cursors[0].path == str(log)
    for form in ("text", "prometheus"):
        assert user.run("check", folder, "--format", form, "--output", "out", "--notify", "never").returncode == 2


def test_an_exception_while_a_job_is_judged_is_reported_and_costs_only_that_job(user, monkeypatch):
    user.job(steps() + NAN, file="a.yaml")
    user.job("", file="b.yaml")
    judge = verdicts.judge
    monkeypatch.setattr(verdicts, "judge", lambda job, *more: 1 / 0 if job.name == "a" else judge(job, *more))
    for _ in range(3):
        tick.tick(load_all(["."], None), tick.Options(state=user.state))
    assert heard(user) == [("a", {"blind": "unknown"}), ("b", {"nan": "critical"})]
    assert "ZeroDivisionError" in user.inbox()[-1]["alerts"][0]["evidence"][0]


def test_a_report_that_cannot_be_built_keeps_its_alerts(user, monkeypatch):
    user.job(steps() + NAN, name="a")
    monkeypatch.setattr(chart, "build", lambda *_: 1 / 0)
    tick.tick(load_all(["job.yaml"], None), tick.Options())
    assert (heard(user), "ZeroDivisionError" in user.inbox()[0]["notes"][-1]) == ([("a", {"nan": "critical"})], True)


def test_a_stopped_check_silences_nothing_and_undoes_nothing(user):
    waits_once = f"test -e in || {{ touch in; until test -e on; do sleep 0.1; done; exit; }}; cat >> {user.inbox_file}"
    job = user.job(notify={"type": "command", "run": ["sh", "-c", waits_once]})
    stopped = user.start("watcher", "check", "job.yaml", "--state", user.state, "--notify", "always", log=False)
    until(Path("in").exists)
    stopped.send_signal(signal.SIGSTOP)
    user.end(job)
    assert [message["state"] for message in user.tick()] == ["gone"]
    user.write("on", "")
    stopped.send_signal(signal.SIGCONT)
    stopped.wait(60)
    assert user.tick() == []


def test_a_lease_from_another_host_holds_until_it_is_older_than_any_check(user, clock):
    user.job(steps() + NAN)
    user.state.mkdir(parents=True)
    taken_at = int(user.log.stat().st_mtime)
    store.file_for(user.state, user.folder / "job.yaml").with_suffix(".lease").symlink_to(f"abc-1-1-{taken_at}")
    waited = user.check("--state", user.state, "--wait-for-lock", "0.1")  # as a launched job's parent does
    assert [delivery["sent"] for delivery in waited["delivery"]] == [False]
    assert [len(user.tick(clock(minutes))) for minutes in (0, 5)] == [0, 1]


@pytest.mark.parametrize("ending", ["Training complete\n", OOM])
@pytest.mark.parametrize("ends_first", [True, False])
def test_with_a_read_only_state_folder_an_end_is_sent_once(user, namespaces, ending, ends_first):
    job = user.job()
    user.tick()
    user.append(ending)
    user.end(job)
    if ends_first:
        user.tick()
    for under in (read_only(user), read_only(user), (), ()):
        user.tick(under)
    assert [message["event"]["kind"] for message in user.inbox()] == ["end"]
    assert not list(user.home.glob("watcher-state-*/*"))


def test_with_a_read_only_state_folder_a_current_fault_is_sent_at_each_check_and_recovers_once(user, namespaces):
    user.job(steps() + "step 31/1000 loss=nan\n")
    user.tick()
    sent = [user.tick(read_only(user)) for _ in range(2)]
    user.append(steps(32, 40))
    sent += [user.tick(read_only(user)) for _ in range(2)]
    assert [[message["event"]["kind"] for message in each] for each in sent] == [["alert"], ["alert"], ["recovery"], []]


def test_more_jobs_than_descriptors(user):
    job = user.job(steps() + NAN, file="jobs/z.yaml")
    quiet = user.write("quiet.log", steps())
    for index in range(150):
        user.write(f"jobs/{index}.yaml", f"pid: {job.pid}\nlog: {quiet}\n")
    done = user.run("check", "jobs", "--json", "--state", user.state, under=["prlimit", "--nofile=100"])
    assert [report["status"] for report in map(json.loads, done.stdout.splitlines())] == ["ok"] * 150 + ["critical"]
    assert heard(user) == [("z", {"nan": "critical"})]


def test_more_jobs_than_the_limit_are_refused(user):
    for index in range(MOST_JOBS + 1):
        user.write(f"jobs/{index}.yaml", "")
    done = user.run("check", "jobs")
    assert (done.returncode, done.stdout, "limit of 10,000" in done.stderr) == (3, "", True)


def test_jobs_that_ran_out_of_time_go_first_at_the_next_check(user):
    user.job(steps() + "a" * 60 + "!\n", file="a.yaml", patterns={"failed": "(a+)+$"})
    user.job(NAN, file="b.yaml")
    slow, other = load_all(["."], None)
    options = tick.Options(state=user.state, looking_seconds=6)
    first = tick.tick([slow, other], options)[1].report
    assert (first.status, "ran out of time" in first.alerts[0].evidence[0]) == ("unknown", True)
    tick.tick([slow, other], options)
    assert heard(user) == [("b", {"nan": "critical"})]


def test_a_heartbeat_that_jobs_share_stops_while_one_of_them_cannot_deliver(user, chat):
    user.configure(heartbeat=f"http://127.0.0.1:{chat.port}/ping", chart="off")
    user.job(steps() + NAN, file="a.yaml", notify=TELEGRAM)
    user.job("", file="b.yaml")
    chat.fail("telegram", 500, times=2)
    pings = []
    for files in (["a.yaml", "b.yaml"], ["b.yaml"], ["a.yaml"], ["b.yaml"], ["a.yaml"], ["b.yaml"]):
        user.run("check", *files, "--state", user.state)
        pings.append(len(chat.delivered("hook")))
    assert pings == [0, 0, 0, 0, 1, 2]


@pytest.mark.parametrize(("status", "body", "why"), [(200, "OK (not found)", "no such check"), (503, "", "HTTP 503")])
def test_a_heartbeat_that_is_not_accepted_is_a_failure(user, status, body, why):
    server = f"""
import http.server
class Answer(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response({status}); self.end_headers(); self.wfile.write({body.encode()})
server = http.server.HTTPServer(("127.0.0.1", 0), Answer)
print(server.server_port, flush=True)
server.serve_forever()
"""
    port = int(user.start(sys.executable, "-c", server, log=False, stdout=subprocess.PIPE).stdout.readline())
    user.job(heartbeat=f"http://127.0.0.1:{port}/ping")
    done = user.run("check", "job.yaml", "--quiet")
    assert (done.returncode, why in done.stderr) == (3, True)
