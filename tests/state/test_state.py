"""Checks with state, as real processes."""

import json
import os
import shutil
import subprocess

import msgspec
import pytest
from helpers.user import DATA, NAN, OOM, TELEGRAM, TELEGRAM_TOKEN, backdate, kinds, rules, steps, until

from watcher.state import store


@pytest.fixture
def job(user):
    return user.job(steps(total=10**6, more=" alpha=1.0"), notify=[user.inbox_target], chart="off")


def more(first, last, alpha=1.0):
    return steps(first, last, 10**6, f" alpha={alpha}")


def test_each_thing_is_sent_once(user, job):
    assert user.tick() == []
    user.append(more(31, 31, 2.5))
    assert kinds(user.tick()) == [("alert", {"alpha": "critical"})]
    for step, alpha in enumerate((2.6, 1.99, 2.01, 1.95), 32):
        user.append(more(step, step, alpha))
        assert user.tick() == []
    user.append(more(40, 40, 1.8))
    assert kinds(user.tick()) == [("recovery", {})]
    user.append(OOM)
    user.end(job)
    assert kinds(user.tick()) == [("end", {"alive": "critical"})]
    assert user.tick() == []


def test_a_bare_check_keeps_nothing_and_never_leaves_the_state_as_it_was(user, job):
    user.append(NAN.replace("1000", "1000000"))
    assert [user.check()["code"] for _ in range(2)] == [2, 2]
    user.check("--state", user.state, "--notify", "never")
    assert (len(user.inbox()), user.state.exists()) == (2, False)


@pytest.mark.parametrize(
    ("line", "alerts"),
    [("step 31/1000000 loss=nan alpha=1.0\n", {"nan": "warning"}), (more(31, 31, 2.5), {"alpha": "warning"})],
)
def test_a_fault_12_mb_above_the_tail_is_still_sent(user, job, line, alerts):
    user.tick()
    user.append(line + more(32, 300_000))
    assert kinds(user.tick()) == [("alert", alerts)]
    user.append(more(300_001, 300_010))
    assert user.tick() == []


def test_a_half_written_line_is_read_again_whole(user, job):
    user.append("step 31/1000000 loss=n")
    assert user.tick() == []
    user.append("an\n" + more(32, 30_000))
    assert kinds(user.tick()) == [("alert", {"nan": "warning"})]


@pytest.mark.parametrize("rotate", [os.rename, shutil.copy])
def test_what_was_written_just_before_a_rotation_is_read(user, job, rotate):
    user.tick()
    user.append("step 31/1000000 loss=nan\n")
    rotate("train.log", "train.log.1")
    user.write("train.log", more(32, 40))
    assert kinds(user.tick()) == [("alert", {"nan": "warning"})]


def test_a_log_rewritten_in_place_is_read_from_its_start(user, job):
    user.tick()
    user.write("train.log", "step 1/1000000 loss=nan\n" + more(2, 30_000))
    assert kinds(user.tick()) == [("alert", {"nan": "warning"})]


def test_a_log_that_cannot_be_seen_recovers_nothing(user, job):
    user.append(more(31, 31, 2.5))
    user.tick()
    user.log.rename("away")
    assert [kinds(user.tick()) for _ in range(4)] == [[], [], [("alert", {"blind": "unknown"})], []]
    user.write("train.log", "")
    assert [message["event"]["recovered"] for message in user.tick()] == [["blind"]]


def test_a_new_run_under_the_same_file_has_a_clean_slate(user, job):
    user.append(OOM)
    user.end(job)
    user.tick()
    again = user.job("starting\n", notify=[user.inbox_target], chart="off")
    assert (user.tick(), user.last["state"]) == ([], "running")
    user.end(again)
    assert [message["state"] for message in user.tick()] == ["gone"]


def test_a_seeded_run_that_writes_the_same_bytes_again_is_judged_again(user):
    for _ in range(2):
        user.write("train.log", "")
        user.job(OOM, alive=False, notify=[user.inbox_target], chart="off")
        assert [message["alerts"][0]["cause"] for message in user.tick()] == ["gpu_oom"]


@pytest.mark.parametrize("logs", [["train.log"], ["train.log", "other.log"]])
def test_a_crash_and_a_restart_between_two_checks_is_sent(user, job, logs):
    user.write("other.log", "a warning\n")
    user.edit(log=logs)
    user.tick()
    user.append(OOM)
    user.end(job)
    user.job(more(20, 40), log=logs, notify=[user.inbox_target], chart="off")
    assert [message["summary"] for message in user.tick()] == ["it was started again after a crash: CUDA out of memory"]
    assert user.tick() == []


def test_a_job_that_removes_its_pid_file_is_still_seen_to_end(user, job):
    user.write("pid", str(job.pid))
    user.write("job.yaml", json.dumps({"pid_file": "pid", "log": "train.log", "notify": [user.inbox_target]}))
    user.tick()
    user.end(job)
    os.unlink("pid")
    assert [message["state"] for message in user.tick()] == ["gone"]


def test_with_the_log_alone_each_runs_end_is_sent(user):
    user.write("job.yaml", json.dumps({"log": "train.log", "notify": [user.inbox_target], "chart": "off"}))
    notified = []
    for text in (steps(), OOM, "noise\n", steps(), OOM, steps() + OOM, steps(last=1000), steps(last=1000), ""):
        user.append(text)
        notified.append(len(user.tick()))
    assert notified == [0, 1, 0, 0, 1, 1, 1, 1, 0]


def test_what_is_new_leads_the_message(user, job):
    user.append("step 31/1000000 loss=nan\n")
    user.tick()
    user.end(job)
    assert "nothing says how" in user.tick()[0]["summary"]


def test_a_secret_in_the_log_stays_out_of_the_state(user):
    user.write(".env", "DB_PASSWORD=open.sesame\n")
    user.job(OOM.replace("Tried", "open.sesame"), alive=False, env_file=".env")
    user.tick()
    assert "sesame" not in next(user.state.glob("job-*.json")).read_text()


def test_state_that_can_be_read_but_not_saved_hides_nothing(user, job):
    user.append(more(31, 31, 2.5))
    user.tick()
    done = subprocess.run(
        f"ulimit -f 0; watcher check job.yaml --json --state {user.state}", shell=True, capture_output=True
    )
    assert [sent["target"] for sent in json.loads(done.stdout)["delivery"]] == ["command"]


def test_a_finish_stays_a_finish_when_the_log_is_deleted(user, job):
    user.append("Training complete.\n")
    user.end(job)
    assert kinds(user.tick()) == [("end", {})]
    user.log.unlink()
    assert ([user.tick() for _ in range(3)], user.last["state"]) == ([[], [], []], "finished")


@pytest.mark.parametrize(
    "content", [b'{"version": 1, "pa', b"", b'{"version": 2}', b"[]", b'{"version": 1, "past": 5}', b"\xff"]
)
def test_bad_state_repeats_a_message_and_hides_nothing(user, job, content):
    user.append(more(31, 31, 2.5))
    user.tick()
    store.file_for(user.state, user.folder / "job.yaml").write_bytes(content)
    [message] = user.tick()
    assert (rules(message), "begun afresh" in message["notes"][-1], user.tick()) == ({"alpha": "critical"}, True, [])


def test_a_state_folder_that_cannot_be_written_still_sends_and_says_so(user, job):
    user.append(more(31, 31, 2.5))
    user.write("blocked", "")
    done = user.run("check", "job.yaml", "--quiet", "--state", "blocked/state")
    assert (done.returncode, "the state cannot be saved" in done.stderr) == (2, True)
    assert "the state cannot be saved" in user.inbox()[0]["notes"][-1]


def test_four_checks_at_once_tell_a_death_once(user, job):
    user.end(job)
    ticks = [subprocess.Popen(["watcher", "check", "job.yaml", "--quiet", "--state", user.state]) for _ in range(4)]
    assert ([tick.wait() for tick in ticks], len(user.inbox())) == ([2] * 4, 1)


@pytest.mark.parametrize("fault", [500, 429, 400, "hang"])
def test_what_is_pending_is_sent_later_and_to_that_target_alone(user, chat, fault):
    user.job(steps() + NAN, notify=[TELEGRAM, user.inbox_target], chart="off")
    chat.fail("telegram", fault)
    assert len(user.tick()) == 1
    assert [sent["sent"] for sent in user.last["delivery"]] == [False, True]
    [file] = user.state.glob("job-*.json")
    assert (file.stat().st_mode & 0o77, TELEGRAM_TOKEN[10:] in file.read_text()) == (0, False)
    chat.reset()
    user.log.unlink()
    assert user.tick() == user.tick() == []
    assert ["loss is NaN" in request.text for request in chat.delivered()] == [True]


def test_a_long_outage_ends_in_one_digest(user, chat):
    user.job(notify=TELEGRAM, chart="off")
    chat.fail("telegram", 500)
    for step, alpha in enumerate((3, 1, 4, 1), 31):
        user.append(steps(step, step, more=f" alpha={alpha}"))
        user.tick()
    chat.reset()
    user.tick()
    [digest] = chat.delivered()
    assert [digest.text.count(words) for words in ("alpha is 3", "alpha is 4", "RECOVERED alpha")] == [1, 2, 2]


def test_a_check_killed_in_the_middle_of_a_send_loses_nothing(user, chat):
    user.job(steps() + NAN, notify=TELEGRAM, chart="off")
    chat.fail("telegram", "hang", times=1)
    tick = user.start("watcher", "check", "job.yaml", "--state", str(user.state), log=False)
    until(lambda: chat.requests)
    user.end(tick)
    user.write("train.log", steps())
    user.tick()
    assert "loss is NaN" in chat.delivered()[0].text


def test_a_fixed_url_gets_what_was_pending_for_the_old_one(user, chat):
    process = user.job(steps() + NAN, notify=TELEGRAM.replace("abc", "BAD"), chart="off")
    chat.fail("BAD", 401)
    user.tick()
    user.write("train.log", steps())
    user.write("job.yaml", f"pid: {process.pid}\nlog: train.log\nnotify: {TELEGRAM}\n")
    user.tick()
    assert "loss is NaN" in chat.delivered()[0].text


def test_the_heartbeat_follows_the_watchers_health_not_the_jobs(user, chat):
    user.job(steps() + NAN, notify=TELEGRAM, chart="off", heartbeat=f"http://127.0.0.1:{chat.port}/ping")
    chat.fail("telegram", 500, times=1)
    pings = []
    for _ in range(3):
        user.tick()
        pings.append(len(chat.delivered("hook")))
    assert pings == [0, 1, 2]


@pytest.mark.parametrize("spoil", [lambda path: path.write_text("pid: [\n"), lambda path: path.unlink()])
def test_a_job_file_that_breaks_is_sent_once(user, spoil):
    user.configure(notify=[user.inbox_target])
    user.job()
    user.tick()
    good = (user.folder / "job.yaml").read_text()
    spoil(user.folder / "job.yaml")
    assert (kinds(user.tick()), user.tick()) == ([("alert", {"config": "unknown"})], [])
    user.write("job.yaml", good)
    assert kinds(user.tick()) == [("recovery", {})]


def test_a_state_file_of_version_1_opens_whole(user, job):
    stored = json.loads((DATA / "memory-v1.json").read_text())
    kept, trouble = store.read(DATA / "memory-v1.json")
    assert trouble is None

    def is_within(old, new):
        if isinstance(old, dict):
            return all(is_within(value, new[key]) for key, value in old.items())
        return all(map(is_within, old, new)) and len(old) == len(new) if isinstance(old, list) else old == new

    assert is_within(stored, json.loads(msgspec.json.encode(kept)))
    user.write(store.file_for(user.state, user.folder / "job.yaml"), json.dumps(stored))
    [late] = user.tick()
    assert (late["job"], rules(late), late["event"]["late"]) == ("kinebot-sft", {"nan": "critical"}, True)


def test_with_the_log_alone_a_finish_outlasts_a_late_line_and_a_rotation(user, clock):
    user.write("job.yaml", json.dumps({"log": "train.log", "notify": [user.inbox_target], "chart": "off"}))
    backdate(user.write("train.log", steps(last=1000)), 1800)
    user.tick()
    user.append("wandb: synced\n")
    user.tick()
    subprocess.run("mv train.log train.log.1; gzip train.log.1; touch train.log", shell=True, check=True)
    for minutes in (0, 60):
        user.tick(clock(minutes))
    assert (kinds(user.inbox()), user.last["state"]) == ([("end", {})], "finished")
    user.append(steps(last=1000))
    assert kinds(user.tick(clock(65))) == [("end", {})]


def test_with_the_log_alone_a_resumed_run_that_hangs_on_an_error_is_sent(user, clock):
    user.write("job.yaml", json.dumps({"log": "train.log", "notify": [user.inbox_target], "chart": "off"}))
    user.append(steps() + OOM)
    user.tick()
    user.append(steps(31, 50) + OOM.splitlines(keepends=True)[-1])
    assert kinds(user.tick(clock(2))) == [("alert", {"error": "critical"})]
