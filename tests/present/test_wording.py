"""What messages say, and that nothing in the wording can keep one from going out."""

import itertools
import json
import os
import random
import re
import time

import pytest
from helpers import chat_mock
from helpers.judging import job_with, look
from helpers.sending import alert, event, incident, send
from helpers.user import DATA, DISCORD, NAN, OOM, SLACK_BOT, SLACK_HOOK, TELEGRAM, steps

from watcher.deliver.message import compose
from watcher.deliver.outbox import Event
from watcher.jobfile.schema import Job
from watcher.notifiers import dialects
from watcher.present import filters, render
from watcher.present.picture import Picture
from watcher.present.render import WORDING_FAILED

CHATS = [TELEGRAM, SLACK_BOT, SLACK_HOOK, DISCORD, "ntfy://127.0.0.1:{port}/topic"]


def worded(*events, job=None):
    return compose(job or Job(), events, 0, Picture())


def everything_sent(chat):
    return [json.dumps(request.fields, ensure_ascii=False) for request in chat.delivered()]


def test_a_reminder_says_still_and_keeps_the_evidence_and_the_advice():
    report = look(steps() + NAN, keys="name: sft")
    first, reminder = (
        worded(Event(report.checked_at, kind, "critical", report.summary, report=report))
        for kind in ("alert", "reminder")
    )
    assert reminder.title == "STILL CRITICAL sft: loss is NaN at step 999 of 1,000"
    assert (reminder.body, "Try: " in reminder.body) == (first.body, True)


def test_a_recovery_names_its_subject_in_every_kind_of_message():
    gone = incident("temperature", "GPU 1", resolved=True)
    recovery = event("recovery", gone)
    assert worded(recovery).title == "RECOVERED sft: temperature (GPU 1) cleared; running"
    assert "Cleared: temperature (GPU 1)." in worded(event("alert", incident(), gone)).body
    assert "RECOVERED temperature (GPU 1)" in worded(alert(), recovery).body


def test_progress_takes_any_mix_of_unknown_values():
    values = {
        "step": 5,
        "total": 10,
        "epoch": 1.0,
        "epochs": 3,
        "fraction": 0.5,
        "seconds_per_step": 2,
        "eta_seconds": 9,
    }
    for chosen in itertools.product(*((value, None, 0, float("nan")) for value in values.values())):
        assert not re.search("None|nan|^,|  ", filters.progress(dict(zip(values, chosen, strict=True))))
    assert filters.progress(values) == "5 / 10 (50%), 2 s/step, 9s left"


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ("{{ 1 / 0 }}", "ZeroDivisionError"),
        ("{% for _ in range(10**15) %}{% endfor %}", "it did not end within 5 s"),
        ("{% for _ in range(10**15) %}more{% endfor %}", "it printed more than"),
    ],
    ids=["error", "endless", "flood"],
)
def test_a_users_template_that_fails_costs_neither_the_message_nor_the_report(user, chat, source, why):
    user.write("mine.j2", source)
    user.job(steps() + NAN, name="sft", chart="off", template="mine.j2", notify=TELEGRAM)
    for text in (user.run("check", "job.yaml").stdout, chat.delivered()[0].text):
        assert text.startswith("CRITICAL sft: loss is NaN")
        assert re.search(f"the template failed: .*mine.j2: {why}", text)


def test_a_template_that_fails_for_one_job_still_words_the_others(user):
    picky = str(user.write("picky.j2", "{{ 1 / (alerts | length) }} of {{ job }}"))
    ill, well = alert().report, event("status").report
    first, failed, last, built_in = render.report_texts([(ill, picky), (well, picky), (ill, picky), (ill, None)])
    assert (first, last, built_in.splitlines()[0]) == ("1.0 of sft", "1.0 of sft", "CRITICAL sft: nan is bad")
    assert "the template failed" in failed


def test_a_template_that_hangs_is_run_once_for_all_its_jobs(user, monkeypatch):
    def hang(path):
        user.append("read\n")
        time.sleep(600)

    monkeypatch.setattr(render, "compile_own", hang)
    monkeypatch.setattr(render, "_OWN_TEMPLATE_SECONDS", 2)
    texts = render.report_texts([(alert().report, "hung.j2")] * 3)
    assert (["hung.j2: it did not end" in text for text in texts], user.log.read_text()) == ([True] * 3, "read\n")


def test_a_short_message_also_says_that_the_template_failed(user):
    job = Job(template=str(user.folder / "missing.j2"))
    assert "the template failed" in worded(event("status"), job=job).body


def fail(*_, **__):
    raise TypeError("a flaw")


@pytest.mark.parametrize("url", CHATS)
@pytest.mark.parametrize("flaw", ["templates", "dialect", "refusal"])
def test_when_wording_fails_the_headline_goes_out_inert(chat, monkeypatch, url, flaw):
    if flaw == "templates":
        monkeypatch.setattr(render, "template", fail)
    elif flaw == "dialect":
        monkeypatch.setattr(dialects, "paragraphs", fail)
    else:
        chat.fail("", 400, times=1)
    grave = alert()
    grave.report.job = "<module> <!here> @everyone"
    assert send(url.format(port=chat.port), [grave]) is None
    [text] = everything_sent(chat)
    assert ("nan is bad" in text, WORDING_FAILED in text, chat.delivered()[0].pings) == (True, True, [])


def test_a_broken_jinja_leaves_the_headline_in_the_message_and_on_the_screen(user, chat, monkeypatch):
    user.write("broken/jinja2.py", "raise ImportError('cannot import name soft_unicode')")
    monkeypatch.setenv("PYTHONPATH", str(user.folder / "broken"))
    user.job(steps() + NAN, name="sft", chart="off", notify=TELEGRAM)
    for text in (user.run("check", "job.yaml").stdout, chat.delivered()[0].text):
        assert text.startswith("CRITICAL sft: loss is NaN")
        assert f"{WORDING_FAILED}: ImportError: cannot import name soft_unicode" in text


def test_an_event_that_cannot_be_worded_blocks_none_behind_it(chat):
    odd_time, odd_loss, no_report = alert(), event("alert", incident("gpu"), incident("disk")), alert()
    odd_time.at = -1e30
    odd_loss.report.metrics["loss"] = "no number"
    no_report.report = None
    assert send(TELEGRAM, [odd_time], [odd_loss], [no_report], [event("status")]) is None
    texts = [request.text for request in chat.delivered()]
    assert [WORDING_FAILED in text for text in texts] == [True, True, False, False]
    assert ("disk is bad" in texts[1], "nan is bad" in texts[2]) == (True, True)


def test_one_odd_job_costs_no_other_its_metrics():
    good, odd_path, odd_values = look(steps()), look(steps()), look(steps() + NAN)
    odd_path.file = "caf\udce9"
    odd_values.job, odd_values.progress = "odd", None
    odd_values.metrics = {"loss": []}
    text = render.prometheus([good, odd_path, odd_values]).encode().decode()
    assert len(re.findall(r"(?m)^watcher_loss\{", text)) == 2
    assert re.search(r'name="odd".*rule="nan"\} 2', text)


ODD_NUMBERS = ["0", "-1", "1e308", "1e-320", "nan", "inf", "-inf", "9" * 30, "9" * 400, "1.5k", "10.0M", "0.00", "?"]
ODD_LINES = [
    "\rEpoch {}:  {}%|#  | {}/{} [00:{}<01:10, {}it/s, loss={}]",
    "\r{}it [00:{}, {}s/it]",
    "Epoch {}/{}\n{}/{} ━━━━━━━━ {}s {}ms/step - loss: {}\n",
    "step {}/{} loss={} alpha={} grad_norm={}\n",
    "{{'loss': {}, 'grad_norm': {}, 'epoch': {}}}\n",
    "epoch {} of {}, iter {}, loss {}\n",
    "ValueError: <b> & ``` @everyone <!channel> {{{{ app_id }}}} \\ {} 😀\n",
    OOM,
]
RECORDED = sorted((DATA / "recorded").glob("*.log"))


def odd_lines(chance):
    line = chance.choice(ODD_LINES)
    fixed = [chance.choice([*ODD_NUMBERS, *[None] * 15]) for _ in range(7)]  # None counts up, as a real log does
    return "".join(line.format(*(number or n for number in fixed)) for n in range(1, chance.randint(2, 15))).encode()


def arbitrary_log(chance):
    log = chance.choice(RECORDED).read_bytes() if chance.random() < 0.6 else b""
    log = log[: chance.randint(0, min(len(log), 20_000))]
    share = chance.choice((0, 0.02, 0.3))
    log = re.sub(rb"[\d.]+", lambda n: chance.choice(ODD_NUMBERS).encode() if chance.random() < share else n[0], log)
    log = b"starting\n" * 500 + log  # or it might be mostly junk, and be refused as binary
    for _ in range(chance.randint(0, 3)):
        log += odd_lines(chance) if chance.random() < 0.8 else chance.randbytes(chance.randint(1, 300))
    return log


def as_request(host, path, fields):
    return chat_mock.Request("", host, path, {}, fields, {})


def assert_every_dialect_is_accepted(message):
    for name in ("text.j2", "html.j2", "markdown.j2", "teams.j2"):
        assert len(dialects.fitted(name, message, 3900).encode()) <= 3900
    telegram = {"chat_id": 1, "parse_mode": "HTML", "text": dialects.fitted("telegram.j2", message, 4096)}
    requests = {
        chat_mock.telegram: as_request("", "/sendMessage", telegram),
        chat_mock.discord: as_request("", "", {"content": dialects.fitted("discord.j2", message, 1990)}),
        chat_mock.slack: as_request("hooks.slack.com", "", json.loads(dialects.slack(message))),
    }
    for service, request in requests.items():
        service(request)
        assert (message.title.split()[0] in request.text, request.pings) == (True, [])


def test_any_bytes_in_a_log_are_worded_in_every_dialect_without_the_fallback():
    job = job_with()
    for seed in range(int(os.environ.get("FUZZ_ROUNDS", 250))):
        chance = random.Random(seed)
        report = look(arbitrary_log(chance), alive=chance.random() < 0.5, quiet_for=chance.choice((0, 10**5)))
        kind = chance.choice(("alert", "reminder", "recovery", "end", "restart", "status"))
        events = [Event(report.checked_at - age, kind, report.status, report.summary, (), report) for age in (99, 0)]
        message = worded(*events[: chance.randint(1, 2)], job=job)
        assert WORDING_FAILED not in message.body + render.report_text(report), seed
        assert_every_dialect_is_accepted(message)
        json.dumps(message.report, allow_nan=False)
        for line in render.prometheus([report]).splitlines():
            assert line.startswith("#") or re.search(r"\} (-?[\d.]+(e[+-]\d+)?|NaN|[+-]Inf)$", line), seed


@pytest.mark.parametrize(
    ("details", "expected"),
    [
        ({"id": "48", "state": "RUNNING", "nodes": "n1", "limit_seconds": 14400}, ["48 RUNNING on n1, limit 4h"]),
        ({"id": 48}, ["48"]),
        ({"queue": "long"}, []),
    ],
)
def test_a_runners_line_shows_whichever_details_it_knows(details, expected):
    report = alert().report
    report.slurm = details
    text = render.report_text(report)
    assert WORDING_FAILED not in text
    assert re.findall(r"(?m)^  Slurm     (.*)", text) == expected
