"""Reads output that was fetched, and is in no file."""

import re

from msgspec.structs import replace

from watcher.model.log import Cursor, Log
from watcher.model.run import RunState
from watcher.model.runner import Output
from watcher.model.snapshot import Snapshot
from watcher.observe.logs import lost_beginning
from watcher.observe.logs.arrivals import add_pace, age_the_bar
from watcher.observe.logs.reader import Request, read_source
from watcher.observe.logs.reading.fetched import FetchedText, TranscriptText

__all__ = ["Request", "add_last_words", "read_ending", "read_fetched"]

_GAP = "it has printed more since the last check than can be read, so some lines were skipped"
_FRAME = rb" (\d{1,12})/(\d{1,12}) \["  # 41%|████  | 82/200 [00:09<00:13, 8.7it/s]


def read_fetched(output: Output, request: Request, snapshot: Snapshot) -> Log:
    before = snapshot.last_check or RunState()
    kind = TranscriptText if output.transcript else FetchedText
    source = kind(output.name, output.text, output.modified, output.start)
    cursor = _cursor(output, before)
    log = read_source(source, request, cursor, has_state=snapshot.past is not None)
    if output.is_held_back:  # an engine's log begins with the job, so each run in it is the job's
        log.created = snapshot.started
    if output.skips_frames:
        _forget_stale_steps(log, output.text)
    if output.transcript:
        age_the_bar(log.numbers, output.transcript)
        add_pace(log.numbers, output.transcript.times)
    if output.has_gap and cursor:
        log.notes.append(_GAP)
    if output.start:
        lost_beginning.restore(log, output, cursor, before)
    if snapshot.past is not None:
        lost_beginning.keep_opening(log, output, cursor, request)
    return log


def read_ending(output: Output, request: Request) -> Log:
    """For the output of something that has ended, and that no other check goes on from."""
    source = FetchedText(output.name, output.text, output.modified, output.start)
    return read_source(source, replace(request, over=True, pids=()))


def add_last_words(log: Log, output: Output, request: Request) -> None:
    """The part of a job that fails first has the cause. The others' errors follow from it."""
    first = read_ending(output, request)
    log.failure, log.outlived, log.tail, log.ending = first.failure, first.outlived, first.tail, first.ending


def _cursor(output: Output, before: RunState) -> Cursor | None:
    cursor = next((cursor for cursor in before.cursors if cursor.path == output.name), None)
    if cursor and output.transcript:  # a later time on the same text is no sign that a new run has written it
        return replace(cursor, modified=output.modified)
    return cursor


def _forget_stale_steps(log: Log, text: bytes) -> None:
    """A line with no step takes that of the bar above it, which here is as old as the check before."""
    stale = {int(step) for step, total in re.findall(_FRAME, text) if step != total}
    numbers = log.numbers
    for series in (*numbers.series.values(), *numbers.other_losses, *numbers.evaluations.values()):
        for index, point in enumerate(series.points):
            if point.step in stale and not re.search(rf"(?<![\d.]){point.step}(?![\d.])", point.line):
                series.points[index] = replace(point, step=None)
