"""Secrets that a cut runs through, and lines that are slow to match."""

from pathlib import Path

import pytest
from helpers.user import NAN, OOM, rules, steps

from watcher.observe.logs.merge import read_logs
from watcher.observe.logs.reader import Request
from watcher.support.redact import redact

OWN = "Zq7 Wx9,Kv3:Jm5/Rt8Ys2Pn4Lb6Gd"
TOKEN = "hf_" + "Zq7Wx9Kv3Jm5Rt8Ys2Pn4Lb6GdZq7Wx9Kv"
FRAGMENTS = ("Zq7", "Wx9", "Kv3", "Jm5", "Rt8", "Ys2", "Pn4", "Lb6")


def leaks(text):
    path = Path("secret.log")
    path.write_text(text)
    log = read_logs([str(path)], Request(over=True, secrets=(OWN,)), None, None, False)
    shown = redact(repr(log).replace("\\n", " "), [OWN])
    return [fragment for fragment in FRAGMENTS if fragment in shown]


@pytest.mark.parametrize("secret", [OWN, TOKEN])
@pytest.mark.parametrize("filler", ["x", "x ", "x,"])
@pytest.mark.parametrize("edge", [60, 160, 2048, 4096])
def test_no_cut_leaves_a_part_of_a_secret(secret, filler, edge):
    for length in range(edge - 50, edge + 10, 12):
        padding = (filler * length)[:length]
        lines = [
            f"ValueError: {padding}{secret} was refused",
            f"step 31 loss=nan {padding}{secret}{filler * 3000} loss=nan",
            f"step 31 {filler * 3000}{secret}={padding} loss=nan",
        ]
        assert [leaks(steps(last=3) + OOM + line) for line in lines] == [[], [], []], length


def test_a_half_written_secret_is_masked():
    assert leaks(steps() + "logging in with " + OWN[:20]) == []


def test_a_secret_does_not_become_part_of_a_name():
    assert leaks("step 1 password: Zq7Wx9Kv3Jm5 loss=nan\n") == []


@pytest.mark.parametrize("run", ["ACGT", "_", "1", "111,", " \t"])
def test_long_runs_of_one_kind_of_character_leave_the_check_time_to_see(user, run):
    filler = run * (3900 // len(run))
    lines = (f"step {n}/1000 loss {1 / n:.4f} {'abcdefghij'[n % 10] * (n // 10)} 1% {filler}:\n" for n in range(1, 900))
    user.job("".join(lines) + NAN)
    assert rules(user.check()) == {"nan": "critical"}
