"""Incident services. An alert opens one incident and its recovery resolves it; nothing else wakes anyone."""

import os
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any
from urllib.parse import quote

import requests
from msgspec import Struct
from msgspec.structs import replace

from watcher.model.page import Page
from watcher.notifiers import Message, dialects
from watcher.notifiers.sender import ServiceSender
from watcher.notifiers.service import Service
from watcher.support.redact import clip

_NO_INCIDENT = "watcher-note"  # a key that is never opened
_LONGEST_DETAILS = 10_000
_CALL_NOBODY: dict[str, Any] = {"alert": [], "policy": None, "team_wait": None}  # Better Stack's settings


class Controls(Struct, frozen=True):
    """How a plug-in is steered: the attribute that takes an incident's key, and its words for two actions."""

    key: str = "dedup"
    open: str = "trigger"
    resolve: str = "resolve"


_CONTROLS = {
    "GoAlert": Controls(resolve="close"),
    "Jira": Controls("alias", "new"),
    "Opsgenie": Controls("alias", "new"),
    "PagerTree": Controls("thirdparty", "create"),
    "SIGNL4": Controls("external_id"),
    "Splunk On-Call": Controls("entity_id", "map"),
}


class Pager:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.plugin = service.plugin
        self.sender = self.make_sender()
        self.controls = _CONTROLS.get(service.name, Controls())

    def make_sender(self) -> ServiceSender:
        return ServiceSender(self.service)

    def send(self, message: Message) -> None:
        message = replace(message, png=None, image_url=None)
        changes = [page for page in message.pages if page.action != "remind"]
        for page in changes:
            if page.action == "open":
                self.open(page.key, _about(page, message))
            else:
                self.resolve(page.key, _about(page, message))
        is_good_end = message.report["event"]["kind"] == "end" and all(page.action == "resolve" for page in changes)
        if is_good_end or not changes:
            self.note(message)

    def open(self, key: str, message: Message) -> None:
        self.act(self.controls.open, key, message)

    def resolve(self, key: str, message: Message) -> None:
        self.act(self.controls.resolve, key, message)

    def note(self, message: Message) -> None:
        """Where a service has no quiet kind of message, a resolve reaches its event log and opens nothing."""
        self.resolve(_NO_INCIDENT, message)

    def act(self, action: str, key: str, message: Message) -> None:
        self.plugin.action = action
        setattr(self.plugin, self.controls.key, key)
        self.sender.send(message)


def _about(page: Page, message: Message) -> Message:
    """A message may hold several alerts. Its title, which a template may have worded, is the leading one's."""
    if page.action == "open" and page.title.endswith(message.report["summary"]):
        return replace(message, severity=page.severity)
    return replace(message, title=page.title, severity=page.severity)


class _SummaryAndDetails(ServiceSender):
    def send_worded(self, message: Message) -> None:
        self.plugin.details["report"] = clip(message.body, _LONGEST_DETAILS)
        self.service.notify(clip(message.title, dialects.LONGEST_TITLE), "text", message.severity)

    def send_plain(self, message: Message, remark: str) -> None:
        self.send_worded(replace(message, body=remark))


class PagerDuty(Pager):
    def make_sender(self) -> ServiceSender:
        return _SummaryAndDetails(self.service)

    def note(self, message: Message) -> None:
        """A change event is shown on the service's timeline, and notifies nobody."""
        alerts_url = import_module("apprise.plugins.pagerduty").PAGERDUTY_API_LOOKUP[self.plugin.region_name]
        payload = {
            "summary": clip(message.title, dialects.LONGEST_TITLE),
            "source": os.uname().nodename,
            "custom_details": {"report": clip(message.body, _LONGEST_DETAILS)},
        }
        event = {"routing_key": self.plugin.integration_key, "payload": payload}
        self.service.call(partial(self._post, alerts_url.replace("/enqueue", "/change/enqueue"), event))

    def _post(self, url: str, event: dict[str, Any]) -> bool:
        with suppress(requests.RequestException):  # it has been recorded
            verify, timeout = self.plugin.verify_certificate, self.plugin.request_timeout
            return requests.post(url, json=event, verify=verify, timeout=timeout).ok
        return False


class Opsgenie(Pager):
    """And Jira Service Management, which has its API. Apprise closes only alerts that this process opened."""

    def __init__(self, service: Service) -> None:
        super().__init__(service)
        self.plugin.batch_size = self.plugin.default_batch_size  # one alert for all responders
        addresses = getattr(import_module(type(self.plugin).__module__), f"{service.name.upper()}_API_LOOKUP")
        self._alerts_url = addresses[self.plugin.region_name]

    def resolve(self, key: str, message: Message) -> None:
        self._update(key, "close", message.title)

    def note(self, message: Message) -> None:
        for key in [page.key for page in message.pages] or [_NO_INCIDENT]:
            self._update(key, "notes", f"{message.title}\n\n{message.body}")

    def _update(self, key: str, verb: str, note: str) -> None:
        url = f"{self._alerts_url}/{quote(key, safe='')}/{verb}"
        payload = {"source": "watcher", "note": clip(note, _LONGEST_DETAILS)}

        def post() -> object:
            accepted, _ = self.plugin._fetch(requests.post, url, payload, {"identifierType": "alias"})
            return accepted

        self.service.call(post)


class Splunk(Pager):
    def __init__(self, service: Service) -> None:
        super().__init__(service)
        self.controls = replace(self.controls, open=self.plugin.action)  # `?action=critical` pages for warnings too

    def note(self, message: Message) -> None:
        self.act("info", _NO_INCIDENT, message)


class Signl4(Pager):
    def __init__(self, service: Service) -> None:
        super().__init__(service)
        self.plugin.status = None  # one in the URL would overrule each action


class BetterStack(ServiceSender):
    """Its incidents have no key, so none can be resolved. A message that is not an alert calls nobody."""

    def __init__(self, service: Service) -> None:
        super().__init__(service)
        self._calling = {name: getattr(self.plugin, name) for name in _CALL_NOBODY}

    def send(self, message: Message) -> None:
        opens = any(page.action == "open" for page in message.pages)
        for name, value in (self._calling if opens else _CALL_NOBODY).items():
            setattr(self.plugin, name, value)
        super().send(message)
