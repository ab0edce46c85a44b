"""TensorBoard. A run is a folder of event files, one for each writer, with the folders of its curves below it."""

import os
import re
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from msgspec import Struct

from watcher.model.meanings import TEST, TRAINING, VALIDATION
from watcher.model.tracker import TrackerReading
from watcher.observe.trackers.event_file import EventFile
from watcher.observe.trackers.numbers import read_streams
from watcher.observe.trackers.runs import TrackerRun, last_write, latest
from watcher.observe.trackers.streams import TrackerQuery, as_time, last_time_in
from watcher.support.errors import WatcherError

TITLE = "TensorBoard"

# events.out.tfevents.1798198274.gpu-box.10234.0.v2; tensorboardX's name ends with the host
_FILE_NAME = r".*tfevents\.(\d{1,12})\.(.*?)(?:\.(\d{1,7})\.\d+(?:\.v2)?)?"
_SPLITS = TRAINING | VALIDATION | TEST
_TENSORFLOWS_QUEUE = 11  # records; it has no timer
_SAVE_SECONDS = 120  # tensorboardX's timer
_SETTINGS_REACH = 32 * 1024  # Trainer writes its arguments first, as JSON
_SETTING = rb'\n  "(max_steps|num_train_epochs)": (\d{1,12}(?:\.\d+)?)'  # "max_steps": 150,


class Writer(Struct, frozen=True):
    host: str = ""
    pid: int | None = None


def runs(files: list[Path]) -> list[TrackerRun]:
    by_folder: dict[Path, list[Path]] = defaultdict(list)
    for file in files:
        by_folder[file.parent].append(file)
    by_run: dict[Path, list[Path]] = defaultdict(list)
    for folder, own in by_folder.items():
        by_run[_run_folder(folder, by_folder)] += own
    return [run_of(own) for own in by_run.values()]


def run_of(files: list[Path]) -> TrackerRun:
    """Takes the files for one run's. It started when the last of its processes began to write."""
    files = latest(files)
    first_of_each: dict[Writer, float] = {}
    for started, writer in sorted(map(_from_name, files), key=lambda each: each[0]):
        first_of_each.setdefault(writer, started)
    return TrackerRun(
        "tensorboard",
        os.path.commonpath(files),
        tuple(files),
        modified=max(map(last_write, files)),
        started=as_time(max(first_of_each.values())),
        logged=last_time_in(partial(EventFile, files[-1])),
        name=Path(os.path.commonpath(files)).name,
        host=list(first_of_each)[-1].host,
        pids=frozenset(writer.pid for writer in first_of_each if writer.pid),
    )


def read(run: TrackerRun, query: TrackerQuery) -> TrackerReading:
    top = Path(os.path.commonpath([file.parent for file in run.files]))
    with ExitStack() as stack:
        opened = [EventFile(file, stack, _label(file.parent, top)) for file in run.files]
        if not (streams := [stream for stream in opened if not stream.is_junk]):
            raise WatcherError(f"{run.path}: it holds none of TensorBoard's records")
        settings = {name: value for stream in streams for name, value in _settings(stream).items()}
        reading = read_streams(streams, query, settings)
    reading.lag = _lag(run, reading)
    return reading


def _lag(run: TrackerRun, reading: TrackerReading) -> float:
    """Only torch's own writer saves each record at once. Its names have a PID, and do not end in v2."""
    if any(file.suffix == ".v2" for file in run.files):
        return _TENSORFLOWS_QUEUE * (reading.numbers.pacing.line_gap or _SAVE_SECONDS)
    return 0 if run.pids else _SAVE_SECONDS


def _from_name(file: Path) -> tuple[float, Writer]:
    if not (match := re.fullmatch(_FILE_NAME, file.name)):
        return 0, Writer()
    return float(match[1]), Writer(match[2], int(match[3]) if match[3] else None)


def _run_folder(folder: Path, by_folder: dict[Path, list[Path]]) -> Path:
    """Keras has only `train` and `validation`. `add_scalars` makes folders below one that the same process writes."""
    writers = {_from_name(file)[1] for file in by_folder[folder]}
    for above in reversed(folder.parents):
        if any(_from_name(file)[1] in writers for file in by_folder.get(above, [])):
            return above
    return folder.parent if _is_a_split(folder) else folder


def _is_a_split(folder: Path) -> bool:
    """By itself, `runs/test` may be any run's name."""
    if folder.name.lower() not in _SPLITS:
        return False
    return any(os.path.isdir(folder.with_name(name)) for name in ("train", "training", "Train"))


def _label(folder: Path, top: Path) -> str:
    """Keras's training curves have the same names before and after its first validation."""
    if _is_a_split(top):
        top = top.parent
    return "" if folder == top else str(folder.relative_to(top))


def _settings(stream: EventFile) -> dict[str, float]:
    return {name.decode(): float(value) for name, value in re.findall(_SETTING, stream.read(0, _SETTINGS_REACH))}
