"""Splits a stream of server-sent events."""

from typing import Any

from watcher.observe.runners.engines import Deadline
from watcher.observe.runners.hf_job.api import NOT_UNDERSTOOD, json_object
from watcher.observe.runners.hf_job.calls import CUT_SHORT, Call, Silence
from watcher.support.errors import WatcherError

_DATA = b"data:"  # data: {"data": "step 1", "timestamp": "2026-01-01T10:00:00.000Z"}
_OTHER_FIELDS = (b":", b"event:", b"id:", b"retry:")  # such as `: keep-alive`


class Events:
    def __init__(self, call: Call) -> None:
        self.call = call
        self._rest = b""
        self._has_had_events = False
        self.has_closed = False

    def read(self, seconds: float) -> list[dict[str, Any]]:
        """The next few. None have come if the stream has closed, or has had only comments for so many seconds."""
        patience = Deadline(seconds)
        while not self.has_closed:
            if events := self._events_in(self._next_lines(patience)):
                return events
            if patience.has_passed and not self._is_inside_an_event:
                break
        return []

    @property
    def _is_inside_an_event(self) -> bool:
        return bool(self._rest) and _DATA.startswith(self._rest[: len(_DATA)])

    def _next_lines(self, patience: Deadline) -> list[bytes]:
        try:
            chunk = self.call.chunk(self.call.deadline.left if self._is_inside_an_event else patience.left)
        except Silence:
            if self._is_inside_an_event:
                raise WatcherError(CUT_SHORT) from None
            if self.call.deadline.has_passed:
                raise
            return []
        if not chunk:
            return self._last_line()
        # Only at these bytes: a line's text may hold U+2028, at which `splitlines` and httpx would split too.
        *lines, self._rest = (self._rest + chunk).split(b"\n")
        return lines

    def _last_line(self) -> list[bytes]:
        self.has_closed = True
        if self._is_inside_an_event and not _event(self._rest):
            raise WatcherError(CUT_SHORT)
        return [self._rest]

    def _events_in(self, lines: list[bytes]) -> list[dict[str, Any]]:
        events = [event for line in lines if (event := _event(line))]
        self._has_had_events |= bool(events)
        if not self._has_had_events and not all(map(_is_padding, lines)):  # a proxy's log-in page, say
            raise WatcherError(NOT_UNDERSTOOD)
        return events


def _is_padding(line: bytes) -> bool:
    return line.startswith(_OTHER_FIELDS) or not line.strip()


def _event(line: bytes) -> dict[str, Any] | None:
    return json_object(line[len(_DATA) :]) if line.startswith(_DATA) else None
