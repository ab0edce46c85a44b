"""Sends to any apprise URL. A picture that fails never costs the text."""

import logging
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, cast

import apprise
from apprise.attachment.memory import AttachMemory

from watcher.errors import WatcherError
from watcher.files import scratch_file
from watcher.notifiers import Message, dialects
from watcher.redact import clip

_TYPES = {"ok": "success", "unknown": "warning", "warning": "warning", "critical": "failure"}
_CHATS = {"Telegram": ("telegram.j2", "html", 4096), "Discord": ("discord.j2", "markdown", 1990)}
_NTFY_BYTES = 3900
_PICTURE_SECONDS = 12


class Refused(WatcherError):
    def __init__(self, said: list[str]) -> None:
        self.status = int(found[1]) if (found := re.search(r"error=(\d{3})", " ".join(said))) else None
        super().__init__(said[-1] if said else "the service did not accept the message")

    @property
    def may_be_the_picture(self) -> bool:
        """After a time-out the text may have arrived, and a 429 asks for patience."""
        return self.status not in (None, 429)


class Apprise:
    def __init__(self, options: Mapping[str, Any]) -> None:
        logging.getLogger("apprise").propagate = False  # it quotes tokens
        self.apprise = apprise.Apprise(
            asset=apprise.AppriseAsset(app_id="watcher", image_url_mask="", image_url_logo="")
        )
        if not self.apprise.add(options["url"]) or len(self.apprise) != 1:
            raise WatcherError("apprise does not accept this URL; compare it with the service's page in its manual")
        self.service = cast(Any, self.apprise[0])
        self.name = str(self.service.service_name)
        if self.name == "Telegram" and not self.service.targets:
            # apprise would pick whoever wrote to the bot first.
            raise WatcherError("the URL names no chat; write tgram://TOKEN/CHAT_ID")

        self.posts: list[bool] = []
        if self.name == "Slack" and hasattr(self.service, "_send"):
            self.service._send = partial(self._note_post, self.service._send)

    def _note_post(self, send: Callable[..., Any], url: str, *arguments: Any, **options: Any) -> Any:
        """A Slack bot posts and uploads in one call, whose result does not say which of them failed."""
        answer = send(url, *arguments, **options)
        if url.endswith("chat.postMessage"):
            self.posts.append(bool(answer))
        return answer

    def send(self, message: Message) -> None:
        self.posts.clear()
        if self.name in _CHATS:
            self._send_text_then_picture(message)
            return
        try:
            self._send_whole(message, with_picture=True)
        except Refused as refusal:
            if self.posts and all(self.posts):  # only the upload failed
                return
            if not (refusal.may_be_the_picture and self._carries_picture(message)):
                raise
            self._send_whole(message, with_picture=False)

    def _send_text_then_picture(self, message: Message) -> None:
        template, markup, limit = _CHATS[self.name]
        self._notify(message, dialects.fitted(template, message, limit), markup)
        if message.png:
            self.service.silent = True  # one buzz is enough
            self.apprise.notify(body="", attach=_attachment(message.png), timeout=_PICTURE_SECONDS)

    def _carries_picture(self, message: Message) -> bool:
        if self.name == "Slack" and self.service.mode != "bot":  # a webhook cannot upload
            return bool(message.image_url)
        return bool(message.png and self.service.attachment_support)

    def _send_whole(self, message: Message, with_picture: bool) -> None:
        with_picture = with_picture and self._carries_picture(message)
        png = message.png if with_picture else None
        if self.name == "Slack" and self.service.mode in ("bot", "hook", "gov-hook"):
            is_bot = self.service.mode == "bot"
            with scratch_file(dialects.slack(message, with_picture and not is_bot).encode()) as blocks:
                self.service.template, self.service.use_blocks = apprise.AppriseAttachment(str(blocks)), True
                self._notify(message, clip(message.title, 250), "text", png=png if is_bot else None)
            return
        is_html = self.service.notify_format == "html"
        title = clip(message.title, 250)
        limit = _NTFY_BYTES if self.name == "ntfy" else self.service.body_maxlen - len(title.encode()) - 4
        body = dialects.fitted("html.j2" if is_html else "text.j2", message, limit) or title
        self._notify(message, body, "html" if is_html else "text", title, png)

    def _notify(self, message: Message, body: str, markup: str, title: str = "", png: bytes | None = None) -> None:
        result = self.apprise.notify(
            body=body,
            title=title,
            body_format=markup,
            notify_type=_TYPES[message.severity],
            attach=_attachment(png) if png else None,
            timeout=25,
        )
        if not result:
            raise Refused([entry.message for entry in result.logs()])


def _attachment(png: bytes) -> AttachMemory:
    return AttachMemory(content=png, name="chart.png", mimetype="image/png")  # type: ignore[no-untyped-call]
