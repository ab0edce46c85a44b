"""The real apprise plug-ins, against stand-ins for the services."""

import json

import pytest
from support.user import DISCORD, NAN, OOM, SLACK_BOT, SLACK_HOOK, TELEGRAM, TELEGRAM_TOKEN, steps

from watcher.notifiers import Message, dialects

AWKWARD = "a_b_c ``` <!channel> & {{ 7*7 }} {{app_id}} <module> @everyone *x*"


def pictures(chat, service):
    return [
        data for request in chat.delivered(service) for data in request.files.values() if data.startswith(b"\x89PNG")
    ]


def texts(chat, service=None):
    return [request.text for request in chat.delivered(service) if request.text]


def test_each_service_gets_inert_text_and_the_picture(user, chat):
    ntfy = f"ntfy://127.0.0.1:{chat.port}/topic"
    user.job(
        steps() + NAN + AWKWARD + "\n", name="a_b <!here>", notify=[TELEGRAM, SLACK_BOT, SLACK_HOOK, DISCORD, ntfy]
    )
    assert all(sent["sent"] for sent in user.check()["delivery"])
    assert [request.pings for request in chat.requests if request.pings] == []
    assert [len(pictures(chat, service)) for service in ("telegram", "slack", "discord", "ntfy")] == [1, 1, 1, 1]
    [telegram] = [request for request in chat.delivered("telegram") if request.text]
    assert telegram.text.startswith("CRITICAL a_b <!here>: loss is NaN at step 999 of 1,000")
    assert AWKWARD in telegram.code[-1]
    assert len(texts(chat, "slack")) == 2
    for text in texts(chat, "slack"):
        assert AWKWARD.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;") in text.replace("\u200b", "")
        assert (text.count("```") % 2, "█" in text, "127.0.0.1" in text) == (0, True, False)


def test_a_long_message_is_cut_to_fit_with_job_and_cause_kept(user, chat):
    user.write("long.j2", "{{ headline }}\n\n{% for _ in range(300) %}  {{ tail[-1] }} <&> 😀\n{% endfor %}")
    user.job(OOM, alive=False, name="sft", template="long.j2", notify=[TELEGRAM, SLACK_HOOK, DISCORD])
    user.check()
    assert ["CRITICAL sft: CUDA out of memory" in text for text in texts(chat)] == [True] * 3


@pytest.mark.parametrize(
    ("url", "failing"), [(TELEGRAM, "sendPhoto"), (SLACK_BOT, "files."), ("json://127.0.0.1:{port}/x", "/x")]
)
def test_a_failed_picture_neither_costs_the_text_nor_repeats_it(user, chat, url, failing):
    user.job(steps() + NAN, notify=url.format(port=chat.port))
    chat.fail(failing, 413, times=1)
    assert (user.check()["delivery"][0]["sent"], len(texts(chat))) == (True, 1)


def test_a_failed_target_costs_no_other_and_is_printed_without_its_secret(user, chat):
    user.job(steps(last=1000), alive=False, chart="off", notify=[TELEGRAM, "nosuch://secret12345", SLACK_HOOK])
    chat.fail("telegram", 500)
    done = user.run("check", "job.yaml")
    assert (done.returncode, len(texts(chat, "slack"))) == (3, 1)
    assert "not delivered to telegram" in done.stderr
    assert "not delivered to nosuch" in done.stderr
    assert not any(secret in done.stdout + done.stderr for secret in (TELEGRAM_TOKEN[10:], "secret12345"))


def test_min_severity_and_when_to_notify(user, chat):
    user.job(
        steps() + NAN + steps(1000, 1001),
        chart="off",
        notify=[{"url": TELEGRAM, "min_severity": "critical"}, SLACK_HOOK],
    )
    assert [sent["target"] for sent in user.check()["delivery"]] == ["slack"]
    user.write("train.log", steps())
    assert user.check()["delivery"] == []
    assert len(user.check("--notify", "always")["delivery"]) == 2


@pytest.mark.parametrize(("url", "shown"), [("https://charts.example.org/chart?c=1", True), (None, False)])
def test_a_webhook_gets_the_picture_by_url_only_from_a_public_server(url, shown):
    message = Message(title="t" * 400, body="", severity="ok", report={}, image_url=url)
    blocks = json.loads(dialects.slack(message, with_image=True))["blocks"]
    assert (blocks[-1].get("image_url") == "https://charts.example.org/chart?c=1") == shown
    assert len(blocks[0]["text"]["text"]) == 150
