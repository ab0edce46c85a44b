"""The notifier interface. A plug-in is a class in the entry-point group `watcher.notifiers`."""

from collections.abc import Mapping
from typing import Any, Protocol

from msgspec import Struct

from watcher.model.page import Page

__all__ = ["Message", "Notifier"]


class Message(Struct, frozen=True, kw_only=True):
    """Plain text, with secrets masked. Escaping it for a service is the notifier's task."""

    title: str
    body: str  # its indented paragraphs are meant for a fixed-width font
    severity: str  # ok, unknown, warning or critical
    report: dict[str, Any]  # as `watcher check --json` prints it, with `event` added
    png: bytes | None = None
    image_url: str | None = None  # only if the internet can reach it
    quiet: bool = False  # it holds only notices, and should wake nobody
    pages: tuple[Page, ...] = ()  # internal: what a pager is to do, in order
    shorter_bodies: tuple[str, ...] = ()  # internal: to send where the body does not fit, the longest first


class Notifier(Protocol):
    def __init__(self, options: Mapping[str, Any]) -> None:
        """Take the target's keys from the job file, as text. Raise if they are wrong, and send nothing."""

    def send(self, message: Message) -> None:
        """Return once the text has been delivered, and raise if it has not."""
