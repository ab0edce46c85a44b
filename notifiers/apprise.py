"""Sends to any apprise URL, in the way that suits its service."""

from collections.abc import Callable, Mapping
from typing import Any

from watcher.notifiers import Message, chats, pagers, quiet
from watcher.notifiers.sender import ServiceSender
from watcher.notifiers.service import OWN_HOOKS, Service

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
# Programs read these, or each message becomes an incident, a ticket or a log's entry.
_ONE_JOB_AT_A_TIME = (
    *OWN_HOOKS,
    *quiet.PAGE_FOR_ANYTHING,
    *("AMQP", "MQTT Notification", "AWS Simple Notification Service (SNS)", "Apprise API", "IFTTT"),
    *("Syslog", "Remote Syslog", "GitHub", "Vikunja", "Taskade"),
)


class Apprise:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._service = Service(options["url"])
        self._sender = _sender_for(self._service)

    @property
    def is_chat(self) -> bool:
        """Do people read it, so that one message may stand for many jobs?"""
        is_pager = isinstance(self._sender, pagers.Pager | pagers.BetterStack)
        return not (is_pager or _is_slack_workflow(self._service) or self._service.name in _ONE_JOB_AT_A_TIME)

    def send(self, message: Message) -> None:
        if not message.quiet:
            self._sender.send(message)
        elif not quiet.would_page(self._service):
            with quiet.silenced(self._service):
                self._sender.send(message)

    def send_picture_later(self, png: bytes) -> None:
        if isinstance(self._sender, ServiceSender):
            with quiet.silenced(self._service):  # its text has made the phone ring, if anything was to
                self._sender.send_picture_later(png)


def _sender_for(service: Service) -> ServiceSender | pagers.Pager:
    if _is_slack_workflow(service):  # it takes no blocks
        return ServiceSender(service)
    return _SENDERS.get(service.name, ServiceSender)(service)


def _is_slack_workflow(service: Service) -> bool:
    return service.name == "Slack" and bool(service.plugin.workflow_path)
