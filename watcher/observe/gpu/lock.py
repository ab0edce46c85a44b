"""Keeps probes from piling up in a hung driver, where they cannot be killed. No probe waits for another.

While a probe is in the driver, it locks the one byte of an empty file whose offset is the time that it went in.
So a lock on an early byte is a stuck probe. The kernel drops the locks of a process that ends, and a full disk
does no harm.
"""

import errno
import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from watcher.support import isolate

_STUCK_AFTER_MS = int(2 * isolate.PROBE_SECONDS * 1000)  # by then it has been sent SIGKILL
# Probes that find a stuck one move to the second range. One stuck probe may have been merely stopped.
_RANGES = (0, 2**48)
_OWNER_ONLY = 0o600


class DriverStuck(Exception):
    """Earlier probes never came back from the driver."""


class GpuLock:
    """With no file, or one that cannot be locked, every probe goes ahead."""

    def __init__(self, path: Path | None) -> None:
        # Machines that share a home do not share a driver.
        self.path = path and path.with_stem(f"{path.stem}-{os.uname().nodename}")

    @contextmanager
    def in_driver(self) -> Iterator[None]:
        descriptor = self._open()
        if descriptor is None:
            yield
            return
        try:
            _lock_this_moment(descriptor)
            yield
        finally:
            os.close(descriptor)

    def note_answer(self) -> None:
        if self.path:
            with suppress(OSError):
                os.utime(self.path)

    def last_answer(self) -> int | None:
        """A value that changes whenever some probe has read the driver to the end."""
        if self.path:
            with suppress(OSError):
                if not self.path.exists():  # created now, so that its creation does not look like an answer
                    self.path.touch(_OWNER_ONLY)
                return self.path.stat().st_mtime_ns
        return None

    def _open(self) -> int | None:
        if self.path:
            with suppress(OSError):
                return os.open(self.path, os.O_RDWR | os.O_CREAT, _OWNER_ONLY)
        return None


def _lock_this_moment(descriptor: int) -> None:
    now = int(time.monotonic() * 1000)
    for start in _RANGES:
        if not _is_locked(descriptor, start, now - _STUCK_AFTER_MS):
            with suppress(OSError):  # another probe went in at the same moment, and its lock serves for both
                fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, start + now)
            return
    raise DriverStuck


def _is_locked(descriptor: int, start: int, length: int) -> bool:
    if length <= 0:
        return False
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, length, start)
        fcntl.lockf(descriptor, fcntl.LOCK_UN, length, start)
    except OSError as error:
        return error.errno in (errno.EACCES, errno.EAGAIN)
    return False
