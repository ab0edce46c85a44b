"""The training step and the epoch at which a line was written, for a line that does not give them."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import islice, takewhile

from watcher.observe.logs.numbers.counters import Counters, read_counters
from watcher.observe.logs.numbers.timeline import ProgressLine
from watcher.observe.logs.reading import text
from watcher.observe.logs.reading.source import Source
from watcher.observe.logs.scores.scored import ScoredLine

_REACHES = (1024, 16 * 1024, 512 * 1024)  # an evaluation's bar may stand between its result and the last step
_REACH_BELOW = 1024
_MOST_TRIED = 6
_NESTED_BAR = b"\x1b[A"

Place = tuple[int | None, float | None]


class Places:
    """`progress` are the progress lines that were sampled. They show what the others look like."""

    def __init__(self, source: Source, begins: int, progress: list[ProgressLine]) -> None:
        self._source, self._begins, self._progress = source, begins, progress
        self._offsets = [line.offset for line in progress]

    def of(self, line: ScoredLine) -> Place:
        if not self._progress:
            return line.step, line.epoch
        above = bisect_right(self._offsets, line.offset)
        model = self._progress[max(0, above - 1)]
        step, epoch = line.step, line.epoch
        if step is None and model.step is not None:
            step = self._step(line, model)
        if epoch is None and model.epoch is not None:
            epoch = self._epoch(line, model)
        return step, epoch

    def _step(self, line: ScoredLine, model: ProgressLine) -> int | None:
        def is_progress(counters: Counters) -> bool:
            return counters.step is not None and counters.total == model.entry.total and counters.phase != "eval"

        cue, below = _cue_of(model), self._just_below(line)
        if below and below[0].startswith(b"{'") and model.entry.bar:
            return None  # the dicts came out of a buffer together, long after their steps
        found = next(filter(is_progress, (read_counters(text.clean(raw)) for raw in below if cue in raw)), None)
        found = found or self._last_above(line.offset, cue, is_progress, _beside_the_step(model))
        if found:
            return found.step
        return model.step if model.offset <= line.offset else 0

    def _epoch(self, line: ScoredLine, model: ProgressLine) -> float | None:
        if model.offset > line.offset:
            return None
        found = self._last_above(line.offset, b"poch", lambda counters: counters.epoch is not None)
        if found and found.epoch is not None and found.epoch >= (model.epoch or 0):
            return found.epoch
        return self._epoch_of_row(line, model)

    def _epoch_of_row(self, line: ScoredLine, model: ProgressLine) -> float | None:
        """A table's row begins with its epoch, and does not name it: `3/100  2.61G  1.153`."""
        if model.epochs and f"/{model.epochs} " in model.entry.text:
            for raw in self._lines_above(line.offset, b"/%d " % model.epochs):
                count = text.clean(raw).partition("/")[0].strip()
                if count.isdecimal():
                    return float(count)
        return model.epoch

    def _just_below(self, line: ScoredLine) -> list[bytes]:
        """Trainer draws its bar again under each dict, and a drawn table may give the step under the scores."""
        is_dict = "{'eval_" in line.text
        if not is_dict and not line.text.startswith("|"):
            return []
        end = line.offset + len(line.text) + _REACH_BELOW
        below = [raw for _, raw in text.split(self._source.read(line.offset, end))[1:]]
        return below[:1] if is_dict else list(takewhile(lambda raw: raw.startswith(b"|"), below))

    def _last_above(
        self, offset: int, cue: bytes, is_wanted: Callable[[Counters], bool], beside: bytes = b""
    ) -> Counters | None:
        lines = islice((raw for raw in self._lines_above(offset, cue) if beside in raw), _MOST_TRIED)
        return next(filter(is_wanted, (read_counters(text.clean(raw)) for raw in lines)), None)

    def _lines_above(self, offset: int, cue: bytes) -> Iterator[bytes]:
        """Those that hold the cue, the nearest first. The line at the offset counts, for a bar in front of its text."""
        searched_from = offset + self._length_of_line(offset)
        for reach in _REACHES:
            start = max(self._begins, offset - reach)
            data = self._source.read(start, searched_from)
            end = len(data)
            while (at := data.rfind(cue, 0, end)) >= 0:
                begin = text.last_break(data, 0, at) + 1
                if not begin and start > self._begins:
                    break  # the line is cut
                raw, end = data[begin : begin + text.LONGEST].splitlines()[0], begin
                searched_from = start + begin
                if not raw.endswith(_NESTED_BAR):
                    yield raw

    def _length_of_line(self, offset: int) -> int:
        return len(self._source.read(offset, offset + _REACH_BELOW).splitlines()[0])


def _beside_the_step(model: ProgressLine) -> bytes:
    """Evaluations count steps too, but print no loss beside them."""
    return b"oss" if "oss" in model.entry.text and not model.entry.bar else b""


def _cue_of(model: ProgressLine) -> bytes:
    """What other progress lines hold too: the total, or else the word in front of the step."""
    line, total = model.entry.text, model.entry.total
    if total and f"/{total}" in line:
        return b"/%d" % total
    words = [word for word in ("step", "Step", "iter", "Iter", "update", "atch", "pisode") if word in line]
    return (words or ["oss"])[0].encode()
