"""Finds the few lines in a lot of log that are worth parsing.

A training log repeats a few shapes. With the digits deleted and repeated lines dropped, little is
left to search, whatever is searched for.
"""

import re
import time
from collections.abc import Callable, Iterator
from itertools import accumulate, compress, count

from msgspec import Struct

from watcher.model.causes import CAUSES
from watcher.observe.logs.reading.source import Source
from watcher.observe.logs.reading.text import LONGEST, shape, without_holes

_CHUNK = 64 * 1024
_KEPT = 24  # of each kind, the first and the last so many
_ROUTINE = 64  # a shape that comes more often in one chunk is a streak, or a `best=inf` on each line
_KIND_LENGTH = 1024
_DIGITS = b"0123456789"
_FOLD = bytes.maketrans(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ\r", b"abcdefghijklmnopqrstuvwxyz\n")
_COLOUR = re.compile(rb"\x1b\[[;:?]*[a-z]")
# Each starts with its literal, which is what makes a regular expression fast.
_NOT_FINITE = (re.compile(rb"nan(?![a-z_])(?<![a-z_]nan)"), re.compile(rb"inf(?:init[ye])?(?![a-z_])(?<![a-z_]inf)"))
_ERRORS = (
    b"traceback (most recent",
    b"error:",
    b"exception:",
    *{
        max(fragment.encode().split("…".encode()), key=len).translate(None, _DIGITS + b"\n")
        for cause in CAUSES
        if cause.alone
        for fragment in cause.fragments
    },
)


class Hits(Struct):
    """Offsets in the file."""

    values: list[int] = []
    errors: list[int] = []
    end: int = 0  # how far the screen came


class _Kinds:
    """Offsets by the kind of their line. The kinds share the room, so that a frequent one hides no rare one."""

    def __init__(self) -> None:
        self._offsets: dict[bytes, list[int]] = {}

    def add(self, kind: bytes, offsets: list[int]) -> None:
        if not offsets:
            return
        kept = self._offsets.setdefault(kind, [])
        kept += offsets
        del kept[_KEPT:-_KEPT]
        if len(self._offsets) > 2 * _KEPT:
            kinds = list(self._offsets)
            del self._offsets[min(kinds[_KEPT // 2 : -_KEPT // 2], key=lambda kind: b"loss" in kind)]

    def offsets(self) -> list[int]:
        share = max(1, 2 * _KEPT // max(1, len(self._offsets)))
        return sorted({offset for kept in self._offsets.values() for offset in kept[:share] + kept[-share:]})


class _Lines:
    """Where the lines of some shapes stand in a chunk."""

    def __init__(self, chunk: bytes, start: int, shapes: list[bytes], wanted: set[bytes]) -> None:
        self._start, self._shapes = start, shapes
        self._before = list(accumulate(map(len, chunk.replace(b"\r", b"\n").split(b"\n")), initial=0))
        self._indexes: dict[bytes, list[int]] = {line: [] for line in wanted}
        for index in compress(count(), map(wanted.__contains__, shapes)):
            self._indexes[shapes[index]].append(index)

    def by_kind(self, shapes: set[bytes]) -> dict[bytes, list[int]]:
        """The numbers of the lines. A bar is of one kind, however full it is drawn."""
        kinds: dict[bytes, list[int]] = {}
        for line in sorted(shapes, key=self._indexes.__getitem__):
            kinds.setdefault(shape(line)[:_KIND_LENGTH], []).extend(self._indexes[line])
        return {kind: sorted(indexes) for kind, indexes in kinds.items()}

    def first_and_last(self, indexes: list[int]) -> list[int]:
        """Of each shape among these lines."""
        shapes = set(map(self._shapes.__getitem__, indexes))
        return sorted({self._indexes[line][end] for line in shapes for end in (0, -1)})

    def offsets(self, indexes: list[int], finder: Callable[[bytes], Iterator[int]]) -> list[int]:
        found = []
        for index in indexes:
            line = self._shapes[index]
            start, length = self._start + self._before[index] + index, self._before[index + 1] - self._before[index]
            # Within a very long line, the digits are taken to be spread evenly.
            inside = list(finder(line)) if length > LONGEST else [0]
            found += [start + at * length // len(line) for at in inside[:1] + inside[1:][-1:]]
        return found


class Prefilter:
    def __init__(self, alpha_names: tuple[str, ...], alpha_limit: float | None, failed: str | None) -> None:
        self._seen: set[bytes] = set()
        self._odd_values: set[bytes] = set()
        self._errors: set[bytes] = set()
        self._failed = re.compile(failed.encode(), re.MULTILINE) if failed else None
        self._alpha_limit = alpha_limit
        self._alpha_names = [name.encode().lower() for name in alpha_names] if alpha_limit is not None else []
        self._alphas: dict[bytes, re.Pattern[bytes]] = {}

    def scan(self, source: Source, start: int, end: int, seconds: float) -> Hits:
        hits, deadline = Hits(end=start), time.monotonic() + seconds
        values = _Kinds()
        while hits.end < end and time.monotonic() < deadline:
            hits.end = min(end, source.data_from(hits.end))
            chunk = without_holes(source.read(hits.end, min(end, hits.end + _CHUNK)))
            if not chunk:
                break
            if hits.end + len(chunk) < end:
                cut = max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))
                chunk = chunk[: (cut if cut > 0 else chunk.rfind(b", ")) + 1 or None]
            self._scan_chunk(chunk, hits, values)
            hits.end += len(chunk)
            del hits.errors[_KEPT:-_KEPT]
        hits.values = values.offsets()
        return hits

    def _scan_chunk(self, chunk: bytes, hits: Hits, values: _Kinds) -> None:
        shapes = chunk.translate(_FOLD, _DIGITS).split(b"\n")
        distinct = set(shapes)
        self._learn(list(distinct - self._seen))
        odd, errors = distinct & self._odd_values, distinct & self._errors
        if odd or errors:
            lines = _Lines(chunk, hits.end, shapes, odd | errors)
            for kind, indexes in lines.by_kind(odd).items():
                wanted = indexes if len(indexes) <= _ROUTINE else lines.first_and_last(indexes)
                values.add(kind, lines.offsets(wanted, _odd_values))
            with_error = sorted(index for indexes in lines.by_kind(errors).values() for index in indexes)
            hits.errors += lines.offsets(lines.first_and_last(with_error), _errors)
        values.add(b"alpha", [hits.end + at for at in self._high_alphas(chunk)])
        if self._failed and (match := self._failed.search(plain := _plain(chunk))):
            hits.errors.append(hits.end + match.start() * len(chunk) // len(plain))
        if len(self._seen) > 5000:  # prose never repeats, and memory must stay flat
            self._seen, self._odd_values, self._errors = set(), set(), set()

    def _learn(self, shapes: list[bytes]) -> None:
        self._seen.update(shape for shape in shapes if len(shape) < LONGEST)
        text = _COLOUR.sub(b"", b"\n".join(shapes))
        for known, finder in ((self._odd_values, _odd_values), (self._errors, _errors)):
            line, at = 0, 0
            for hit in sorted(finder(text)):
                line, at = line + text.count(b"\n", at, hit), hit
                known.add(shapes[line])
        for name in self._alpha_names:
            if name not in self._alphas and name.translate(None, _DIGITS) in text:
                self._alphas[name] = self._alpha_pattern(name)

    def _alpha_pattern(self, name: bytes) -> re.Pattern[bytes]:
        """Passes over values that their first digit shows to be low, without converting them."""
        whole = min(int(self._alpha_limit or 0), 10)
        low = rb"(?![0-%d]\.\d*(?![\de]))" % (whole - 1) if whole > 0 else b""
        gap = rb"""(?:['" :=]|\x1b\[[\d;]*m){1,8}"""
        return re.compile(re.escape(name) + gap + low + rb"(-?\d+\.?\d*(?:e[-+]?\d+)?)")

    def _high_alphas(self, chunk: bytes) -> Iterator[int]:
        for name, pattern in self._alphas.items():
            matches = pattern.finditer(chunk.lower() if name.isascii() else chunk)
            value, at = max(((float(match[1]), match.start()) for match in matches), default=(None, 0))
            if value is not None and self._alpha_limit is not None and value > self._alpha_limit:
                yield at


def _plain(chunk: bytes) -> bytes:
    return re.sub(rb"\x1b\[[\d;]*m", b"", chunk).replace(b"\r", b"\n") + b"\n"


def _odd_values(text: bytes) -> Iterator[int]:
    for pattern in _NOT_FINITE:
        for match in pattern.finditer(text):
            # Only a value ends there: Megatron's `nan iterations: 0` is on each of its lines.
            if (
                not text.startswith((b" iter", b" skip"), match.end())
                or b"loss" in text[match.start() - 8 : match.start()]
            ):
                yield match.start()


def _errors(text: bytes) -> Iterator[int]:
    for fragment in _ERRORS:
        at = text.find(fragment)
        while at >= 0:
            yield at
            at = text.find(fragment, at + max(len(fragment), 16))
