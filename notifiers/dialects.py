"""A message in a service's own markup, cut to its limit."""

import re
import textwrap
from collections.abc import Callable
from itertools import groupby

from watcher.notifiers import Message
from watcher.present import render
from watcher.present.filters import markup
from watcher.support.redact import clip

LONGEST_TITLE = 250
_LONGEST_SLACK_HEADER = 150
_LONGEST_SLACK_SECTION = 2900
_MOST_SLACK_SECTIONS = 45
_COLOURS = {"ok": "#2eb67d", "unknown": "#868686", "warning": "#ecb22e", "critical": "#e01e5a"}
# @channel  @**all**  <!here>  <@U123>  <users/all>  <at>Ann</at>
_MENTION = re.compile(r"@|<(?=[!@]|users/|at\b)", re.IGNORECASE)
_WHERE = re.compile(r"^  Where .*", re.MULTILINE)  # Where     gpu-box-2:/home/me/sft.log
_WHERES_SHARE = 0.25  # of the limit, at most

Paragraph = tuple[str, bool]  # its text, and whether it is code


def paragraphs(body: str) -> list[Paragraph]:
    """Indented paragraphs are code. Neighbours of one kind share a block."""
    texts = [text for text in body.split("\n\n") if text.strip()]
    groups = groupby(texts, lambda text: text.startswith(" "))
    return [(textwrap.dedent("\n\n".join(group)), is_code) for is_code, group in groups]


def without_mentions(text: str) -> str:
    """Put a zero-width space into each mention, so that it notifies nobody."""
    return _MENTION.sub("\\g<0>\u200b", text)


def fitted(name: str, message: Message, limit: int) -> str:
    """Cut from the end, so that the job, the cause and the evidence are the last to go. The log's path stays."""

    def worded(body: str) -> str:
        return render.template(name, title=clip(message.title, LONGEST_TITLE), paragraphs=paragraphs(body)).strip()

    def fits(body: str) -> bool:
        # Bytes are the strictest way in which any service counts, and apprise may send a line break as two.
        return len(worded(body).replace("\n", "\r\n").encode()) <= limit

    if message.shorter_bodies:
        bodies = (message.body, *message.shorter_bodies)
        return worded(next(filter(fits, bodies), None) or _longest(bodies[-1], fits))
    body = _longest(message.body, fits)
    where = _WHERE.search(message.body)
    if where and where[0] not in body and len(where[0]) < limit * _WHERES_SHARE:
        ending = f"\n\n{where[0]}"
        body = _longest(message.body[: where.start()].rstrip(), lambda start: fits(start + ending)) + ending
    return worded(body)


def slack(message: Message) -> str:
    header = _longest(message.title, _fits_slack_header)
    versions = [paragraphs(body) for body in (message.body, *message.shorter_bodies)]
    parts = next(filter(_fits_slack_sections, versions), versions[-1])
    if header != message.title:
        parts.insert(0, (message.title, False))
    sections = [(_longest(text, _fits_slack_section), is_code) for text, is_code in parts[:_MOST_SLACK_SECTIONS]]
    return render.template(
        "slack.j2",
        title=clip(message.title, LONGEST_TITLE),
        header=header,
        colour=_COLOURS[message.severity],
        paragraphs=sections,
        image_url=message.image_url,
    )


def _fits_slack_header(text: str) -> bool:
    return len(markup(text)) <= _LONGEST_SLACK_HEADER


def _fits_slack_sections(parts: list[Paragraph]) -> bool:
    return len(parts) < _MOST_SLACK_SECTIONS and all(_fits_slack_section(text) for text, _ in parts)


def _fits_slack_section(text: str) -> bool:
    """In code, each backtick may gain a zero-width space."""
    return len(markup(text)) + text.count("`") <= _LONGEST_SLACK_SECTION


def _longest(text: str, fits: Callable[[str], bool]) -> str:
    """The text, or the longest clip of it that fits."""
    if fits(text):
        return text
    fitting, too_long = 1, len(text)
    while too_long - fitting > 1:
        middle = (fitting + too_long) // 2
        if fits(clip(text, middle)):
            fitting = middle
        else:
            too_long = middle
    return clip(text, fitting)
