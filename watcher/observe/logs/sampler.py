"""Chooses the lines to parse, so that the work does not grow with the log.

They are the head, blocks at even offsets, the last lines, the last lines that name each metric, and
whatever the prefilter found.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice, takewhile

from watcher.observe.logs import names
from watcher.observe.logs.lines import ParsedLines
from watcher.observe.logs.numbers.entries import Entry, Vocabulary, parse
from watcher.observe.logs.reading import text
from watcher.observe.logs.reading.block import Block
from watcher.observe.logs.reading.source import Source

# Bytes.
HEAD = 64 * 1024
TAIL = 512 * 1024
_DEEPEST = 64 * 1024 * 1024  # how far above the end the last step is looked for
_BLOCK = 2048
_WIDE_BLOCK = 64 * 1024
_LAST_LINES = 16 * 1024
_BYTES_A_SAMPLE = 256  # in a later run, of which a sweep has many
_USUAL_LINE = 80
_FIRST_ROWS = 200  # below a table's header
_TAG_LENGTH = 8  # a shape with a `[` so early begins with a time or a rank

# How many lines are taken.
_SAMPLES = 32
_RECENT_LOSSES = 24  # the latest values, with none left out
_RECENT_VALUES = 4  # of another metric
_RECENT_COUNTS = 3
_RECENT_OF_A_SHAPE = 4
_STREAK_OF_ZEROS = 12
_BEFORE_ZEROS = 5
_HEAD_LINES = 12
_HEAD_LOSSES = 3
_HEAD_COUNTS = 2
_ROWS = 2
_LINES_UP_TO_A_HIT = 4
_LINES_BELOW_A_HIT = 3

# When a search gives up.
_MOST_BARS = 4
_MOST_TAILS = 6
_MOST_LINES_TRIED = 5000
_MOST_MISSES_OF_A_SHAPE = 2

_COUNT_WORDS = (b"epoch", b"step", b"iter", b"%|")  # the last is from a bar: 3%|▎  | 30/1000
_EPOCH_OR_BAR = (b"epoch", b"%|")
COMPLAINT_CUES = (b"nan", b"finite", b"overflow", b"skipp", b"is inf", b"invalid ", b"started stepping")
_NO_COMPLAINT = b"skipped iterations:   0 | number of nan iterations:   0"  # on each of Megatron's lines
_FEWEST_CUES = 3


class LineSampler:
    """Takes its sample when it is made. The `take` methods add to it. Nothing before `start` is read."""

    def __init__(self, source: Source, start: int, vocabulary: Vocabulary, secrets: tuple[str, ...]) -> None:
        self.source, self.start, self.vocabulary = source, start, vocabulary
        self._lines = ParsedLines(source, start, vocabulary, secrets)
        self._loss, self._metrics = names.loss_word(vocabulary), names.metric_words(vocabulary)
        self.head = self.block(start, start + HEAD)
        self.tail = self._block_before(source.size, TAIL)
        self._take_head()
        self.last_trained = self._find_training()
        self._take_samples()
        self._take_onset_of_zeros()

    def entries(self) -> list[Entry]:
        return self._lines.entries()

    def block(self, start: int, end: int) -> Block:
        return self._lines.block(start, end)

    def peek(self, start: int, end: int) -> Iterator[Entry]:
        """The lines between two offsets, parsed but not added to the sample."""
        for offset, raw in self.block(start, end).lines():
            for part in text.unglue(text.clean(raw)):
                yield parse(offset, part, self.vocabulary)

    def take_around(self, offset: int) -> list[Entry]:
        lines = self.block(offset - 2 * text.LONGEST, offset + 2 * text.LONGEST).lines()
        below = sum(start <= offset for start, _ in lines)
        near = lines[max(0, below - _LINES_UP_TO_A_HIT) : below + _LINES_BELOW_A_HIT]
        return [entry for line in near for entry in self._lines.take(line)]

    def take_before(self, offset: int) -> None:
        """The last values before an offset, and the step and the epoch that hold there."""
        block = self._block_before(offset, _WIDE_BLOCK)
        self._take_values(block, losses=1, others=1, backwards=True)
        for word in _EPOCH_OR_BAR:
            self._search(block, word, _counts_training, 1, backwards=True)

    def take_after(self, offset: int) -> None:
        """The first values from an offset on, which show whether a new run begins there."""
        self._take_first(self.block(offset - 1, offset + _WIDE_BLOCK))

    def may_complain_near(self, offset: int) -> bool:
        """Do words such as `nan` or `overflow` recur around this place?"""
        near = self.block(offset - _LAST_LINES, offset + _LAST_LINES).lowered.replace(_NO_COMPLAINT, b"")
        return any(near.count(cue) >= _FEWEST_CUES for cue in COMPLAINT_CUES)

    def _block_before(self, offset: int, length: int) -> Block:
        """A run of NULs just before the offset does not count towards the length."""
        end = min(offset, self.source.data_before(offset) + len(text.HOLE))
        return self.block(end - length, end)

    def _take_head(self) -> None:
        self._take_first(self.head, _HEAD_LINES, _HEAD_LOSSES)
        for word in _EPOCH_OR_BAR:
            self._search(self.head, word, _counts_training, _HEAD_COUNTS)
        if self._loss not in self.head.lowered:  # a table's header may call it that
            self._search(self.head, b"cost", _has_loss, 1)

    def _find_training(self) -> Block:
        """The last block in which the run trains. An evaluation, or noise, may have filled the tail."""
        logs_a_loss = any(map(_has_loss, self._lines.taken_from(0)))
        words = (self._loss,) if logs_a_loss else (self._loss, *_COUNT_WORDS)
        tried = 0
        for block in self._blocks_upwards():
            if block is not self.tail and not any(word in block.lowered for word in words):
                continue
            self._take_last(block)
            tried += 1
            if tried == _MOST_TAILS or _shows_training(self._lines.taken_from(block.start), logs_a_loss):
                break
        return block

    def _blocks_upwards(self) -> Iterator[Block]:
        block, searched = self.tail, TAIL
        yield block
        while block.start > self.start and searched < _DEEPEST:
            block = self._block_before(block.start, TAIL)
            searched += TAIL
            yield block

    def _take_samples(self) -> None:
        size = self.source.size - self.start
        logs_a_loss = self._loss in self.last_trained.lowered
        samples = min(_SAMPLES, 1 + size // _BYTES_A_SAMPLE) if self.start else _SAMPLES
        for index in range(1, samples):
            at = self.start + size * index // samples
            block = self.block(at, at + _BLOCK)
            if logs_a_loss and self._loss not in block.lowered:
                block = self.block(at, at + min(_WIDE_BLOCK, size // samples + _BLOCK))
            self._take_first(block)

    def _take_onset_of_zeros(self) -> None:
        """The losses just before a streak of zeros show whether the loss dropped to 0 or faded to it."""
        losses = sorted(filter(_has_loss, self._lines.taken_from(0)), key=lambda entry: entry.offset)
        zeros = list(takewhile(lambda entry: not any(entry.losses), reversed(losses)))
        if not _STREAK_OF_ZEROS <= len(zeros) < len(losses):
            return
        before, onset = losses[-len(zeros) - 1].offset, zeros[-1].offset
        while onset - before > _BLOCK:
            middle = (before + onset) // 2
            found = self._first_loss(middle, min(onset, middle + _WIDE_BLOCK))
            if found and any(found.losses):
                before = found.offset
            else:
                onset = middle
        self._search(self._block_before(before, _WIDE_BLOCK), self._loss, _has_loss, _BEFORE_ZEROS, backwards=True)
        self._search(self.block(before - 1, onset + _BLOCK), self._loss, _has_loss, _BLOCK)

    def _first_loss(self, start: int, end: int) -> Entry | None:
        lines = islice(self.block(start, end).lines_with(self._loss), _RECENT_OF_A_SHAPE)
        return next((entry for line in lines for entry in self._lines.take(line) if _has_loss(entry)), None)

    def _take_first(self, block: Block, lines: int = 1, losses: int = 1) -> None:
        for line in block.lines(0, _USUAL_LINE * lines)[:lines]:
            self._lines.take(line)
        self._take_values(block, losses, others=1)

    def _take_last(self, block: Block) -> None:
        times = Counter[bytes]()
        for offset, raw in reversed(block.lines(len(block.data) - _LAST_LINES)):
            shape = text.shape(raw)
            times[shape] += 1
            if times[shape] <= (_RECENT_LOSSES if _may_be_a_row(raw, shape) else _RECENT_OF_A_SHAPE):
                self._lines.take((offset, raw))
        self._take_values(block, _RECENT_LOSSES, _RECENT_VALUES, backwards=True)
        self._search(block, b"norm", _has_gradient_norm, _RECENT_LOSSES, backwards=True)
        for word in _COUNT_WORDS:
            self._search(block, word, _counts_training, _RECENT_COUNTS, backwards=True)
        self._take_last_frames(block)

    def _take_last_frames(self, block: Block) -> None:
        """Of each bar that was seen. An evaluation's long bar may hide how far the one of training has come."""
        bars = [entry for entry in self._lines.taken_from(block.start) if entry.bar and entry.may_be_training]
        for total in list(dict.fromkeys(entry.total for entry in bars if entry.total))[:_MOST_BARS]:
            self._search(block, b"/%d " % total, _counts_training, 1, backwards=True)

    def _take_values(self, block: Block, losses: int, others: int, backwards: bool = False) -> None:
        self._search(block, self._loss, _has_loss, losses, backwards)
        for word in self._metrics:
            self._search(block, word, _has_values, others, backwards)

    def _search(
        self, block: Block, word: bytes, is_wanted: Callable[[Entry], bool], count: int, backwards: bool = False
    ) -> None:
        """Takes lines that hold the word, until `count` of them are wanted ones."""
        lines = block.last_lines_with(word) if backwards else block.lines_with(word)
        misses = _Misses(budget=_WIDE_BLOCK if count > 1 else _BLOCK)
        for line in misses.worth_trying(lines):
            entries = self._lines.take(line)
            if any(map(is_wanted, entries)):
                self._take_step_above(line, entries)
                count -= 1
                if not count:
                    return
            else:
                misses.add(line)
                if word == self._loss and not any(map(_has_values, entries)):  # it may be a table's header
                    self._take_rows(block, line)

    def _take_step_above(self, line: text.Line, entries: list[Entry]) -> None:
        """The line just above may give a value its step or its phase."""
        if all(entry.step is None for entry in entries):
            for above in self._lines.above(line):
                self._lines.take(above)

    def _take_rows(self, block: Block, header: text.Line) -> None:
        offset, raw = header
        at = offset - block.start
        for line in block.lines(at, at + len(raw) + _FIRST_ROWS)[1 : 1 + _ROWS]:
            self._lines.take(line)


class _Misses:
    """The lines that a search parsed in vain. It ends when they add up to `budget` bytes."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._by_shape = Counter[bytes]()

    def add(self, line: text.Line) -> None:
        _, raw = line
        self._by_shape[text.shape(raw)] += 1
        self._budget -= len(raw)

    def worth_trying(self, lines: Iterator[text.Line]) -> Iterator[text.Line]:
        """A shape that keeps missing is skipped."""
        for tried, (offset, raw) in enumerate(lines):
            if self._budget <= 0 or tried > _MOST_LINES_TRIED:
                return
            if not self._by_shape or self._by_shape[text.shape(raw)] <= _MOST_MISSES_OF_A_SHAPE:
                yield offset, raw


def _may_be_a_row(raw: bytes, shape: bytes) -> bool:
    """A table's row is mostly numbers: `120,0.4312,0.0003`."""
    return len(shape) < len(raw) // 2 and b"[" not in shape[:_TAG_LENGTH]


def _shows_training(entries: list[Entry], logs_a_loss: bool) -> bool:
    return any(map(_has_loss, entries)) or (not logs_a_loss and any(map(_counts_training, entries)))


def _has_loss(entry: Entry) -> bool:
    return entry.has_training_loss


def _has_gradient_norm(entry: Entry) -> bool:
    return any(value.kind == "grad_norm" for value in entry.values)


def _has_values(entry: Entry) -> bool:
    return bool(entry.values)


def _counts_training(entry: Entry) -> bool:
    return entry.has_count and entry.may_be_training
