"""The files that hold one log's text: the one at its path, and those that rotation or deletion has put aside."""

import os
from contextlib import ExitStack, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct

from watcher.model.log import Cursor
from watcher.observe.logs.reading.held import Held, held_files, is_closed_to_us
from watcher.observe.logs.reading.source import Source, opened, resolve
from watcher.support.errors import WatcherError

_SAVED_WHOLE = (".json", ".csv")  # trainers write these again from the top, and lose nothing by it


class Part(Struct):
    source: Source
    cursor: Cursor | None = None  # where the last check stopped in this very file
    retired: bool = False  # it has been rotated away, and the job has let go of it


class Chain(Struct):
    parts: list[Part]  # oldest first
    replaced: bool = False  # the last check read a file that is no longer the log
    notes: list[str] = []
    unread: list[str] = []


def find_chain(pattern: str, cursors: list[Cursor], pids: tuple[int, ...], new_run: bool, stack: ExitStack) -> Chain:
    """The files stay open as long as the stack."""
    sources = _current_files(pattern, cursors, pids, stack)
    chain = Chain([Part(source, _cursor_in(source, cursors)) for source in sources])
    lost = [cursor for cursor in cursors if all(cursor != part.cursor for part in chain.parts)]
    chain.replaced = bool(lost)
    if not new_run:
        for cursor in lost or _cursors_in_empty_files(chain.parts):
            _add_rotated(chain, cursor, stack)
    if len(sources) == 1 and not sources[0].size and is_closed_to_us(pids):
        _suspect_hidden_writer(chain, sources[0].path, cursors)
    return chain


def _current_files(pattern: str, cursors: list[Cursor], pids: tuple[int, ...], stack: ExitStack) -> list[Source]:
    try:
        named = stack.enter_context(opened(resolve(pattern)))
    except (OSError, WatcherError):
        if displaced := _displaced(pattern, None, cursors, pids, stack):
            return displaced
        raise
    displaced = _displaced(pattern, named, cursors, pids, stack)
    if displaced and not named.size:
        return displaced
    return sorted([named, *displaced], key=lambda source: source.modified)


def _displaced(
    pattern: str, named: Source | None, cursors: list[Cursor], pids: tuple[int, ...], stack: ExitStack
) -> list[Source]:
    """The files that were the log, and that the job goes on writing under another name, or none."""
    files = {}
    for held in held_files(pids):
        if named and held.identity == named.identity:
            return []
        files[held.identity] = held
    sources = []
    for held in files.values():
        with suppress(OSError, WatcherError):
            if path := _former_path(held, pattern, named, cursors):
                sources.append(stack.enter_context(opened(path, through=held.link)))
    return sorted(sources, key=lambda source: source.modified)


def _former_path(held: Held, pattern: str, named: Source | None, cursors: list[Cursor]) -> Path | None:
    """The log's path, if this file once stood there."""
    from watcher.observe.logs.reading.rotation import tag_of

    log = named.path if named else Path(pattern)
    real = Path(os.path.realpath(log))
    if held.deleted and held.path == real:
        return log
    if held.deleted and fnmatchcase(str(held.path), os.path.realpath(pattern)):
        return held.path
    if held.path.parent == real.parent and tag_of(held.path.name, real):
        return log
    if not named and not held.deleted:
        return None  # it was moved by hand, and the job file should be told where
    _, inode = held.identity
    for cursor in cursors:
        if cursor.inode == inode and not (named and cursor.offset and _cursor_in(named, [cursor])):
            with opened(log, through=held.link) as source:
                return Path(cursor.path) if source.continues(cursor) else None
    return None


def _cursor_in(source: Source, cursors: list[Cursor]) -> Cursor | None:
    fitting = [cursor for cursor in cursors if cursor.path == str(source.path) and source.continues(cursor)]
    return max(fitting, key=lambda cursor: cursor.offset, default=None)


def _cursors_in_empty_files(parts: list[Part]) -> list[Cursor]:
    """Such a cursor fits any file, so it does not show whether the log has been rotated since."""
    cursors = [(part.cursor, part.source.modified) for part in parts if part.cursor and not part.cursor.offset]
    return [cursor for cursor, modified in cursors if 0 < cursor.modified < modified]


def _add_rotated(chain: Chain, cursor: Cursor, stack: ExitStack) -> None:
    from watcher.observe.logs.reading.rotation import follow

    newest = chain.parts[-1].source
    trail = follow(cursor, [part.source for part in chain.parts], stack)
    earlier = [Part(trail.origin, cursor, retired=True)] if trail.origin else []
    chain.parts[:0] = earlier + [Part(source, retired=True) for source in trail.later]
    saved_again = newest.path.suffix in _SAVED_WHOLE and newest.size >= cursor.size
    if not trail.whole or (cursor.offset and not trail.origin and not saved_again):
        chain.notes.append(gap_note(Path(cursor.path)))


def gap_note(path: Path) -> str:
    return f"{path.name} was rotated, truncated or replaced, and some lines since the last check may not have been read"


def _suspect_hidden_writer(chain: Chain, path: Path, cursors: list[Cursor]) -> None:
    """An empty log after a rotation may mean that the job writes the old file still."""
    from watcher.observe.logs.reading.rotation import has_been_rotated

    if any(part.retired and not part.source.unpacked for part in chain.parts):
        return  # the old file can be read under its new name
    if any(cursor.offset for cursor in cursors) or has_been_rotated(path):
        chain.unread.append(
            f"{path}: it is empty after a rotation, and the files that the job holds open cannot be seen; "
            "run watcher as the job's user, or rotate with copytruncate"
        )
