"""`doctor --send` says ok only if the text and the picture arrived where the user meant them to."""

import json

import pytest
from helpers.user import NAN, SLACK_BOT, TELEGRAM, steps


def channel(user):
    findings = json.loads(user.run("doctor", "--json", "--send").stdout)["findings"]
    [finding] = [finding for finding in findings if finding["check"] == "channel"]
    return finding


def test_a_failed_upload_is_reported_with_the_fix(user, chat):
    user.configure(notify=SLACK_BOT)
    chat.fail("files.", 200, why="missing_scope")
    found = channel(user)
    assert (found["severity"], "files:write" in found["mend"]) == ("warning", True)
    assert found["summary"] == "a test message went to slack, but its picture did not: HTTP 200: missing_scope"


def test_a_picture_that_had_to_be_left_out_is_reported(user, chat):
    user.configure(notify=f"ntfy://127.0.0.1:{chat.port}/topic")
    chat.fail("", 413, times=1)
    assert "its picture did not: HTTP 413" in channel(user)["summary"]


def test_a_refusal_is_reported_with_the_fix(user, chat):
    user.configure(notify=SLACK_BOT)
    chat.fail("postMessage", 200, why="not_in_channel")
    found = channel(user)
    assert (found["severity"], "not_in_channel" in found["summary"]) == ("critical", True)
    assert "/invite" in found["mend"]


@pytest.mark.parametrize("url", [SLACK_BOT.replace("#", " #"), SLACK_BOT.replace("/#", " #")])
def test_a_space_before_the_channel_sends_nothing(user, chat, url):
    user.write(user.home / ".config/watcher/config.yaml", f"notify: {url}\n")
    found = channel(user)
    assert (found["severity"], "no space before the #" in found["summary"], chat.requests) == ("critical", True, [])


def test_a_broken_matplotlib_is_reported_here_and_in_messages(user, chat, monkeypatch):
    user.write("broken/matplotlib/__init__.py", "raise ImportError('numpy.core.multiarray failed to import')")
    monkeypatch.setenv("PYTHONPATH", str(user.folder / "broken"))
    user.configure(notify=TELEGRAM)
    found = channel(user)
    assert (found["severity"], "matplotlib cannot be imported" in found["summary"]) == ("warning", True)
    user.job(steps() + NAN)
    assert user.check()["delivery"][0]["sent"]
    assert "The chart could not be drawn: matplotlib cannot be imported" in chat.delivered()[-1].text


def test_a_pager_is_asked_but_wakes_nobody(user, chat):
    user.configure(notify="pagerduty://routingkey123@apikey12345")
    assert channel(user)["severity"] == "ok"
    assert [request.path for request in chat.delivered()] == ["/v2/change/enqueue"]
