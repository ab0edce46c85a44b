"""Asks through the user's own `kubectl`, which knows how to log in."""

import os
import re
import selectors
import signal
import subprocess
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from watcher.observe.runners.engines import ANSWER_SECONDS, Body, Deadline, end_of
from watcher.observe.runners.kubernetes.access.client import Denial, Silence, Site
from watcher.observe.runners.kubernetes.access.once import Once
from watcher.support.errors import WatcherError
from watcher.support.redact import shorten

_LARGEST_CONFIG = 8 * 2**20
_CHUNK_BYTES = 64 * 1024
_LONGEST_ERROR = 300
_FROM_SERVER = r"Error from server(?: \((\w+)\))?: (.*)"  # Error from server (NotFound): jobs.batch "sft" not found
_NO_CONTEXT = "kubectl has no current context: set KUBECONFIG, or run `kubectl config use-context`"
_WHEREVER_IT_ASKS = Site(context="", server=0, namespace="default")


class Kubeconfig:
    """As `kubectl config view` shows it: all of the user's files merged, with no credentials."""

    def __init__(self, config: dict[str, Any]) -> None:
        self._config, self._current = config, config.get("current-context")

    @classmethod
    def read(cls, deadline: Deadline) -> "Kubeconfig | None":
        """None if it shows none, as a wrapper may that only passes requests on. A broken one fails those too."""
        try:
            text = _run(["config", "view", "--output=json"], _LARGEST_CONFIG, deadline).data
            config = msgspec.json.decode(text, type=dict)
        except Silence:
            raise
        except (WatcherError, msgspec.DecodeError):
            return None
        return cls(config) if "contexts" in config else None

    @property
    def sites(self) -> list[Site]:
        """One for each context, the current one first."""
        clusters, sites = self._named("cluster"), []
        for name, context in self._named("context").items():
            server = clusters.get(context.get("cluster", ""), {}).get("server", "")
            sites.append(Site(name, zlib.crc32(server.encode()), context.get("namespace") or "default"))
        return sorted(sites, key=lambda site: site.context != self._current)

    @property
    def current(self) -> Site:
        """Without one, kubectl would try a port of this machine."""
        if not self.sites or self.sites[0].context != self._current:
            raise WatcherError(_NO_CONTEXT)
        return self.sites[0]

    @property
    def log_in(self) -> list[str]:
        """The current context's exec plug-in, with its arguments. Empty if it has none."""
        user = self._named("context").get(self._current or "", {}).get("user", "")
        plug_in = self._named("user").get(user, {}).get("exec")
        return [plug_in.get("command", ""), *(plug_in.get("args") or [])] if plug_in else []

    def _named(self, kind: str) -> dict[str, dict[str, Any]]:
        return {entry["name"]: entry.get(kind) or {} for entry in self._config.get(f"{kind}s") or []}


class Kubectl:
    def __init__(self) -> None:
        self._once = Once()

    def site(self, before: Site | None, deadline: Deadline) -> Site:
        config = self._once.get("config", lambda: Kubeconfig.read(deadline))
        if not config:
            return before or _WHEREVER_IT_ASKS
        if not before:
            return config.current
        # A context may have been renamed, or its cluster may have a new address.
        same_server = [site for site in config.sites if site.server == before.server]
        same_name = [site for site in config.sites if site.context == before.context]
        for site in (*set(same_server).intersection(same_name), *same_server, *same_name):
            return site
        if not before.context:
            return config.current
        raise WatcherError(f"the job is in the context `{before.context}`, which kubectl no longer has")

    def get(self, site: Site, path: str, most_bytes: int, deadline: Deadline) -> Body:
        flags = [f"--context={site.context}", f"--request-timeout={ANSWER_SECONDS + 1:.0f}s"]
        return _run(["get", "--raw", path, *(flags if site.context else [])], most_bytes, deadline)


def _run(words: list[str], most_bytes: int, deadline: Deadline) -> Body:
    if deadline.has_passed:
        raise Silence
    errors = bytearray()
    with _start(words) as process:
        try:
            body = end_of(_output(process, errors, deadline), most_bytes)
            process.wait(deadline.left)
        except (Silence, subprocess.TimeoutExpired):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with its plug-in, which may wait for a browser
            raise Silence from None
    if process.returncode:
        raise _error(errors.decode(errors="replace"), process.returncode)
    return body


def _start(words: list[str]) -> "subprocess.Popen[bytes]":
    """In a session of its own it has no terminal, so nothing can prompt."""
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(
            ["kubectl", *words], stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True
        )
    except FileNotFoundError:
        raise WatcherError("kubectl is not on the PATH") from None


def _output(process: "subprocess.Popen[bytes]", errors: bytearray, deadline: Deadline) -> Iterator[bytes]:
    """Its stdout. The end of its stderr, which a plug-in's daemon may keep open, goes into `errors`."""
    with selectors.DefaultSelector() as selector:
        for pipe in filter(None, (process.stdout, process.stderr)):
            selector.register(pipe, selectors.EVENT_READ)
        while any(key.fileobj is process.stdout for key in selector.get_map().values()):
            if deadline.has_passed:
                raise Silence
            for key, _ in selector.select(deadline.left):
                if not (chunk := os.read(key.fd, _CHUNK_BYTES)):
                    selector.unregister(key.fileobj)
                elif key.fileobj is process.stdout:
                    yield chunk
                else:
                    errors[:] = (errors + chunk)[-_CHUNK_BYTES:]


def _error(text: str, code: int) -> WatcherError:
    if match := re.search(_FROM_SERVER, text):
        return Denial(match[1] or "", shorten(match[2], _LONGEST_ERROR))
    if text.strip() == "error: EOF":  # it has asked for a name and a password
        return WatcherError("kubectl is not logged in to the cluster")
    return WatcherError("kubectl: " + (shorten(" ".join(text.split()), _LONGEST_ERROR) or f"exit status {code}"))
