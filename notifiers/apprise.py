"""Sends to any apprise URL, in the way that suits its service."""

from collections.abc import Callable, Mapping
from typing import Any

from watcher.notifiers import Message, chats, pagers
from watcher.notifiers.sender import ServiceSender
from watcher.notifiers.service import Service

_SENDERS: dict[str, Callable[[Service], ServiceSender | pagers.Pager]] = {
    "Discord": chats.Discord,
    "Slack": chats.Slack,
    "Telegram": chats.Telegram,
    "Better Stack": pagers.BetterStack,
    "FireHydrant": pagers.Pager,
    "GoAlert": pagers.Pager,
    "ilert": pagers.Pager,
    "incident.io": pagers.Pager,
    "Jira": pagers.Opsgenie,
    "Opsgenie": pagers.Opsgenie,
    "OpsiMate": pagers.Pager,
    "Pager Duty": pagers.PagerDuty,
    "PagerTree": pagers.Pager,
    "SIGNL4": pagers.Signl4,
    "Splunk On-Call": pagers.Splunk,
    "Squadcast": pagers.Pager,
}


class Apprise:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._sender = _sender_for(Service(options["url"]))

    def send(self, message: Message) -> None:
        self._sender.send(message)

    def send_picture_later(self, png: bytes) -> None:
        if isinstance(self._sender, ServiceSender):
            self._sender.send_picture_later(png)


def _sender_for(service: Service) -> ServiceSender | pagers.Pager:
    if service.name == "Slack" and service.plugin.workflow_path:  # a workflow takes no blocks
        return ServiceSender(service)
    return _SENDERS.get(service.name, ServiceSender)(service)
