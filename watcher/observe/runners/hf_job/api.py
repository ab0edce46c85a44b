"""The Hub's API for Jobs: where it is, who asks, and what a refusal means."""

import json
import os
import re
import ssl
from functools import cache
from http import HTTPStatus
from threading import Lock
from typing import Any
from urllib.parse import quote

import httpx

from watcher import __version__
from watcher.observe.hub import hub_endpoint, hub_token
from watcher.observe.runners.engines import Deadline
from watcher.observe.runners.hf_job.calls import Call
from watcher.support import units
from watcher.support.errors import WatcherError

NOT_UNDERSTOOD = "the Hub's answer cannot be understood"

_RESET = r"\bt=(\d{1,7})\b"  # RateLimit: "api";r=0;t=55
_NO_TOKEN = "there is no token: set HF_TOKEN, or run `hf auth login`"
_REFUSALS: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "the token is wrong or has expired, as one from a browser log-in does; "
    "make a lasting token at huggingface.co/settings/tokens",
    HTTPStatus.FORBIDDEN: "the token needs the right to manage Jobs for the job's owner",
}
_ONE_AT_A_TIME = Lock()
_DECODER = json.JSONDecoder(strict=False)
_LARGEST_COUNT = 2**53


class Refusal(WatcherError):
    def __init__(self, status: int, meaning: str) -> None:
        super().__init__(f"the Hub answered {status}: {meaning}" if meaning else f"the Hub answered {status}")
        self.status = status


class Api:
    """For the requests about one job, which share one deadline."""

    def __init__(self) -> None:
        self.deadline = Deadline()
        self.token = hub_token(os.environ)
        self._endpoint = hub_endpoint(os.environ)

    def start(self, *route: str, query: str = "") -> Call:
        path = "/".join(quote(part, safe="") for part in route)
        headers = {"User-Agent": f"training-watcher/{__version__}"}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        try:
            url = httpx.URL(f"{self._endpoint}/api/{path}{query}")
        except httpx.InvalidURL:
            raise WatcherError("HF_ENDPOINT is not an address") from None
        with _ONE_AT_A_TIME:
            trust = _trusted_certificates()
        return Call(url, headers, trust, self.deadline)

    def accepted(self, call: Call) -> httpx.Response:
        """The head of its answer. The body of a refusal is never read, since it may quote the request."""
        head = call.head()
        if head.status_code != HTTPStatus.OK:
            raise Refusal(head.status_code, self._meaning(head))
        return head

    def read_object(self, *route: str) -> dict[str, Any]:
        with self.start(*route) as call:
            self.accepted(call)
            body = b"".join(iter(lambda: call.chunk(self.deadline.left), b""))
        if (value := json_object(body)) is None:
            raise WatcherError(NOT_UNDERSTOOD)
        return value

    def _meaning(self, head: httpx.Response) -> str:
        if head.status_code == HTTPStatus.TOO_MANY_REQUESTS:
            return f"too many requests were made; the limit resets {_when_it_resets(head.headers)}"
        if head.status_code == HTTPStatus.UNAUTHORIZED and not self.token:
            return _NO_TOKEN
        if head.has_redirect_location:
            return "it leads away from HF_ENDPOINT or in a circle, and is not followed"
        return _REFUSALS.get(head.status_code, "")


def json_object(text: bytes) -> dict[str, Any] | None:
    """Leniently, since a log's line may have been cut in the middle of a character."""
    try:
        value = _DECODER.decode(text.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def as_object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: object) -> int | None:
    return round(value) if isinstance(value, int | float) and 0 <= value < _LARGEST_COUNT else None


@cache
def _trusted_certificates() -> ssl.SSLContext:
    """Loading them costs more than a request does, so all jobs share them."""
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        raise WatcherError(f"the certificates in SSL_CERT_FILE cannot be loaded ({type(error).__name__})") from None


def _when_it_resets(headers: httpx.Headers) -> str:
    match = re.search(_RESET, headers.get("RateLimit", "")) or re.fullmatch(
        r"(\d{1,7})", headers.get("Retry-After", "")
    )
    return f"in {units.duration(int(match[1]))}" if match else "within 5m"
