"""A long run outgrows the text that is kept of a fetched log. The state file then stands in for its beginning."""

from msgspec.structs import replace

from watcher.model.log import Cursor, Log, RunOpening
from watcher.model.run import RunState
from watcher.model.runner import Output
from watcher.model.series import KeptSeries, Series
from watcher.observe.logs.reader import Request, read_source
from watcher.observe.logs.reading.fetched import FetchedText

_LOG_SOURCE = "log"
_OPENING_BYTES = 16 * 1024


def restore(log: Log, output: Output, cursor: Cursor | None, before: RunState) -> None:
    """For an output whose first bytes are gone. `cursor` is from the last check."""
    if cursor and cursor.latest_start > output.start:
        return
    if not log.earlier and not log.rewritten:
        _mark_as_partial(log, follows_on=bool(cursor) and not output.has_gap)
        if cursor:
            _restore_run(log, cursor, before, output.start)
    elif cursor and log.earlier and log.earlier[0].was_latest:
        ended = log.earlier[0].log
        _restore_run(ended, cursor, before, output.start)
        _restore_points(ended.numbers.evaluations, before.evaluations, output.start)


def keep_opening(log: Log, output: Output, cursor: Cursor | None, request: Request) -> None:
    """For the next check, if that will not see how the latest run began."""
    [now] = log.cursors
    if not output.transcript or not output.transcript.start or now.latest_start > output.transcript.start:
        return
    is_known = cursor and cursor.opening and now.latest_start <= output.start
    first_lines = log if is_known or log.label else _first_lines(output, now.latest_start, request)
    pacing = log.numbers.pacing
    opening = RunOpening(first_lines.label, first_lines.resumes, pacing.fraction_at_start if pacing.began else None)
    log.cursors = [replace(now, opening=opening)]


def _first_lines(output: Output, begins: int, request: Request) -> Log:
    """The reader looks for the label of a log's only run once that is over."""
    lines, _, _ = output.text[max(0, begins - output.start) :][:_OPENING_BYTES].rpartition(b"\n")
    return read_source(FetchedText(output.name, lines, output.modified), replace(request, over=True, pids=()))


def _restore_run(log: Log, cursor: Cursor, before: RunState, start: int) -> None:
    _restore_points(log.numbers.series, before.series, start)
    if not cursor.opening:
        return
    log.label, log.resumes = log.label or cursor.opening.label, cursor.opening.resumes
    if cursor.opening.fraction_at_start is not None:
        log.numbers.pacing.fraction_at_start = cursor.opening.fraction_at_start


def _restore_points(read: dict[str, Series], stored: dict[str, KeptSeries], start: int) -> None:
    for name, kept in stored.items():
        earlier = [point for point in kept.restored().points if point.position < start]
        if kept.source == _LOG_SOURCE and earlier:
            series = read.get(name) or Series(kept.name, [])
            read[name] = replace(series, points=earlier + series.points)


def _mark_as_partial(log: Log, follows_on: bool) -> None:
    """The best evaluation may be in the text that is out of view. The state file has it, if no line was skipped."""
    evaluations = log.numbers.evaluations
    for name, series in evaluations.items():
        evaluations[name] = replace(series, sampled=True, follows_on=follows_on)
