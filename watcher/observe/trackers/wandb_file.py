"""W&B's `run-ID.wandb`. Records are cut into chunks, so that none crosses the end of a block."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import lru_cache
from itertools import groupby, islice, starmap
from pathlib import Path

from msgspec import Struct

from watcher.observe.tracker_files import WANDB_MAGIC
from watcher.observe.trackers import protobuf
from watcher.observe.trackers.protobuf import Message
from watcher.observe.trackers.streams import (
    FileStream,
    Row,
    as_number,
    as_step,
    as_time,
    from_json,
    numbers_in,
    true_step,
)

BLOCK = 32 * 1024
_CHUNK_HEADER = struct.Struct("<IHB")  # check, length and type
_WHOLE, _FIRST, _MIDDLE, _LAST = 1, 2, 3, 4
_LONGEST_RECORD = 64 * BLOCK
_MOST_SEARCHED_BLOCKS = 256
_LONGEST_DAMAGE = 256 * BLOCK  # after so much with no record, the rest is taken for junk

# Field numbers
HISTORY, CONFIG, STATS, RUN, EXIT = 2, 5, 7, 17, 18  # of a Record, which has one of them
OUTPUTS = (4, 13)  # in old files, and in new ones
_KINDS = frozenset((HISTORY, CONFIG, STATS, RUN, EXIT, *OUTPUTS))
_ITEM = 1  # of history and of a configuration
_KEY, _NESTED_KEY, _ZIGZAG, _DOUBLE, _JSON = 1, 2, 5, 6, 16  # of an item
_STATS_TIME, _SECONDS = 2, 1

_MEDIA = b"_type"  # the key that marks an image, a table or a histogram


class WandbRecord(Struct, frozen=True):
    offset: int
    end: int
    kind: int  # the number of its field; 0 for one that is not needed
    content: bytes


class WandbFile(FileStream):
    NOT_FINITE = (b"NaN", b"Infinity")

    def __init__(self, path: Path, stack: ExitStack) -> None:
        super().__init__(path, stack)
        self._chunks = lru_cache(maxsize=4)(self._chunks_of)
        self._is_nested: dict[str, bool] = {}  # by name

    @property
    def is_junk(self) -> bool:
        return not WANDB_MAGIC.startswith(self.read(0, len(WANDB_MAGIC))) and not any(self.records(0, 2 * BLOCK))

    def needle(self, name: str) -> bytes:
        """The parts of a nested key are stored apart."""
        return super().needle(name.rpartition("/")[2] if self._is_nested.get(name) else name)

    def rows(self, start: int, end: int) -> Iterator[Row]:
        for record in self.records(start, end):
            row = _row(record)
            for name in row.values.keys() - self._is_nested.keys():
                self._is_nested[name] = name.encode(errors="replace") not in record.content
            yield row

    def hits(self, needle: bytes, start: int, end: int) -> Iterator[int]:
        """Only in history. The summary repeats each name, also while nothing is logged."""
        blocks = groupby(hit - hit % BLOCK for hit in super().hits(needle, start, end))
        for block, _ in islice(blocks, _MOST_SEARCHED_BLOCKS):
            for offset, record_end, data in reversed(list(self._joined(max(start, block), min(end, block + BLOCK)))):
                if needle in data and _record(offset, record_end, data).kind == HISTORY:
                    yield offset

    def records(self, start: int, end: int) -> Iterator[WandbRecord]:
        """The whole records that reach into this stretch."""
        return starmap(_record, self._joined(start, end))

    def _joined(self, start: int, end: int) -> Iterator[tuple[int, int, bytes]]:
        """Each record's start, end and data."""
        began = start
        parts: list[bytes] | None = None
        for offset, chunk_end, kind, data in self._chunks_from(self._block_with_start_of(start)):
            if kind in (_WHOLE, _FIRST):
                if offset >= end:
                    return
                began, parts = offset, []
            if parts is None or not kind or offset - began > _LONGEST_RECORD:
                parts = None
                if offset >= min(end, began + _LONGEST_DAMAGE):
                    return
                continue
            parts.append(data)
            if kind in (_WHOLE, _LAST):
                if chunk_end > start:
                    yield began, chunk_end, b"".join(parts)
                parts = None

    def _block_with_start_of(self, offset: int) -> int:
        """The block in which the record that covers an offset begins."""
        block = offset - offset % BLOCK
        for _ in range(_LONGEST_RECORD // BLOCK):
            chunks = self._chunks(block)
            if not block or any(kind in (_WHOLE, _FIRST) and start <= offset for start, _, kind, _ in chunks):
                break
            block -= BLOCK
        return block

    def _chunks_from(self, first_block: int) -> Iterator[tuple[int, int, int, bytes]]:
        for block in range(first_block, self.size, BLOCK):
            yield from self._chunks(block)

    def _chunks_of(self, block: int) -> list[tuple[int, int, int, bytes]]:
        """Each chunk's start, end, type and data. Damage gives a last chunk of type 0."""
        data, chunks = self.read(block, block + BLOCK), []
        at = 0 if block else len(WANDB_MAGIC)
        while at + _CHUNK_HEADER.size <= len(data):
            check, length, kind = _CHUNK_HEADER.unpack_from(data, at)
            first = at + _CHUNK_HEADER.size
            if not _WHOLE <= kind <= _LAST or zlib.crc32(data[first - 1 : first + length]) != check:
                chunks.append((block + at, block + at, 0, b""))
                break
            chunks.append((block + at, block + first + length, kind, data[first : first + length]))
            at = first + length
        return chunks


def _record(offset: int, end: int, data: bytes) -> WandbRecord:
    with suppress(ValueError):
        message = protobuf.parse(data)
        for kind in _KINDS.intersection(message):
            return WandbRecord(offset, end, kind, protobuf.content(message, kind))
    return WandbRecord(offset, end, 0, b"")


def _row(record: WandbRecord) -> Row:
    row = Row(record.offset, record.end)
    with suppress(ValueError):
        if record.kind == STATS:
            row.time = time_in(protobuf.parse(record.content), _STATS_TIME)
        elif record.kind == HISTORY:
            values = items_in(record.content)
            row.time = as_time(values.get("_timestamp"))
            row.step = true_step(values, as_step(values.get("_step")))
            row.values = {name: value for name, value in values.items() if not name.startswith("_")}
    return row


def time_in(message: Message, number: int) -> float | None:
    return as_time(protobuf.integer(protobuf.parse(protobuf.content(message, number)), _SECONDS))


def items_in(content: bytes) -> dict[str, float]:
    """The numbers in a row of history, or in a configuration."""
    values: dict[str, float] = {}
    media = []
    for item in map(protobuf.parse, protobuf.parse(content).get(_ITEM, [])):
        keys = item.get(_NESTED_KEY) or [protobuf.content(item, _KEY)]
        name = b"/".join(keys).decode(errors="replace")
        if keys[-1] == _MEDIA:
            media.append(name.removesuffix(_MEDIA.decode()))
        values |= _numbers_of(item, name)
    return {name: value for name, value in values.items() if not name.startswith(tuple(media))}


def _numbers_of(item: Message, name: str) -> dict[str, float]:
    text = protobuf.content(item, _JSON)
    if text.startswith(b"{"):  # until 2024, a dict was one item
        return {} if _MEDIA + b'"' in text else numbers_in({name: from_json(text)})
    number = _number_in(text) if text else _typed_number(item)
    return {} if number is None else {name: number}


def _number_in(text: bytes) -> float | None:
    try:
        return float(text)
    except ValueError:
        return as_number(text.strip(b'"').decode(errors="replace"))


def _typed_number(item: Message) -> float | None:
    if _ZIGZAG in item:
        zigzag = protobuf.integer(item, _ZIGZAG) % 2**64
        return float((zigzag >> 1) ^ -(zigzag & 1))
    return protobuf.real(protobuf.content(item, _DOUBLE), "<d")
