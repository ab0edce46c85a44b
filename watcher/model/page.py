"""What a message asks of a pager."""

from typing import Literal

from msgspec import Struct

from watcher.model.severity import Severity

Action = Literal["open", "remind", "resolve"]


class Page(Struct, frozen=True):
    action: Action
    key: str  # of the incident
    severity: Severity
    title: str
