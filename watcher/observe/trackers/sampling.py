"""Reads a small stream whole, and a bounded sample of a large one, so that a check's cost does not grow with it."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, pairwise

from watcher.observe.trackers.choice import Choice, matching
from watcher.observe.trackers.streams import Row, Stream

_KIB, _MIB = 2**10, 2**20

# Work is counted in rows and values, each of which takes about as long to decode.
WORK_OF_A_WHOLE_READ = 5000
_WORK_OF_HEAD = 160
_WORK_OF_ONE_SEARCH = 2000
_WORK_OF_CATCHING_UP = 40_000

_TAIL = 12 * _KIB
_STRIDES = 24
_NEAR = 160  # bytes on each side of a value, where the other values of its step are
_STRIDE_REACH = 256 * _KIB
_REACH = 4 * _MIB  # of a search from the end
_REACH_FOR_A_LOSS = 32 * _MIB
_REACH_FOR_NAN = 256 * _MIB
_MOST_HITS = 512
_UNREADABLE = 256 * _KIB  # is passed over where a hit is in no row

_LATEST_LOSSES = 32
_LATEST_EVALUATIONS = 40
_LATEST_OTHERS = 3
_MOST_FOLLOWED = 3  # losses
_LOSS_CUE, _EVALUATION_CUE = b"oss", b"val"  # Loss or loss; eval, val or validation


class Sampler:
    def __init__(self, stream: Stream, choice: Choice) -> None:
        self._stream, self._choice = stream, choice
        self._rows: dict[int, Row] = {}
        self._counts: Counter[str] = Counter()
        self._work = 0
        self.is_whole = False

    @property
    def rows(self) -> list[Row]:
        return [self._rows[offset] for offset in sorted(self._rows)]

    def read(self, read_to: int | None, most_work: int) -> None:
        """`read_to` is where the last check stopped."""
        size = self._stream.size
        reached = self._take(0, size, _WORK_OF_HEAD)
        if reached < size and self._work * size <= most_work * reached:
            reached = self._take(reached, size, most_work)
        self.is_whole = reached >= size
        if self.is_whole:
            return
        self._take(max(reached, size - _TAIL), size, _WORK_OF_CATCHING_UP)
        self._follow_losses()
        self._take_strides()
        self._follow_the_others()
        if read_to is not None:
            self._catch_up(read_to)
        for name in self._leading_loss() + self._choice.others(self._counts):
            self._find_onset(name)

    def _take(self, start: int, end: int, most_work: int = _WORK_OF_ONE_SEARCH) -> int:
        """Returns how far it came."""
        enough = self._work + most_work
        for row in self._stream.rows(max(0, start), end):
            self._add(row)
            if self._work >= enough:
                return row.end
        return end

    def _add(self, row: Row) -> None:
        self._work += 1 + len(row.values)
        if row.offset not in self._rows:
            self._rows[row.offset] = row
            for name in row.values:
                self._counts[name] += 1

    def _take_around(self, offset: int, near: int) -> list[Row]:
        rows = list(self._stream.rows(max(0, offset - near), offset + near + 1))
        for row in rows:
            self._add(row)
        return rows

    def _search(self, needle: bytes, end: int, reach: int, near: int = _NEAR) -> Iterator[Row]:
        """Takes the rows at each hit, from `end` backwards, for as long as the caller asks and the work allows."""
        enough, taken_from = self._work + _WORK_OF_ONE_SEARCH, end
        hits = (hit for hit in self._stream.hits(needle, max(0, end - reach), end) if hit < taken_from)
        for hit in islice(hits, _MOST_HITS):
            rows = self._take_around(hit, near)
            yield from reversed(rows)
            taken_from = rows[0].offset if rows else hit - _UNREADABLE
            if self._work >= enough:
                return

    def _rows_with(self, name: str, end: int, reach: int, near: int = _NEAR) -> Iterator[Row]:
        return (row for row in self._search(self._stream.needle(name), end, reach, near) if name in row.values)

    def _follow(self, name: str, count: int, reach: int = _REACH, near: int = 0) -> None:
        """Takes the latest values of a metric, where the tail holds too few."""
        tail = self._stream.size - _TAIL
        missing = count - sum(name in row.values for row in self._rows.values() if row.end > tail)
        list(islice(self._rows_with(name, tail, reach, near), max(0, missing)))

    def _discover(self, cue: bytes, reach: int, pick: Callable[[Iterable[str]], list[str]]) -> None:
        """Looks for a sort of metric, unless one has been seen."""
        if not pick(self._counts):
            any(pick(row.values) for row in self._search(cue, self._stream.size, reach))

    def _leading_loss(self) -> list[str]:
        return self._choice.losses(name for name, _ in self._counts.most_common())[:1]

    def _follow_losses(self) -> None:
        self._discover(_LOSS_CUE, _REACH_FOR_A_LOSS, self._choice.losses)
        for name in self._leading_loss():
            self._follow(name, 1, _REACH_FOR_A_LOSS, _NEAR)
        for name in self._choice.losses(self._counts)[:_MOST_FOLLOWED]:
            self._follow(name, _LATEST_LOSSES)

    def _take_strides(self) -> None:
        size, loss = self._stream.size, self._leading_loss()
        for place in range(size // _STRIDES, size - _TAIL, max(1, size // _STRIDES)):
            if loss:
                any(self._rows_with(loss[0], place, _STRIDE_REACH))
            else:
                self._take_around(place, _NEAR)

    def _follow_the_others(self) -> None:
        self._discover(_EVALUATION_CUE, _REACH, self._choice.evaluations)
        for wanted in self._choice.named:
            self._discover(self._stream.needle(wanted), _REACH, partial(matching, wanted))
        for name in self._choice.evaluations(self._counts)[:1]:
            self._follow(name, _LATEST_EVALUATIONS, near=_NEAR)
        for name in self._choice.others(self._counts):
            self._follow(name, _LATEST_OTHERS)
        for name in self._choice.watched(self._counts):
            self._follow(name, 1)

    def _catch_up(self, read_to: int) -> None:
        """All that is new. Where that is too much, the rest is only searched for NaN and infinity."""
        size = self._stream.size
        reached = self._take(read_to - _NEAR, size, _WORK_OF_CATCHING_UP)
        for needle in self._stream.NOT_FINITE if reached < size else ():
            list(self._search(needle, size, min(size - reached, _REACH_FOR_NAN), near=0))

    def _find_onset(self, name: str) -> None:
        """If a metric ends in NaN, it halves the stretch between its last finite value and the next that was read."""
        rows = [row for row in self.rows if name in row.values]
        if math.isfinite(rows[-1].values[name]):
            return
        turns = [(a.offset, b.offset) for a, b in pairwise(rows) if math.isfinite(a.values[name])]
        low, high = turns[-1] if turns else (0, 0)
        while high - low > _NEAR:
            middle = (low + high) // 2
            row = next(self._rows_with(name, middle, _STRIDE_REACH, near=0), None)
            if row and not math.isfinite(row.values[name]):
                high = middle
            else:
                low = middle
        self._take(low - _NEAR, high + _NEAR)
