"""The real binding, on a stand-in driver."""

import pytest
from support.user import rules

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
        (MINE + "temp 90", {"temperature": "warning"}),
        (MINE + "ecc 0 2", {"gpu": "critical"}),
        (MINE + "fail nvmlDeviceGetMemoryInfo* 3", {}),
        (MINE + "mig 1\nfail nvmlDeviceGetMemoryInfo* 4", {}),
        (MINE + "fail nvmlDeviceGetMemoryInfo* 999", {"blind": "unknown"}),
        ("gpu\nfail * 15", {"gpu": "critical", "blind": "unknown"}),
        ("gpu\nfail * 15\n" + MINE, {}),
        ("fail nvmlInit* 18", {"blind": "unknown"}),
        ("crash nvmlInit*", {"blind": "unknown"}),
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


def test_a_hung_driver_does_not_hide_a_death(user):
    user.job(alive=False)
    user.gpus("hang nvmlInit*")
    assert rules(user.check()) == {"alive": "critical", "gpu": "critical"}
