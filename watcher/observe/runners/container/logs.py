"""The end of a container's log. A restart appends to it, so only what follows the last start is this attempt's."""

import math

from msgspec import Struct

from watcher.model.runner import Output
from watcher.observe.runners.container import pieces
from watcher.observe.runners.container.api import NOT_FOUND, EngineApi, EngineRefusal
from watcher.observe.runners.container.inspection import Container
from watcher.observe.runners.tails import MOST_BYTES, MOST_PIECES, Piece, Tail
from watcher.support.errors import WatcherError

START_SLACK_SECONDS = 0.1  # an engine notes the start only after the first lines have come

_FIRST_START_SLACK_SECONDS = 2
_FIRST_PIECES = 100  # a piece may have 16 KiB, so their size is seen before more are asked for
_PIECES_OF_A_GLANCE = 2000  # of a running job, where no later check goes on from this one
_BEING_REMOVED = (NOT_FOUND, 409)
_NO_READER = 501
_NOT_KEPT = "its log driver keeps nothing to read; give the job a `log` on a volume, or use the driver `local`"


class ContainerLog(Struct):
    output: Output
    before: list[Piece] = []  # of earlier attempts
    unread: str | None = None


def read_log(api: EngineApi, container: Container, tail: Tail, is_over: bool) -> ContainerLog:
    started, border = container.started or 0, _border(container, is_over)
    most = MOST_PIECES if is_over or tail.is_kept else _PIECES_OF_A_GLANCE
    try:
        fetched, is_whole = _fetch_enough(api, container, tail, border, most)
    except EngineRefusal as refusal:
        why = _NOT_KEPT if refusal.status == _NO_READER else str(refusal)
        return ContainerLog(tail.unchanged(started), unread=None if refusal.status in _BEING_REMOVED else why)
    except WatcherError as error:
        return ContainerLog(tail.unchanged(started), unread=str(error))
    first = _first_since(fetched, border, is_over)
    own = pieces.mended(fetched[first:], api.name == "Podman")
    in_order = container.config.tty or api.name == "Podman"
    output = tail.extended(own, is_whole=is_whole or first > 0, started=started, is_over=is_over, in_order=in_order)
    return ContainerLog(output, pieces.mended(fetched[:first], api.name == "Podman"))


def _fetch_enough(
    api: EngineApi, container: Container, tail: Tail, border: float, most: int
) -> tuple[list[Piece], bool]:
    """The newest pieces, and whether they are all that there is.

    `since` is of no use: the engine reads the whole log to apply it, and it hides a bar's pieces with an old stamp.
    """
    fetched = _fetch(api, container, _FIRST_PIECES)
    if len(fetched) < _FIRST_PIECES:
        return fetched, True
    size = sum(len(piece.text) for piece in fetched)
    count = min(most, _FIRST_PIECES * MOST_BYTES // max(size, 1))
    has_all_of_it = tail.reaches_back(fetched) or fetched[0].at < border
    if count <= _FIRST_PIECES or (has_all_of_it and not container.restart_count):
        return fetched, False
    fetched = _fetch(api, container, count)
    return fetched, len(fetched) < count


def _fetch(api: EngineApi, container: Container, count: int) -> list[Piece]:
    query = {"stdout": 1, "stderr": 1, "timestamps": 1, "tail": count}
    return pieces.decode(api.get(f"/containers/{container.id}/logs", query), container.config.tty)


def _border(container: Container, is_over: bool) -> float:
    """A time between the last attempt's lines and this one's."""
    started, finished = container.started or 0, container.finished
    if not is_over:
        return (finished + started) / 2 if finished else 0
    return started - (START_SLACK_SECONDS if container.restart_count else _FIRST_START_SLACK_SECONDS)


def _first_since(fetched: list[Piece], border: float, is_over: bool) -> int:
    """Podman may stamp whole seconds. The one in doubt goes to the attempt that has ended, whose error it may hold."""
    if is_over and all(piece.at == math.floor(piece.at) for piece in fetched):
        border = math.floor(border)
    return next((index for index, piece in enumerate(fetched) if piece.at >= border), len(fetched))
