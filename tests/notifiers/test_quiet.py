"""A notice makes no sound and pages nobody, and the alert after it is as loud as ever."""

import json

import apprise
import pytest
from helpers.sending import alert, event, send
from helpers.user import DISCORD, TELEGRAM
from msgspec.structs import replace

from watcher.notifiers import quiet
from watcher.notifiers.apprise import Apprise
from watcher.present.report import NoticeReport
from watcher.support import isolate

RISEN = NoticeReport("overfit", "eval_loss has risen", [], ["use the best checkpoint"])


def notice():
    """While a critical alert is open."""
    report = replace(alert().report, notices=[RISEN])
    return replace(event("notice"), report=report, summary=RISEN.summary, notices=(RISEN,), weight="ok")


@pytest.mark.parametrize(
    ("url", "field", "silent", "loud"),
    [
        (TELEGRAM, "disable_notification", True, False),
        (DISCORD, "flags", 4096, None),
        ("ntfy://127.0.0.1:{port}/topic?priority=max", "x-priority", "low", "max"),
        ("gotify://127.0.0.1:{port}/token12345?priority=high", "priority", 3, 8),
        ("bark://127.0.0.1:{port}/device?level=critical", "level", "passive", "critical"),
    ],
)
def test_only_a_message_of_notices_alone_is_silent(chat, url, field, silent, loud):
    assert send(url.format(port=chat.port), [notice()], [alert()], [alert(), notice()]) is None
    assert [(request.headers | request.fields).get(field) for request in chat.delivered()] == [silent, loud, loud]
    first, _, digest = (json.dumps(request.headers | request.fields) for request in chat.delivered())
    assert ("NOTICE sft: eval" in first, "Still open: nan is bad" in first, "has risen" in digest) == (True,) * 3


def test_the_picture_after_a_text_makes_no_second_sound(chat):
    # In a child, as always: once apprise has started its threads here, no fork of this process can send.
    assert isolate.call(lambda: Apprise({"url": DISCORD}).send_picture_later(b"\x89PNG"), seconds=60) is None
    [request] = chat.delivered()
    assert json.loads(request.fields["payload_json"])["flags"] == 4096


def test_a_pager_opens_nothing(chat):
    assert send("pagerduty://routingkey123@apikey12345", [notice()]) is None
    assert [request.path for request in chat.delivered()] == ["/v2/change/enqueue"]


def test_a_service_that_pages_for_anything_gets_no_notice(chat):
    assert send("spike://" + "a" * 32, [notice()]) is None
    assert chat.requests == []


def test_each_service_is_one_that_apprise_knows_by_that_name():
    known = {str(plugin["service_name"]) for plugin in apprise.Apprise().details(show_disabled=True)["schemas"]}
    assert {*quiet._SETTINGS, *quiet.PAGE_FOR_ANYTHING, *quiet._CALLS} <= known
