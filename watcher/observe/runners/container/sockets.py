"""Where Docker or Podman may be listening."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from watcher.support.errors import WatcherError
from watcher.support.files import absolute, read_small

UNIX = "unix://"

_LARGEST_CONFIG = 2**20
# The user's own engines come first: rootless Docker and Podman, Docker Desktop, and Colima.
_USUAL = (
    "{runtime}/docker.sock",
    "{runtime}/podman/podman.sock",
    "~/.docker/run/docker.sock",
    "~/.docker/desktop/docker.sock",
    "~/.colima/default/docker.sock",
    "/var/run/docker.sock",
    "/run/podman/podman.sock",
)
_NONE = (
    "no socket of Docker or Podman was found; start the engine (for Podman, `systemctl --user enable --now "
    "podman.socket`), or set DOCKER_HOST"
)


def addresses() -> list[str]:
    """The one that the user has set, or else each that exists."""
    if named := os.environ.get("DOCKER_HOST") or os.environ.get("CONTAINER_HOST"):
        return [named]
    runtime = os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}"
    paths = [os.path.expanduser(path.format(runtime=runtime)) for path in _USUAL]
    found = [*_of_the_context(), *(UNIX + path for path in paths if os.path.exists(path))]
    if not found:
        raise WatcherError(_NONE)
    return list(dict.fromkeys(found))


def config_folder() -> Path:
    return absolute(os.environ.get("DOCKER_CONFIG") or "~/.docker")


def _of_the_context() -> list[str]:
    """What `docker context use` has chosen."""
    folder = config_folder()
    with suppress(OSError, WatcherError, ValueError, LookupError, TypeError, AttributeError):
        name = os.environ.get("DOCKER_CONTEXT") or _read(folder / "config.json")["currentContext"]
        context = _read(folder / "contexts/meta" / hashlib.sha256(name.encode()).hexdigest() / "meta.json")
        return [str(context["Endpoints"]["docker"]["Host"])]
    return []


def _read(path: Path) -> dict[str, Any]:
    return dict(json.loads(read_small(path, _LARGEST_CONFIG)))
