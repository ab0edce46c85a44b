"""Finds the few lines in a lot of log that are worth parsing.

A training log repeats a few shapes. With the digits deleted and repeated lines dropped, little is
left to search, whatever is searched for.
"""

import re
import time
from collections.abc import Iterator
from itertools import accumulate

from msgspec import Struct

from watcher.logs.causes import CAUSES
from watcher.logs.source import Source
from watcher.logs.text import LONGEST

_CHUNK = 64 * 1024
_KEPT = 24  # of each kind, the first and the last so many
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


class Screen:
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
        while hits.end < end and time.monotonic() < deadline:
            chunk = source.read(hits.end, min(end, hits.end + _CHUNK))
            if not chunk:
                break
            if hits.end + len(chunk) < end:
                cut = max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))
                chunk = chunk[: (cut if cut > 0 else chunk.rfind(b", ")) + 1 or None]
            self._scan_chunk(chunk, hits)
            hits.end += len(chunk)
            del hits.values[_KEPT:-_KEPT], hits.errors[_KEPT:-_KEPT]
        return hits

    def _scan_chunk(self, chunk: bytes, hits: Hits) -> None:
        shapes = chunk.translate(_FOLD, _DIGITS).split(b"\n")
        distinct = set(shapes)
        self._learn(list(distinct - self._seen))
        values, errors = distinct & self._odd_values, distinct & self._errors
        if values or errors:
            offsets = list(accumulate(map(len, chunk.replace(b"\r", b"\n").split(b"\n")), initial=0))
            first = dict(zip(reversed(shapes), range(len(shapes) - 1, -1, -1), strict=True))
            last = dict(zip(shapes, range(len(shapes)), strict=True))
            for wanted, found, finder in ((values, hits.values, _odd_values), (errors, hits.errors, _errors)):
                for index in sorted({ends[shape] for shape in wanted for ends in (first, last)}):
                    start, length = hits.end + offsets[index] + index, offsets[index + 1] - offsets[index]
                    # Within a very long line, the digits are taken to be spread evenly.
                    inside = list(finder(shapes[index])) if length > LONGEST else [0]
                    found += [start + at * length // len(shapes[index]) for at in inside[:1] + inside[1:][-1:]]
        hits.values += [hits.end + at for at in self._high_alphas(chunk)]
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
