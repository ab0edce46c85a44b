"""Reads the newest lines of a job's log. The Hub replays them, then sends new ones, and marks no end between them."""

import time
from email.utils import parsedate_to_datetime
from typing import Any

from msgspec import Struct

from watcher.observe.runners.hf_job.api import NOT_UNDERSTOOD, Api
from watcher.observe.runners.hf_job.calls import TooLong
from watcher.observe.runners.hf_job.events import Events
from watcher.observe.runners.hf_job.records import Record
from watcher.observe.runners.tails import MOST_PIECES, Piece
from watcher.support.errors import WatcherError
from watcher.support.stamps import parse_stamp

_MARKER = "===== Job started"  # ===== Job started at 2026-01-01 10:00:00 =====
_DATE_SLACK_SECONDS = 1  # the Date header has whole seconds
_PATIENCE_SECONDS = 4
_PATIENCE_AT_THE_PRESENT_SECONDS = 1
_SPARE_SECONDS = 0.2
_RECENT_SECONDS = 60
_SHARE_FOR_FIRST_TRY = 0.6  # of the time that is left
_SHARE_TO_ASK_AGAIN = 0.25  # of the lines that came
_SHORT_TAIL = 500
_LINES_FOR_ALL = 50_000
_LEAST_STEP_SECONDS = 1e-6
_LONGEST_BURST_SECONDS = MOST_PIECES * _LEAST_STEP_SECONDS  # of lines that came with one stamp
_PART_BYTES = range(16384, 16384 + 12)  # where a container engine cuts a long line, with the marks for cut characters


class Replay(Struct):
    pieces: list[Piece] = []
    starts: list[float] = []  # when the Hub has marked a start, in place of a line of the job's
    is_whole: bool = False  # it begins with the log's first line
    has_closed: bool = False
    trouble: WatcherError | None = None  # why it may lack its newest lines


def lines_for_each(jobs: int) -> int:
    """Jobs are read side by side, so they share what can be parsed within one job's time."""
    return max(_SHORT_TAIL, min(MOST_PIECES, _LINES_FOR_ALL // max(jobs, 1)))


def read_log(api: Api, record: Record, most_lines: int, seen_until: float | None) -> Replay:
    """A short tail mostly reaches back to `seen_until`, the stamp of the last line that an earlier check has read."""
    if seen_until and most_lines > _SHORT_TAIL:
        replay = _read_tail(api, record, _SHORT_TAIL)
        if replay.is_whole or not replay.pieces or replay.pieces[0].at < seen_until - _LONGEST_BURST_SECONDS:
            return replay
    return _read_tail(api, record, most_lines)


def _read_tail(api: Api, record: Record, tail: int) -> Replay:
    """The oldest lines come first, so if they are too long to get through, fewer are asked for."""
    replay = _Reader(api, record, tail).read(api.deadline.left * _SHARE_FOR_FIRST_TRY)
    if not isinstance(replay.trouble, TooLong) or not replay.pieces:
        return replay
    fewer = max(1, int(len(replay.pieces) * _SHARE_TO_ASK_AGAIN))
    again = _Reader(api, record, fewer).read(api.deadline.left)
    return replay if again.trouble else again


class _Reader:
    def __init__(self, api: Api, record: Record, tail: int) -> None:
        self._api, self._record, self._tail = api, record, tail
        self._replay = Replay()
        self._present = time.time()
        self._last_stamp = 0.0
        self._unreadable = 0

    def read(self, seconds: float) -> Replay:
        api, replay = self._api, self._replay
        try:
            with api.start(*self._record.route, "logs", query=f"?tail={self._tail}") as call:
                self._present = _parse_date(api.accepted(call).headers.get("Date")) or self._present
                self._read_to_the_present(Events(call), seconds)
        except WatcherError as error:
            replay.trouble = error
        if self._unreadable and not replay.pieces:
            replay.trouble = WatcherError(NOT_UNDERSTOOD)
        is_short = len(replay.pieces) + len(replay.starts) + self._unreadable < self._tail
        replay.is_whole = is_short and bool(replay.starts or not replay.trouble)
        return replay

    def _read_to_the_present(self, events: Events, seconds: float) -> None:
        while arrived := self._next(events):
            for event in arrived:
                self._take(event)
            if self._last_stamp > self._present + _DATE_SLACK_SECONDS:
                return
            if events.call.waited < seconds:
                continue
            if not self._is_at_the_present():
                raise TooLong("the Hub sends the log too slowly")
            return  # the job's clock is a little behind the Hub's
        self._replay.has_closed = events.has_closed

    def _next(self, events: Events) -> list[dict[str, Any]]:
        """A read that stops short would look like a stall, or lack the cause of a death, so it waits longer then."""
        patience = _PATIENCE_AT_THE_PRESENT_SECONDS if self._is_at_the_present() else _PATIENCE_SECONDS
        spare = self._api.deadline.left - _SPARE_SECONDS
        return events.read(max(min(patience, spare), _PATIENCE_AT_THE_PRESENT_SECONDS))

    def _is_at_the_present(self) -> bool:
        """An ended job gets the longer wait in any case: its last lines are read only once."""
        if self._record.is_over:
            return False
        return len(self._replay.pieces) >= self._tail or self._last_stamp > self._present - _RECENT_SECONDS

    def _take(self, event: dict[str, Any]) -> None:
        text, stamp = event.get("data"), parse_stamp(event.get("timestamp")) or self._last_stamp
        if isinstance(text, str) and text.startswith(_MARKER):
            self._replay.starts.append(stamp)
        elif isinstance(text, str) and stamp:
            self._add_line(text, stamp)
        else:
            self._unreadable += 1

    def _add_line(self, text: str, stamp: float) -> None:
        """No two get the same stamp, so the next check goes on exactly where a cut has stopped this one."""
        self._last_stamp = max(stamp, self._last_stamp + _LEAST_STEP_SECONDS)
        self._replay.pieces.append(Piece(_as_line(text), self._last_stamp))
        if starts := self._replay.starts:  # the Hub may stamp its mark as it sends it
            starts[-1] = min(starts[-1], self._last_stamp)


def _as_line(text: str) -> bytes:
    line = text.encode(errors="replace")
    return line if line.endswith(b"\n") or len(line) in _PART_BYTES else line + b"\n"


def _parse_date(header: str | None) -> float | None:
    """Fri, 25 Dec 2026 19:04:29 GMT"""
    try:
        return parsedate_to_datetime(header or "").timestamp()
    except (ValueError, OverflowError):
        return None
