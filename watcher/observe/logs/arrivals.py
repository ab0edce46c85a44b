"""What follows from when a log's lines arrived: the pace of one with no clock, and the age of its bar."""

from bisect import bisect_right
from collections.abc import Sequence

from watcher.model.runner import Transcript
from watcher.model.series import Numbers

_FEWEST_SECONDS = 20
_FEWEST_LINES = 4


def add_pace(numbers: Numbers, times: Sequence[tuple[int, float]]) -> None:
    """Each of the `times` is an offset, and when the text up to it had arrived."""
    pacing, progress, lines = numbers.pacing, numbers.progress, numbers.pacing.lines or 0
    took = _from_first_loss_to_last(numbers, times)
    if not took or pacing.line_gap or lines < _FEWEST_LINES:
        return
    pacing.line_gap = took / (lines - 1)
    made = (progress.fraction or 0) - pacing.fraction_at_start
    if progress.eta_seconds is None and progress.fraction and made > 0:
        progress.eta_seconds = max(0, 1 - progress.fraction) * took / made


def _from_first_loss_to_last(numbers: Numbers, times: Sequence[tuple[int, float]]) -> float | None:
    """In seconds. None if they came all but at once."""
    loss = numbers.series.get("loss")
    if not loss or not times:
        return None
    first, last = loss.points[0].position, loss.last.position
    (start, began), (end, ended) = _arrival(first, times), _arrival(last, times)
    if ended - began < _FEWEST_SECONDS or end == start:
        return None
    return (ended - began) * (last - first) / (end - start)  # the times are only a sample of the lines


def age_the_bar(numbers: Numbers, transcript: Transcript) -> None:
    """Where only a late bar counts the steps, the run has gone on for as long as lines have come since."""
    loss, progress = numbers.series.get("loss"), numbers.progress
    if not loss or loss.last.step is not None or not transcript.frame_at or numbers.pacing.complete:
        return
    if progress.step == 0:
        progress.step = progress.fraction = progress.eta_seconds = None
    if progress.eta_seconds:
        progress.eta_seconds = max(0, progress.eta_seconds - max(0, transcript.modified - transcript.frame_at))


def _arrival(position: int, times: Sequence[tuple[int, float]]) -> tuple[int, float]:
    return times[min(bisect_right(times, position, key=lambda each: each[0]), len(times) - 1)]
