"""Where the latest run begins, in a log that runs have been appended to."""

from itertools import pairwise, takewhile

from watcher.observe.logs.numbers.entries import Entry
from watcher.observe.logs.numbers.ranks import Seams, rank_of
from watcher.observe.logs.numbers.timeline import ProgressLine, is_before, steps_restart
from watcher.observe.logs.reading import text
from watcher.observe.logs.sampler import LineSampler

_RECURRING = (b"loss", b"epoch", b"step", b"iter", b"warn", b"traceback", b"file", b"error", b"its")


def latest_run(excerpt: LineSampler, entries: list[Entry], marks: list[ProgressLine], deaths: list[int]) -> int:
    """`deaths` are the offsets of errors that no process survives."""
    begins = _count_went_back(excerpt, entries, marks) or excerpt.start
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


def _count_went_back(excerpt: LineSampler, entries: list[Entry], marks: list[ProgressLine]) -> int | None:
    """The offset of the last mark at which the count went back, or began to count to another total."""
    restart = steps_restart(marks)
    seams = Seams(excerpt, marks, restart)
    for before, mark in reversed(_setbacks(marks, restart)):
        if not seams.is_between_ranks(before, mark):
            return mark.offset
    if marks and any(entry.trains and entry.total and entry.offset < marks[0].offset for entry in entries):
        return marks[0].offset
    return None


def _setbacks(marks: list[ProgressLine], restart: bool) -> list[tuple[ProgressLine, ProgressLine]]:
    """Each mark whose count is behind that of the mark before it, of the same rank where the lines name one."""
    if not any(is_before(mark, before, restart) for before, mark in pairwise(marks)):
        return []
    setbacks = []
    latest: dict[str | None, ProgressLine] = {}
    for index, mark in enumerate(marks):
        rank = rank_of(mark.entry.text)
        before = latest.get(rank) or latest.get(None)
        if rank is None and index:
            before = marks[index - 1]
        # Ranks interleave, so a count that goes back for a line or two is no new run.
        if before and all(is_before(later, before, restart) for later in (mark, *marks[index + 2 : index + 3])):
            setbacks.append((before, mark))
            latest.clear()
        latest[rank] = mark
    return setbacks


def _is_banner(raw: bytes) -> bool:
    """Not a line that any part of a run might print."""
    letters = raw.lower().translate(None, bytes(range(65)) + b"[]_|")
    return len(letters) >= 6 and not any(word in letters for word in _RECURRING)
