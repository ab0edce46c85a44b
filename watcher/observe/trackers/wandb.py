"""W&B's local run: `wandb/run-DATE-ID/`, with `run-ID.wandb`, `files/` and `logs/` in it."""

import os
import re
from contextlib import ExitStack, suppress
from pathlib import Path

from watcher.model.runner import Output
from watcher.model.tracker import RecordedEnd, TrackerReading
from watcher.observe.tracker_files import WANDB_MAGIC
from watcher.observe.trackers import protobuf
from watcher.observe.trackers.numbers import read_streams
from watcher.observe.trackers.protobuf import Message
from watcher.observe.trackers.runs import TrackerRun, last_write, latest
from watcher.observe.trackers.streams import TrackerQuery, from_json, head_of
from watcher.observe.trackers.wandb_file import (
    BLOCK,
    CONFIG,
    EXIT,
    OUTPUTS,
    RUN,
    WandbFile,
    WandbRecord,
    items_in,
    time_in,
)
from watcher.support.errors import WatcherError

TITLE = "W&B"

# Field numbers
_ID, _CONFIG, _NAME, _HOST, _START = 1, 4, 8, 13, 17  # of a run
_EXIT_CODE = 1  # of an exit
_TEXT = 3  # of output

_REACH = 4 * BLOCK  # of the settings from the start, and of the exit record from the end
_LAST_ROWS = 8192  # bytes; the records that close a run have no time
_FIRST_BLOCK_SECONDS = 2 * 3600  # system metrics alone fill it sooner
_PID = rb"Configure stats pid to (\d{1,7})"  # near the top of logs/debug.log


def runs(files: list[Path]) -> list[TrackerRun]:
    return [_run(file) for file in latest(files)]


def read(run: TrackerRun, query: TrackerQuery) -> TrackerReading:
    with ExitStack() as stack:
        stream = WandbFile(run.files[0], stack)
        if stream.is_junk:
            raise WatcherError(f"{run.path}: it holds none of W&B's records")
        reading = read_streams([stream], query, _settings(stream))
        reading.end = _end(stream)
        reading.lag = _lag(stream, reading)
    return reading


def _lag(stream: WandbFile, reading: TrackerReading) -> float:
    """Older releases save only a full block. One that was saved with no value in it proves that none was logged."""
    if reading.end or stream.size % BLOCK > len(WANDB_MAGIC):
        return 0
    if stream.size < BLOCK:
        return _FIRST_BLOCK_SECONDS
    block_seconds = (reading.numbers.pacing.elapsed or 0) * BLOCK / stream.size
    without_values = (stream.modified or 0) - (reading.modified or 0)
    return 2 * block_seconds if without_values < block_seconds else 0


def last_words(run: TrackerRun) -> Output | None:
    """What a run that has failed printed last. The records hold it even where there is no `output.log`."""
    with suppress(OSError, ValueError, WatcherError), ExitStack() as stack:
        stream = WandbFile(run.files[0], stack)
        if (end := _end(stream)) and end.failed:
            printed = [protobuf.parse(each.content) for each in _last_records(stream) if each.kind in OUTPUTS]
            text = b"".join(protobuf.content(each, _TEXT) for each in printed)
            return Output(run.path, text, stream.modified or 0) if text else None
    return None


def _run(file: Path) -> TrackerRun:
    record: Message = {}
    started = logged = None
    output_log = file.with_name("files") / "output.log"  # offline, older releases do not write it
    with suppress(OSError, ValueError, WatcherError), ExitStack() as stack:  # `read` says what is wrong with it
        stream = WandbFile(file, stack)
        first = (each.content for each in stream.records(0, BLOCK) if each.kind == RUN)
        record = protobuf.parse(next(first, b""))
        started, logged = time_in(record, _START), stream.last_time(_LAST_ROWS)
    return TrackerRun(
        "wandb",
        str(file),
        (file,),
        modified=last_write(file),
        started=started or _start_by_folder(file),
        logged=logged,
        id=protobuf.text(record, _ID),
        name=protobuf.text(record, _NAME),
        host=protobuf.text(record, _HOST),
        pids=frozenset(map(int, re.findall(_PID, head_of(file.with_name("logs") / "debug.log")))),
        command=_command(file),
        output_log=output_log if os.path.isfile(output_log) else None,
    )


def _start_by_folder(file: Path) -> float | None:
    """For a run whose first block has not been saved yet."""
    return last_write(file.with_name("logs")) or None


def _command(file: Path) -> str:
    metadata = from_json(head_of(file.with_name("files") / "wandb-metadata.json"))
    if not isinstance(metadata, dict):
        return ""
    arguments = metadata.get("args")
    words = [metadata.get("program"), *(arguments if isinstance(arguments, list) else [])]
    return " ".join(word for word in words if isinstance(word, str))


def _settings(stream: WandbFile) -> dict[str, float]:
    settings: dict[str, float] = {}
    for record in stream.records(0, _REACH):
        with suppress(ValueError):
            if record.kind == RUN:
                settings |= items_in(protobuf.content(protobuf.parse(record.content), _CONFIG))
            elif record.kind == CONFIG:
                settings |= items_in(record.content)
    return settings


def _last_records(stream: WandbFile) -> list[WandbRecord]:
    return list(stream.records(max(0, stream.size - _REACH), stream.size))


def _end(stream: WandbFile) -> RecordedEnd | None:
    exits = [record for record in _last_records(stream) if record.kind == EXIT]
    with suppress(IndexError, ValueError):
        code = protobuf.integer(protobuf.parse(exits[-1].content), _EXIT_CODE)
        return RecordedEnd(f"W&B recorded exit status {code}", failed=code != 0, exit_code=code)
    return None
