"""Lines with scores to series, which hold each measurement once."""

import math
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from watcher.model import meanings
from watcher.model.series import Point, Series
from watcher.observe.logs.numbers.metrics import shown_name
from watcher.observe.logs.numbers.timeline import ProgressLine
from watcher.observe.logs.reading.source import Source
from watcher.observe.logs.scores.places import Place, Places
from watcher.observe.logs.scores.scored import ScoredLine
from watcher.observe.logs.scores.search import Stretch, is_redrawn

MOST_SERIES = 16
_MOST_POINTS = 400  # of one series; finding a point's step takes time
_LATEST = 48
_ROUNDING = 5e-4  # of a value with four digits
_PART_OF_A_NUMBER = b"0123456789.e+-"

_Values = list[tuple[ScoredLine, float]]


class SeriesOfScores:
    """No score from the offset `whole_from` on has been left out."""

    def __init__(self, source: Source, progress: list[ProgressLine], stretch: Stretch, whole_from: int) -> None:
        self._source, self._stretch, self._whole_from = source, stretch, whole_from
        self._places = Places(source, stretch.begins, progress)
        self._placed: dict[int, Place] = {}

    def build(self, lines: list[ScoredLine]) -> dict[str, Series]:
        by_name = _by_name(lines)
        names = sorted(by_name, key=lambda name: (meanings.rank(name), -len(by_name[name])))[:MOST_SERIES]
        points = {
            name: [self._point(line, value) for line, value in _thinned(_without_redraws(by_name[name]), name)]
            for name in names
        }
        measured = {position for series in points.values() for position in _not_repeated(series)}
        built = [self._series(name, [p for p in points[name] if p.position in measured]) for name in names]
        return {series.name: series for series in built}

    def _series(self, name: str, points: list[Point]) -> Series:
        if self._may_be_half_written(points[-1]):
            points[-1] = replace(points[-1], provisional=True)
        read_to = self._stretch.read_to
        return Series(
            shown_name(name, points[-1].line),
            points,
            sampled=self._whole_from > self._stretch.begins,
            follows_on=read_to is not None and self._whole_from <= max(read_to, self._stretch.begins),
        )

    def _point(self, line: ScoredLine, value: float) -> Point:
        if line.offset not in self._placed:
            self._placed[line.offset] = self._places.of(line)
        step, epoch = self._placed[line.offset]
        return Point(value, line.offset, step, epoch, line.text, new=line.offset >= (self._stretch.read_to or 0))

    def _may_be_half_written(self, point: Point) -> bool:
        if self._stretch.over or self._source.size - point.position > 2 * len(point.line):
            return False
        rest = self._source.read(point.position, self._source.size)
        return len(rest.splitlines()) == 1 and rest[-1:] in _PART_OF_A_NUMBER


def _by_name(lines: list[ScoredLine]) -> dict[str, _Values]:
    """`Eval loss` is `eval_loss`. What the log calls its best so far counts only where it has nothing else."""
    scores = [(line, score) for line in lines for score in line.scores]
    names: dict[str, str] = {}
    by_name: dict[str, _Values] = defaultdict(list)
    for line, score in [(line, score) for line, score in scores if not score.is_record] or scores:
        name = names.setdefault(score.name.lower().replace(" ", "_").replace("/", "_"), score.name)
        by_name[name].append((line, score.value))
    return by_name


def _without_redraws(values: _Values) -> _Values:
    """A bar's frame counts only where the value has changed."""
    kept: _Values = []
    for line, value in values:
        if not (kept and repr(kept[-1][1]) == repr(value) and is_redrawn(line.text.encode())):
            kept.append((line, value))
    return kept


def _thinned(values: _Values, name: str) -> _Values:
    """The latest, an even share of the others, and the best."""
    if len(values) <= _MOST_POINTS:
        return values
    older, latest = values[:-_LATEST], values[-_LATEST:]
    gap = (older[-1][0].offset - older[0][0].offset) // (_MOST_POINTS - _LATEST) + 1
    spread = {line.offset // gap: index for index, (line, _) in reversed(list(enumerate(older)))}
    best = Series(name, [Point(value, index) for index, (_, value) in enumerate(older)]).best(meanings.better(name))
    return [older[index] for index in sorted({*spread.values(), best.position if best else 0})] + latest


def _not_repeated(points: list[Point]) -> Iterator[int]:
    """Ranks and summaries print a value again. A run may also end by evaluating its best checkpoint once more."""
    for index, point in enumerate(points):
        is_at_same_place = index > 0 and _is_at_same_place(points[index - 1], point)
        if not (is_at_same_place and any(_is_same(earlier.value, point.value) for earlier in reversed(points[:index]))):
            yield point.position


def _is_at_same_place(before: Point, point: Point) -> bool:
    has_place = point.step is not None or point.epoch is not None
    return has_place and (before.step, before.epoch) == (point.step, point.epoch)


def _is_same(one: float, other: float) -> bool:
    """Also where one of them is printed with fewer digits."""
    return repr(one) == repr(other) or math.isclose(one, other, rel_tol=_ROUNDING)
