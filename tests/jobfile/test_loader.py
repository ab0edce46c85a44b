import os
import random
from pathlib import Path

import pytest
from helpers.judging import job_with
from helpers.user import TELEGRAM, TELEGRAM_TOKEN

from watcher.jobfile import loader
from watcher.jobfile.schema import Capacity, Limit

PLAIN = "name: 2026\npid: 12345\nlog: train.log\nthresholds:\n  alpha: 3e-4\n"


@pytest.fixture
def load(user):
    return lambda content, name="job.yaml": loader.load(user.write(name, content))


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("alpha", "3e-4", 0.0003),
        ("alpha", '"2.0"', 2.0),
        ("alpha", "off", None),
        ("vram", "95 %", Capacity(share=0.95)),
        ("vram", "0.95", Capacity(share=0.95)),
        ("vram", "10 GiB", Capacity(size=10 * 2**30)),
        ("vram", "10GB", Capacity(size=10**10)),
        ("stall", "1h30m", 5400),
        ("stall", "90s", 90),
        ("stall", "15 minutes", 900),
        ("temperature", "80 °C", 80),
        ("metrics", "{Reward: {below: 0.2, after: 200}}", {"Reward": Limit(below=0.2, after=200)}),
    ],
)
def test_values_are_read_as_people_write_them(load, key, text, value):
    job = load(f"pid: 1\nthresholds:\n  {key}: {text}\n")
    assert (job.errors, getattr(job.thresholds, key)) == ((), value)


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.encode("utf-16-be"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "   \n"),
        PLAIN.replace("pid", "PID").replace("alpha", "Alpha"),
        PLAIN.replace("12345", '"12345"'),
        PLAIN.replace(": ", ":\N{NO-BREAK SPACE}"),
        PLAIN + "names:\nnotify:\nmute: []\npatterns: {}\n",
        ("# café\n" + PLAIN).encode("cp1252"),
        "---\n" + PLAIN,
    ],
)
def test_however_it_is_saved_the_job_is_the_same(load, user, saved):
    job = load(saved)
    assert (job.errors, job.name, job.pid, job.log, job.thresholds.alpha) == ((), "2026", 12345, (str(user.log),), 3e-4)


def test_all_errors_come_at_once_with_file_line_key_and_fix(load):
    job = load("pid: 0\nlgo: a.log\nthresholds:\n  vram: 10\n  stall: 15\nalpha: 2\nmute: [vrom]\npid: 5\n")
    said = sorted(error.removeprefix(f"{job.path}:") for error in job.errors)
    wanted = [
        ("1: pid", "above 0"),
        ("2: lgo", "`log`"),
        ("4: thresholds.vram", "10% or 10GB"),
        ("5: thresholds.stall", "15m"),
        ("6: alpha", "under `thresholds:`"),
        ("7: mute", "`vram`"),
        ("8: pid", "line 1"),
    ]
    assert len(said) == len(wanted)
    for error, (start, fix) in zip(said, wanted, strict=True):
        assert error.startswith(start)
        assert fix in error


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("name: x\n", "nothing to watch"),
        ("pid: 1\nslurm: 2\n", "keep one"),
        ("pid: 1\nthresholds:\n\talpha: 2\n", ":3: a tab"),
        ("pid: 1\nnotify: tgram://${NOT_SET}/1\n", "${NOT_SET}"),
        ("pid: 1\nnotify: [tgram://${A}/1]\n", "in quotes"),
        ("pid: 1\npatterns: {failed: '('}\n", "regular expression"),
        ("pid: 1\nenv_file: missing.env\n", "missing.env"),
        ("pid: 1\n---\npid: 2\n", "second document"),
        ("a: &a [x, x]\nb: &b [*a, *a]\nc: [*b, *b]\n", "nested"),
        ("log: " + "[" * 100_000, "nesting"),
        ("#" * 300_000, "256 KiB"),
        ("- pid: 1\n", "key: value"),
        (b"\x7fELF\x01\x02", "not a text file"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_file_is_refused_with_its_cause(load, content, cause):
    assert cause in "\n".join(load(content).errors)


@pytest.mark.parametrize("line", [f"notify: {TELEGRAM_TOKEN}", f"notify: [{TELEGRAM}", f"notify: {{{TELEGRAM}: 1}}"])
def test_an_error_never_quotes_a_secret(load, line):
    errors = "\n".join(load(f"pid: 1\n{line}\n").errors)
    assert errors
    assert TELEGRAM_TOKEN[12:].lower() not in errors.lower()


def test_the_default_name_comes_from_the_file_or_its_folder(load):
    assert [load("pid: 1", name).name for name in ("sft.yaml", "kinebot/job.yaml")] == ["sft", "kinebot"]


def test_paths_start_at_the_file_that_names_them(load, user):
    user.configure(template="mine.j2")
    job = load("log: [../a.log, ~/b.log]", "deep/job.yaml")
    assert job.log == (str(user.folder / "a.log"), str(user.home / "b.log"))
    assert job.template == str(user.home / ".config/watcher/mine.j2")


def test_the_job_outranks_the_defaults_which_outrank_the_variable(load, user, monkeypatch):
    monkeypatch.setenv("WATCHER_NOTIFY", "json://variable")
    assert load("pid: 1").notify[0].url == "json://variable"
    user.configure(notify="json://default", thresholds={"alpha": 5, "stall": "1m"})
    job = load("pid: 1\nnotify:\nthresholds: {alpha: 3}")
    assert (job.notify[0].url, job.thresholds.alpha, job.thresholds.stall) == ("json://default", 3, 60)
    assert [target.url for target in load("pid: 1\nnotify: json://own").notify] == ["json://own"]
    assert load("pid: 1\nnotify: []").notify == ()


def test_variables_come_from_the_environment_and_then_the_env_file(load, user, monkeypatch):
    user.write(".env", "export HOST='file'\nWHERE=a$b # comment\n")
    monkeypatch.setenv("HOST", "shell")
    assert load("pid: 1\nenv_file: .env\nnotify: json://${HOST}/${WHERE}").notify[0].url == "json://shell/a$b"


def test_a_broken_file_keeps_every_target_that_can_be_read(load, user):
    user.configure(notify="json://default")
    job = load("pid: [1\nnotify:\n  - json://own\n  - json://${NOT_SET}\n")
    assert job.errors
    assert [target.url for target in job.notify] == ["json://default", "json://own"]


def test_any_bytes_give_a_job_or_errors(user):
    seed = (Path(__file__).parents[1] / "data/every_key.yaml").read_bytes()
    pieces = [
        b"\t",
        b"\n",
        b": ",
        b"- ",
        b"[",
        b"{",
        b"}",
        b"&a ",
        b"*a ",
        b"${X}",
        b"'",
        b"\0",
        b"\xff",
        b"!!x ",
        b"? ",
        b"9" * 400,
    ]
    chance = random.Random(7)
    outcomes = set()
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 300))):
        data = bytearray(seed)
        for _ in range(chance.randint(0, 3)):
            at = chance.randrange(len(data))
            data[at : at + chance.choice((0, 0, 1, 9))] = chance.choice(pieces)
        outcomes.add(bool(loader.load(user.write("job.yaml", bytes(data))).errors))
    assert outcomes == {True, False}


@pytest.mark.parametrize(("word", "meaning"), [("AUTO", "auto"), ("true", "auto"), ("off", None)])
def test_the_words_for_a_tracker(word, meaning):
    assert job_with(f"tracker: {word}").tracker == meaning
