import json
import os
import sys

import pytest
from helpers.user import TELEGRAM

IDLE = "gpu\nmemory 24000 0\n"
BUSY = "gpu\nmemory 24000 9000\nproc 1 9000\n"


def examine(user, scenario, *flags, built_for="12.4", sees=True, hip=None, kernels=""):
    """With a torch of the test's own in the user's environment. Returns the findings by their check."""
    user.write(
        "env/torch/__init__.py",
        f"__version__ = '2.5'\nclass version: cuda = {built_for!r}; hip = {hip!r}\n"
        f"class cuda: is_available = lambda: {sees}; get_arch_list = lambda: {kernels.split()}",
    )
    user.program("python", f'PYTHONPATH={user.folder}/env exec {sys.executable} "$@"')
    user.gpus(scenario)
    done = user.run("doctor", "--json", *flags)
    report = json.loads(done.stdout)
    assert done.returncode == {"ok": 0, "warning": 1, "critical": 2, "unknown": 3}[report["status"]]
    assert all(finding["mend"] for finding in report["findings"] if finding["severity"] != "ok")
    return lambda check: [(f["severity"], f["summary"]) for f in report["findings"] if f["check"] == check]


@pytest.mark.parametrize(
    ("scenario", "flags", "severity", "words"),
    [
        (IDLE, [], "ok", "fp16 and bf16"),
        (IDLE + "capability 7.5", [], "ok", "no bf16"),
        (IDLE, ["--need", "40GB"], "critical", "is needed"),
        (BUSY, [], "critical", "PID 1 ("),
        (IDLE + BUSY, [], "warning", "GPU 1 is in use"),
        (IDLE + "throttle 0x40", [], "warning", "thermal"),
    ],
)
def test_the_cards(user, scenario, flags, severity, words):
    found, summary = examine(user, scenario, *flags)("gpu")[-1]
    assert (found, words in summary) == (severity, True)


@pytest.mark.parametrize(
    ("built_for", "sees", "severity", "words"),
    [
        ("12.8", True, "ok", "sees the GPU"),
        ("13.0", False, "critical", "too new"),
        (None, False, "critical", "CPU alone"),
        ("12.1", False, "critical", "sees no GPU"),
    ],
)
def test_torch_against_the_driver(user, built_for, sees, severity, words):
    [(found, summary)] = examine(user, "cuda 12.2\n" + IDLE, built_for=built_for, sees=sees)("torch")
    assert (found, words in summary) == (severity, True)


@pytest.mark.parametrize(
    ("capabilities", "kernels", "severity"),
    [
        ("7.0", "sm_75 sm_80 sm_120 compute_120", "critical"),
        ("6.1", "", "critical"),
        ("12.0", "sm_80 sm_90 compute_90a", "critical"),
        ("8.0", "sm_86", "critical"),
        ("8.9", "sm_80 sm_90", "ok"),
        ("12.0", "sm_90 compute_90", "ok"),
        ("6.1 8.6", "sm_75 sm_86", "warning"),
    ],
)
def test_torch_needs_kernels_for_the_card(user, capabilities, kernels, severity):
    cards = "".join(f"{IDLE}capability {capability}\n" for capability in capabilities.split())
    [(found, summary)] = examine(user, cards, built_for="13.0", kernels=kernels)("torch")
    assert (found, "no kernels for GPU 0" in summary) == (severity, severity != "ok")


@pytest.mark.parametrize(
    ("scenario", "sees", "driver", "torch"),
    [("fail nvmlInit* 9", True, "warning", "ok"), (IDLE, False, "ok", "critical")],
)
def test_a_rocm_torch_is_named(user, scenario, sees, driver, torch):
    findings = examine(user, scenario, built_for=None, hip="6.2", sees=sees, kernels="gfx942")
    [(of_driver, _)], [(of_torch, summary)] = findings("driver"), findings("torch")
    assert (of_driver, of_torch, "ROCm 6.2" in summary) == (driver, torch, True)


def test_send_delivers_a_picture_or_says_why_not(user, chat):
    user.configure(notify=TELEGRAM)
    assert examine(user, IDLE, "--send")("channel") == [("ok", "a test message went to telegram")]
    assert [list(request.files) for request in chat.delivered()] == [[], ["chart.png"]]
    chat.fail("telegram", 401)
    assert examine(user, IDLE, "--send")("channel")[0][0] == "critical"


def test_the_text_report_with_no_driver(user):
    done = user.run("doctor", user.write("train.py", "open('ran', 'w')"))
    assert (done.returncode, done.stdout.splitlines()[0], os.path.exists("ran")) == (2, "NOT READY", False)
