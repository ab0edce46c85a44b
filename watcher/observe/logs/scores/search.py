"""Finds the lines that have scores, without parsing the others.

A log repeats a few shapes. A few lines of each shape are parsed, and stand for all that have it.
"""

import re
from collections import Counter
from typing import TYPE_CHECKING

from msgspec import Struct

from watcher.model import meanings
from watcher.observe.logs.numbers.labels import has_cue
from watcher.observe.logs.numbers.timeline import ProgressLine
from watcher.observe.logs.reading.block import Block, ShapedLines
from watcher.observe.logs.reading.text import Line
from watcher.observe.logs.sampler import LineSampler

if TYPE_CHECKING:
    from watcher.observe.logs.scores.scored import ScoreReader

# As they look in a shape, which is in lower case and has no digits or spaces: `f:` is left of `F1: 0.9`.
_CUES = (
    b"val test dev tst holdout heldout v_ rew return score acc prec recall map (ap) |ap f: f' iou dice bleu rouge wer "
    b"cer psnr ssim auc fid perplex ppl mae rmse srcc top ndcg mrr err"
).split()
_NAMES = frozenset(word.encode() for word in meanings.METRICS | meanings.REWARDS | {"score", "episodes"})
_ENDS_OF_NAMES = (b"acc", b"accuracy", b"loss", b"iou", b"reward", b"return", b"dice")  # pixAcc
_COUNTS = (b"step", b"iter", b"epoch", b"%|", b"/s")
_MOST_LETTERS_IN_ROW = 10
_MOST_MISSES = 6  # of one shape
_MOST_TRIED = 60  # shapes in one block
_MOST_SHAPES = 5000  # prose never repeats, and RAM must stay flat
_NOT_LETTERS = bytes(set(range(256)) - set(range(ord("a"), ord("z") + 1)))

_REDRAWN = (b"%|", b"it/s", b"s/it", b" " * 40)  # the last is the indent of a bar that takes several lines
_HELD_VALUE = rb"(?i)(?:val|test|dev)[\w/@.-]{0,40}[=:] ?[-+.\w]+\W"  # val_loss=0.429,


class Stretch(Struct, frozen=True):
    """The part of a log that one run wrote."""

    begins: int
    ends: int
    read_to: int | None = None  # where the last check stopped; None without state
    over: bool = False


class ScoreSearch:
    def __init__(self, sampler: LineSampler, progress: list[ProgressLine]) -> None:
        self._sampler, self._progress = sampler, progress
        self._reader: ScoreReader | None = None
        self._misses = Counter[bytes]()
        self._found: dict[bytes, dict[int, bytes]] = {}  # lines by their shape and their offset

    @property
    def reader(self) -> "ScoreReader":
        if not self._reader:
            from watcher.observe.logs.scores.scored import ScoreReader  # many logs have no use for it

            self._reader = ScoreReader(self._sampler, self._progress)
        return self._reader

    def lines_by_shape(self) -> list[list[Line]]:
        return [sorted(lines.items()) for lines in self._found.values()]

    def search(self, block: Block) -> list[Line]:
        """The lines that have the shape of one with scores."""
        lines = ShapedLines(block)
        self._learn(lines)
        found: list[Line] = []
        for shape, of_shape in lines.of_shapes(self._found.keys() & lines.shapes).items():
            changed = _without_copies(of_shape)
            self._found[shape].update(changed)
            found += changed
        return found

    def _is_untried(self, shape: bytes) -> bool:
        return shape not in self._found and self._misses[shape] < _MOST_MISSES

    def _learn(self, lines: ShapedLines) -> None:
        """Rows are tried once a header has been seen."""
        suspects = self._suspects([shape for shape in lines.shapes if self._is_untried(shape)])
        if not suspects:
            return
        had_table = self._has_table()
        self._try(suspects, lines)
        if self._has_table() and not had_table:
            self._try([shape for shape in lines.shapes if shape not in self._found and _may_be_a_row(shape)], lines)
        if len(self._misses) > _MOST_SHAPES:
            self._misses.clear()

    def _has_table(self) -> bool:
        return bool(self._reader and self._reader.table)

    def _suspects(self, shapes: list[bytes]) -> list[bytes]:
        if not shapes:
            return []
        joined = b"\n".join(shapes)
        cues = [cue for cue in _CUES if cue in joined]
        rows = self._has_table()
        return [
            shape
            for shape in shapes
            if has_cue(shape, cues)
            or (b"loss" in shape and not has_cue(shape, _COUNTS))
            or (rows and _may_be_a_row(shape))
        ]

    def _try(self, shapes: list[bytes], lines: ShapedLines) -> None:
        """From both ends of the block, since a header is at the top, and the latest scores matter most."""
        rows, by_shape = self._has_table(), lines.of_shapes(set(shapes))
        likely = [shape for shape in shapes if (rows and _may_be_a_row(shape)) or _names_a_score(by_shape[shape][-1])]
        self._misses.update(dict.fromkeys(set(shapes) - set(likely), _MOST_MISSES))
        shapes = likely
        if len(shapes) > _MOST_TRIED:
            shapes = shapes[: _MOST_TRIED // 4] + shapes[-_MOST_TRIED:]
        for shape in shapes:
            examples = _examples(by_shape[shape])
            if any(map(self.reader.read, examples)):
                self._found.setdefault(shape, {})
            else:
                self._misses[shape] += len(examples)


def _examples(lines: list[Line]) -> list[Line]:
    """The last and the first two: under headings, the lines of training and of evaluations take turns."""
    return list(dict.fromkeys((lines[-1], *lines[:2])))


def _names_a_score(line: Line) -> bool:
    """A stricter test than that of the cues, and a slower one."""
    _, raw = line
    words = re.findall(rb"f1|r2|[a-z]+", raw.lower())
    return not _NAMES.isdisjoint(words) or any(word.endswith(_ENDS_OF_NAMES) for word in words)


def _may_be_a_row(shape: bytes) -> bool:
    return len(shape.translate(None, _NOT_LETTERS)) <= _MOST_LETTERS_IN_ROW and b"%" not in shape[:1]


def is_redrawn(raw: bytes) -> bool:
    """A bar goes on showing the last evaluation in each frame."""
    return has_cue(raw, _REDRAWN) and bool(re.search(_HELD_VALUE, raw + b" "))


def _without_copies(lines: list[Line]) -> list[Line]:
    """Of a bar's frames, those in which an evaluation's value changes."""
    if not is_redrawn(lines[0][1]):
        return lines
    changed, held = [], [b"\n"]
    for offset, raw in lines:
        if not all(map(raw.__contains__, held)):
            changed.append((offset, raw))
            held = re.findall(_HELD_VALUE, raw) or [b"\n"]
    return changed
