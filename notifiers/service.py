"""One apprise plug-in. A message counts as sent only if a request was made and accepted."""

import logging
import re
import sys
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from typing import Any, cast

import apprise
from apprise.attachment.memory import AttachMemory

from watcher.notifiers import refusals
from watcher.notifiers.exchange import Answer, Exchange, recorded
from watcher.notifiers.refusals import Refused
from watcher.notifiers.terms import ANSWER_SECONDS
from watcher.support.errors import WatcherError

PICTURE_NAME = "chart.png"
_TYPES = {"ok": "success", "unknown": "warning", "warning": "warning", "critical": "failure"}
_CONNECT_SECONDS = 10
OWN_HOOKS = ("JSON", "XML", "Form")  # the user's own programs, whose answers can mean anything
_NOT_ALWAYS_HTTP = ("Nostr",)
_NOBODY_THERE = "There were no Emby sessions to notify."  # with which Emby and Jellyfin report success


class Service:
    def __init__(self, url: str) -> None:
        logging.getLogger("apprise").propagate = False  # it quotes tokens
        asset = apprise.AppriseAsset(app_id="watcher", image_url_mask="", image_url_logo="")
        self._apprise = apprise.Apprise(asset=asset)
        if not self._apprise.add(url) or len(self._apprise) != 1:
            raise WatcherError("apprise does not accept this URL; compare it with the service's page in its manual")
        self.url = url
        self.plugin = cast(Any, self._apprise[0])
        self.name = str(self.plugin.service_name)
        self.plugin.optional = False  # `?optional=yes` would report a failure as a success
        self._wait_for_slow_answers()

    def _wait_for_slow_answers(self) -> None:
        """Apprise gives up after 4 seconds, and a message that arrived would be sent again at each check."""
        if not re.search("[?&]rto=", self.url):
            self.plugin.socket_read_timeout = ANSWER_SECONDS
        if not re.search("[?&]cto=", self.url):  # other protocols, such as mail's, have only this limit
            self.plugin.socket_connect_timeout = _CONNECT_SECONDS if self._speaks_http else ANSWER_SECONDS

    @property
    def _speaks_http(self) -> bool:
        modules = [sys.modules.get(kind.__module__) for kind in type(self.plugin).__mro__]
        return self.name not in _NOT_ALWAYS_HTTP and any(hasattr(module, "requests") for module in modules)

    def notify(self, body: str, markup: str, severity: str, title: str = "", png: bytes | None = None) -> list[Answer]:
        attach = attachment(png) if png else None
        kind = _TYPES[severity]
        return self.call(
            partial(self._apprise.notify, body, title, notify_type=kind, body_format=markup, attach=attach)
        )

    def call(self, send: Callable[[], object]) -> list[Answer]:
        """Run something that makes requests and says whether they worked. Returns the answers, or raises Refused."""
        with recorded() as exchange:
            succeeded = send()
        if not succeeded or _NOBODY_THERE in exchange.warnings:
            raise refusals.of_exchange(self.name, exchange)
        if self._speaks_http:
            self._require_acceptance(exchange)
        return exchange.answers

    def _require_acceptance(self, exchange: Exchange) -> None:
        if not exchange.answers:
            raise Refused("apprise made no request", "check that the URL names a recipient")
        last = exchange.answers[-1]
        if last.lost_in_redirect:
            raise Refused("HTTP 301: the address has moved", "put the new one into the URL; it may need TLS")
        if self.name not in OWN_HOOKS and all(_is_refusal(answer) for answer in exchange.answers):
            raise refusals.of_answer(self.name, last)


def _is_refusal(answer: Answer) -> bool:
    return answer.status >= HTTPStatus.BAD_REQUEST or answer.denies


def attachment(png: bytes) -> AttachMemory:
    return AttachMemory(content=png, name=PICTURE_NAME, mimetype="image/png")  # type: ignore[no-untyped-call]
