"""The real apprise plug-ins, against stand-ins for the services."""

import json
import re
from contextlib import closing

import pytest
from apprise.plugins.custom_json import NotifyJSON
from apprise.plugins.emby import NotifyEmby
from helpers.chat_mock import HANDLERS
from helpers.judging import look
from helpers.sending import alert, send
from helpers.user import DISCORD, NAN, OOM, SLACK_BOT, SLACK_HOOK, TELEGRAM, TELEGRAM_TOKEN, steps

from watcher.deliver import sending
from watcher.deliver.outbox import Event
from watcher.deliver.sending import Shipment
from watcher.jobfile.schema import Job, Target
from watcher.notifiers import Message, dialects
from watcher.present import picture
from watcher.present.chart import Chart, Curve
from watcher.present.picture import Picture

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


@pytest.mark.parametrize(
    ("server", "shown"),
    [("https://charts.example.org", True), ("http://10.0.0.5:3400", False), ("http://charts.internal", False)],
)
def test_a_webhook_gets_the_picture_by_url_only_from_a_public_server(chat, server, shown):
    report = look(steps() + NAN, keys=f"quickchart: {server}")
    assert send(SLACK_HOOK, [Event(0, "alert", "critical", report.summary, report=report)]) is None
    [blocks] = [attachment["blocks"] for attachment in chat.delivered()[0].fields["attachments"]]
    assert [block["image_url"] for block in blocks if block["type"] == "image"] == [report.chart_url] * shown


def test_a_title_that_is_too_long_for_slacks_header_is_repeated_below_it():
    header, section = json.loads(dialects.slack(Message(title="t" * 400, body="", severity="ok", report={})))["blocks"]
    assert (len(header["text"]["text"]), section["text"]["text"]) == (150, "t" * 400)


def test_telegrams_photo_is_silent_and_its_text_is_not(user, chat):
    user.job(steps() + NAN, notify=TELEGRAM)
    user.check()
    assert [request.fields["disable_notification"] for request in chat.delivered()] == [False, "true"]


@pytest.mark.parametrize(
    ("url", "field"),
    [
        ("mmost://127.0.0.1:{port}/3ccdd113474722377935511fc85d3dd4", "text"),
        ("rocket://abc/def@127.0.0.1:{port}/?mode=webhook", "text"),
        ("nctalk://me:secret@127.0.0.1:{port}/room", "message"),
    ],
)
def test_a_log_pings_nobody_in_other_chats(user, chat, url, field):
    log = steps() + NAN + "@channel <!here> ``` @**all** <users/all>\n"
    user.job(log, name="@all [x](y)", chart="off", notify=url.format(port=chat.port))
    assert user.check()["delivery"][0]["sent"]
    text = chat.delivered()[0].fields[field]
    assert not re.search(r"@[\w*]|<!|<users", text)
    assert "@channel <!here> ``` @**all**" in text.replace("\u200b", "")
    assert text.count("```") % 2 == 0 < text.count("```")


def test_teams_keeps_each_line_apart(user, chat):
    teams = "workflows://prod-1.westus.logic.azure.com:443/abcdef123456/signature123456"
    user.job(steps() + NAN + "<at>Ann</at> a_b_c\n", name="sft", chart="off", notify=teams)
    user.check()
    title, body = chat.delivered("teams")[0].fields["attachments"][0]["content"]["body"]
    assert title["text"].startswith("CRITICAL sft: loss is NaN")
    assert not re.search(r"(?<!\n)\n(?!\n)|<at>|a_b", body["text"])
    assert "\n\n│ step 30/1000 loss=0.5667\n\n" in body["text"]


@pytest.mark.parametrize(
    ("url", "status", "said", "fix"),
    [
        (SLACK_BOT, 200, "not_in_channel", "/invite"),
        (SLACK_BOT, 200, "invalid_auth", "bot token"),
        (SLACK_BOT, 200, "missing_scope", "chat:write"),
        (SLACK_BOT, 200, "channel_not_found", "channel's name"),
        (SLACK_HOOK, 404, "no_service", "new webhook"),
        (TELEGRAM, 400, "Bad Request: chat not found", "chat id"),
        (TELEGRAM, 401, "Unauthorized", "@BotFather"),
        (TELEGRAM, 403, "Forbidden: bot was blocked by the user", "unblock"),
        (DISCORD, 404, "Unknown Webhook", "new webhook"),
        ("ntfy://127.0.0.1:{port}/t", 403, "forbidden", "may post there"),
        ("json://127.0.0.1:{port}/x?optional=yes", 503, "down for repairs", "trouble of its own"),
    ],
)
def test_a_services_own_error_comes_with_the_fix(chat, url, status, said, fix):
    chat.fail("", status, why=said)
    reason, advice = send(url.format(port=chat.port), [alert()]).split(". Fix: ")
    assert (reason, fix in advice, len(chat.requests)) == (f"HTTP {status}: {said}", True, 1)


def test_an_error_is_masked_before_it_is_cut(chat):
    chat.fail("", 500, why="x" * 370 + " " + "kumquat" * 9)
    error = send(f"json://127.0.0.1:{chat.port}/" + "kumquat" * 9, [alert()])
    assert ("xxx ***" in error, "kumq" in error) == (True, False)


def test_a_failed_connection_does_not_quote_the_address(user):
    error = send(f"ntfy://127.0.0.1:{user.closed_port}/short", [alert()])
    assert error == "the connection failed. Fix: check the host in the URL, and the network"


def test_success_without_a_request_is_not_sent(chat, monkeypatch):
    monkeypatch.setattr(NotifyJSON, "send", lambda *_, **__: True)
    assert send(f"json://127.0.0.1:{chat.port}/x", [alert()]).startswith("apprise made no request")


def test_a_refusal_that_apprise_overlooks_is_not_sent(chat):
    chat.fail("", 200, why="NOT OK")
    assert send(SLACK_BOT, [alert()]) == "HTTP 200: NOT OK"


def test_a_media_server_with_nobody_to_notify_is_not_sent(chat, monkeypatch):
    monkeypatch.setitem(HANDLERS, "hook", lambda request: {"AccessToken": "t", "Id": "me"})
    monkeypatch.setattr(NotifyEmby, "sessions", lambda self: {})
    assert "no Emby sessions" in send(f"emby://me:secret@127.0.0.1:{chat.port}", [alert()])


def test_a_slow_target_gets_the_message_once(user, chat):
    chat.slow("/hook", 5)
    user.job(steps() + NAN, chart="off", notify=f"json://127.0.0.1:{chat.port}/hook")
    user.tick()
    user.tick()
    assert len(chat.requests) == 1


@pytest.mark.parametrize(("url", "upload"), [(TELEGRAM, "sendPhoto"), (SLACK_BOT, "files.")])
def test_texts_count_as_sent_before_any_upload_begins(chat, monkeypatch, url, upload):
    monkeypatch.setattr(picture, "make_all", lambda wanted: [Picture(b"\x89PNG") for _ in wanted])
    chat.fail(upload, "hang")
    event = alert()
    event.chart = Chart("", "step", ["1"], [Curve("loss", [1.0])])
    shipment = Shipment(Job(), Target(url=url), [[event], [event]])
    with closing(sending.ship([shipment])) as sent:
        assert [next(sent).error, next(sent).error] == [None, None]
    assert len(texts(chat)) == 2
