"""Where the latest run begins, in a log that runs have been appended to."""

from itertools import pairwise, takewhile

from msgspec import Struct

from watcher.observe.logs.numbers.entries import Entry
from watcher.observe.logs.numbers.ranks import Seams, rank_of
from watcher.observe.logs.numbers.timeline import ProgressLine, find_progress_lines, is_before, steps_restart
from watcher.observe.logs.reading import text
from watcher.observe.logs.reading.source import Source
from watcher.observe.logs.sampler import LineSampler

# A banner is a line that a job prints only as it starts, such as `Loading config from sft.yaml`.
_RECURRING = (b"loss", b"epoch", b"step", b"iter", b"warn", b"traceback", b"file", b"error", b"its")
_AFTER_A_CRASH = (b"failed", b"crashed", b"exited", b"retrying")  # a wrapper says so after its last attempt too
_PAST_THE_OPENING = (b"loss", b"traceback")
_NOT_LETTERS = bytes(range(ord("A"))) + b"[]_|"
_SHORTEST_BANNER = 6  # letters
_OPENING_BYTES = 2048
_OPENING_LINES = 12
_FIRST_BANNER_WITHIN = 3  # lines
_BANNERS = 2  # so many of the first ones identify a start
_REACH_AFTER_END = 64 * 1024
_REACH_BEFORE_END = 512 * 1024
LINES_TO_BE_SURE = 3  # a count that has gone back for fewer lines may be a slow rank's
_INTERLEAVED = 2  # ranks interleave, so a count that goes back for so many lines is not a new run


Setback = tuple[ProgressLine, ProgressLine]  # a line, and a later one whose count does not go on from it


class LatestRun(Struct):
    """As far as a sample shows it. `boundaries` finds the very line at which a run begins."""

    begins: int
    entries: list[Entry]
    progress_lines: list[ProgressLine]
    setback: Setback | None = None
    reopened: int | None = None  # where the opening lines come again

    @property
    def has_epochs_in_headings(self) -> bool:
        """And not on the progress lines themselves."""
        return any(line.epoch is not None and line.entry.epoch is None for line in self.progress_lines[-1:])


def latest_run(sampler: LineSampler, start: int, deaths: list[int]) -> LatestRun:
    """Of the text from `start` on. `deaths` are the offsets of errors that no process survives."""
    entries = [entry for entry in sampler.entries() if entry.offset >= start]
    lines = find_progress_lines(entries)
    setback = last_setback(sampler, entries, lines)
    begins = setback[1].offset if setback else start
    reopened = _last_start(sampler, begins, lines, [death for death in deaths if death >= begins])
    begins = reopened or begins
    return LatestRun(begins, *_from_offset(begins, entries, lines), setback, reopened)


def _from_offset(
    begins: int, entries: list[Entry], lines: list[ProgressLine]
) -> tuple[list[Entry], list[ProgressLine]]:
    entries = [entry for entry in entries if entry.offset >= begins]
    lines = [line for line in lines if line.offset >= begins]
    return entries, lines or find_progress_lines(entries)


def last_setback(sampler: LineSampler, entries: list[Entry], lines: list[ProgressLine]) -> Setback | None:
    """The last place at which the count went back, or began to count to another total."""
    restart = steps_restart(lines)
    seams = Seams(sampler, lines, restart)
    for before, line in reversed(_setbacks(lines, restart)):
        if not seams.is_between_ranks(before, line):
            return before, line
    return _change_of_total(entries, lines[0]) if lines else None


def _change_of_total(entries: list[Entry], first: ProgressLine) -> Setback | None:
    earlier = [entry for entry in entries if entry.offset < first.offset]
    totals = [entry.total for entry in earlier if entry.has_training_loss]
    lines = find_progress_lines(earlier) if totals else []
    if lines and (any(totals) or _are_different_bars(lines[-1].entry, first.entry)):
        return lines[-1], first
    return None


def _are_different_bars(one: Entry, other: Entry) -> bool:
    return one.bar and other.bar and one.total != other.total


def _setbacks(lines: list[ProgressLine], restart: bool) -> list[Setback]:
    """Each pair of lines between which the count goes back. Where lines name a rank, both are of the same one."""
    if not any(is_before(line, before, restart) for before, line in pairwise(lines)):
        return []
    setbacks = []
    latest: dict[str | None, ProgressLine] = {}
    for index, line in enumerate(lines):
        rank = rank_of(line.entry.text)
        before = latest.get(rank) or latest.get(None)
        if rank is None and index:
            before = lines[index - 1]
        if before and _stays_behind(lines, index, before, restart):
            setbacks.append((before, line))
            latest.clear()
        latest[rank] = line
    return setbacks


def _stays_behind(lines: list[ProgressLine], index: int, before: ProgressLine, restart: bool) -> bool:
    if not is_before(lines[index], before, restart):
        return False
    later = index + _INTERLEAVED
    return later >= len(lines) or is_before(lines[later], before, restart)


def _last_start(sampler: LineSampler, begins: int, lines: list[ProgressLine], deaths: list[int]) -> int | None:
    """Where the log's opening lines are printed again after the run from `begins` has ended."""
    steps = [line.offset for line in lines if line.offset >= begins]
    if not deaths and not steps:
        return None
    first_step = [line.offset for line in lines[:1]]
    banners = _opening_banners(sampler, before=min(first_step + deaths[:1]))
    if not banners:
        return None
    end = min(deaths + steps[-1:])
    again = _last_opening(sampler.block(end, end + _REACH_AFTER_END).lines(), banners, died=bool(deaths))
    if again is None:
        return None
    during = sampler.source.read(max(steps[0], end - _REACH_BEFORE_END), end) if steps else b""
    printed_all_along = banners[0] in text.shape(during)
    return None if printed_all_along else again


def job_banners(source: Source, origin: int) -> list[bytes]:
    """The shapes of the banners with which the job opened, above its first step or error."""
    lines = (raw for _, raw in text.split(source.read(origin, origin + _OPENING_BYTES))[:_OPENING_LINES])
    opening = takewhile(lambda raw: not any(word in raw.lower() for word in _PAST_THE_OPENING), lines)
    return [text.shape(raw) for raw in opening if _is_banner(raw)]


def _opening_banners(sampler: LineSampler, before: int) -> list[bytes]:
    """The shapes of the first banners, if the log opens with one."""
    head = [raw for offset, raw in sampler.head.lines(0, _OPENING_BYTES)[:_OPENING_LINES] if offset < before]
    head = list(takewhile(lambda raw: b"Traceback" not in raw, head))
    if not any(map(_is_banner, head[:_FIRST_BANNER_WITHIN])):
        return []
    return [text.shape(raw) for raw in head if _is_banner(raw)][:_BANNERS]


def _last_opening(lines: list[text.Line], banners: list[bytes], died: bool) -> int | None:
    """After a death, the first banner is enough if it is the last line: the second may not be written yet."""
    shapes = [text.shape(raw) for _, raw in lines]
    for index, (offset, _) in reversed(list(enumerate(lines))):
        if not shapes[index].endswith(banners[0]):
            continue
        if banners[-1] in shapes[index : index + _OPENING_LINES + 1] or (died and index == len(lines) - 1):
            return offset
    return None


def _is_banner(raw: bytes) -> bool:
    letters = raw.lower().translate(None, _NOT_LETTERS)
    return len(letters) >= _SHORTEST_BANNER and not any(word in letters for word in _RECURRING + _AFTER_A_CRASH)
