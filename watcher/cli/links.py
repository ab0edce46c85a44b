"""Shows a long URL as a short link, in the terminals that are known to draw one (OSC 8)."""

import os
import sys
from collections.abc import Iterable, Mapping

_LINK = "\x1b]8;;{url}\x1b\\{words}\x1b]8;;\x1b\\"
_CHART_WORDS = "open the chart"

_PROGRAMS = ("iTerm.app", "WezTerm", "ghostty", "vscode")
_TERMS = ("xterm-kitty", "xterm-ghostty", "wezterm", "alacritty", "foot")
_FIRST_VTE = 5002  # 0.50.2; GNOME Terminal and its relatives
# tmux and screen inherit the variables of the terminal that started them, and may drop the link.
_MULTIPLEXER_VARIABLES = ("TMUX", "STY")
_PLAIN_TERMS = ("dumb", "screen", "tmux")


def with_chart_links(text: str, urls: Iterable[str | None]) -> str:
    """For text that goes to standard output, and has been masked already."""
    if not (sys.stdout and sys.stdout.isatty() and _draws_links(os.environ)):
        return text
    for url in set(urls):
        if url and url.isascii() and url.isprintable():  # anything else could end the escape sequence
            text = text.replace(url, _LINK.format(url=url, words=_CHART_WORDS))
    return text


def _draws_links(variables: Mapping[str, str]) -> bool:
    if forced := variables.get("FORCE_HYPERLINK"):
        return forced != "0"
    term = variables.get("TERM", "")
    if term.startswith(_PLAIN_TERMS) or any(name in variables for name in _MULTIPLEXER_VARIABLES):
        return False
    vte = variables.get("VTE_VERSION", "")
    return (
        term in _TERMS
        or variables.get("TERM_PROGRAM") in _PROGRAMS
        or variables.get("LC_TERMINAL") == "iTerm2"  # ssh passes this one on
        or "WT_SESSION" in variables  # Windows Terminal
        or (vte.isdecimal() and int(vte) >= _FIRST_VTE)
    )
