"""A Hub that misbehaves makes a check blind, and neither loses a line nor gives a secret away."""

import json
import threading
import time

import pytest
from helpers.hf_jobs_mock import HANG, TOKEN, Cut, JobsHub, Raw, as_event, reports, serving, stamp, watch
from helpers.user import NAN, OOM, rules, steps

LINES = steps().splitlines()
PAGE = Raw(b"<html>\nPlease log in\n</html>")


@pytest.fixture
def hub(user):
    with serving(user) as server:
        yield server


def reason(report):
    [alert] = report["alerts"]
    assert alert["rule"] == "blind"
    return f"{alert['summary']}: {alert['evidence'][0]}"


def with_faults(hub, part, faults, *arguments, **options):
    jobs = [hub.add(*arguments, lines=LINES, **options) for _ in faults]
    for job, fault in zip(jobs, faults, strict=True):
        job.faults[part] = fault
    return jobs


def test_a_state_that_cannot_be_read_is_blind_for_that_job_alone(user, hub):
    cases = [
        (401, "make a lasting token"),
        (403, "the right to manage Jobs"),
        (404, "shows no job"),
        (429, "resets in 55s"),
        (Raw(b"", 429, {"Retry-After": "120"}), "resets in 2m"),
        (503, "answered 503"),
        (HANG, "did not answer in time"),
        (Raw(b'{"status": ', stays_open=True), "did not answer in time"),
        (Cut(), "cut short"),
        (PAGE, "cannot be understood"),
        (Raw(b"[" * 100_000), "cannot be understood"),
        (Raw(b'{"status": {"stage": 7}}'), "cannot be understood"),
        (Raw(b'{"status": {"stage": "STOPPED"}}'), "stage is STOPPED"),
        (Raw(b" " * 9 * 2**20), "does not end"),
    ]
    jobs = with_faults(hub, "state", [fault for fault, _ in cases], "ERROR")
    *blind, healthy = reports(user, [*jobs, hub.add(lines=LINES)])
    for report, (_, words) in zip(blind, cases, strict=True):
        assert report["state"] == "unknown"
        assert words in reason(report)
    assert (healthy["state"], healthy["alerts"]) == ("running", [])


def test_a_stream_that_cannot_be_read_leaves_the_state(user, hub):
    half, silent = b'data: {"data": "step 1/2 loss=na', Raw(b": keep-alive\n\n", stays_open=True)
    faults = [401, 429, 502, HANG, Cut(), Raw(half), Raw(half, stays_open=True), PAGE, Raw(as_event({"new": 1}))]
    of_logs = with_faults(hub, "logs", [*faults, 500, silent, Raw(b"")], age=7200)
    found = reports(user, of_logs + with_faults(hub, "metrics", faults))
    assert {report["state"] for report in found} == {"running"}
    subjects = [reason(report).partition(":")[0] for report in found]
    assert subjects == ["cannot read the log"] * len(of_logs) + ["cannot read the GPU"] * len(faults)


def test_metrics_may_be_missing_for_one_check(user, hub):
    jobs = with_faults(hub, "metrics", [406, 500, Raw(b"")])
    for report in reports(user, jobs, "--state", user.state):
        assert (report["alerts"], "VRAM and RAM were not read" in report["notes"][0]) == ([], True)
    for report in reports(user, jobs, "--state", user.state):
        assert reason(report).startswith("cannot read the GPU")


def test_no_token_and_no_hub(user, hub, monkeypatch):
    watch(user, hub.add())
    (user.home / ".cache/huggingface/token").unlink()
    assert "there is no token" in reason(user.check())
    monkeypatch.setenv("HF_TOKEN", "two\nlines")
    assert "lines" not in reason(user.check())
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{user.closed_port}")
    assert "cannot be reached" in reason(user.check())


def test_a_cut_neither_loses_nor_repeats_a_line(user, hub):
    job = watch(user, hub.add(lines=["one"], age=5))
    burst = ["same", "two", "same", "three\u2028in one line", "", "four"]
    job.log("\n".join(burst))
    for whole_events in (3, 2, 6, None):
        job.faults["logs"] = whole_events and Cut(whole_events)
        user.tick()
        assert rules(user.last) == ({"blind": "unknown"} if whole_events else {})
    [kept] = [path.read_text() for path in user.state.rglob("*.json") if "same" in path.read_text()]
    assert r'"one\nsame\ntwo\nsame\nthreein one line\n\nfour\n"' in kept


def test_trouble_between_two_checks(user, hub):
    user.configure(notify=user.inbox_target)
    jobs = cut_once, cut_twice, diverges, vanishes = [hub.add(lines=LINES) for _ in range(4)]
    reports(user, jobs, "--state", user.state)
    for job in (cut_once, cut_twice):
        job.log(OOM)
        job.end("ERROR", "Job failed with exit code: 1.")
        job.faults["logs"] = Cut(5)
    diverges.log(NAN * 3)
    diverges.faults["logs"] = Cut(len(diverges.events))
    hub.jobs.remove(vanishes)
    *ended, before_the_cut, gone = reports(user, jobs, "--state", user.state)
    for report in ended:  # an end waits one check for its log
        assert (report["state"], "its stage is ERROR" in reason(report)) == ("unknown", True)
    assert rules(before_the_cut) == {"nan": "critical", "blind": "unknown"}
    assert (gone["state"], "or the token has lost access" in reason(gone)) == ("unknown", True)
    assert [message["file"] for message in user.inbox()] == [before_the_cut["file"]]

    cut_once.faults.clear()
    hub.jobs.append(vanishes)
    *ended, _, back = reports(user, jobs, "--state", user.state)
    sent = {message["file"]: message for message in user.inbox()[1:]}
    deaths = [sent[report["file"]] for report in ended]
    assert [(death["alerts"][0]["cause"], "blind" in rules(death)) for death in deaths] == [
        ("gpu_oom", False),
        ("exception", True),
    ]
    assert (back["state"], back["alerts"]) == ("running", [])


def test_streams_that_never_close(user, hub):
    hub.closes, hub.padding = "never", b": keep-alive\n\n"
    busy, behind = hub.add(lines=LINES), hub.add(lines=LINES, quiet=30)
    others = [hub.add(lines=LINES, quiet=120), hub.add("COMPLETED", lines=LINES), hub.add(age=1)]
    others[-1].events.clear()

    def print_for_ever():
        while not hub.stopping.wait(0.1):
            busy.log("still here")
            behind.log("still here", time.time() - 20)

    threading.Thread(target=print_for_ever, daemon=True).start()
    found = [(report["alerts"], report["progress"]["step"]) for report in reports(user, [busy, behind, *others])]
    assert found == [([], 30)] * 4 + [([], None)]


def test_a_short_tail_is_read_unless_more_is_new(user, hub):
    job = watch(user, hub.add(lines=steps(last=600, total=9000).splitlines()))
    user.tick()
    job.log(steps(601, 610, total=9000))
    user.tick()
    job.log("step 611/9000 loss=nan\n" + steps(612, 1500, total=9000))
    job.faults["logs"] = Cut(3)
    user.tick()
    job.faults.clear()
    user.tick()
    tails = [int(path.partition("=")[2]) for _, path in hub.requests if "tail" in path]
    assert tails == [5000, 500, 500, 5000, 500, 5000]
    assert ("nan" in rules(user.last), user.last["progress"]["step"], user.last["notes"]) == (True, 1500, [])


def test_lines_too_long_to_get_through_are_asked_for_in_smaller_number(user, hub):
    job = watch(user, hub.add("ERROR", lines=["x " * 100_000] * 60 + OOM.splitlines()))
    assert [alert["cause"] for alert in user.check()["alerts"]] == ["gpu_oom"]
    assert hub.requests[-1] == ("GET", f"/api/jobs/{job.address}/logs?tail=10")


def test_any_field_but_the_stage_may_be_missing_or_odd(user, hub):
    jobs = [hub.add(lines=LINES) for _ in range(5)]
    names = [*jobs[0].describe().keys() - {"status"}, "timeoutSeconds", "attempts", "retry", "finishedAt"]
    for job, odd in zip(jobs, [None, "", [[]], {"name": "../x", "x": None}, float("nan")], strict=True):
        job.fields = dict.fromkeys(names, odd) | {"status": {"stage": "RUNNING", "message": odd, "failureCount": odd}}
        job.gpu = dict.fromkeys(job.gpu, odd)
        job.events += [{"data": odd, "timestamp": odd}, {"data": "late", "timestamp": stamp(time.time() - 99)}]
    assert [(report["alerts"], report["progress"]["step"]) for report in reports(user, jobs)] == [([], 30)] * 5


def test_the_token_follows_no_redirect_to_another_host(user, hub):
    moved, strayed, real = (hub.add(lines=LINES) for _ in range(3))
    moved.faults["state"] = Raw(b"", 307, {"Location": f"/api/jobs/{real.address}"})
    with JobsHub() as stranger:
        strayed.faults["state"] = Raw(b"", 307, {"Location": f"{stranger.url}/api/jobs/{real.address}"})
        followed, refused = reports(user, [moved, strayed])
    assert (followed["state"], "is not followed" in reason(refused), stranger.requests) == ("running", True, [])


def test_nothing_of_the_environment_or_the_command_is_shown_or_stored(user, hub):
    secrets = ["hunter2", "a1b2c3d4e5f6a7b8c9d0", "open-wide-7", "plainword", "swordfish", TOKEN]
    private = ["acme/unreleased-corpus", "moonshot.py", "--quiet-launch"]
    fields = {
        "environment": {"DB_PASSWORD": secrets[0], "WHO": secrets[1], "DATA": private[0], "LOSS_KEY": "train_loss"},
        "command": ["bash", "-c", f"MY_SECRET={secrets[3]} python {private[1]}"],
        "arguments": ["--api-key", secrets[2], private[2], "--max_tokens", "100000", "--password=swordfish"],
    }
    log = [*steps(total=100000).replace("loss", "train_loss").splitlines(), *OOM.splitlines()[:-1]]
    log.append(f"ValueError: cannot use {' '.join(secrets)}")
    message = f"Job failed with exit code: 1. Reason: {' '.join(secrets + private)}"
    jobs = [hub.add("ERROR", message, log, **fields), hub.add("SCHEDULING", message, **fields)]
    user.configure(notify=user.inbox_target)
    failed, pending = reports(user, jobs, "--state", user.state)
    assert (rules(failed), pending["state"]) == ({"alive": "critical"}, "pending")
    assert (bool(failed["metrics"]["loss"]), failed["progress"]["total"]) == (True, 100000)
    stored = [path.read_text(errors="replace") for path in user.state.rglob("*") if path.is_file()]
    everything = json.dumps([failed, pending, user.inbox(), stored])
    assert ("cannot use ***" in everything, [word for word in secrets + private if word in everything]) == (True, [])
