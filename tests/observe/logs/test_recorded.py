"""Real runs with injected faults. Their labels are model-labelled."""

import json
import os
import random
import re

import pytest
from helpers.judging import fired, look
from helpers.user import DATA

LABELS = [json.loads(line) for line in (DATA / "recorded/labels.jsonl").read_text().splitlines()]


def recorded(label):
    return (DATA / f"recorded/{label['id']}.log").read_bytes()


def outline(label, data):
    over = label["outcome"] in ("finished", "failed", "gone") or label.get("ended")
    report = look(data, alive=not over)
    return report.state, {alert.rule: alert.cause for alert in report.alerts}, report.metrics["loss"]


def each(labels):
    return pytest.mark.parametrize("label", labels, ids=lambda label: label["id"])


@each(LABELS)
def test_the_verdict_is_the_label(label):
    state, alerts, loss = outline(label, recorded(label))
    if label["outcome"] in ("running", "finished"):
        assert (state, alerts) == (label["outcome"], {})
    elif label["outcome"] in ("failed", "gone"):
        assert state == label["outcome"]
        assert alerts["alive"] in (label["causes"] or [None])
    else:
        assert label["outcome"] in alerts
    assert loss in (label["loss"] or [None])


@each([label for label in LABELS if label["outcome"] in ("finished", "running") and label["id"] != "r12"])
def test_a_healthy_run_is_quiet_wherever_it_is_cut(label):
    data = recorded(label)
    for cut in range(0, len(data), len(data) // 25):
        assert fired(look(data[:cut], quiet_for=120)) == {}, cut


@each(LABELS)
@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: re.sub(rb"([^\r\n]+)", rb"\033[32m\1\033[0m", data),
        lambda data: re.sub(rb"([^\r\n]+)", rb"[rank0]: \1", data),
        lambda data: data.replace(b"\n", b"\n\0\0\0", 3),
        lambda data: b"caf\xe9 \x80\x81\xfe\n" + data,
    ],
    ids=["crlf", "colour", "rank", "nul", "latin1"],
)
def test_line_ends_colours_and_prefixes_change_nothing(label, change):
    assert outline(label, change(recorded(label))) == outline(label, recorded(label))


def test_any_bytes_cut_anywhere_never_raise():
    chance = random.Random(3)
    logs = [recorded(label) for label in LABELS]
    odd = [
        b"nan",
        b"inf",
        b"9" * 400,
        b"1e999",
        b"-",
        b"0/0",
        b"/",
        b"\r",
        b"\n",
        b"\x1b[",
        b"." * 80,
        b" " * 500,
        b"epoch ",
        b"loss,",
    ]
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 200))):
        data = bytearray()
        for log in chance.sample(logs, 3):
            start = chance.randrange(len(log))
            data += log[start : start + chance.randrange(4000)]
        for _ in range(chance.randrange(40)):
            at = chance.randrange(len(data) + 1)
            data[at : at + chance.randrange(3)] = chance.choice([*odd, chance.randbytes(5)])
        assert "blind" not in fired(look(b"start\n" + data, alive=chance.random() < 0.5, quiet_for=2000, age=9000))
