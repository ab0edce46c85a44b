"""Protobuf's wire format, which both binary formats use. Damaged data raises ValueError."""

import struct
from functools import lru_cache

_VARINT, _EIGHT_BYTES, _SIZED, _FOUR_BYTES = 0, 1, 2, 5
_LONGEST_VARINT = 10

Message = dict[int, list[bytes]]  # by field number; a varint is left as its bytes


def parse(data: bytes) -> Message:
    message: Message = {}
    offset, size = 0, len(data)
    while offset < size:
        if short := _short_field(data[offset : offset + 2]):
            number, start, offset = short[0], offset + short[1], offset + short[2]
        else:
            number, start, offset = field_at(data, offset)
        message.setdefault(number, []).append(data[start:offset])
    if offset > size:
        raise ValueError("a field is longer than its message")
    return message


@lru_cache(maxsize=4096)
def _short_field(first_bytes: bytes) -> tuple[int, int, int] | None:
    """Two bytes say where most fields end, and the same ones come again in each record."""
    try:
        return field_at(first_bytes, 0)
    except ValueError:
        return None


def field_at(data: bytes, offset: int) -> tuple[int, int, int]:
    """A field's number, and the start and the end of its content. The end may lie beyond the data."""
    key, offset = _varint_at(data, offset)
    number, kind = key >> 3, key & 7
    if kind == _SIZED:
        length, offset = _varint_at(data, offset)
        return number, offset, offset + length
    if kind == _VARINT and number:
        return number, offset, _varint_at(data, offset)[1]
    if kind == _FOUR_BYTES:
        return number, offset, offset + 4
    if kind == _EIGHT_BYTES:
        return number, offset, offset + 8
    raise ValueError("it is not a field")


def _varint_at(data: bytes, offset: int) -> tuple[int, int]:
    if offset < len(data) and data[offset] < 0x80:  # as most are
        return data[offset], offset + 1
    value = 0
    for index, byte in enumerate(data[offset : offset + _LONGEST_VARINT]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, offset + index + 1
    raise ValueError("a number does not end")


def content(message: Message, number: int) -> bytes:
    """Empty if the field is absent."""
    return message[number][-1] if number in message else b""


def text(message: Message, number: int) -> str:
    return content(message, number).decode(errors="replace")


def integer(message: Message, number: int) -> int:
    """A field that is 0 is not written."""
    if number not in message:
        return 0
    value, _ = _varint_at(message[number][-1], 0)
    return value - 2**64 if value >= 2**63 else value


def real(data: bytes, layout: str) -> float | None:
    """`layout` is as `struct` has it. None unless the data is exactly one such number."""
    try:
        return float(struct.unpack(layout, data)[0])
    except struct.error:
        return None
