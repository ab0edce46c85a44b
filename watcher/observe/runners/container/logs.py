"""The end of a container's log. A restart appends to it, so only what follows the last start is this attempt's."""

import math

from msgspec import Struct

from watcher.model.runner import Output
from watcher.observe.runners.container import bars, pieces, states
from watcher.observe.runners.container.api import NOT_FOUND, EngineApi, EngineRefusal
from watcher.observe.runners.container.inspection import Container
from watcher.observe.runners.tails import MOST_BYTES, MOST_PIECES, Piece, Tail
from watcher.support.errors import WatcherError

_START_SLACK_SECONDS = 0.1  # an engine notes the start only after the first lines have come
_FIRST_START_SLACK_SECONDS = 2
_COARSEST_STAMP_SECONDS = 1
_FIRST_PIECES = 100  # a piece may have 16 KiB, so their size is seen before more are asked for
_PIECES_OF_A_GLANCE = 2000  # of a running job, where no later check goes on from this one
_BEING_REMOVED = (NOT_FOUND, 409)
_STDERR = 2
_NO_READER = 501
_PODMAN_HAS_NO_READER = "not logging"  # {"cause":"this container is not logging output", …
_NOT_KEPT = "its log driver keeps nothing to read; give the job a `log` on a volume, or use the driver `local`"


class ContainerLog(Struct):
    output: Output
    before: list[Piece] = []  # of earlier attempts
    unread: str | None = None


def read_log(api: EngineApi, container: Container, tail: Tail) -> ContainerLog:
    started, is_over = container.started or 0, states.phase_of(container) in ("pending", "ended")
    border = _border(container, is_over)
    most = MOST_PIECES if is_over or tail.is_kept else _PIECES_OF_A_GLANCE
    try:
        fetched, is_all = _fetch_enough(api, container, tail, border, most)
    except WatcherError as error:
        return ContainerLog(tail.unchanged(started), unread=_why_unread(error, is_over))
    first = _first_since(fetched, border, is_over)
    before, own = (bars.mended(part, api.is_podman) for part in (fetched[:first], fetched[first:]))
    is_whole = first > 0 or (is_all and not _has_been_rotated(own, tail))
    in_order = container.config.tty or api.is_podman
    output = tail.extended(own, is_whole=is_whole, started=started, is_over=is_over, in_order=in_order)
    return ContainerLog(output, before)


def of_the_last_attempt(before: list[Piece], started: float) -> list[Piece]:
    """Of the attempts before this one."""
    return before[_first_since(before, started - _START_SLACK_SECONDS, is_over=True) :]


def _why_unread(error: WatcherError, is_over: bool) -> str | None:
    """The log of a container that is being removed is not unread, but gone."""
    status = error.status if isinstance(error, EngineRefusal) else None
    if is_over and status in _BEING_REMOVED:
        return None
    return _NOT_KEPT if status == _NO_READER or _PODMAN_HAS_NO_READER in str(error) else str(error)


def _has_been_rotated(fetched: list[Piece], tail: Tail) -> bool:
    """Then the engine no longer has the place where the last check stopped."""
    return bool(fetched and tail.seen_until and fetched[0].at > tail.seen_until)


def _fetch_enough(
    api: EngineApi, container: Container, tail: Tail, border: float, most: int
) -> tuple[list[Piece], bool]:
    """The newest pieces, and whether they are all that there is.

    `since` is of no use: the engine reads the whole log to apply it, and it hides a bar's pieces with an old stamp.
    """
    fetched, is_all = _fetch(api, container, _FIRST_PIECES)
    if is_all or not fetched:
        return fetched, is_all
    size = sum(len(piece.text) for piece in fetched)
    count = min(most, _FIRST_PIECES * MOST_BYTES // max(size, 1))
    has_all_of_it = tail.reaches_back(fetched) or fetched[0].at < border
    if count <= _FIRST_PIECES or (has_all_of_it and not container.restart_count):
        return fetched, False
    return _fetch(api, container, count)


def _fetch(api: EngineApi, container: Container, count: int) -> tuple[list[Piece], bool]:
    """Podman counts whole lines, so it gives all of a bar, however long that has become."""
    query = {"stdout": 1, "stderr": 1, "timestamps": 1, "tail": count}
    body = api.get_end(f"/containers/{container.id}/logs", query)
    fetched = pieces.decode(body.data, container.config.tty, body.is_whole)
    counted = sum(piece.text.endswith(b"\n") for piece in fetched) + 1 if api.is_podman else len(fetched)
    return fetched, body.is_whole and counted < count


def _border(container: Container, is_over: bool) -> float:
    """A time between the last attempt's lines and this one's."""
    started, finished = container.started or 0, container.finished
    if states.is_starting_again(container):
        return (finished or started) + _COARSEST_STAMP_SECONDS
    if not is_over:
        return (finished + started) / 2 if finished else 0
    return started - (_START_SLACK_SECONDS if container.restart_count else _FIRST_START_SLACK_SECONDS)


def _first_since(fetched: list[Piece], border: float, is_over: bool) -> int:
    if all(piece.at == math.floor(piece.at) for piece in fetched):
        return _first_by_whole_seconds(fetched, border, is_over)
    return _first_from(fetched, border)


def _first_by_whole_seconds(fetched: list[Piece], border: float, is_over: bool) -> int:
    """Older Podman stamps so. An error in the second in doubt is the earlier attempt's, unless this one needs it."""
    second = math.floor(border)
    errors = [(index, piece.at) for index, piece in enumerate(fetched) if piece.stream == _STDERR]
    in_doubt = [index for index, at in errors if at == second]
    if in_doubt and (not is_over or in_doubt[-1] < errors[-1][0]):
        return in_doubt[-1] + 1
    return _first_from(fetched, second if is_over else border)


def _first_from(fetched: list[Piece], moment: float) -> int:
    """A piece with no stamp cannot be shown to be older."""
    return next((index for index, piece in enumerate(fetched) if piece.at >= moment or not piece.at), len(fetched))
