"""The real binding, on a stand-in driver."""

import fcntl
import json
import os
import subprocess

import pytest
from helpers.user import rules

OTHER, HOST = 1, 4_100_000  # a process that is not the job's, and one that does not exist here
MINE = "gpu\nmemory 1000 500\nproc {pid} 500\n"
FULL = "gpu\nmemory 1000 990\n"


@pytest.mark.parametrize(
    ("scenario", "alerts"),
    [
        (MINE, {}),
        (FULL + "proc {pid} 990", {"vram": "warning"}),
        (FULL + "proc {pid} none", {"vram": "warning"}),
        (FULL + f"proc {OTHER} 990\n" + MINE, {}),
        (FULL + f"proc {HOST} 990", {"vram": "warning"}),
        (FULL, {"vram": "warning"}),
        ("gpu", {"cpu_only": "warning"}),
        (FULL + "fail *RunningProcesses* 3", {"vram": "warning"}),
        (FULL + f"proc {OTHER} 990", {"cpu_only": "warning"}),
        ("fail *RunningProcesses_v3 13\n" + MINE, {}),
        (MINE + "throttle 0x4\necc 5 0 90 7", {}),
        (MINE + "throttle 0x20", {"temperature": "warning"}),
        (MINE + "throttle 0x80", {"temperature": "warning"}),
        (MINE + "remap 0 1 0 1", {"gpu": "critical"}),
        (MINE + "remap 3 1 1 0", {}),
        ("gpu\nmemory 6144 5700 400\nproc {pid} 5700", {"vram": "warning"}),
        (MINE + "temp 90", {"temperature": "warning"}),
        (MINE + "ecc 0 2", {"gpu": "critical"}),
        (MINE + "fail nvmlDeviceGetMemoryInfo* 3", {}),
        (MINE + "mig 1\nfail nvmlDeviceGetMemoryInfo* 4", {}),
        (MINE + "fail nvmlDeviceGetMemoryInfo* 999", {"blind": "unknown"}),
        ("gpu\nfail * 15", {"gpu": "critical", "blind": "unknown"}),
        ("gpu\nfail * 15\n" + MINE, {}),
        ("fail nvmlInit* 18", {"blind": "unknown"}),
        ("crash nvmlInit*", {"blind": "unknown"}),
        (MINE + "temp 90\nfail nvmlDeviceGetTemperature 13", {"temperature": "warning"}),
        (MINE + "temp 90\nfail nvmlDeviceGetTemperatureV 13", {"temperature": "warning"}),
        ("gpu\nmig 1\nfail * 4\n" + MINE, {}),
        ("gpu\n" * 15 + FULL + "proc {pid} 990", {"vram": "warning"}),
    ],
)
def test_rules_on_the_jobs_own_gpus(user, scenario, alerts):
    user.gpus(scenario.format(pid=user.job().pid))
    assert rules(user.check()) == alerts


def test_what_is_reported_of_a_card(user):
    user.gpus(MINE.format(pid=user.job().pid))
    [card] = user.check()["gpus"]
    assert (card["index"], card["used_bytes"], card["total_bytes"], card["job_bytes"]) == (
        0,
        500 << 20,
        1000 << 20,
        500 << 20,
    )


def test_in_a_container_cuda_visible_devices_decides(user, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    user.job()
    user.gpus(FULL + f"proc {HOST} 990\n" + MINE.format(pid=HOST + 1))
    report = user.check()
    assert ([card["index"] for card in report["gpus"]], rules(report)) == ([1], {})


def test_the_gpus_key(user):
    user.gpus(FULL)
    for gpus, alerts in (([], set()), ([0], {"vram"}), ([3], {"blind", "cpu_only"})):
        user.job(gpus=gpus)
        assert set(rules(user.check())) == alerts


def test_no_driver_is_a_note(user):
    user.job()
    report = user.check()
    assert (report["code"], report["notes"]) == (0, ["no NVIDIA driver, so no GPU is watched"])


def test_a_hung_driver_does_not_hide_the_jobs_end(user):
    user.job(alive=False)
    user.gpus("hang nvmlInit*")
    assert rules(user.check()) == {"alive": "critical", "gpu": "critical"}


@pytest.mark.parametrize(
    ("size", "others", "fault"),
    [(24, 3, ""), (32, 1, ""), (32, 4, "fail *RunningProcesses_v2 13\n"), (32, 2, "fail *RunningProcesses_v3 13\n")],
)
def test_process_records_of_either_size(user, size, others, fault):
    crowd = "".join(f"proc {HOST + n} 10\n" for n in range(others))
    cards = f"{FULL}proc {HOST} 990\ngpu\nmemory 1000 500\n{crowd}proc {user.job().pid} 400"
    user.gpus(f"proc_v3_size {size}\n{fault}{cards}")
    report = user.check()
    assert ([(card["index"], card["job_bytes"]) for card in report["gpus"]], rules(report)) == ([(1, 400 << 20)], {})


def test_a_name_that_is_not_text_does_not_hide_the_card(user):
    user.gpus(f"{FULL}proc {user.job().pid} 990\n".encode() + b"name \xf8\x95\xa0\x81")
    assert rules(user.check()) == {"vram": "warning"}


@pytest.mark.parametrize(
    ("devices", "first_card", "watched", "advises_uuid"),
    [
        ("1", "name T4\n", [0, 1], True),
        ("GPU-b", "name T4\n", [1], False),
        ("1,7,0", "", [1], False),
        ("MIG-1234", "mig 1\n", [0], False),
    ],
)
def test_the_cards_that_a_container_may_be_using(user, monkeypatch, devices, first_card, watched, advises_uuid):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", devices)
    user.job()
    user.gpus(MINE.format(pid=HOST) + first_card + MINE.format(pid=HOST + 1) + "uuid GPU-b")
    report = user.check()
    assert [card["index"] for card in report["gpus"]] == watched
    assert any("UUID" in note for note in report["notes"]) == advises_uuid


def check_at_once(user, count, scenario):
    """Each job has its own check, as under cron. Returns the alerts of each."""
    user.gpus(scenario + "\n" + MINE.format(pid=user.job().pid))
    files = [user.write(f"job{n}.yaml", (user.folder / "job.yaml").read_text()) for n in range(count)]
    checks = [
        user.start("watcher", "check", file, "--json", "--state", user.state, stdout=subprocess.PIPE) for file in files
    ]
    return [rules(json.loads(check.communicate()[0])) for check in checks]


@pytest.mark.parametrize(("count", "scenario"), [(8, "hang nvmlInit* 2"), (4, "queue nvmlInit* 3")])
def test_a_slow_driver_under_many_checks_is_not_hung(user, count, scenario):
    assert check_at_once(user, count, scenario) == [{}] * count


def test_a_hung_driver_is_reported_by_every_check(user):
    assert [alerts.get("gpu") for alerts in check_at_once(user, 3, "hang nvmlInit*")] == ["critical"] * 3


def test_no_probe_joins_two_rounds_of_stuck_ones(user, monkeypatch):
    """The stand-in can always be killed, so the test holds the locks that stuck probes would."""
    trace = user.folder / "calls"
    monkeypatch.setenv("FAKE_NVML_TRACE", str(trace))
    with user.write(user.state / f"gpu-{os.uname().nodename}.lock", "").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX, 1, 0)
        assert check_at_once(user, 1, "") == [{}]
        trace.unlink()
        fcntl.lockf(lock, fcntl.LOCK_EX, 1, 2**48)
        assert (check_at_once(user, 1, "")[0]["gpu"], trace.exists()) == ("critical", False)
    assert check_at_once(user, 1, "") == [{}]


def test_a_reading_that_fails_does_not_clear_the_power_brake(user):
    user.configure(notify=user.inbox_target)
    card = MINE.format(pid=user.job().pid)
    user.gpus(card + "throttle 0x80")
    assert [message["status"] for message in user.tick()] == ["warning"]
    user.gpus(card + "fail *Reasons 999")
    assert user.tick() + user.tick() == []
    user.gpus(card)
    assert [message["status"] for message in user.tick() + user.tick()] == ["ok"]
