"""Finds the few lines in a large log that are worth parsing: errors, NaNs, and values above a built-in limit.

A training log repeats a few shapes. With the digits deleted and repeated lines dropped, little is
left to search, whatever is searched for.
"""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, compress, count

from msgspec import Struct

from watcher.jobfile.schema import MetricLimit
from watcher.model.causes.cues import CUES
from watcher.observe.logs.reading.peaks import DIGITS, PeakFinder
from watcher.observe.logs.reading.source import Source
from watcher.observe.logs.reading.text import LONGEST, last_break, shape, without_holes

_CHUNK = 64 * 1024
_KEPT = 24  # of each kind of hit, so many of the first and so many of the last
_MOST_KINDS = 2 * _KEPT
_MOST_VALUES = 2 * _KEPT
_MOST_SHAPES = 5000  # prose never repeats, and RAM must stay flat
_ROUTINE = 64  # a shape that comes more often in one chunk is a streak, or a `best=inf` on each line
_KIND_LENGTH = 1024
_NAME_REACH = 8  # how far before a value its name is looked for
_ERROR_STRIDE = 16  # the search for a fragment goes on at least so far behind a hit
_FOLD = bytes.maketrans(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ\r", b"abcdefghijklmnopqrstuvwxyz\n")
_COLOUR = rb"\x1b\[[\d;]*m"  # ESC[1;32m
_COLOUR_IN_SHAPE = re.compile(rb"\x1b\[[;:?]*[a-z]")  # ESC[;m
# Each starts with its literal, which is what makes a regular expression fast.
_NOT_FINITE = (
    re.compile(rb"nan(?<![a-z_]nan)f?(?![a-z_])"),  # loss=nan or nanf, but not nanogpt
    re.compile(rb"inf(?:init[ye])?(?![a-z_])(?<![a-z_]inf)"),  # loss: -inf, or loss is infinite, but not info
    re.compile(rb"\.#[a-z$]"),  # 1.#QNAN or 1.#IND
)

_Finder = Callable[[bytes], Iterator[int]]


class Hits(Struct):
    """Offsets in the log."""

    values: list[int] = []
    errors: list[int] = []
    end: int = 0  # how far the prefilter came

    def after(self, earlier: "Hits") -> "Hits":
        """Together with the hits from higher up in the log."""
        return Hits(earlier.values + self.values, earlier.errors + self.errors, self.end)


class _OffsetsByKind:
    """Offsets by the kind of their line. The kinds share the room, so that a frequent one hides no rare one."""

    def __init__(self) -> None:
        self._offsets: dict[bytes, list[int]] = {}

    def add(self, kind: bytes, offsets: list[int]) -> None:
        if not offsets:
            return
        self._offsets[kind] = _first_and_last(self._offsets.get(kind, []) + offsets, _KEPT)
        if len(self._offsets) > _MOST_KINDS:
            self._drop_a_kind()

    def _drop_a_kind(self) -> None:
        """Neither an early one nor a late one, and if possible not one with a loss."""
        spared = _KEPT // 2
        middle = list(self._offsets)[spared:-spared]
        del self._offsets[next((kind for kind in middle if b"loss" not in kind), middle[0])]

    def offsets(self) -> list[int]:
        share = max(1, _MOST_VALUES // max(1, len(self._offsets)))
        return sorted({offset for kept in self._offsets.values() for offset in _first_and_last(kept, share)})


class _LineIndex:
    """Where the lines of some shapes stand in a chunk. Lines are given by their number in the chunk."""

    def __init__(self, chunk: bytes, start: int, shapes: list[bytes], wanted: set[bytes]) -> None:
        self._start, self._shapes = start, shapes
        self._text_before = list(accumulate(map(len, chunk.replace(b"\r", b"\n").split(b"\n")), initial=0))
        self._numbers: dict[bytes, list[int]] = {line: [] for line in wanted}
        for number in compress(count(), map(wanted.__contains__, shapes)):  # no Python code runs for the other lines
            self._numbers[shapes[number]].append(number)

    def by_kind(self, shapes: set[bytes]) -> dict[bytes, set[bytes]]:
        """In the order of the log. A bar is of one kind, however full it is drawn."""
        kinds: dict[bytes, set[bytes]] = {}
        for line in sorted(shapes, key=lambda line: self._numbers[line][0]):
            kinds.setdefault(shape(line)[:_KIND_LENGTH], set()).add(line)
        return kinds

    def all_of(self, shapes: set[bytes]) -> list[int]:
        return sorted(number for line in shapes for number in self._numbers[line])

    def first_and_last_of_each(self, shapes: set[bytes]) -> list[int]:
        return sorted(number for line in shapes for number in _first_and_last(self._numbers[line], 1))

    def offsets(self, numbers: list[int], finder: _Finder) -> list[int]:
        return [offset for number in numbers for offset in self._estimate_offsets(number, finder)]

    def _estimate_offsets(self, number: int, finder: _Finder) -> list[int]:
        """The start of the line. In a very long one, its first and last hit, as if the digits were spread evenly."""
        start = self._start + self._text_before[number] + number  # each line above has a break
        length = self._text_before[number + 1] - self._text_before[number]
        if length <= LONGEST:
            return [start]
        line = self._shapes[number]
        return [start + at * length // len(line) for at in _first_and_last(list(finder(line)), 1)]


class Prefilter:
    """`failed` is the user's own pattern for an error."""

    def __init__(self, limits: Sequence[MetricLimit], failed: str | None) -> None:
        self._seen: set[bytes] = set()  # shapes, as are the next two
        self._not_finite: set[bytes] = set()
        self._errors: set[bytes] = set()
        self._failed = re.compile(failed.encode(), re.MULTILINE) if failed else None
        self._peak_finders = {
            watched.series.encode(): PeakFinder(watched.logged_as, watched.limit.above)
            for watched in limits
            if watched.limit.above is not None
        }

    def scan(self, source: Source, start: int, end: int, seconds: float) -> Hits:
        deadline = time.monotonic() + seconds
        values = _OffsetsByKind()
        errors: list[int] = []
        while start < end and time.monotonic() < deadline:
            start = min(end, source.data_from(start))
            chunk = _read_chunk(source, start, end)
            if not chunk:
                break
            errors += self._scan_shapes(chunk, start, values)
            for series, finder in self._peak_finders.items():
                values.add(series, [start + at for at in finder.peaks(chunk)])
            errors = _first_and_last(errors + self._own_error(chunk, start), _KEPT)
            start += len(chunk)
        return Hits(values.offsets(), errors, end=start)

    def _scan_shapes(self, chunk: bytes, start: int, values: _OffsetsByKind) -> list[int]:
        """Adds the lines with a NaN or an infinity to `values`, and returns those with an error."""
        shapes = chunk.translate(_FOLD, DIGITS).split(b"\n")
        distinct = set(shapes)
        self._learn(list(distinct - self._seen))
        not_finite, errors = distinct & self._not_finite, distinct & self._errors
        if len(self._seen) > _MOST_SHAPES:
            self._seen, self._not_finite, self._errors = set(), set(), set()
        if not not_finite and not errors:
            return []
        index = _LineIndex(chunk, start, shapes, not_finite | errors)
        for kind, of_kind in index.by_kind(not_finite).items():
            numbers = index.all_of(of_kind)
            if len(numbers) > _ROUTINE:
                numbers = index.first_and_last_of_each(of_kind)
            values.add(kind, index.offsets(numbers, _find_not_finite))
        return index.offsets(index.first_and_last_of_each(errors), _find_errors)

    def _learn(self, shapes: list[bytes]) -> None:
        """Searches shapes that are new."""
        self._seen.update(line for line in shapes if len(line) < LONGEST)
        joined = _COLOUR_IN_SHAPE.sub(b"", b"\n".join(shapes))
        self._not_finite.update(shapes[number] for number in _lines_with_hits(joined, _find_not_finite))
        self._errors.update(shapes[number] for number in _lines_with_hits(joined, _find_errors))
        for finder in self._peak_finders.values():
            finder.learn(joined)

    def _own_error(self, chunk: bytes, start: int) -> list[int]:
        """About where the user's pattern first matches, as if the colours were spread evenly."""
        if not self._failed:
            return []
        plain = re.sub(_COLOUR, b"", chunk).replace(b"\r", b"\n") + b"\n"
        match = self._failed.search(plain)
        return [start + match.start() * len(chunk) // len(plain)] if match else []


def _read_chunk(source: Source, start: int, end: int) -> bytes:
    """It ends with a line, or in a very long line between two values."""
    chunk = without_holes(source.read(start, min(end, start + _CHUNK)))
    if start + len(chunk) >= end:
        return chunk
    cut = last_break(chunk)
    if cut <= 0:
        cut = chunk.rfind(b", ")
    return chunk[: cut + 1] if cut >= 0 else chunk


def _first_and_last(offsets: list[int], each: int) -> list[int]:
    if len(offsets) <= 2 * each:
        return offsets
    return offsets[:each] + offsets[-each:]


def _lines_with_hits(text: bytes, finder: _Finder) -> Iterator[int]:
    number, counted_to = 0, 0
    for hit in sorted(finder(text)):
        number += text.count(b"\n", counted_to, hit)
        counted_to = hit
        yield number


def _find_not_finite(text: bytes) -> Iterator[int]:
    for pattern in _NOT_FINITE:
        for match in pattern.finditer(text):
            # Megatron prints `number of nan iterations: 0` on each line, but `loss nan iter 7` is a value.
            names_a_count = text.startswith((b" iter", b" skip"), match.end())
            if not names_a_count or b"loss" in text[match.start() - _NAME_REACH : match.start()]:
                yield match.start()


def _find_errors(text: bytes) -> Iterator[int]:
    for word in CUES:
        at = text.find(word)
        while at >= 0:
            yield at
            at = text.find(word, at + max(len(word), _ERROR_STRIDE))
