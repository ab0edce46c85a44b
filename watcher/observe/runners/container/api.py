"""GET requests to the API that Docker and Podman share. It can send nothing else."""

import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPResponse
from urllib.parse import urlencode, urlsplit

from watcher.observe.runners.container.sockets import UNIX, config_folder
from watcher.observe.runners.engines import Body, Deadline, end_of
from watcher.support.errors import WatcherError, describe
from watcher.support.files import absolute
from watcher.support.redact import shorten

OK, NOT_FOUND = 200, 404

_PLAIN_PORT, _TLS_PORT = 2375, 2376
_CHUNK_BYTES = 256 * 1024
_KEPT_BYTES = 2 * 2**20
_LONGEST_QUOTE = 160
_NO_RIGHT = "this user may not open it; for Docker, join the group `docker`"
_NO_SUCH_SCHEME = (
    "only unix:// and tcp:// can be read; for an engine behind ssh, run watcher there, or forward its socket with "
    "`ssh -L` and set DOCKER_HOST to that"
)


class EngineRefusal(WatcherError):
    """The engine has answered with an error."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class EngineApi:
    def __init__(self, address: str, deadline: Deadline) -> None:
        self.address, self.deadline = address, deadline
        self.is_podman = False  # until an answer says otherwise

    @property
    def name(self) -> str:
        return "Podman" if self.is_podman else "Docker"

    @property
    def is_a_socket_here(self) -> bool:
        return self.address.startswith(UNIX)

    def get(self, path: str, query: Mapping[str, object] | None = None) -> bytes:
        """The path has no version, since Docker refuses one that it lacks."""
        body = self.get_end(path, query)
        if not body.is_whole:
            raise WatcherError(f"{self.address}: its answer is too long")
        return body.data

    def get_end(self, path: str, query: Mapping[str, object] | None = None) -> Body:
        """The last few MiB of the answer."""
        try:
            with closing(self._connection()) as connection:
                connection.request("GET", f"{path}?{urlencode(query)}" if query else path)
                answer = connection.getresponse()
                self.is_podman = self.is_podman or bool(answer.getheader("Libpod-Api-Version"))
                body = end_of(self._chunks(answer), _KEPT_BYTES)
        except (OSError, HTTPException, ValueError) as error:
            raise WatcherError(f"{self.address}: {_explained(error)}") from None
        if answer.status != OK:
            said = shorten(" ".join(body.data.decode(errors="replace").split()), _LONGEST_QUOTE)
            raise EngineRefusal(f"{self.name} answered {answer.status}: {said}", answer.status)
        return body

    def _chunks(self, answer: HTTPResponse) -> Iterator[bytes]:
        while chunk := answer.read1(_CHUNK_BYTES):
            if self.deadline.has_passed:
                raise TimeoutError
            yield chunk
        if answer.length:
            raise ValueError("its answer was cut off")

    def _connection(self) -> HTTPConnection:
        if self.is_a_socket_here:
            return _OverUnixSocket(self.address.removeprefix(UNIX), self.deadline.left)
        address = urlsplit(self.address if "://" in self.address else f"tcp://{self.address}")
        if address.scheme not in ("tcp", "http", "https") or not address.hostname:
            raise ValueError(_NO_SUCH_SCHEME)
        if address.scheme == "https" or os.environ.get("DOCKER_TLS_VERIFY"):
            return _over_tls(address.hostname, address.port or _TLS_PORT, self.deadline.left)
        return HTTPConnection(address.hostname, address.port or _PLAIN_PORT, self.deadline.left)


class _OverUnixSocket(HTTPConnection):
    def __init__(self, path: str, seconds: float) -> None:
        super().__init__("localhost", timeout=seconds)
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(self._path)  # with a time-out, a full backlog would be an error at once
        self.sock.settimeout(self.timeout)


def _over_tls(host: str, port: int, seconds: float) -> HTTPConnection:
    import ssl
    from http.client import HTTPSConnection

    folder = absolute(os.environ.get("DOCKER_CERT_PATH") or config_folder())
    context = ssl.create_default_context(cafile=folder / "ca.pem")
    if (folder / "cert.pem").exists():
        context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    return HTTPSConnection(host, port, timeout=seconds, context=context)


def _explained(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, PermissionError):
        return _NO_RIGHT
    return str(error) if isinstance(error, ValueError) else describe(error)
