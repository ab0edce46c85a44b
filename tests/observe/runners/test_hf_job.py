"""What a Hugging Face Job's stage, log and metrics are taken to mean."""

import json
import re
import time
from functools import partial

import pytest
import yaml
from helpers.hf_jobs_mock import GIB, ORG, TOKEN, reports, serving, watch
from helpers.user import NAN, OOM, kinds, rules, steps

FAILED = "Job failed with exit code: 1."
KILLED = "Job failed with exit code: 137. Reason: Error"
OOM_KILLED = "Job failed with exit code: 137. Reason: OOMKilled"


@pytest.fixture
def hub(user):
    with serving(user) as server:
        yield server


def lines(*arguments, **options):
    return steps(*arguments, **options).splitlines()


def advice_of(report):
    [alert] = report["alerts"]
    return "\n".join(alert["advice"])


def test_a_healthy_job_takes_three_reading_requests(user, hub):
    job = watch(user, hub.add(lines=lines(), timeoutSeconds=86400))
    report = user.check()
    assert (report["code"], report["state"], report["progress"]["step"], report["notes"]) == (0, "running", 30, [])
    assert [(gpu["name"], gpu["used_bytes"], gpu["utilization"]) for gpu in report["gpus"]] == [("A10G", 18e9, 97)]
    assert (report["hf_job"]["id"], report["hf_job"]["flavor"]) == (job.address, "a10g-small")
    root = f"/api/jobs/{job.address}"
    assert hub.requests[0] == ("GET", root)
    assert sorted(hub.requests[1:]) == [("GET", f"{root}/logs?tail=5000"), ("GET", f"{root}/metrics")]
    assert "Job started" not in json.dumps(report)


def test_each_end(user, hub):
    ends = {
        ("COMPLETED", None, ""): ("finished", None, None),
        ("ERROR", FAILED, OOM): ("failed", "critical", "gpu_oom"),
        ("ERROR", None, OOM): ("failed", "critical", "gpu_oom"),
        ("ERROR", FAILED, ""): ("failed", "critical", "exception"),
        ("ERROR", "Something new: a timeout while pulling", ""): ("failed", "critical", "exception"),
        ("ERROR", OOM_KILLED, ""): ("failed", "critical", "host_oom"),
        ("ERROR", KILLED, ""): ("failed", "critical", "killed"),
        ("ERROR", "Job timeout", ""): ("failed", "critical", "time_limit"),
        ("ERROR", "Workload evicted, storage limit exceeded (50G)", ""): ("failed", "critical", "disk_full"),
        ("CANCELED", None, ""): ("failed", "warning", "cancelled"),
        ("DELETED", None, ""): ("failed", "warning", "cancelled"),
    }
    jobs = [hub.add(stage, message, lines() + last.splitlines()) for stage, message, last in ends]
    jobs[0].faults["logs"] = 404
    for report, expected in zip(reports(user, jobs), ends.values(), strict=True):
        [alert] = report["alerts"] or [{"severity": None, "cause": None, "advice": []}]
        assert (report["state"], alert["severity"], alert["cause"]) == expected
        assert not re.search("resume from the last checkpoint|dmesg", " ".join(alert["advice"]))
    assert not [path for _, path in hub.requests if path.endswith("metrics")]


def test_a_job_that_never_starts(user, hub):
    words = {
        "ErrImagePull: not found": "its image could not be had",
        "Job scheduling timeout": "no hardware came free",
        "Job timeout": "no hardware came free",
        "Exit code: 128. Reason: StartError": "its command could not be started",
        None: "it failed before it printed anything",
    }
    jobs = [hub.add("SCHEDULING") for _ in range(len(words) + 2)]
    for job, message in zip(jobs, words, strict=False):
        job.end("ERROR", message)
    jobs[-2].end("CANCELED")
    jobs[-1].message = "Waiting for hardware"
    hub.closes = "with the job"
    *failed, cancelled, waiting = reports(user, jobs)
    for report, summary in zip(failed, words.values(), strict=True):
        assert (rules(report), summary in report["alerts"][0]["summary"]) == ({"alive": "critical"}, True)
        assert report["notes"] == []
    assert rules(cancelled) == {"alive": "warning"}
    assert (waiting["state"], waiting["alerts"], "Waiting for hardware" in waiting["summary"]) == ("pending", [], True)


def test_out_of_memory_names_the_next_flavour(user, hub):
    cases = {
        ("t4-small", FAILED): "`--flavor l4x1`: 24 GB of VRAM",
        ("a10g-large", FAILED): "`--flavor l40sx1`: 48 GB of VRAM",
        ("a10g-largex4", FAILED): "`--flavor l40sx4`",
        ("h200", FAILED): "shard the model (FSDP or ZeRO-3) over `--flavor h200x2`",
        ("h200x8", FAILED): "h200x8 is the largest",
        ("b900", FAILED): "`hf jobs hardware`",
        ("a10g-small", OOM_KILLED): "`--flavor a10g-large`: 46 GB of RAM",
        ("a10g-large", OOM_KILLED): "`--flavor l40sx1`: 62 GB of RAM",
        ("t4-small", KILLED): "if it ran out of RAM, use `--flavor t4-medium`",
        ("cpu-basic", OOM_KILLED): "`--flavor cpu-upgrade`: 32 GB of RAM",
        ("cpu-performance", OOM_KILLED): "no flavour like cpu-performance has more RAM",
        (None, OOM_KILLED): "`hf jobs hardware`",
    }
    logs = {FAILED: lines() + OOM.splitlines(), OOM_KILLED: lines(), KILLED: lines()}
    jobs = [hub.add("ERROR", message, logs[message], flavor=flavour) for flavour, message in cases]
    for report, words in zip(reports(user, jobs), cases.values(), strict=True):
        assert words in advice_of(report)


def test_time(user, hub):
    half = lines(last=500)
    jobs = [
        hub.add(lines=lines(last=100), timeoutSeconds=1800),
        hub.add(lines=lines(last=100)),
        hub.add("ERROR", "Job timeout", half, age=1800, timeoutSeconds=1800),
        hub.add("ERROR", "Job timeout", half, age=1803),
        hub.add("ERROR", "Job timeout", ["Downloading torch"], age=1800, timeoutSeconds=1800),
        hub.add("ERROR", "Job timeout", ["Downloading torch"], age=1803),
        hub.add("ERROR", "Job timeout", ["Downloading torch"], startedAt=None, durations=None),
    ]
    too_slow, without_limit, timed_out, by_its_times, *without_pace, without_times = reports(user, jobs)
    assert (rules(too_slow), "`--timeout 12" in advice_of(too_slow)) == ({"deadline": "warning"}, True)
    assert rules(without_limit) == {}
    for report in (timed_out, by_its_times):
        assert re.search("`--timeout 7[56]m`", advice_of(report))
    assert ["at least 1h (`--timeout 60m`)" in advice_of(report) for report in without_pace] == [True, True]
    assert ["hung at the start" in advice_of(report) for report in (timed_out, without_times)] == [False, True]
    assert "`--timeout 2h`" in advice_of(without_times)


def test_the_metrics_feed_the_rules(user, hub):
    user.configure(thresholds={"vram": "95%", "ram": "90%"})
    jobs = full_card, full_ram, unused, on_cpu = [hub.add(lines=lines()) for _ in range(4)]
    full_card.gpu["memory_used_bytes"] = 22_500_000_000
    full_ram.ram["memory_used_bytes"] = 13.5 * GIB
    unused.gpu |= {"memory_used_bytes": 0, "utilization": 0}
    on_cpu.gpu, on_cpu.fields["flavor"] = None, "cpu-basic"
    found = reports(user, jobs)
    assert list(map(rules, found)) == [{"vram": "warning"}, {"ram": "warning"}, {"cpu_only": "warning"}, {}]
    assert ("l40sx1" in advice_of(found[0]), "a10g-large" in advice_of(found[1])) == (True, True)


def test_a_leak(user, hub):
    job = watch(user, hub.add(lines=lines(total=100_000)))
    for number in range(5):
        job.log(steps(31 + number, 31 + number, total=100_000))
        job.gpu["memory_used_bytes"] += 2**28
        job.ram["memory_used_bytes"] += GIB
        user.tick()
    assert [(alert["rule"], alert["summary"].split()[0]) for alert in user.last["alerts"]] == [
        ("leak", "VRAM"),
        ("leak", "RAM"),
    ]


def test_a_silent_log_is_critical_only_beside_an_idle_gpu(user, hub):
    busy, idle = (hub.add(lines=lines(last=300), age=9000, quiet=7200) for _ in range(2))
    never_began = hub.add(lines=["Installed 66 packages in 226ms", "Starting training"], age=7200, quiet=7100)
    idle.gpu["utilization"] = never_began.gpu["utilization"] = 0
    of_busy, of_idle, at_the_start = reports(user, [busy, idle, never_began])
    assert rules(of_busy) == {"stall": "warning"}
    assert (rules(of_idle), "hf jobs cancel" in advice_of(of_idle)) == ({"stall": "critical"}, True)
    assert "eval_dataset" in advice_of(at_the_start)


def test_a_hang_at_the_start_is_told_before_the_default_limit(user, hub):
    cases = [(1000, 1800, 0), (1000, 1800, 97), (800, 1800, 0), (1000, 7200, 0)]
    jobs = [hub.add(lines=["Installed 66 packages"], age=age, timeoutSeconds=limit) for age, limit, _ in cases]
    for job, (*_, load) in zip(jobs, cases, strict=True):
        job.gpu["utilization"] = load
    hung, *others = reports(user, jobs)
    assert (rules(hung), "eval_dataset" in advice_of(hung)) == ({"deadline": "warning"}, True)
    assert list(map(rules, others)) == [{}] * 3


def test_a_job_is_followed_from_the_queue_to_its_model(user, hub):
    job = watch(user, hub.add("SCHEDULING", age=0), expect="hf://me/m/model.bin", notify=user.inbox_target)
    assert (user.tick(), user.last["state"]) == ([], "pending")
    job.start()
    job.log(steps())
    assert (user.tick(), user.last["state"], hub.asked) == ([], "running", [])
    job.log(steps(31, 1000))
    job.end("COMPLETED")
    assert kinds(user.tick()) == [("end", {})]
    hub.requests.clear()
    assert (user.tick(), user.last["state"], user.last["progress"]["step"]) == ([], "finished", 1000)
    assert [path for _, path in hub.requests if "/jobs/" in path] == [f"/api/jobs/{job.address}"]
    job.end("DELETED")
    assert (user.tick(), user.last["state"], user.last["code"]) == ([], "finished", 0)
    hub.jobs.clear()
    assert (user.tick(), user.last["state"], user.last["code"]) == ([], "finished", 0)


def test_a_model_that_was_never_pushed(user, hub):
    watch(user, hub.add("COMPLETED", lines=lines(last=1000)), expect="hf://me/empty")
    report = user.check()
    assert rules(report) == {"expect": "critical"}
    assert ("--secrets HF_TOKEN" in advice_of(report), "rescue" in advice_of(report)) == (True, False)


def test_paths_of_this_machine_do_not_mislead(user, hub):
    job = watch(user, hub.add(lines=lines()), expect="out/model.safetensors")
    [alert] = user.check()["alerts"]
    assert (alert["rule"], "hf://OWNER/NAME" in alert["evidence"][0]) == ("config", True)
    watch(user, job, tracker="runs")
    assert "`tracker` is read on this machine" in " ".join(user.check()["notes"])


def test_each_attempt_is_a_run_of_its_own(user, hub):
    user.configure(notify=user.inbox_target)
    jobs = keeps_its_log, loses_its_log = [hub.add(lines=lines(), quiet=20, attempts=2) for _ in range(2)]
    check = partial(reports, user, jobs, "--state", user.state)
    check()
    loses_its_log.log(OOM, time.time() - 10)
    loses_its_log.stage, loses_its_log.failures = "SCHEDULING", 1
    check()
    loses_its_log.events.clear()
    keeps_its_log.log(OOM, time.time() - 10)
    keeps_its_log.failures = 1
    for job in jobs:
        job.start()
        job.log(steps(last=5))
    for report in check():
        assert (report["state"], report["progress"]["step"], report["hf_job"]["restarts"]) == ("running", 5, 1)
    sent = [(rules(message), message["alerts"][0]["cause"]) for message in user.inbox()]
    assert sent == [({"alive": "warning"}, "gpu_oom")] * 2
    for job in jobs:
        job.log(NAN)
        job.failures = 2
        job.end("ERROR", OOM_KILLED)
    assert [report["hf_job"]["restarts"] for report in check()] == [1, 1]
    assert ["host_oom" in [alert["cause"] for alert in death["alerts"]] for death in user.inbox()[2:]] == [True, True]


def test_a_mark_is_a_restart_only_after_an_attempt(user, hub):
    own_line = hub.add(lines=["Installed 66 packages", "===== Job started at Fri Dec 25 =====", *lines()])
    looked_for_hardware = hub.add(attempts=3)
    looked_for_hardware.start(time.time() - 300)
    looked_for_hardware.log(steps())
    stamped_late = hub.add(lines=lines(), attempts=3)
    stamped_late.events[0]["timestamp"] = "2999-01-01T00:00:00Z"
    looping = hub.add(lines=OOM.splitlines(), quiet=500, attempts=5)
    for ago in (400, 300, 200):
        looping.start(time.time() - ago)
        looping.log(OOM, time.time() - ago + 10)
    looping.start()
    loop, *others = reports(user, [looping, own_line, looked_for_hardware, stamped_late])
    assert loop["summary"].startswith("it is in a crash loop (restart 4): CUDA out of memory")
    for report in others:
        assert (report["alerts"], report["progress"]["step"], report["hf_job"]["restarts"]) == ([], 30, 0)


def test_init_stores_the_real_owner(user, hub):
    own, shared = hub.add(labels={"name": "sft-${HOME}"}), hub.add(owner=ORG)
    user.run("init", "--hf-job", own.id, "-o", "own.yaml")
    user.run("init", "--hf-job", shared.id, "-o", "shared.yaml")
    user.run("init", "--hf-job", f"https://huggingface.co/jobs/{shared.address}")
    assert yaml.safe_load((user.folder / "own.yaml").read_text()) == {"name": "sft-{HOME}", "hf_job": own.address}
    for file in ("shared.yaml", "job.yaml"):
        text = (user.folder / file).read_text()
        assert yaml.safe_load(text) == {"name": f"hf-{shared.id[-8:]}", "hf_job": shared.address}
        assert "# expect: hf://" in text
    refused = user.run("init", "--hf-job", "0" * 24, "-o", "none.yaml")
    assert (bool(refused.returncode), "shows no job" in refused.stderr) == (True, True)
    assert not (user.folder / "none.yaml").exists()
    assert {method for method, _ in hub.requests} == {"GET"}


def test_install_and_the_check_that_cron_makes(user, hub, monkeypatch, crontab):
    watch(user, hub.add(lines=lines()), name="sft", notify=user.inbox_target)
    monkeypatch.setenv("HF_HOME", str(user.folder / "hf"))
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    refused = user.run("install", "job.yaml")
    assert (bool(refused.returncode), "HF_TOKEN" in refused.stderr, crontab()) == (True, True, b"")
    user.write("hf/token", TOKEN)
    assert user.run("install", "job.yaml").returncode == 0
    [entry] = [line for line in crontab().decode().splitlines() if "job.yaml" in line]
    assert TOKEN not in entry
    user.start("/bin/sh", "-c", entry.split(maxsplit=5)[5], env={"PATH": "/usr/bin:/bin"}).wait()
    [row] = [line for line in user.run("status").stdout.splitlines() if "sft" in line]
    assert ("running" in row, "3%" in row) == (True, True)


def test_a_token_from_the_env_file_and_prometheus(user, hub):
    (user.home / ".cache/huggingface/token").unlink()
    user.write(".env", f"HF_TOKEN={TOKEN}\n")
    watch(user, hub.add(lines=lines()), name="sft", env_file=".env")
    text = user.run("check", "job.yaml", "--format", "prometheus").stdout
    labels = f'name="sft",file="{user.folder}/job.yaml"'
    assert f'watcher_job_state{{{labels},state="running"}} 1' in text
    assert f"watcher_step{{{labels}}} 30" in text
    assert f'watcher_vram_used_bytes{{{labels},gpu="0"}} 18000000000' in text


def test_fifty_jobs_whose_streams_stay_open(user, hub):
    hub.closes = "never"
    jobs = [hub.add(lines=lines(last=30 + number)) for number in range(50)]
    found = [(report["status"], report["progress"]["step"]) for report in reports(user, jobs)]
    assert (found, len(hub.requests)) == ([("ok", 30 + number) for number in range(50)], 150)
    assert ("GET", f"/api/jobs/{jobs[0].address}/logs?tail=1000") in hub.requests
