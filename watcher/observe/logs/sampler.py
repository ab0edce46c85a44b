"""Chooses the lines to parse, so that the work does not grow with the log.

They are the head, blocks at even offsets, the last lines, the last lines that name each metric, and
whatever the screen found.
"""

from collections import Counter
from collections.abc import Callable, Iterator

from watcher.observe.logs.numbers import tables
from watcher.observe.logs.numbers.counters import has_run_out
from watcher.observe.logs.numbers.entries import Entry, Vocabulary, parse
from watcher.observe.logs.numbers.labels import phase_of
from watcher.observe.logs.reading import text
from watcher.observe.logs.reading.block import Block, read_masked
from watcher.observe.logs.reading.source import Source
from watcher.observe.logs.reading.text import Line

HEAD = 64 * 1024
TAIL = 512 * 1024
DEEPEST = 64 * 1024 * 1024  # how far above the end the last step is looked for
SAMPLES = 32
RECENT = 24  # the latest values of the loss, with none left out
_BLOCK = 2048
_WIDE_BLOCK = 64 * 1024
_LAST_LINES = 16 * 1024


class LineSampler:
    def __init__(self, source: Source, start: int, vocabulary: Vocabulary, secrets: tuple[str, ...]) -> None:
        self.source, self.start, self.vocabulary = source, start, vocabulary
        self._secrets = text.maskable(secrets)
        self._parsed: dict[int, list[Entry]] = {}
        self._loss = _needle(vocabulary.loss or "loss")
        names = [vocabulary.alpha] if vocabulary.alpha else ["alpha", "α"]
        self._metrics = [_needle(name) for name in (*names, *vocabulary.others)]
        self.head = self.block(start, start + HEAD)
        self.tail = self._block_before(source.size, TAIL)
        self._take_first(self.head, 12)
        self.last_trained = self._find_training()
        self._take_samples()

    def _find_training(self) -> Block:
        """The last block in which the run trains. An evaluation, or noise, may have filled the tail."""
        expects_loss = any(entry.trains for entries in self._parsed.values() for entry in entries)
        cues = (self._loss,) if expects_loss else (self._loss, b"epoch", b"step", b"iter", b"%|")
        block, tries, searched = self.tail, 6, TAIL
        while True:
            if block is self.tail or any(cue in block.lowered for cue in cues):
                tries -= 1
                found = self._take_last(block)
                if any(entry.trains or (not expects_loss and _counts_training(entry)) for entry in found):
                    return block
            if not tries or block.start <= self.start or searched >= DEEPEST:
                return block
            block, searched = self._block_before(block.start, TAIL), searched + TAIL

    def block(self, start: int, end: int) -> Block:
        return Block(self.source, max(start, self.start), end, self.start, self._secrets)

    def _block_before(self, offset: int, length: int) -> Block:
        end = min(offset, self.source.data_before(offset) + len(text.HOLE))
        return self.block(end - length, end)

    def take_around(self, offset: int) -> list[Entry]:
        block = self.block(offset - 2 * text.LONGEST, offset + 2 * text.LONGEST)
        lines = block.lines()
        at = sum(start <= offset for start, _ in lines)
        return [entry for line in lines[max(0, at - 4) : at + 3] for entry in self._take(line)]

    def take_before(self, offset: int) -> None:
        """The last values before an offset, and the step and the epoch that hold there."""
        block = self._block_before(offset, _WIDE_BLOCK)
        self._take_holding(block, self._loss, lambda entry: entry.trains, 1, backwards=True)
        for needle in self._metrics:
            self._take_holding(block, needle, lambda entry: bool(entry.values), 1, backwards=True)
        for needle in (b"epoch", b"%|"):
            self._take_holding(block, needle, _counts_training, 1, backwards=True)

    def take_after(self, offset: int) -> None:
        """The first values from an offset on, which show whether a new run begins there."""
        self._take_first(self.block(offset - 1, offset + _WIDE_BLOCK), 1)

    def peek(self, start: int, end: int) -> Iterator[Entry]:
        """The lines of a part, parsed without being taken."""
        for offset, raw in self.block(start, end).lines():
            for part in text.unglue(text.clean(raw)):
                yield parse(offset, part, self.vocabulary)

    def entries(self) -> list[Entry]:
        """All that was taken, in order, with rows read under their headers."""
        cues = (*(needle.decode() for needle in (self._loss, *self._metrics)), "epoch")
        found: list[Entry] = []
        table = None
        read_to = 0  # a row may span several lines
        for entry in [entry for offset in sorted(self._parsed) for entry in self._parsed[offset]]:
            if entry.offset < read_to:
                continue
            if table and (row := self._row(table, entry)):
                parsed = parse(row.start, row.pairs, self.vocabulary)
                parsed.text, read_to = row.text, row.end
                found.append(parsed)
                continue
            if not entry.trains and not entry.bar and (headed := tables.header(entry.text, cues)):
                table = headed
                table.is_csv = table.delimiter is not None and (not found or self.source.path.suffix == ".csv")
            found.append(entry)
        return _under_headings(found)

    def _row(self, table: tables.Table, entry: Entry) -> tables.Row | None:
        if entry.trains and not table.is_csv:
            return None
        if pairs := table.pairs(entry.text):
            return tables.Row(entry.offset, entry.offset, entry.text, pairs)
        if not table.is_csv:
            return None
        around = self.block(entry.offset - tables.LONGEST_ROW, entry.offset + tables.LONGEST_ROW)
        return table.row_across_lines(around.data, around.start, entry.offset)

    def _take(self, line: Line) -> list[Entry]:
        offset, raw = line
        if offset not in self._parsed:
            parts = [] if self._is_source_code(line) or self._is_torn(line) else text.unglue(text.clean(raw))
            self._parsed[offset] = [parse(offset + index, part, self.vocabulary) for index, part in enumerate(parts)]
            for entry in self._parsed[offset]:
                if entry.bar and not entry.phase and raw.rstrip().endswith(b"\x1b[A"):
                    entry.phase = "eval"  # a nameless bar that is drawn under another
                if entry.rounding and has_run_out(entry.text) and self._is_closed(line):
                    entry.rounding = 0
        return self._parsed[offset]

    def _is_closed(self, bar: Line) -> bool:
        """A bar gets its newline when the loop is left."""
        offset, raw = bar
        end = offset + len(raw)
        return b"\n" in self.source.read(end - 1, end + 2)

    def _is_torn(self, line: Line) -> bool:
        """A last line that stops short of the one above it: `alpha=3.5` may be about to get its `e-03`."""
        offset, raw = line
        if offset + len(raw) < self.source.size or raw[-1:] in b"\r\n":
            return False
        begun = text.shape(raw)
        return any(
            above.endswith(b"\n") and begun != (whole := text.shape(above)) and whole.startswith(begun)
            for _, above in self._above(offset)
        )

    def _above(self, offset: int) -> list[Line]:
        """The line just above, which may give a value its step or its phase."""
        start = max(self.start, offset - 1024)
        data = read_masked(self.source, start, offset, self._secrets)
        written = data.rstrip()
        begin = max(written.rfind(b"\n"), written.rfind(b"\r")) + 1
        if not begin and start > self.start:
            return []  # it began further up
        return text.split(data[begin:], start + begin)

    def _is_source_code(self, line: Line) -> bool:
        """A traceback quotes the line under each frame."""
        if b"  " not in line[1][:40] or b"=" not in line[1] or b"%" in line[1]:
            return False
        return any(b'File "' in raw for _, raw in self._above(line[0]))

    def _take_first(self, block: Block, count: int) -> None:
        for line in block.lines(0, 80 * count)[:count]:
            self._take(line)
        self._take_holding(block, self._loss, lambda entry: entry.trains, max(1, count // 4))
        for needle in self._metrics:
            self._take_holding(block, needle, lambda entry: bool(entry.values), 1)
        if count > 1:
            for needle in (b"epoch", b"%|"):
                self._take_holding(block, needle, _counts_training, 2)

    def _take_last(self, tail: Block) -> list[Entry]:
        times = Counter[bytes]()
        for line in reversed(tail.lines(len(tail.data) - _LAST_LINES)):
            shape = text.shape(line[1])
            times[shape] += 1
            is_row = len(shape) < len(line[1]) // 2 and b"[" not in shape[:8]
            if times[shape] <= (RECENT if is_row else 4):
                self._take(line)
        self._take_holding(tail, self._loss, lambda entry: entry.trains, RECENT, backwards=True)
        for needle in self._metrics:
            self._take_holding(tail, needle, lambda entry: bool(entry.values), 4, backwards=True)
        for needle in (b"epoch", b"step", b"iter", b"%|"):
            self._take_holding(tail, needle, _counts_training, 3, backwards=True)
        return [entry for offset, entries in self._parsed.items() if offset >= tail.start for entry in entries]

    def _take_samples(self) -> None:
        size = self.source.size - self.start
        sparse = self._loss in self.last_trained.lowered
        for index in range(1, SAMPLES):
            at = self.start + size * index // SAMPLES
            block = self.block(at, at + _BLOCK)
            if sparse and self._loss not in block.lowered:
                block = self.block(at, at + min(_WIDE_BLOCK, size // SAMPLES + _BLOCK))
            self._take_first(block, 1)

    def _take_holding(
        self, block: Block, needle: bytes, wanted: Callable[[Entry], bool], count: int, backwards: bool = False
    ) -> None:
        """Take lines that hold the needle until `count` are wanted. A shape that keeps missing is passed over."""
        misses, budget = Counter[bytes](), 64 * 1024 if count > 1 else 2048
        for tried, line in enumerate(block.holding(needle, backwards)):
            if count <= 0 or budget <= 0 or tried > 5000:
                return
            if misses and misses[text.shape(line[1])] > 2:
                continue
            entries = self._take(line)
            if any(map(wanted, entries)):
                count -= 1
                if all(entry.step is None for entry in entries):
                    for above in self._above(line[0]):
                        self._take(above)
            else:
                misses[text.shape(line[1])] += 1
                budget -= len(line[1])
                if needle == self._loss and not any(entry.values for entry in entries):  # perhaps a header
                    self._take_rows(block, line)

    def _take_rows(self, block: Block, header: Line) -> None:
        at = header[0] - block.start
        for line in block.lines(at, at + len(header[1]) + 200)[1:3]:
            self._take(line)


def _under_headings(entries: list[Entry]) -> list[Entry]:
    """A bare loss just below a line such as `Validation:` is that evaluation's."""
    heading = None
    for entry in entries:
        if entry.text.endswith(":") or entry.counts:
            heading = entry if entry.text.endswith(":") and phase_of(entry.text) == "eval" else None
        elif heading and entry.offset - heading.offset < 200 and "train" not in entry.text.lower():
            entry.values, entry.trains, entry.phase = [], False, "eval"
    return entries


def _counts_training(entry: Entry) -> bool:
    return entry.counts and entry.may_be_training


def _needle(name: str) -> bytes:
    """The longest word of a name, since the log may join its words otherwise."""
    words = name.lower().replace("_", " ").replace("/", " ").split()
    return max(words or [name], key=len).encode()
