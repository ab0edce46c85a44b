"""Checks in the foreground, at an interval, until a signal stops it."""

import signal
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from watcher.deliver.outcome import Outcome
from watcher.present import render
from watcher.tick import Options

_NAP_SECONDS = 0.2  # the longest that a signal goes unnoticed between checks

Check = Callable[[Options], list[Outcome]]


class WatchLoop:
    """From its creation on, SIGTERM and SIGINT stop it once the check that is under way has finished."""

    def __init__(self, interval: float, state: Path) -> None:
        self.stopped_by: int | None = None  # the first signal
        self._interval = interval
        self._options = Options(state=state, unattended=True, interval=interval)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)

    def checks(self, check: Check) -> Iterator[list[Outcome]]:
        """The outcomes of each check. Templates are read again for each."""
        while True:
            began = time.monotonic()
            yield check(self._options)
            self._sleep_until(began + self._interval)
            if self.stopped_by:
                return
            render.compile_own.cache_clear()

    def _stop(self, number: int, _frame: object) -> None:
        self.stopped_by = self.stopped_by or number

    def _sleep_until(self, moment: float) -> None:
        while not self.stopped_by and (left := moment - time.monotonic()) > 0:
            time.sleep(min(left, _NAP_SECONDS))
