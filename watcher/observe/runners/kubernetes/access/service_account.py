"""Asks from inside a pod, as its service account."""

import os
import shutil
import ssl
import zlib
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from watcher.observe.runners.engines import Body, Deadline, end_of
from watcher.observe.runners.kubernetes.access.client import Denial, Silence, Site
from watcher.observe.runners.kubernetes.access.once import Once
from watcher.support.errors import WatcherError
from watcher.support.redact import shorten

if TYPE_CHECKING:
    import httpx

_FOLDER = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_LONGEST_ERROR = 300
_REASONS: dict[int, str] = {
    HTTPStatus.BAD_REQUEST: "BadRequest",
    HTTPStatus.FORBIDDEN: "Forbidden",
    HTTPStatus.NOT_FOUND: "NotFound",
}


def is_in_use() -> bool:
    """Most pods have a token, with no rights. A user who has set up kubectl there means that instead."""
    has_kubectl = os.path.exists(os.path.expanduser("~/.kube/config")) and shutil.which("kubectl")
    if os.environ.get("KUBECONFIG") or has_kubectl:
        return False
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST")) and os.path.exists(_FOLDER / "token")


class ServiceAccount:
    def __init__(self) -> None:
        host = os.environ["KUBERNETES_SERVICE_HOST"]
        if ":" in host:
            host = f"[{host}]"
        self._address = f"https://{host}:{os.environ.get('KUBERNETES_SERVICE_PORT') or 443}"
        self._once = Once()

    def site(self, before: Site | None, deadline: Deadline) -> Site:
        return Site("", zlib.crc32(self._address.encode()), (_FOLDER / "namespace").read_text().strip())

    def get(self, site: Site, path: str, most_bytes: int, deadline: Deadline) -> Body:
        import httpx  # kubectl's users do not load it

        client = self._once.get("client", _connect)
        token = (_FOLDER / "token").read_text().strip()  # the kubelet replaces it about once an hour
        headers = {"Authorization": f"Bearer {token}"}
        try:
            with client.stream("GET", self._address + path, headers=headers, timeout=deadline.left) as response:
                body = end_of(_chunks(response, deadline), most_bytes)
        except httpx.TimeoutException:
            raise Silence from None
        except httpx.HTTPError as error:
            raise WatcherError(f"{self._address}: {shorten(str(error), _LONGEST_ERROR, [token])}") from None
        if not response.is_success:
            message = _message(body.data) or f"status {response.status_code}"
            raise Denial(_REASONS.get(response.status_code, ""), shorten(message, _LONGEST_ERROR, [token]))
        return body


def _connect() -> "httpx.Client":
    """A proxy in the environment is for the world outside, and must not see the token."""
    import httpx

    trust = ssl.create_default_context(cadata=(_FOLDER / "ca.crt").read_text())
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Python 3.13 sets it, and many a cluster's authority fails it
    return httpx.Client(verify=trust, trust_env=False)


def _chunks(response: "httpx.Response", deadline: Deadline) -> Iterator[bytes]:
    for chunk in response.iter_bytes():
        if deadline.has_passed:
            raise Silence
        yield chunk


def _message(answer: bytes) -> str:
    try:
        return str(msgspec.json.decode(answer, type=dict).get("message", ""))
    except msgspec.DecodeError:
        return ""
