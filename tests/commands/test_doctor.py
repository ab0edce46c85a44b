import json
import os
import sys

import pytest
from support.user import TELEGRAM

IDLE = "gpu\nmemory 24000 0\n"
BUSY = "gpu\nmemory 24000 9000\nproc 1 9000\n"


def examine(user, scenario, *flags, built_for="12.4", sees=True):
    """With a torch of the test's own in the user's environment. Returns the findings by their check."""
    user.write(
        "env/torch/__init__.py",
        f"__version__ = '2.5'\nclass version: cuda = {built_for!r}\nclass cuda: is_available = lambda: {sees}",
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


def test_send_delivers_a_picture_or_says_why_not(user, chat):
    user.configure(notify=TELEGRAM)
    assert examine(user, IDLE, "--send")("channel") == [("ok", "a test message went to telegram")]
    assert [list(request.files) for request in chat.delivered()] == [[], ["chart.png"]]
    chat.fail("telegram", 401)
    assert examine(user, IDLE, "--send")("channel")[0][0] == "critical"


def test_the_screen_with_no_driver(user):
    done = user.run("doctor", user.write("train.py", "open('ran', 'w')"))
    assert (done.returncode, done.stdout.splitlines()[0], os.path.exists("ran")) == (2, "NOT READY", False)
