"""Trainer's `trainer_state.json`. Each checkpoint has one, with all that was logged until then."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from watcher.model.tracker import TrackerReading
from watcher.observe.trackers.numbers import read_streams
from watcher.observe.trackers.runs import TrackerRun, last_write
from watcher.observe.trackers.streams import Row, TextStream, TrackerQuery, as_step, from_json, numbers_in
from watcher.support.errors import WatcherError

TITLE = "Trainer's saved state"

_CHECKPOINT = r"checkpoint-\d+"
_HISTORY = b'"log_history"'
_SETTING = rb'"(max_steps|num_train_epochs|global_step)": ?(\d{1,12})[,\s}]'  # "max_steps": 150,
_REACH = 16 * 1024  # of the settings, from either end


class LogHistory(TextStream):
    """The whole file can be too large to parse. Its offsets count from the history, since what is above changes."""

    NOT_FINITE = (b"NaN", b"Infinity")
    RECORD = rb"\{[^{}]*\}"  # {"epoch": 0.1, "loss": 2.1, "step": 10}
    LONGEST = 8192

    def __init__(self, path: Path, stack: ExitStack) -> None:
        super().__init__(path, stack)
        self.name = str(_output_folder(path))
        self.above, found, _ = self.read(0, _REACH).partition(_HISTORY)
        self.has_history = bool(found)
        self._origin = len(self.above)
        self.size -= self._origin

    def rows(self, start: int, end: int) -> Iterator[Row]:
        return (row for row in super().rows(start, end) if row.step is not None)

    def row_of(self, offset: int, end: int, record: re.Match[bytes]) -> Row:
        values = numbers_in(from_json(record[0]))
        return Row(offset, end, None, as_step(values.pop("step", None)), values)


def runs(files: list[Path]) -> list[TrackerRun]:
    by_folder: dict[Path, list[Path]] = defaultdict(list)
    for file in sorted(files, key=_order):
        by_folder[_output_folder(file)].append(file)
    return [
        TrackerRun("trainer_state", str(folder if own[1:] else own[0]), tuple(own), last_write(own[-1]))
        for folder, own in by_folder.items()
    ]


def read(run: TrackerRun, query: TrackerQuery) -> TrackerReading:
    with ExitStack() as stack:
        stream = _latest_whole(run, stack)
        ends = stream.above + stream.read(max(0, stream.size - _REACH), stream.size)
        settings = {name.decode(): float(value) for name, value in re.findall(_SETTING, ends)}
        reading = read_streams([stream], query, settings)
    saves = [query.owner.started, *(file.stat().st_mtime for file in run.files[-2:])][-2:]
    if saves[0] and saves[1]:  # nothing moves between two checkpoints
        reading.numbers.pacing.line_gap = max(0, saves[1] - saves[0])
    return reading


def _latest_whole(run: TrackerRun, stack: ExitStack) -> LogHistory:
    """The last one may have only just been begun."""
    for file in reversed(run.files):
        if (stream := LogHistory(file, stack)).has_history:
            return stream
    raise WatcherError(f"{run.files[-1]}: it has no `log_history`")


def _order(file: Path) -> tuple[float, int, str]:
    """By date, and then by the checkpoint's number."""
    return last_write(file), len(file.parent.name), file.parent.name


def _output_folder(file: Path) -> Path:
    return file.parent.parent if re.fullmatch(_CHECKPOINT, file.parent.name) else file.parent
