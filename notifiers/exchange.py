"""Records what passes between apprise and a service. Apprise itself reports little more than true or false."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

import requests
from msgspec import Struct

_LONGEST_QUOTED = 4000
_ERROR_FIELDS = ("description", "error", "errmsg", "message", "msg", "errors", "detail", "needed")
_SOCKET_ERROR = "Socket Exception: "


class Answer(Struct, frozen=True):
    status: int
    text: str
    lost_in_redirect: bool = False

    @property
    def fields(self) -> dict[str, Any]:
        try:
            value = json.loads(self.text)
        except (ValueError, RecursionError):
            return {}
        return value if isinstance(value, dict) else {}

    @property
    def denies(self) -> bool:
        """Slack, DingTalk and Splunk refuse with status 200: `{"ok": false, "error": "not_in_channel"}`."""
        fields = self.fields
        has_error_code = fields.get("errcode", 0) not in (0, "0")
        return has_error_code or fields.get("ok") is False or fields.get("result") == "failure"

    @property
    def words(self) -> str:
        """The service's own error. It is whole or absent, since text that is cut can no longer be masked."""
        fields = self.fields
        said = ": ".join(str(fields[name]) for name in _ERROR_FIELDS if fields.get(name)) or self.text.strip()
        is_web_page = said.startswith("<")
        if is_web_page or len(said) > _LONGEST_QUOTED:
            return ""
        return " ".join(said.split())


class Exchange(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.answers: list[Answer] = []
        self.broken: requests.RequestException | None = None  # why a request got no answer
        self.warnings: list[str] = []
        self.socket_error = ""  # of a service that is not reached by HTTP, such as mail

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self.warnings.append(record.getMessage())
        elif str(record.msg).startswith(_SOCKET_ERROR):  # the other debug lines quote whole tokens
            self.socket_error = record.getMessage().removeprefix(_SOCKET_ERROR)


@contextmanager
def recorded() -> Iterator[Exchange]:
    """It changes `requests` for the whole process, which serves this one target."""
    exchange = Exchange()
    request = requests.Session.request

    def record(*arguments: Any, **options: Any) -> requests.Response:
        try:
            response = request(*arguments, **options)
        except requests.RequestException as error:
            exchange.broken = error
            raise
        text = response.content.decode(errors="replace")
        exchange.answers.append(Answer(response.status_code, text, _lost_in_redirect(response)))
        return response

    logger = logging.getLogger("apprise")
    logger.setLevel(logging.DEBUG)
    logger.addHandler(exchange)
    requests.Session.request = record  # type: ignore[method-assign]
    try:
        yield exchange
    finally:
        requests.Session.request = request  # type: ignore[method-assign]
        logger.removeHandler(exchange)


def _lost_in_redirect(response: requests.Response) -> bool:
    """After `301 Moved Permanently`, a POST is repeated as a GET without its body."""
    moves = [step for step in response.history if step.status_code == HTTPStatus.MOVED_PERMANENTLY]
    return any(step.request.method == "POST" for step in moves)
