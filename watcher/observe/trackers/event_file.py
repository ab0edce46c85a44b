"""One of TensorBoard's event files. A record is a length, its check, an Event, and that Event's check."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path

from watcher.observe.trackers import protobuf
from watcher.observe.trackers.protobuf import Message
from watcher.observe.trackers.streams import FileStream, Row, as_step, as_time

_LENGTH, _CHECK = 8, 4  # bytes
_HEADER = _LENGTH + _CHECK
# The upper half of a length, its check, and the key of an Event's time or step.
_MAY_BE_A_HEADER = rb"(?s)\0\0\0\0(?=....[\x09\x10])(?<!\0{8})"
_REACHES = (128, 4096, 65536, 2**20)  # in which a record's start is looked for, one after the other
_LARGEST_CHECKED = 4096  # a larger Event holds an image or the like, and only its small values are read
_FIELD_START = 24  # bytes that hold a field's key and its length
_MOST_VALUES = 2000  # in one Event

_CASTAGNOLI = 0x82F63B78
_CHECK_OFFSET = 0xA282EAD8
_ALL_BITS = 0xFFFFFFFF

# Field numbers
_WALL_TIME, _STEP, _SUMMARY = 1, 2, 5  # of an Event
_VALUE = 1  # of a Summary
_TAG, _SIMPLE_VALUE, _TENSOR = 1, 2, 8  # of a Value
_TYPE, _SHAPE, _RAW, _FLOATS, _DOUBLES = 1, 2, 4, 5, 6  # of a Tensor
_LAYOUTS = {1: "<f", 2: "<d"}  # by a Tensor's type

_REPEATS = "_vs_iterations"  # Keras writes each evaluation a second time, under such a tag


class EventFile(FileStream):
    NOT_FINITE = (b"\xc0\x7f", b"\xc0\xff", b"\xff\xff\xff\x7f", b"\0\0\x80\x7f", b"\0\0\x80\xff", b"\0\0\xf8\x7f")

    def __init__(self, path: Path, stack: ExitStack, label: str = "") -> None:
        """`label` is the name of its folder, where that is all that tells two curves apart."""
        super().__init__(path, stack)
        self._label = label
        self._tags: dict[str, bytes] = {}  # by the metric's name

    @property
    def is_junk(self) -> bool:
        """A file that has just been begun is not."""
        return self.size > _HEADER and not self._starts_in(0, _REACHES[-2])

    def needle(self, name: str) -> bytes:
        return self._tags.get(name) or super().needle(name)

    def rows(self, start: int, end: int) -> Iterator[Row]:
        offset = self._record_at(start)
        while offset is not None and offset < min(end, self.size):
            length = _length_in(self.read(offset, offset + _HEADER))
            if length is None:
                offset = self._record_after(offset, end)
                continue
            record_end = offset + _HEADER + length + _CHECK
            if record_end > self.size:  # the rest may follow
                return
            if record_end > start:
                yield self._row(offset, record_end)
            offset = record_end

    def _record_at(self, offset: int) -> int | None:
        """The start of the record that covers an offset or, if that is far, of the next one."""
        if not offset:
            return 0
        for reach in _REACHES:
            if starts := self._starts_in(max(0, offset - reach), offset + 1):
                return starts[-1]
        return self._record_after(offset, offset + _REACHES[-1])

    def _record_after(self, offset: int, end: int) -> int | None:
        for reach in _REACHES:
            if starts := self._starts_in(offset + 1, min(end, offset + reach)):
                return starts[0]
        return None

    def _starts_in(self, start: int, end: int) -> list[int]:
        data = self.read(start, end + _HEADER)
        found = (match.end() - _LENGTH for match in re.finditer(_MAY_BE_A_HEADER, data))
        return [start + at for at in found if at >= 0 and _length_in(data[at : at + _HEADER])]

    def _row(self, offset: int, end: int) -> Row:
        first, last = offset + _HEADER, end - _CHECK
        data = self.read(first, end) if last - first <= _LARGEST_CHECKED else b""
        try:
            event, values = _whole_event(data[:-_CHECK]) if data else self._large_event(first, last)
            step, scalars = as_step(protobuf.integer(event, _STEP)), self._scalars(values)
        except ValueError:
            return Row(offset, end)
        if scalars and data and checksum(data[:-_CHECK]) != data[-_CHECK:]:
            return Row(offset, end)
        time = as_time(protobuf.real(protobuf.content(event, _WALL_TIME), "<d"))
        return Row(offset, end, time, step, scalars)

    def _scalars(self, values: list[bytes]) -> dict[str, float]:
        scalars = {}
        for value in map(protobuf.parse, values):
            if (number := _scalar(value)) is not None and (name := self._name(protobuf.content(value, _TAG))):
                scalars[name] = number
        return scalars

    def _large_event(self, start: int, end: int) -> tuple[Message, list[bytes]]:
        """TensorFlow 1 puts all of a step's scalars, histograms and images into one."""
        event: Message = {}
        values: list[bytes] = []
        for number, first, last in self._fields(start, end):
            if number == _SUMMARY:
                values = [self.read(a, b) for _, a, b in self._fields(first, last) if b - a < _LARGEST_CHECKED]
            elif number in (_WALL_TIME, _STEP) and last - first < _FIELD_START:
                event[number] = [self.read(first, last)]
        return event, values

    def _fields(self, offset: int, end: int) -> Iterator[tuple[int, int, int]]:
        for _ in range(_MOST_VALUES):
            if offset >= end:
                return
            number, first, last = protobuf.field_at(self.read(offset, offset + _FIELD_START), 0)
            if offset + last > end:
                raise ValueError("a field is longer than its message")
            yield number, offset + first, offset + last
            offset += last

    def _name(self, tag: bytes) -> str:
        name = _labelled(tag, self._label)
        self._tags[name] = tag
        return name


def _whole_event(data: bytes) -> tuple[Message, list[bytes]]:
    """The Event, and the values of its Summary."""
    event = protobuf.parse(data)
    return event, protobuf.parse(protobuf.content(event, _SUMMARY)).get(_VALUE, [])


@lru_cache(maxsize=4096)
def _labelled(tag: bytes, label: str) -> str:
    """`add_scalars("Loss", {"val": 1})` writes the tag `Loss` in the folder `Loss_val`. That becomes `Loss/val`."""
    name = tag.decode(errors="replace")
    if name.endswith(_REPEATS):
        return ""
    if not label:
        return name
    for group in (f"{name.replace('/', '_')}_", f"{name}/"):
        if label.startswith(group):
            return f"{name}/{label.removeprefix(group)}"
    return f"{label}/{name}"


def _scalar(value: Message) -> float | None:
    if _SIMPLE_VALUE in value:
        return protobuf.real(protobuf.content(value, _SIMPLE_VALUE), "<f")
    tensor = protobuf.parse(protobuf.content(value, _TENSOR))
    layout = _LAYOUTS.get(protobuf.integer(tensor, _TYPE))
    if not layout or protobuf.content(tensor, _SHAPE):
        return None
    return protobuf.real(b"".join(protobuf.content(tensor, field) for field in (_RAW, _FLOATS, _DOUBLES)), layout)


@lru_cache(maxsize=1024)
def _length_in(header: bytes) -> int | None:
    if len(header) < _HEADER or checksum(header[:_LENGTH]) != header[_LENGTH:]:
        return None
    return int.from_bytes(header[:_LENGTH], "little")


def checksum(data: bytes) -> bytes:
    """CRC-32C, rotated and offset. `zlib` has only another CRC."""
    crc, table = _ALL_BITS, _CRC_TABLE
    for byte in data:
        crc = table[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    crc ^= _ALL_BITS
    return ((((crc >> 15) | (crc << 17)) + _CHECK_OFFSET) & _ALL_BITS).to_bytes(_CHECK, "little")


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = (crc >> 1) ^ (_CASTAGNOLI * (crc & 1))
    return crc


_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]
