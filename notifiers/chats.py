"""The chats that have a dialect of their own, and take the picture after the text."""

from collections.abc import Callable
from functools import partial
from typing import Any

import apprise

from watcher.notifiers import Message, dialects
from watcher.notifiers.sender import ServiceSender
from watcher.notifiers.service import PICTURE_NAME, Service, attachment
from watcher.support.errors import WatcherError
from watcher.support.files import scratch_file
from watcher.support.redact import clip

_UPLOAD_SECONDS = 12


class _TextThenPicture(ServiceSender):
    template: str
    markup: str
    limit: int

    def carries_picture(self, message: Message) -> bool:
        return False

    def send_worded(self, message: Message) -> None:
        self.service.notify(dialects.fitted(self.template, message, self.limit), self.markup, message.severity)

    def send_picture_later(self, png: bytes) -> None:
        self.plugin.socket_read_timeout = _UPLOAD_SECONDS
        self.service.notify("", self.markup, "ok", png=png)


class Discord(_TextThenPicture):
    template = "discord.j2"
    markup = "markdown"
    limit = 1990


class Telegram(_TextThenPicture):
    template = "telegram.j2"
    markup = "html"
    limit = 4096

    def __init__(self, service: Service) -> None:
        super().__init__(service)
        if not self.plugin.targets:  # apprise would pick whoever wrote to the bot first
            raise WatcherError("the URL names no chat; write tgram://TOKEN/CHAT_ID")
        self.plugin.album = False
        self.plugin.send_media = partial(_silently, self.plugin.send_media)


def _silently(send_media: Callable[..., bool], *arguments: Any, payload: Any = None, **options: Any) -> bool:
    """The text has already made the phone ring. Apprise's own flag for silence applies only to texts."""
    return send_media(*arguments, payload={**(payload or {}), "disable_notification": "true"}, **options)


class Slack(ServiceSender):
    def __init__(self, service: Service) -> None:
        super().__init__(service)
        self._is_bot = self.plugin.mode == "bot"
        self._channel_ids: list[str] = []  # where the last text went
        if self._is_bot and self.plugin.channels == ["#general"] and "general" not in service.url:
            raise WatcherError(
                "the URL names no channel; write slack://TOKEN/#channel with no space before the #, "
                "since YAML takes the rest for a comment"
            )

    def carries_picture(self, message: Message) -> bool:
        return bool(message.image_url) and not self._is_bot  # a webhook cannot upload

    def send_worded(self, message: Message) -> None:
        with scratch_file(dialects.slack(message).encode()) as blocks:
            self.plugin.template = apprise.AppriseAttachment(str(blocks))
            self.plugin.use_blocks = True
            answers = self.service.notify(clip(message.title, dialects.LONGEST_TITLE), "text", message.severity)
        self._channel_ids = [answer.fields["channel"] for answer in answers if "channel" in answer.fields]

    def send_plain(self, message: Message, remark: str) -> None:
        self.plugin.template = None
        self.plugin.use_blocks = False
        super().send_plain(message, remark)

    def send_picture_later(self, png: bytes) -> None:
        """Apprise uploads only together with a text, and does not say which of the two failed."""
        super().send_picture_later(png)
        self.plugin.socket_read_timeout = _UPLOAD_SECONDS
        for channel_id in self._channel_ids:
            self._upload(png, channel_id)

    def _upload(self, png: bytes, channel_id: str) -> None:
        api = self.plugin.api_url.format
        size = {"filename": PICTURE_NAME, "length": len(png)}
        place = self._request(api("files.getUploadURLExternal"), {}, http_method="get", params=size)
        self._request(place["upload_url"], {}, attach=attachment(png))
        files = [{"id": place["file_id"], "title": PICTURE_NAME}]
        self._request(api("files.completeUploadExternal"), {"files": files, "channel_id": channel_id})

    def _request(self, url: str, payload: dict[str, Any], **options: Any) -> dict[str, Any]:
        answers = self.service.call(partial(self.plugin._send, url, payload, **options))
        return answers[-1].fields
