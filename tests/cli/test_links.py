import os
import pty
import subprocess
from contextlib import suppress

import pytest
from helpers.user import BIN, steps

TERMINAL_VARIABLES = (
    "FORCE_HYPERLINK",
    "TERM",
    "TERM_PROGRAM",
    "LC_TERMINAL",
    "WT_SESSION",
    "VTE_VERSION",
    "TMUX",
    "STY",
)


@pytest.fixture(autouse=True)
def a_job_in_no_terminal(user, monkeypatch):
    for name in TERMINAL_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    user.job(steps())


def shown_in_a_terminal(user, variables, *flags):
    screen, terminal = pty.openpty()
    command = [BIN / "watcher", "check", "job.yaml", *flags]
    with subprocess.Popen(command, stdout=terminal, cwd=user.folder, env=os.environ | variables):
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while more := os.read(screen, 65536):
                shown += more
    os.close(screen)
    return shown.decode()


@pytest.mark.parametrize(
    ("variables", "is_short"),
    [
        ({"TERM": "xterm-256color", "VTE_VERSION": "7006"}, True),
        ({"TERM": "xterm-256color"}, False),
        ({"TERM": "screen", "TERM_PROGRAM": "iTerm.app"}, False),
        ({"TERM": "tmux-256color", "FORCE_HYPERLINK": "1"}, True),
    ],
)
def test_the_url_is_a_short_link_only_where_the_terminal_draws_one(user, variables, is_short):
    [line] = [line for line in shown_in_a_terminal(user, variables).splitlines() if line.startswith("  Chart")]
    assert f"http://127.0.0.1:{user.closed_port}/chart?" in line
    assert line.endswith("\x1b\\open the chart\x1b]8;;\x1b\\") == is_short


def test_a_pipe_and_json_get_the_plain_url(user, monkeypatch):
    monkeypatch.setenv("TERM_PROGRAM", "vscode")
    for shown in (user.run("check", "job.yaml").stdout, shown_in_a_terminal(user, {}, "--json")):
        assert ("/chart?" in shown, "\x1b" in shown) == (True, False)
