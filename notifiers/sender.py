"""Sends a message to any apprise service. If the picture or the wording fails, the headline is still sent."""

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
_CANNOT_MENTION = (*OWN_HOOKS, "ntfy", "E-Mail")
_TITLE_SEPARATOR_BYTES = 4  # apprise may put the title in front of the body
_LONGEST_REASON = 200


class ServiceSender:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.plugin = service.plugin
        self._picture_refusal: Refused | None = None

    def send(self, message: Message) -> None:
        try:
            self._send_with_or_without_picture(message)
        except Refused as refusal:
            if not refusal.blames_wording:
                raise
            self.send_plain(message, f"{WORDING_FAILED}: the service refused it.")
        except Exception as error:
            self.send_plain(message, f"{WORDING_FAILED}: {shorten(describe(error), _LONGEST_REASON)}")

    def _send_with_or_without_picture(self, message: Message) -> None:
        if self.carries_picture(message):
            try:
                self.send_worded(message)
                return
            except Refused as refusal:
                if not refusal.may_be_the_picture:
                    raise
                self._picture_refusal = refusal
        self.send_worded(replace(message, png=None, image_url=None))

    def carries_picture(self, message: Message) -> bool:
        """Does the picture travel with the text?"""
        return bool(message.png and self.plugin.attachment_support)

    def send_worded(self, message: Message) -> None:
        markup = self.plugin.resolve_format().value
        template = _OWN_TEMPLATES.get(self.service.name, _TEMPLATES[markup])
        message = replace(
            message,
            title=self._without_mentions(message.title),
            body=self._without_mentions(message.body),
            shorter_bodies=tuple(map(self._without_mentions, message.shorter_bodies)),
        )
        title = clip(message.title, dialects.LONGEST_TITLE)
        if template == "markdown.j2" and self.plugin.title_maxlen <= 0:  # apprise would add the title unescaped
            title, body = "", dialects.fitted(template, message, self.plugin.body_maxlen)
        else:
            body = dialects.fitted(template, replace(message, title=""), self._body_limit(title)) or title
        self.service.notify(body, markup, message.severity, title, message.png)

    def _body_limit(self, title: str) -> int:
        room: int = self.plugin.body_maxlen - len(title.encode()) - _TITLE_SEPARATOR_BYTES
        return _OWN_LIMITS.get(self.service.name, room)

    def send_plain(self, message: Message, remark: str) -> None:
        """Needs none of our templates."""
        title = clip(self._without_mentions(message.title), dialects.LONGEST_TITLE)
        self.service.notify(self._without_mentions(remark), "text", message.severity, title)

    def send_picture_later(self, png: bytes) -> None:
        """The picture went with the text. If it was refused then, that is raised now."""
        if self._picture_refusal:
            raise self._picture_refusal

    def _without_mentions(self, text: str) -> str:
        if self.service.name in _CANNOT_MENTION:
            return text
        return dialects.without_mentions(text)
