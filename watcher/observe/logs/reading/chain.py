"""The files that hold one log's text: the one at its path, and those that rotation or deletion has put aside."""

import os
from contextlib import ExitStack, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct

from watcher.model.log import Cursor
from watcher.observe.logs.reading.held import Held, held_files, hides_its_files
from watcher.observe.logs.reading.source import FileSource, gap_note, opened, resolve
from watcher.support.errors import WatcherError

_SAVED_WHOLE = (".json", ".csv")  # trainers write these again from the top, and lose nothing by it


class Part(Struct):
    source: FileSource
    cursor: Cursor | None = None  # where the last check stopped in this very file
    retired: bool = False  # it has been rotated away, and the job has closed it


class Chain(Struct):
    """A log and its rotated files."""

    parts: list[Part]  # oldest first
    replaced: bool = False  # the last check read a file that is no longer the log
    notes: list[str] = []
    unread: list[str] = []


def find_chain(pattern: str, cursors: list[Cursor], pids: tuple[int, ...], new_run: bool, stack: ExitStack) -> Chain:
    """The files stay open as long as the stack."""
    sources = _current_files(pattern, cursors, pids, stack)
    chain = Chain([Part(source, _cursor_in(source, cursors)) for source in sources])
    lost = _lost_cursors(cursors, chain.parts)
    chain.replaced = bool(lost)
    if not new_run:
        for cursor in lost or _cursors_in_empty_files(chain.parts):
            _add_rotated(chain, cursor, stack)
    if len(sources) == 1 and not sources[0].size and hides_its_files(pids):
        _suspect_hidden_writer(chain, sources[0].path, cursors)
    return chain


def _lost_cursors(cursors: list[Cursor], parts: list[Part]) -> list[Cursor]:
    """Those that fit none of the files."""
    fitting = [part.cursor for part in parts]
    return [cursor for cursor in cursors if cursor not in fitting]


def _current_files(pattern: str, cursors: list[Cursor], pids: tuple[int, ...], stack: ExitStack) -> list[FileSource]:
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
    pattern: str, named: FileSource | None, cursors: list[Cursor], pids: tuple[int, ...], stack: ExitStack
) -> list[FileSource]:
    """The files that were the log before they were renamed or deleted, and that the job still writes."""
    files = {}
    for held in held_files(pids):
        if named and held.identity == named.identity:
            return []
        files[held.identity] = held
    sources = []
    for held in files.values():
        with suppress(OSError, WatcherError):
            if path := _former_path(held, pattern, named, cursors):
                sources.append(stack.enter_context(opened(path, through=held.descriptor)))
    return sorted(sources, key=lambda source: source.modified)


def _former_path(held: Held, pattern: str, named: FileSource | None, cursors: list[Cursor]) -> Path | None:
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
        return None  # the user moved it, and should put its new path in the job file
    return _path_at_last_check(held, named, cursors)


def _path_at_last_check(held: Held, named: FileSource | None, cursors: list[Cursor]) -> Path | None:
    """Finds the file by its inode, and confirms it by its content."""
    _, inode = held.identity
    for cursor in cursors:
        if cursor.inode != inode:
            continue
        if named and cursor.offset and _cursor_in(named, [cursor]):
            continue  # the file at the log's path goes on from there
        with opened(Path(cursor.path), through=held.descriptor) as source:
            return source.path if source.continues(cursor) else None
    return None


def _cursor_in(source: FileSource, cursors: list[Cursor]) -> Cursor | None:
    fitting = [cursor for cursor in cursors if cursor.path == source.name and source.continues(cursor)]
    return max(fitting, key=lambda cursor: cursor.offset, default=None)


def _cursors_in_empty_files(parts: list[Part]) -> list[Cursor]:
    """Such a cursor fits any file, so it does not show whether the log has been rotated since."""
    cursors = [(part.cursor, part.source.modified) for part in parts if part.cursor and not part.cursor.offset]
    return [cursor for cursor, modified in cursors if 0 < cursor.modified < modified]


def _add_rotated(chain: Chain, cursor: Cursor, stack: ExitStack) -> None:
    from watcher.observe.logs.reading.rotation import follow

    newest = chain.parts[-1].source
    rotated = follow(cursor, [part.source for part in chain.parts], stack)
    chain.parts = [Part(source, retired=True) for source in rotated.later] + chain.parts
    if rotated.origin:
        chain.parts.insert(0, Part(rotated.origin, cursor, retired=True))
    saved_again = newest.path.suffix in _SAVED_WHOLE and newest.size >= cursor.size
    origin_is_lost = cursor.offset and not rotated.origin and not saved_again
    if origin_is_lost or not rotated.complete:
        chain.notes.append(gap_note(Path(cursor.path).name))


def _suspect_hidden_writer(chain: Chain, path: Path, cursors: list[Cursor]) -> None:
    """An empty log after a rotation may mean that the job still writes the old file."""
    from watcher.observe.logs.reading.rotation import has_been_rotated

    if any(part.retired and not part.source.unpacked for part in chain.parts):
        return  # the old file can be read under its new name
    if any(cursor.offset for cursor in cursors) or has_been_rotated(path):
        chain.unread.append(
            f"{path}: it is empty after a rotation, and the files that the job holds open cannot be seen; "
            "run watcher as the job's user, or rotate with copytruncate"
        )
