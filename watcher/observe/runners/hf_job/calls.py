"""One GET request, made in a thread of its own.

So several run side by side, and the reader chooses each wait anew. The time-outs of httpx allow neither, and do not
bound an answer that drips.
"""

import socket
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread

import httpx

from watcher.observe.runners.engines import Deadline
from watcher.support.errors import WatcherError

CUT_SHORT = "the Hub's answer was cut short"

_TOO_LATE = "the Hub did not answer in time"
_MOST_REDIRECTS = 3
_MOST_BYTES = 8 * 2**20  # of one answer


class Silence(WatcherError):
    """Nothing has come for as long as the reader would wait."""


class TooLong(WatcherError):
    """The answer goes on beyond the bytes or the time that it may take."""


class Call:
    def __init__(self, url: httpx.URL, headers: Mapping[str, str], trust: ssl.SSLContext, deadline: Deadline) -> None:
        self.deadline = deadline
        self.waited = 0.0  # for the Hub, and not for this machine to read what had come
        self._arrivals: SimpleQueue[httpx.Response | bytes | WatcherError] = SimpleQueue()
        self._socket: socket.socket | None = None
        self._is_wanted = True
        Thread(target=self._run, args=(url, headers, trust), daemon=True).start()

    def __enter__(self) -> "Call":
        return self

    def __exit__(self, *_: object) -> None:
        """A stream ends only when its reader hangs up."""
        self._is_wanted = False
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def head(self) -> httpx.Response:
        """The status and the headers, which come first."""
        head = self._next(self.deadline.left)
        assert isinstance(head, httpx.Response)
        return head

    def chunk(self, patience: float) -> bytes:
        """The next part of the body. Empty once it is complete."""
        chunk = self._next(min(patience, self.deadline.left))
        assert isinstance(chunk, bytes)
        return chunk

    def _next(self, seconds: float) -> httpx.Response | bytes:
        had_come, began = not self._arrivals.empty(), time.monotonic()
        try:
            arrival = self._arrivals.get(timeout=seconds)
        except Empty:
            raise Silence(_TOO_LATE) from None
        if not had_come:
            self.waited += time.monotonic() - began
        if isinstance(arrival, WatcherError):
            raise arrival
        return arrival

    def _run(self, url: httpx.URL, headers: Mapping[str, str], trust: ssl.SSLContext) -> None:
        try:
            with httpx.Client(headers=headers, verify=trust, timeout=self.deadline.left) as client:
                self._follow(client, url)
        except httpx.TimeoutException:
            self._arrivals.put(Silence(_TOO_LATE))
        except Exception as error:  # its text may quote the token, or a proxy's password
            what = CUT_SHORT if self._socket else "the Hub cannot be reached"
            self._arrivals.put(WatcherError(f"{what} ({type(error).__name__})"))

    def _follow(self, client: httpx.Client, url: httpx.URL) -> None:
        """Only redirects within the Hub are followed, since the token goes nowhere else."""
        for redirects_left in reversed(range(_MOST_REDIRECTS + 1)):
            with client.stream("GET", url) as response:
                onward = response.next_request
                if not (redirects_left and onward and _origin(onward.url) == _origin(url)):
                    self._pass_on(response)
                    return
                url = onward.url

    def _pass_on(self, response: httpx.Response) -> None:
        self._socket = response.extensions["network_stream"].get_extra_info("socket")
        self._arrivals.put(response)
        if not self._is_wanted:
            return
        size = 0
        for chunk in response.iter_bytes():
            self._arrivals.put(chunk)
            size += len(chunk)
            if size > _MOST_BYTES or self.deadline.has_passed or not self._is_wanted:
                self._arrivals.put(TooLong("the Hub's answer does not end"))
                return
        self._arrivals.put(b"")


def _origin(url: httpx.URL) -> tuple[str, bytes]:
    return url.scheme, url.netloc
