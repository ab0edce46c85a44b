"""Sends a message to any apprise service. Neither a picture nor the wording can cost the headline."""

from msgspec.structs import replace

from watcher.notifiers import Message, dialects
from watcher.notifiers.refusals import Refused
from watcher.notifiers.service import OWN_HOOKS, Service
from watcher.present.render import WORDING_FAILED
from watcher.support.errors import describe
from watcher.support.redact import clip, shorten

TEAMS = "Power Automate / Workflows (for MSTeams)"

_TEMPLATES = {"text": "text.j2", "html": "html.j2", "markdown": "markdown.j2"}
# Apprise takes Mattermost, Zulip and Talk for plain text, but they read Markdown.
_OWN_TEMPLATES = {TEAMS: "teams.j2", **dict.fromkeys(("Mattermost", "Zulip", "Nextcloud Talk"), "markdown.j2")}
_OWN_LIMITS = {"ntfy": 3900, TEAMS: 8000}  # in bytes
_WITHOUT_MENTIONS = (*OWN_HOOKS, "ntfy", "E-Mail")


class ServiceSender:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.plugin = service.plugin
        self._left_out: Refused | None = None  # why a picture was

    def send(self, message: Message) -> None:
        try:
            self._send_with_or_without_picture(message)
        except Refused as refusal:
            if not refusal.blames_wording:
                raise
            self.send_plain(message, f"{WORDING_FAILED}: the service refused it.")
        except Exception as error:
            self.send_plain(message, f"{WORDING_FAILED}: {shorten(describe(error), 200)}")

    def _send_with_or_without_picture(self, message: Message) -> None:
        if self.carries_picture(message):
            try:
                self.send_worded(message)
                return
            except Refused as refusal:
                if not refusal.may_be_the_picture:
                    raise
                self._left_out = refusal
        self.send_worded(replace(message, png=None, image_url=None))

    def carries_picture(self, message: Message) -> bool:
        """Does the picture travel with the text?"""
        return bool(message.png and self.plugin.attachment_support)

    def send_worded(self, message: Message) -> None:
        markup = self.plugin.resolve_format().value
        template = _OWN_TEMPLATES.get(self.service.name, _TEMPLATES[markup])
        message = replace(message, title=self._inert(message.title), body=self._inert(message.body))
        title = clip(message.title, dialects.LONGEST_TITLE)
        limit = _OWN_LIMITS.get(self.service.name, self.plugin.body_maxlen - len(title.encode()) - 4)
        if template == "markdown.j2" and self.plugin.title_maxlen <= 0:  # apprise would add the title unescaped
            title, body = "", dialects.fitted(template, message, self.plugin.body_maxlen)
        else:
            body = dialects.fitted(template, replace(message, title=""), limit) or title
        self.service.notify(body, markup, message.severity, title, message.png)

    def send_plain(self, message: Message, remark: str) -> None:
        """Needs none of our templates."""
        title = clip(self._inert(message.title), dialects.LONGEST_TITLE)
        self.service.notify(self._inert(remark), "text", message.severity, title)

    def send_picture_later(self, png: bytes) -> None:
        """Here it went with the text, so only its failure is left to tell."""
        if self._left_out:
            raise self._left_out

    def _inert(self, text: str) -> str:
        return text if self.service.name in _WITHOUT_MENTIONS else dialects.without_mentions(text)
