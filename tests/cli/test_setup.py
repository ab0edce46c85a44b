"""The dialogue runs on a real pseudo-terminal, and the services are the loopback stand-in."""

import os
import pty
import re
import select
import stat
import subprocess

import pytest
import yaml
from helpers.user import SLACK_BOT, TELEGRAM, TELEGRAM_TOKEN

from watcher.jobfile.defaults import add_target
from watcher.support.errors import WatcherError

AT_A_TERMINAL = ("env", "--default-signal=INT", "setsid", "--ctty", "--wait")
NEW = "json://127.0.0.1/new"


def config(user):
    return user.home / ".config/watcher/config.yaml"


def converse(user, *exchanges):
    """Types each answer once its prompt is shown. Returns the exit code and all that the terminal showed."""
    keyboard, terminal = pty.openpty()
    process = user.start(*AT_A_TERMINAL, "watcher", "setup", stdin=terminal, stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown, read_to = "", 0
    for prompt, answer in (*exchanges, ("\0", "")):
        while prompt not in shown[read_to:] and (more := read(keyboard)):
            shown += more
        if prompt in shown[read_to:]:
            read_to = len(shown)
            os.write(keyboard, f"{answer}\n".encode())
    os.close(keyboard)
    assert "Traceback" not in shown
    return process.wait(), shown


def read(keyboard):
    assert select.select([keyboard], [], [], 100)[0], "it waits for an answer that never comes"
    try:
        return os.read(keyboard, 65536).decode(errors="replace")
    except OSError:  # it has exited
        return ""


def test_telegram_finds_the_chat_and_never_shows_the_token(user, chat):
    chat.fail("getMe", 401, times=1)
    tokens = [("not shown", token) for token in ("oops", "1:wrong", TELEGRAM_TOKEN)]
    code, shown = converse(user, ("Number", "1"), *tokens, ("Eve", "n"), ("Ann", ""))
    assert code == 0
    assert "does not know this token" in shown
    assert "https://t.me/ann_runs_bot" in shown
    assert TELEGRAM_TOKEN[10:] not in shown
    assert "\x1b" not in shown
    assert {request.fields["chat_id"] for request in chat.delivered("telegram") if request.files} == {"4242"}
    assert yaml.safe_load(config(user).read_text())["notify"] == TELEGRAM
    assert stat.S_IMODE(config(user).stat().st_mode) == 0o600


def test_a_bot_with_a_webhook_needs_the_chat_id(user, chat):
    chat.fail("getUpdates", 409)
    assert converse(user, ("Number", "telegram"), ("not shown", TELEGRAM_TOKEN), ("Chat id", "-100123"))[0] == 0
    assert f"{TELEGRAM_TOKEN}/-100123" in config(user).read_text()


def test_slack_explains_a_failure_and_tries_again(user, chat):
    token = SLACK_BOT.split("/")[2]
    chat.fail("chat.postMessage", 200, times=1, why="not_in_channel")
    code, shown = converse(user, ("Number", "2"), ("not shown", token), ("Channel", "training"), ("again?", "y"))
    assert code == 0
    assert "files:write" in shown
    assert "invite the bot to the channel" in shown
    assert token not in shown
    assert yaml.safe_load(config(user).read_text())["notify"] == SLACK_BOT


def test_ntfy_gets_a_topic_that_cannot_be_guessed(user, chat):
    code, shown = converse(user, ("Number", "9"), ("Number", "3"), ("subscribed", ""))
    topic = re.search(r"watcher-[0-9a-f]{32}", shown)[0]
    assert code == 0
    assert "Anyone who knows the topic" in shown
    assert any(request.files or "filename" in request.fields for request in chat.delivered("ntfy"))
    assert yaml.safe_load(config(user).read_text())["notify"] == f"ntfy://{topic}"


@pytest.mark.parametrize(("key", "code"), [("\x04", 3), ("\x03", 130)])
def test_giving_up_changes_nothing(user, key, code):
    before = config(user).read_text()
    assert converse(user, ("Number", "4"), ("not shown", key))[0] == code
    assert config(user).read_text() == before


def test_a_url_asks_nothing_and_may_hold_a_variable(user, chat, monkeypatch):
    monkeypatch.setenv("TOKEN", TELEGRAM_TOKEN)
    elsewhere = user.folder / "new/defaults.yaml"
    done = user.run("setup", "tgram://${TOKEN}/4242?x=1", "--config", elsewhere, stdin=subprocess.DEVNULL)
    assert (done.returncode, elsewhere.read_text()) == (0, 'notify: "tgram://${TOKEN}/4242?x=1"\n')
    assert chat.delivered("telegram")
    assert "cron does not have TOKEN" in done.stderr
    elsewhere.write_text(f"env_file: {user.write('secrets', f'TOKEN={TELEGRAM_TOKEN}')}\n")
    assert not user.run("setup", "tgram://${TOKEN}/4242", "--config", elsewhere).stderr


@pytest.mark.parametrize(
    ("words", "code", "reason"),
    [
        ([TELEGRAM], 2, "@BotFather"),
        (["nonsense"], 3, "write an apprise URL"),
        (["tgram://1:a"], 3, "URL cannot be used: telegram"),
        ([], 3, "no terminal"),
    ],
)
def test_a_failure_is_explained_and_not_saved(user, chat, words, code, reason):
    chat.fail("api.telegram.org", 401)
    before = config(user).read_text()
    done = user.run("setup", *words, stdin=subprocess.DEVNULL)
    assert (done.returncode, config(user).read_text()) == (code, before)
    assert reason in done.stderr
    assert TELEGRAM_TOKEN not in done.stderr


def test_broken_defaults_are_left_alone(user):
    config(user).write_text("notify: [\n")
    done = user.run("setup", NEW)
    assert (done.returncode, config(user).read_text()) == (3, "notify: [\n")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# mine\nremind: 1h", f'# mine\nremind: 1h\nnotify: "{NEW}"\n'),
        ("notify: off # hush\nremind: 1h\n", f'notify: "{NEW}" # hush\nremind: 1h\n'),
        ("notify:\n# later\n", f'notify: "{NEW}"\n# later\n'),
        ("notify: a://b # old\nremind: 1h\n", f'notify:\n  - a://b # old\n  - "{NEW}"\nremind: 1h\n'),
        ("notify: [a://b] # old\n", f'notify: [a://b, "{NEW}"] # old\n'),
        ("notify:\n- url: a://b\n  x: 1 # c\n# next\n", f'notify:\n- url: a://b\n  x: 1 # c\n- "{NEW}"\n# next\n'),
        ("notify:\n  url: a://b\n  x: [1]\n", f'notify:\n  - url: a://b\n    x: [1]\n  - "{NEW}"\n'),
        (f"notify: {NEW} # same\n", f"notify: {NEW} # same\n"),
        ('{"remind": "1h"}', f"remind: 1h\nnotify: {NEW}\n"),
    ],
)
def test_what_the_file_holds_is_kept(user, before, after):
    config(user).write_text(before)
    add_target(config(user), NEW)
    assert config(user).read_text() == after


def test_comments_are_never_dropped(user):
    config(user).write_text("{remind: 1h} # mine\n")
    with pytest.raises(WatcherError, match="cannot be added to safely"):
        add_target(config(user), NEW)
