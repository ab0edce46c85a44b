"""`watcher status`, `mute` and `unmute`. They run in this process, which is quicker, and the checks in their own."""

import json
import os
import pty
import shlex
import subprocess
import time
import unicodedata

import pytest
from helpers.user import DATA, NAN, OOM, backdate, kinds, steps

from watcher.cli import main
from watcher.jobfile.schema import Job
from watcher.model.series import Progress
from watcher.present.report import AlertReport, Report
from watcher.present.runs import ResultReport, RunReport
from watcher.state import folders, pruning, store
from watcher.state.journal import Journal

DAY = 86400


@pytest.fixture
def watcher(capsys, monkeypatch):
    """Runs a command, some seconds from now, and gives all that it has printed."""

    def run(*words, later=0, code=0):
        now = time.time
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: now() + later)
            assert main.run(list(map(str, words))) == code
        return "".join(capsys.readouterr())

    return run


def objects(text):
    return list(map(json.loads, text.splitlines()))


def columns(line):
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in line)


def keep(user, name, file=None, folder=None, **fields):
    """A job as a check has just left it."""
    path = user.folder / (file or f"{name}.yaml")
    report = Report(**{"job": name, "status": "ok", "state": "running", "checked_at": time.time(), **fields})
    state_file = store.StateFile(Job(path=path), folder or user.state)
    state_file.state.checked_at = report.checked_at
    state_file.keep_report(report)
    state_file.save()
    state_file.close()
    return state_file.path


def test_the_morning_after_a_crash_needs_none_of_the_jobs_files(user, watcher):
    token = "hf_" + "a" * 34
    broken = {"type": "command", "run": ["false"]}
    log = steps() + f"step 30/1000 val_loss=0.91\nlogin {token}\n"
    process = user.job(log, name="sft", notify=[user.inbox_target, broken], chart="off")
    user.tick()
    user.append(OOM)
    user.end(process)
    assert [message["mute_command"] for message in user.tick()] == [None]
    user.log.unlink()
    user.tick()
    os.unlink("job.yaml")
    user.tick()
    _, row, alert, unsent = watcher("status", later=5 * 3600).splitlines()[:4]
    assert row.split() == ["sft", "failed", "5h", "ago", "3%", "val_loss", "0.91", row[-8:]]
    assert (row[-8], alert) == ("█", "  CRITICAL  CUDA out of memory at step 30 of 1,000")
    assert unsent.startswith("  NOT SENT  1 message is pending: ")
    text = watcher("status", "sft")
    assert all(words in text for words in ("at train.py:88", "  sent to command\n", "NOT SENT to command: "))
    assert max(map(columns, text.splitlines())) <= 80
    [job] = objects(watcher("status", "--json"))
    ends = [
        (bool(message["sent_at"]), bool(message["error"])) for message in job["messages"] if message["kind"] == "end"
    ]
    assert (job["state"], job["alerts"][0]["cause"], ends) == ("failed", "gpu_oom", [(True, False), (False, True)])
    assert token not in next(user.state.glob("*.json")).read_text()
    assert watcher("status", later=8 * DAY).startswith("No job is live")
    assert "CUDA out of memory" in watcher("status", "sft", later=8 * DAY)


@pytest.mark.parametrize("is_seen", [True, False])
def test_last_nights_crash_outlives_the_start_of_the_next_run(user, watcher, is_seen):
    process = user.job(name="nightly")
    user.tick()
    user.append(OOM)
    user.end(process)
    if is_seen:
        user.tick()
    user.job(steps(last=5), name="nightly")
    user.tick()
    [job] = objects(watcher("status", "--json"))
    assert (job["state"], [run["alerts"][0]["cause"] for run in job["earlier_runs"]]) == ("running", ["gpu_oom"])
    assert "CUDA out of memory" in watcher("status").splitlines()[-1]
    assert "at train.py:88" in watcher("status", "nightly")


def test_a_live_sweep_shows_its_best_run_and_its_crash(user, watcher):
    def run(label, state, best):
        return RunReport(label=label, state=state, results=[ResultReport("val_loss", best, best, better="lower")])

    crashed = RunReport(label="lr=2", state="failed", summary="CUDA out of memory")
    runs = [run("lr=1", "finished", 0.5), crashed, run("lr=3", "finished", 0.7), run("lr=4", "running", 0.9)]
    keep(user, "sweep", runs=runs, summary="running", progress=Progress(fraction=0.2))
    assert watcher("status").splitlines()[1:] == [
        "sweep  running  run 4, 20%  val_loss 0.5  -",
        "  Earlier   one of its runs failed: lr=2: CUDA out of memory",
    ]


def test_of_many_runs_the_failures_are_kept_longest():
    journal = Journal()
    for run in range(40):
        state, status = ("failed", "critical") if run == 3 else ("finished", "ok")
        journal.note_report(str(run), Report(job="a", state=state, status=status, checked_at=run + 1))
    assert [int(entry.run) for entry in journal.earlier] == [3, *range(30, 39)]


def test_a_job_that_nobody_checks_does_not_look_healthy(user, watcher):
    process = user.job(name="sft", mute="stall")
    user.tick()
    stored = next(user.state.glob("*.json")).read_bytes()

    def seen(later):
        return [
            (job["state"], job["status"], job["overdue"]) for job in objects(watcher("status", "--json", later=later))
        ]

    assert (seen(0), seen(30 * DAY)) == ([("running", "ok", False)], [("running", "unknown", True)])
    assert watcher("status", later=3600).splitlines()[1].split()[:2] == ["sft", "unwatched"]
    assert watcher("status", "sft", later=3600).startswith("UNKNOWN sft: it is not being checked")
    user.end(process)
    assert (seen(3600), seen(30 * DAY)) == ([("gone", "critical", True)], [])
    os.unlink("job.yaml")
    assert (seen(3600), seen(30 * DAY)) == ([("unknown", "unknown", True)], [])
    assert next(user.state.glob("*.json")).read_bytes() == stored


def test_it_fits_80_columns_whatever_the_jobs_hold(user, watcher):
    alert = AlertReport("nan", "critical", None, "损失不是数字 " * 30, ["x" * 300], ["try this " * 30])
    result = ResultReport("验证集/平均准确率_very_long_name", 0.1, -1.234e-07)
    names = ["微调-大模型", "微调" * 50, "llama-3-8b-instruct-sft-lr-2e-5-seed-1", "a"]
    for number, name in enumerate(names):
        numbers = {"progress": Progress(step=10**12), "sparkline": "█▇▆▅▄▃▂▁▁▁▁×", "results": [result]}
        keep(user, name, f"{number}.yaml", alerts=[alert], summary=alert.summary, status="critical", **numbers)
    table = watcher("status")
    assert max(map(columns, (table + watcher("status", names[1])).splitlines())) <= 80
    rows = [line for line in table.splitlines() if "running" in line]
    assert len({columns(row.partition("running")[0]) for row in rows}) == 1
    assert (len(rows), names[2] in table, "-1.234e-07" in table, "\x1b" in table) == (4, True, True, False)


@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour(user, no_color, is_coloured):
    keep(user, "sft")
    ours, theirs = pty.openpty()
    subprocess.run(["watcher", "status"], stdout=theirs, env={**os.environ, "TERM": "xterm", "NO_COLOR": no_color})
    shown = os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert (b"JOB" in shown, b"\x1b[32m" in shown) == (True, is_coloured)


def test_other_state_folders_and_a_damaged_file(user, watcher):
    keep(user, "here")
    keep(user, "there", folder=user.folder / "a")
    keep(user, "unheard-of", folder=user.folder / "b")
    keep(user, "damaged").write_text("{")
    folders.remember(user.folder / "a")
    *rows, warning = watcher("status").splitlines()[1:]
    assert ([row.split()[0] for row in rows], warning.endswith("is damaged")) == (["here", "there"], True)
    assert [job["job"] for job in objects(watcher("status", "--json", "--state", "b"))] == ["unheard-of"]


def test_an_installed_job_is_shown_before_its_first_check_and_without_state(user, watcher, crontab):
    user.job(steps() + NAN, name="sft")
    user.run("install", "job.yaml", "--stateless")
    assert "loss is NaN" in watcher("status")
    assert "keeps no state" in watcher("mute", "sft", code=3)


def test_the_search_of_auto_is_shown_only_once_it_has_stopped(user, watcher, crontab):
    user.run("install", "--auto", "--state", "elsewhere")
    assert watcher("status").startswith("No job is live")
    assert watcher("status", later=3600).splitlines()[1].split()[:2] == ["auto", "unwatched"]


def test_the_state_files_of_the_first_release(user, watcher):
    user.state.mkdir(parents=True)
    for number, name in enumerate(("ended", "open_alerts")):
        stored = json.loads((DATA / "released" / name / "state.json").read_text())
        stored["job"] = str(user.folder / f"{name}-20261225-134917.yaml")
        (user.state / f"job-{number:x<16}.json".replace("x", "a")).write_text(json.dumps(stored))
    later = stored["ticked_at"] + 100 - time.time()
    live, ended = objects(watcher("status", "--json", later=later))
    assert (ended["job"], ended["state"], ended["progress"]["step"]) == ("ended", "failed", 30)
    assert (live["job"], live["status"], live["undelivered"]) == ("sft", "critical", 1)
    assert "was sent before a record was kept" in watcher("status", "ended", later=later)
    assert "CRITICAL sft: loss is NaN" in watcher("status", "sft", later=later)


def test_a_name_that_fits_several_jobs_or_none_gets_the_candidates(user, watcher):
    keep(user, "train", "a.yaml")
    keep(user, "train", "b.yaml", state="finished")
    ids = [job["id"] for job in objects(watcher("status", "--json"))]
    for text in (watcher("status"), watcher("status", "train", code=3), watcher("unmute", "trian", code=3)):
        assert all(id in text for id in ids)
        assert max(map(len, text.splitlines())) <= 80
    watcher("mute", "train")
    assert [len(objects(watcher("status", id, "--json"))[0]["mutes"]) for id in ids] == [1, 0]


def test_what_is_installed_but_has_no_report_yet_is_explained(user, watcher, crontab):
    user.run("install", "--auto")
    assert "--auto is installed, and has not looked yet" in watcher("status")
    user.job()
    user.run("install", "job.yaml")
    os.unlink("job.yaml")
    assert watcher("status").count("its job file is gone") == 1


def test_the_command_in_a_message_mutes_its_alert_until_the_time_is_up(user, watcher, clock):
    user.state = user.folder / "my 'state'"
    name, alpha = "-it's $HOME; 微调", " alpha=2.5"
    process = user.job(steps(more=alpha), name=name, notify=user.inbox_target, chart="off", mute="stall", remind="1h")
    keep(user, name, "namesake.yaml")
    [message] = user.tick()
    program, *words = shlex.split(message["mute_command"])
    assert (program, "alpha is muted until" in watcher(*words)) == ("watcher", True)
    assert watcher("status", "--state", user.state).count("alpha is muted until") == 1
    assert user.tick(under=clock(7 * 60)) == []
    assert kinds(user.tick(under=clock(8 * 60 + 1))) == [("alert", {"alpha": "critical"})]
    watcher("mute", "job.yaml", "--for", "1d", "--state", user.state)
    user.append(OOM)
    user.end(process)
    assert [(message["event"]["kind"], message["alerts"][0]["rule"]) for message in user.tick()] == [("end", "alive")]


def test_a_mute_is_not_lost_to_a_check_that_is_under_way(user, watcher):
    keep(user, "sft")
    check = store.StateFile(Job(path=user.folder / "sft.yaml"), user.state)
    watcher("mute", "sft", "--for", "30m", "overfit")
    watcher("mute", "sft", "disk")
    check.save()
    check.close()

    def muted(later):
        return [mute["rule"] for mute in objects(watcher("status", "sft", "--json", later=later))[0]["mutes"]]

    assert [muted(later) for later in (0, 3600, 8 * 3600)] == [["overfit", "disk"], ["disk"], []]
    assert ("no longer muted" in watcher("unmute", "sft"), muted(0)) == (True, [])


@pytest.mark.parametrize(
    ("words", "reason"), [(["stal"], "`stall`?"), (["config"], "cannot be muted"), (["--for", "9999d"], "a year")]
)
def test_a_mute_that_cannot_be_made(user, watcher, words, reason):
    keep(user, "sft")
    assert reason in watcher("mute", "sft", *words, code=3)


def test_old_state_files_are_deleted_unless_their_job_lives(user, watcher):
    user.job(name="lives")
    user.tick()
    keep(user, "old", state="finished")
    watcher("mute", "old")
    for file in (*user.state.iterdir(), user.write(user.state / "mine.json", "{}")):
        backdate(file, 31 * DAY)
    keep(user, "recent", state="finished")
    pruning.prune(user.state)
    left = {file.name.partition("-")[0] for file in user.state.iterdir()}
    assert left - {"gpu"} == {"job", "recent", "mine.json"}
