"""Parses the lines that the sampler chose, each in the light of what stands around it."""

from pathlib import PurePath

from watcher.observe.logs import names
from watcher.observe.logs.numbers import tables
from watcher.observe.logs.numbers.bars import has_run_out
from watcher.observe.logs.numbers.entries import Entry, Vocabulary, parse
from watcher.observe.logs.numbers.labels import phase_of
from watcher.observe.logs.reading import text
from watcher.observe.logs.reading.block import Block, read_masked
from watcher.observe.logs.reading.source import Source
from watcher.observe.logs.reading.text import Line

_LONGEST_LINE_ABOVE = 1024
_INDENT_REACH = 40  # a rank or a time may stand before the indent of quoted code
_HEADING_REACH = 200
_LAST_ENTRIES = 8
_CURSOR_UP = b"\x1b[A"


class ParsedLines:
    def __init__(self, source: Source, start: int, vocabulary: Vocabulary, secrets: tuple[str, ...]) -> None:
        self._source, self._start, self._vocabulary = source, start, vocabulary
        self._secrets = text.maskable(secrets)
        self._taken: dict[int, list[Entry]] = {}

    def block(self, start: int, end: int) -> Block:
        return Block(self._source, max(start, self._start), end, self._start, self._secrets)

    def take(self, line: Line) -> list[Entry]:
        """A line has two entries if something was printed right behind a bar."""
        offset, _ = line
        if offset not in self._taken:
            self._taken[offset] = self._parse(line)
        return self._taken[offset]

    def taken_from(self, start: int) -> list[Entry]:
        return [entry for offset, entries in self._taken.items() if offset >= start for entry in entries]

    def above(self, line: Line) -> list[Line]:
        """The line just above, unless it is very long."""
        offset, _ = line
        start = max(self._start, offset - _LONGEST_LINE_ABOVE)
        data = read_masked(self._source, start, offset, self._secrets)
        begin = text.last_break(data.rstrip()) + 1
        if not begin and start > self._start:
            return []
        return text.split(data[begin:], start + begin)

    def entries(self) -> list[Entry]:
        """All that was taken, in order."""
        in_order = [entry for offset in sorted(self._taken) for entry in self._taken[offset]]
        entries = self._with_rows_read(in_order)
        _apply_evaluation_headings(entries)
        _apply_nested_bars(entries)
        return self._with_hidden_nans(self._with_aliases_read(entries))

    def _with_aliases_read(self, entries: list[Entry]) -> list[Entry]:
        if self._vocabulary.loss or any(entry.has_training_loss for entry in entries):
            return entries
        from watcher.observe.logs.numbers.aliases import with_aliases_as_losses  # most logs do without it

        return with_aliases_as_losses(entries)

    def _with_hidden_nans(self, entries: list[Entry]) -> list[Entry]:
        """Those that no line shows on its own. A healthy check loads neither of the two modules."""
        last = entries[-_LAST_ENTRIES:]
        if any("nan" in entry.text.lower() for entry in last) and not any(entry.has_training_loss for entry in last):
            from watcher.observe.logs.numbers.unnamed import announce_nans

            announce_nans(entries)
        if any("null" in entry.text for entry in last):
            from watcher.observe.logs.numbers.nulls import with_nulls_as_nan

            return with_nulls_as_nan(entries, self._vocabulary)
        return entries

    def _parse(self, line: Line) -> list[Entry]:
        if self._is_source_code(line) or self._is_half_written(line):
            return []
        offset, raw = line
        parts = text.unglue(text.clean(raw))
        entries = [parse(offset + index, part, self._vocabulary) for index, part in enumerate(parts)]
        for entry in entries:
            self._correct_bar(entry, line)
        return entries

    def _correct_bar(self, entry: Entry, line: Line) -> None:
        """The way that a bar is drawn says more than its text."""
        _, raw = line
        if entry.bar and not entry.phase and raw.rstrip().endswith(_CURSOR_UP):
            entry.phase = "eval"  # a nameless bar that is drawn under another
        if entry.rounding and has_run_out(entry.text) and self._is_closed(line):
            entry.rounding = 0

    def _is_closed(self, bar: Line) -> bool:
        """A bar gets its newline when the loop is left. A carriage return may come before it."""
        offset, raw = bar
        end = offset + len(raw)
        return b"\n" in self._source.read(end - 1, end + len(b"\r\n"))

    def _is_half_written(self, line: Line) -> bool:
        """A last line that stops short of the one above it: `lr=3.5` may be about to get its `e-03`."""
        offset, raw = line
        if offset + len(raw) < self._source.size or raw[-1:] in b"\r\n":
            return False
        begun = text.shape(raw)
        whole_lines = [text.shape(above) for _, above in self.above(line) if above.endswith(b"\n")]
        return any(whole != begun and whole.startswith(begun) for whole in whole_lines)

    def _is_source_code(self, line: Line) -> bool:
        """A traceback quotes the line under each frame: `    train(loss=1)`."""
        _, raw = line
        if b"  " not in raw[:_INDENT_REACH] or b"=" not in raw or b"%" in raw:
            return False
        return any(b'File "' in above for _, above in self.above(line))

    def _with_rows_read(self, entries: list[Entry]) -> list[Entry]:
        """Parses each row of a table again, with the names from its header."""
        words = (names.loss_word(self._vocabulary), *names.metric_words(self._vocabulary), b"epoch", b"cost")
        columns = tuple(word.decode() for word in words)
        found: list[Entry] = []
        table = None
        read_to = 0  # a row may span several lines
        for entry in entries:
            if entry.offset < read_to:
                continue
            if table and (row := self._row(table, entry)):
                parsed = parse(row.start, row.pairs, self._vocabulary)
                parsed.text, read_to = row.text, row.end
                found.append(parsed)
            else:
                table = self._table_under(entry, columns, is_first_line=not found) or table
                found.append(entry)
        return found

    def _table_under(self, entry: Entry, columns: tuple[str, ...], is_first_line: bool) -> tables.Table | None:
        if entry.has_training_loss or entry.bar:
            return None
        table = tables.header(entry.text, columns)
        if table:
            has_csv_name = PurePath(self._source.name).suffix == ".csv"
            table.is_csv = table.delimiter is not None and (is_first_line or has_csv_name)
        return table

    def _row(self, table: tables.Table, entry: Entry) -> tables.TableRow | None:
        if entry.has_training_loss and not table.is_csv:
            return None
        if pairs := table.pairs(entry.text):
            return tables.TableRow(entry.offset, entry.offset, entry.text, pairs)
        if not table.is_csv:
            return None
        around = self.block(entry.offset - tables.LONGEST_ROW, entry.offset + tables.LONGEST_ROW)
        return table.row_across_lines(around.data, around.start, entry.offset)


def _apply_nested_bars(entries: list[Entry]) -> None:
    if any("eval_runtime" in entry.text for entry in entries):
        from watcher.observe.logs.numbers.nested_bars import mark_evaluation_bars  # only Trainer's logs need it

        mark_evaluation_bars(entries)


def _apply_evaluation_headings(entries: list[Entry]) -> None:
    """A bare loss just below a line such as `Validation:` belongs to that evaluation."""
    heading = None
    for entry in entries:
        if entry.text.endswith(":"):
            heading = entry if phase_of(entry.text) == "eval" else None
        elif entry.has_count:
            heading = None
        elif heading and entry.offset - heading.offset < _HEADING_REACH and "train" not in entry.text.lower():
            entry.values, entry.has_training_loss, entry.phase = [], False, "eval"
