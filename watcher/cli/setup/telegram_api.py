"""Asks Telegram who a bot is, and who has written to it."""

from http import HTTPStatus
from typing import Any, TypeVar

import httpx
import msgspec
from msgspec import Struct, field

from watcher.support.errors import WatcherError
from watcher.support.redact import shorten

_ANSWER_SECONDS = 15
_LONGEST_NAME = 60

T = TypeVar("T")


class BadTokenError(WatcherError):
    pass


class BotInUseError(WatcherError):
    """A webhook, or another program, takes the bot's messages."""


class _UnusableAnswerError(WatcherError):
    pass


class Chat(Struct, frozen=True):
    id: int
    type: str = "private"
    title: str = ""
    first_name: str = ""
    username: str = ""

    @property
    def name(self) -> str:
        words = [self.title or self.first_name, self.username and f"@{self.username}", f"({self.type} chat)"]
        return "".join(filter(str.isprintable, shorten(" ".join(filter(None, words)), _LONGEST_NAME)))


class _InChat(Struct):
    chat: Chat | None = None
    sender: Chat | None = field(default=None, name="from")  # a private chat has its user's id


class _Update(Struct):
    message: _InChat | None = None
    channel_post: _InChat | None = None
    my_chat_member: _InChat | None = None  # the bot was added to a group


class _Bot(Struct):
    username: str = ""


def bot_name(token: str) -> str:
    """Empty if Telegram gives none: the name only serves for a link."""
    try:
        return _call(token, "getMe", _Bot).username
    except _UnusableAnswerError:
        return ""


def chats(token: str) -> list[Chat]:
    """The latest first. With no `offset`, Telegram keeps the updates for whoever else may want them."""
    updates = reversed(_call(token, "getUpdates", list[_Update]))
    events = (update.message or update.channel_post or update.my_chat_member for update in updates)
    return list(dict.fromkeys(filter(None, (event.chat or event.sender for event in events if event))))


def _call(token: str, method: str, result: type[T]) -> T:
    """No error of httpx is passed on, since it may quote the address with the token."""
    try:
        answer = httpx.get(f"https://api.telegram.org/bot{token}/{method}", timeout=_ANSWER_SECONDS)
    except (httpx.HTTPError, ImportError, ValueError):  # the last two are for a proxy that httpx cannot use
        raise WatcherError("Telegram cannot be reached: check the network, and whether it needs HTTPS_PROXY") from None
    if answer.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.NOT_FOUND):
        raise BadTokenError("Telegram does not know this token. Copy all of it again from @BotFather.")
    if answer.status_code == HTTPStatus.CONFLICT:
        raise BotInUseError("Another program reads this bot's messages, so your chat cannot be found.")
    try:
        return msgspec.convert(msgspec.json.decode(answer.content, type=dict[str, Any])["result"], result)
    except (msgspec.DecodeError, KeyError):
        raise _UnusableAnswerError(f"Telegram answered with HTTP {answer.status_code}; try again later") from None
