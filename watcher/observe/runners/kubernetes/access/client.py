"""What the two ways to the API have in common. Either can only read."""

from typing import Protocol

from msgspec import Struct

from watcher.observe.runners.engines import Body, Deadline
from watcher.support.errors import WatcherError


class Denial(WatcherError):
    """The API has answered with an error."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason  # the API's word for it: NotFound, Forbidden, BadRequest


class Silence(WatcherError):
    def __init__(self) -> None:
        super().__init__("the cluster did not answer in time")


class Site(Struct, frozen=True):
    """Where a job is looked for. It is stored."""

    context: str  # kubectl's; empty inside the cluster
    server: int  # a checksum of its address
    namespace: str


class Client(Protocol):
    def site(self, before: Site | None, deadline: Deadline) -> Site:
        """The cluster in which the job was seen `before`, or else the user's present one."""

    def get(self, site: Site, path: str, most_bytes: int, deadline: Deadline) -> Body:
        """The end of the answer. Raises WatcherError."""
