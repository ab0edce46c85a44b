"""Where the latest run begins, in a log that runs have been appended to."""

from itertools import takewhile

from watcher.logs import text
from watcher.logs.entries import Entry
from watcher.logs.excerpt import Excerpt
from watcher.logs.timeline import Mark, count_went_back

_RECURRING = (b"loss", b"epoch", b"step", b"iter", b"warn", b"traceback", b"file", b"error", b"its")


def latest_run(excerpt: Excerpt, entries: list[Entry], marks: list[Mark], deaths: list[int]) -> int:
    """`deaths` are the offsets of errors that no process survives."""
    begins = count_went_back(entries, marks) or excerpt.start
    deaths = [death for death in deaths if death >= begins]
    steps = [mark.offset for mark in marks if mark.offset >= begins]
    if not deaths and not steps:
        return begins
    head = [raw for at, raw in excerpt.head.lines(0, 2048)[:12] if at < min(deaths[:1] + [m.offset for m in marks[:1]])]
    head = list(takewhile(lambda raw: b"Traceback" not in raw, head))
    if not any(map(_is_banner, head[:3])):
        return begins
    opening = [text.shape(raw) for raw in head if _is_banner(raw)][:2]

    # After an end, the log's opening lines are printed again, unless the run printed them all along.
    end = min(deaths + steps[-1:])
    lines = excerpt.block(end, end + 64 * 1024).lines()
    shapes = [text.shape(raw) for _, raw in lines]
    for index in reversed(range(len(lines))):
        following = shapes[index : index + 13]
        if shapes[index].endswith(opening[0]) and (opening[-1] in following or (deaths and len(following) < 2)):
            run = excerpt.source.read(max(steps[0], end - 512 * 1024), end) if steps else b""
            return begins if opening[0] in text.shape(run) else lines[index][0]
    return begins


def _is_banner(raw: bytes) -> bool:
    """Not a line that any part of a run might print."""
    letters = raw.lower().translate(None, bytes(range(65)) + b"[]_|")
    return len(letters) >= 6 and not any(word in letters for word in _RECURRING)
