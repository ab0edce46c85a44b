"""How a container's last start ended, by the engine's events. It keeps only a few, so they may say nothing."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct

from watcher.observe.runners.container.api import EngineApi
from watcher.observe.runners.engines import Deadline
from watcher.support.errors import WatcherError

_MOST_SECONDS = 2  # an engine whose clock is behind waits until `until` has come
_NANOSECONDS = 1e9
_SIGKILL = "9"
_DEATHS = ("die", "died")  # Docker's word, and Podman's


class Exit(Struct):
    """One start of a container, and its end."""

    id: str
    started: float | None = None
    ended: float | None = None
    code: int | None = None
    oom_killed: bool = False
    was_stopped: bool = False  # with `docker stop` or `docker restart`
    was_killed: bool = False  # with `docker kill` or `docker rm -f`, or as the last resort of a stop


def last_exit(api: EngineApi, container: str) -> Exit | None:
    """`container` is a name or an id."""
    with suppress(WatcherError, ValueError, LookupError, TypeError, AttributeError):
        return next((each for each in reversed(_starts(_events(api, container))) if each.ended), None)
    return None


def _events(api: EngineApi, container: str) -> Iterator[dict[str, Any]]:
    """Docker's filter takes any name that begins with this one."""
    filters = json.dumps({"type": ["container"], "container": [container]})
    end = {"stream": "false"} if api.is_podman else {"until": f"{time.time():.6f}"}  # with `until`, Podman gives none
    query = {"since": 1, "filters": filters, **end}
    briefly = EngineApi(api.address, Deadline(min(_MOST_SECONDS, api.deadline.left)))
    for event in map(json.loads, briefly.get("/events", query).splitlines()):
        if event["Actor"]["ID"].startswith(container) or event["Actor"]["Attributes"].get("name") == container:
            yield event


def _starts(events: Iterator[dict[str, Any]]) -> list[Exit]:
    starts: list[Exit] = []
    for event in events:
        action, id, at = event["Action"], event["Actor"]["ID"], event["timeNano"] / _NANOSECONDS
        if action == "start" or not starts or starts[-1].id != id:
            starts.append(Exit(id, started=at if action == "start" else None))
        _add_event(starts[-1], action, at, event["Actor"]["Attributes"])
    return starts


def _add_event(exit: Exit, action: str, at: float, attributes: dict[str, str]) -> None:
    if action == "oom":
        exit.oom_killed = True
    elif action == "stop":
        exit.was_stopped = True
    elif action == "kill" and attributes.get("signal") == _SIGKILL:
        exit.was_killed = True
    elif action in _DEATHS:
        exit.ended, exit.code = at, int(attributes.get("exitCode") or attributes["containerExitCode"])
