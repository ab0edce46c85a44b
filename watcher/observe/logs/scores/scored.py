"""Reads the scores of a line in the light of what stands above it: a heading, or a table's header."""

import re
from collections.abc import Iterator
from functools import partial

from msgspec import Struct

from watcher.model import meanings
from watcher.observe.logs.numbers import tables
from watcher.observe.logs.numbers.counters import Counters, read_counters
from watcher.observe.logs.numbers.scores import TRAINING, Score, read_scores, split_of, without_colon_in_names
from watcher.observe.logs.numbers.timeline import ProgressLine
from watcher.observe.logs.reading import text
from watcher.observe.logs.reading.text import Line
from watcher.observe.logs.sampler import LineSampler

_REACH_ABOVE = 1024  # bytes
_LINES_ABOVE = 10
_MOST_WORDS_IN_HEADING = 14
_COLUMNS = ("loss", "cost", "acc", "ap", "iou", "err", "f1", "val", "test", "reward", "auc", "psnr", "wer", "bleu")
_TITLED_BAR = r":\s+\d+%.*"  # YOLO's header is the title of a bar: mAP50  mAP50-95): 100%|██| 4/4
_ROW_LABEL = r"^\W*([A-Za-z][\w ]{0,40}?)\s*(?:[|│]|\s\s)"  # | person | 71.2 | 80.3 |
_ITEM = r"\b(batch|sample|image|case)[\s:#\[]+\d"  # Sample: 247, Validation accuracy: 0.8
_COUNT = r"(?i)(?:epoch|step|iter\w*|batch)\W{0,4}\d|\d/\d+[\] ]"  # Epoch 3, or [10/79]
_VALUE = r"[:=] *\d+\.\d"
_WHOLE_SET = ("all", "overall", "mean", "average", "total")
_OVER = r"(?i)\b(?:done|finished|complete[d]?|end(?:ed)?|took|total time|sav\w+|load\w+)\b"  # Validation done


class ScoredLine(Struct):
    offset: int
    text: str
    scores: list[Score]
    step: int | None  # of training, where the line gives it
    epoch: float | None


class ScoreReader:
    def __init__(self, sampler: LineSampler, progress: list[ProgressLine]) -> None:
        self._sampler = sampler
        self._totals = {line.entry.total for line in progress}
        self._began = progress[0].offset if progress else 0
        self._last_step = progress[-1].entry.text.lower() if progress else ""
        self._read: dict[int, ScoredLine | None] = {}
        self.table: tables.Table | None = None  # under the last header that was read

    def read(self, line: Line) -> ScoredLine | None:
        offset, raw = line
        if offset not in self._read:
            found = (self._read_part(offset, part) for part in reversed(text.unglue(text.clean(raw))))
            self._read[offset] = next(filter(None, found), None)
        return self._read[offset]

    def _read_part(self, offset: int, shown: str) -> ScoredLine | None:
        if table := _table_under(shown):
            self.table = table
            return None
        line = self._as_pairs(offset, shown) or re.sub(" {3,}", "  ", shown)
        counters = read_counters(line)
        counts_batches = self._counts_its_own_batches(line, counters)
        if _is_half_done(line, counters, counts_batches):
            return None
        heading = partial(self._heading, offset, line, counters)
        scores = read_scores(line, counters, heading, may_be_implied=offset >= self._began)
        if not scores:
            return None
        return ScoredLine(offset, shown, scores, None if counts_batches else counters.step, counters.epoch)

    def _counts_its_own_batches(self, line: str, counters: Counters) -> bool:
        """`Test: [10/79]` does. `step 10/1000 | val loss 0.5` counts the steps of training."""
        if counters.bar:
            return counters.phase == "eval" or counters.total not in self._totals
        if counters.total is None:
            item = re.search(_ITEM, line.lower())
            return bool(item and item[1] not in self._last_step and split_of(line) not in (None, TRAINING))
        before_count = line.partition(f"{counters.step}/")[0]
        return split_of(before_count) not in (None, TRAINING) and counters.total not in self._totals

    def _above(self, offset: int) -> Iterator[str]:
        """The nearest first."""
        lines = self._sampler.block(offset - _REACH_ABOVE, offset).lines()[-_LINES_ABOVE:]
        return (text.clean(raw) for _, raw in reversed(lines))

    def _heading(self, offset: int, line: str, counters: Counters) -> str | None:
        if counters.step is not None or split_of(line):
            return None
        return self._split_above(offset, line, counters)

    def _split_above(self, offset: int, line: str, counters: Counters) -> str | None:
        """The split that the lines above name. A count ends a heading's reach, and a bare loss shows training."""
        has_loss, saw_loss = "loss" in line.lower(), False
        for above in self._above(offset):
            split = split_of(above)
            if split and _is_heading(above, is_for_a_loss=has_loss):
                return None if has_loss and counters.epoch is not None else split
            if split or re.search(_COUNT, above):
                break
            saw_loss |= "loss" in above.lower()
        return TRAINING if saw_loss else None

    def _as_pairs(self, offset: int, shown: str) -> str | None:
        """A table's row as keys and values. It is read by the nearest header."""
        if not self.table or "=" in shown or not tables.may_be_a_row(shown):
            return None
        table = next(filter(None, map(_table_under, self._above(offset))), self.table)
        found = re.match(_ROW_LABEL, text.unprefixed(shown))
        label = found[1] if found else ""
        pairs = table.pairs(shown)
        return f"{label} | {pairs}" if pairs and _is_of_the_whole_set(table, label) else None


def _is_of_the_whole_set(table: tables.Table, row_label: str) -> bool:
    if not row_label:
        return not table.lists_classes
    return table.is_csv or row_label.lower() in _WHOLE_SET or bool(split_of(row_label))


def _table_under(line: str) -> tables.Table | None:
    table = tables.header(without_colon_in_names(_before_bar(line)), _COLUMNS)
    return table if table and any(map(_names_a_metric, table.names)) else None


def _before_bar(line: str) -> str:
    return re.sub(_TITLED_BAR, "", line) if "%" in line else line


def _names_a_metric(name: str) -> bool:
    return name == "cost" or meanings.is_score(name) or meanings.is_loss(name) or meanings.is_result(name)


def _is_heading(line: str, is_for_a_loss: bool) -> bool:
    """`Validation:` or `*** eval metrics ***`. After a mere `Evaluating...`, a loss may be the next of training."""
    if len(line.split()) > _MOST_WORDS_IN_HEADING or re.search(_OVER, line):
        return False
    if line.endswith(":") or re.search(r"(?i)result|metric|summary|/ +\|", line):
        return True
    return not is_for_a_loss and not re.search(_VALUE, line)


def _is_half_done(line: str, counters: Counters, counts_batches: bool) -> bool:
    """An evaluation that is under way shows a running value. So does Keras's bar until its last frame."""
    if not counts_batches and "ETA:" not in line:
        return False
    if counters.step is None or counters.total is None:
        return counts_batches
    return counters.step < counters.total
