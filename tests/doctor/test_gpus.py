"""`launch` and `doctor` judge the cards alike."""

import json

import pytest

IDLE = "gpu\nmemory 24000 0\n"
BUSY = "gpu\nmemory 24000 9000\nproc 1 9000\n"
CLOSED = "gpu\nfail * 4\n"
SMALL = "name T4\ncapability 7.5\n"
SLICES = (
    "mig 1\n"
    "slice\nuuid MIG-a\nmemory 10000 9000\nproc 1 9000\n"
    "slice\nuuid MIG-b\nmemory 10000 0\n"
    "slice\nuuid MIG-c\nmemory 5000 0\n"
)
SECOND_UUID = "GPU-00000000-0000-0000-0000-000000000001"


def set_up(user, scenario, variables):
    user.gpus(scenario)
    for name, value in variables.items():
        user.monkeypatch.setenv(name, value)


def pinned(devices, **more):
    return {"CUDA_VISIBLE_DEVICES": devices, **more}


@pytest.mark.parametrize(
    ("scenario", "variables", "refusal"),
    [
        ("gpu\nmemory 6144 0 500", {}, "is needed"),
        ("gpu\nmemory 6144 0 500\nfail nvmlDeviceGetMemoryInfo_v2 13", {}, "is needed"),
        (IDLE + "remap 0 1 0 1", {}, "remap"),
        (IDLE + "remap 2 1 1 0", {}, None),
        (BUSY + IDLE, pinned("1"), None),
        (BUSY + IDLE + SMALL, pinned("1"), f"CUDA_VISIBLE_DEVICES={SECOND_UUID}"),
        (BUSY + IDLE + SMALL, pinned("1", CUDA_DEVICE_ORDER="PCI_BUS_ID"), None),
        (BUSY + IDLE + SMALL, pinned(SECOND_UUID), None),
        (IDLE + IDLE + SMALL, pinned("1"), None),
        (IDLE + BUSY, pinned("0,7,1"), None),
        (IDLE, pinned("7,0"), "`7`"),
        (IDLE, pinned("0,0"), "repeated"),
        (IDLE + IDLE, pinned("GPU-0000"), "names no GPU"),
        (CLOSED + BUSY, pinned("0"), "GPU 1 is in use"),
        (CLOSED + IDLE, {}, None),
        (BUSY + BUSY + "mig 1", pinned("MIG-1234"), None),
        (BUSY + BUSY + "mig 1", pinned(f"MIG-{SECOND_UUID}/1/0"), None),
        (BUSY + IDLE + "mig 1\necc 0 1", pinned("MIG-1234"), "ECC"),
        (BUSY + BUSY + SLICES, pinned("MIG-a"), "in use"),
        (BUSY + BUSY + SLICES, pinned("MIG-b"), None),
        (BUSY + BUSY + SLICES, pinned("MIG-c"), "is needed"),
        (BUSY + BUSY + SLICES, pinned("MIG-d"), "names no GPU"),
    ],
)
def test_launch_starts_only_on_cards_that_are_ready(user, scenario, variables, refusal):
    set_up(user, scenario, variables)
    done = user.run("launch", "--wait", "--no-install", "--need", "6GB", "--", "touch", "ran")
    assert (user.folder / "ran").exists() == (refusal is None)
    assert refusal is None or refusal in done.stderr


@pytest.mark.parametrize(
    ("scenario", "variables", "severity", "words"),
    [
        (BUSY + IDLE, {}, "warning", "CUDA_VISIBLE_DEVICES=1"),
        (BUSY + IDLE + SMALL, {}, "warning", f"CUDA_VISIBLE_DEVICES={SECOND_UUID}"),
        (BUSY + IDLE + SMALL, {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, "warning", "CUDA_VISIBLE_DEVICES=1"),
        (IDLE + IDLE + SMALL, pinned("1"), "warning", "UUID"),
        (CLOSED + IDLE + BUSY, {}, "warning", f"CUDA_VISIBLE_DEVICES={SECOND_UUID}"),
        (CLOSED + BUSY, {}, "critical", "wait for it"),
        (CLOSED, {}, "critical", "closed to this user"),
        (IDLE + IDLE, pinned("0,7,1"), "warning", "`7`"),
        (IDLE + "throttle 0x80", {}, "warning", "power brake"),
        (IDLE + "remap 0 1 0 1", {}, "critical", "replaced"),
    ],
)
def test_doctors_advice(user, scenario, variables, severity, words):
    set_up(user, scenario, variables)
    findings = json.loads(user.run("doctor", "--json").stdout)["findings"]
    [problem] = [found for found in findings if found["check"] == "gpu" and found["severity"] != "ok"]
    assert problem["severity"] == severity
    assert words in problem["summary"] + problem["mend"]
