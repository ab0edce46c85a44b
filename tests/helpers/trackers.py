"""Writes trackers' binary files. It shares no code with the readers."""

import json
import struct
import zlib

BLOCK = 32768
WANDB_HEADER = b":W&B\xe1\xbe\0"


def varint(number):
    data = bytearray()
    while number > 0x7F:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*data, number])


def whole(field, number):
    return varint(field << 3) + varint(number) if number else b""


def sized(field, data):
    return varint(field << 3 | 2) + varint(len(data)) + data


def _crc_table():
    table = list(range(256))
    for _ in range(8):
        table = [crc >> 1 ^ (0x82F63B78 if crc & 1 else 0) for crc in table]
    return table


_CRC = _crc_table()


def _masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _CRC[crc & 0xFF ^ byte] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def event(time, step, rest):
    data = b"\x09" + struct.pack("<d", time) + whole(2, step) + rest
    length = struct.pack("<Q", len(data))
    return length + _masked_crc(length) + data + _masked_crc(data)


def first_event(time):
    return event(time, 0, sized(3, b"brain.Event:2"))


def scalar_value(tag, number, style="simple"):
    """The styles are those of torch, of TensorFlow 2, and of torch's `new_style` with `double_precision`."""
    forms = {
        "simple": b"\x15" + struct.pack("<f", number),
        "tensor": sized(8, whole(1, 1) + sized(2, b"") + sized(4, struct.pack("<f", number))),
        "double": sized(8, whole(1, 2) + sized(6, struct.pack("<d", number))),
    }
    return sized(1, sized(1, tag.encode()) + forms[style])


def image_value(tag, data):
    return sized(1, sized(1, tag.encode()) + sized(4, sized(4, data)))


def summary(time, step, *values):
    return event(time, step, sized(5, b"".join(values)))


def scalars(time, step, values, style="simple"):
    return b"".join(summary(time, step, scalar_value(tag, number, style)) for tag, number in values.items())


def history(time, step, values, nested=True):
    """A W&B record. Until 2024, an item had a key in place of a nested key."""
    items = {**values, "_step": step, "_timestamp": time}.items()
    key_field = 2 if nested else 1
    return sized(
        2, b"".join(sized(1, sized(key_field, k.encode()) + sized(16, json.dumps(v).encode())) for k, v in items)
    )


def system_statistics(time):
    return sized(7, sized(2, whole(1, int(time))) + sized(3, sized(1, b"cpu") + sized(16, b"97")))


def printed(text):
    return sized(13, sized(3, text))


def exit_record(code):
    return sized(18, whole(1, code))


def wandb_file(records):
    data = bytearray(WANDB_HEADER)
    for record in records:
        is_first = True
        while is_first or record:
            if (left := -len(data) % BLOCK) < 7:
                data += bytes(left)
                left = BLOCK
            part, record = record[: left - 7], record[left - 7 :]
            kind = {(True, False): 1, (True, True): 2, (False, True): 3, (False, False): 4}[is_first, bool(record)]
            data += struct.pack("<IHB", zlib.crc32(bytes([kind]) + part), len(part), kind) + part
            is_first = False
    return bytes(data)
