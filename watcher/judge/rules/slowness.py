"""Steps that take much longer than they did."""

from collections.abc import Iterator

from watcher.judge.context import RuleContext
from watcher.judge.movement import marks_of_checks
from watcher.judge.rule import Findings, rule
from watcher.model.verdict import Notice
from watcher.support import units
from watcher.support.timing import Mark, PaceChange, latest_change, rising

_TIMES_AS_LONG = 2
_LEAST_SECONDS = 60
_ADVICE = [
    "if nothing in the run has changed, see whether another process shares the GPU, the CPUs or the disk",
    "a hot GPU, swapping and a slow data loader do this too: look at `nvidia-smi` and `top`",
]


@rule()
def slow(context: RuleContext) -> Findings:
    for marks in _clocks(context):
        change = latest_change(marks)
        if change and change.recent >= _TIMES_AS_LONG * change.usual and change.since.seconds >= _LEAST_SECONDS:
            yield Notice(_summary(context, change), advice=_ADVICE)
            return


def _clocks(context: RuleContext) -> Iterator[list[Mark]]:
    """The log's own times, else those of a series, and then those of the checks."""
    marks = context.numbers.pacing.marks
    yield marks if len(marks) > 1 else _marks_of_series(context)
    yield marks_of_checks(context.history)


def _marks_of_series(context: RuleContext) -> list[Mark]:
    points = max((series.points for series in context.numbers.series.values()), key=len, default=[])
    return rising([Mark(point.time, point.step) for point in points if point.time and point.step is not None])


def _summary(context: RuleContext, change: PaceChange) -> str:
    progress, pacing = context.numbers.progress, context.numbers.pacing
    counts_epochs = progress.step is None or (pacing.per_epoch and not progress.total)
    what = "epochs" if counts_epochs and pacing.done is not None else "steps"
    return (
        f"{what} have taken {change.recent / change.usual:.1f} times as long for {units.duration(change.since.seconds)}"
        f": {_time(change.recent)} each, up from {_time(change.usual)}"
    )


def _time(seconds: float) -> str:
    return units.duration(seconds) if seconds >= _LEAST_SECONDS else f"{seconds:.3g} s"
