"""When a log file was created. Python's `stat` does not tell on Linux, so the C library is asked."""

import os
import struct

from watcher.observe.logs.reading.source import Source

# From statx(2). The layout of its result is the same on every architecture.
_AT_FDCWD = -100
_STATX_BTIME = 0x800
_RESULT_BYTES = 256
_MASK_INODE_AND_BIRTH = "=I28xQ40xqI"
_NANOSECONDS = 1e9


def created_at(source: Source) -> float | None:
    """None unless it is a file, and its file system records that."""
    if not source.inode:
        return None
    import ctypes  # it is slow to load

    statx = getattr(ctypes.CDLL(None), "statx", None)
    result = ctypes.create_string_buffer(_RESULT_BYTES)
    if not statx or statx(_AT_FDCWD, os.fsencode(source.name), 0, _STATX_BTIME, result):
        return None
    mask, inode, seconds, nanoseconds = struct.unpack_from(_MASK_INODE_AND_BIRTH, result)
    if not mask & _STATX_BTIME or inode != source.inode:
        return None
    return float(seconds + nanoseconds / _NANOSECONDS)
