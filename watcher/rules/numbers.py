"""Rules on what the log's numbers say."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import dropwhile, pairwise, takewhile

from watcher import units
from watcher.logs.entries import ANNOUNCED
from watcher.model.log import Point, Series
from watcher.rules.case import Case
from watcher.verdict import Alert

_NAN_ADVICE = [
    "resume from a checkpoint before it, with a lower learning rate",
    "use bf16 rather than fp16, and look for batches whose labels are all masked",
]
_SCALER_SETTLES = 100  # steps in which fp16's loss scale may still be too high


def _trailing(points: list[Point], holds: Callable[[Point], bool]) -> list[Point]:
    return list(takewhile(holds, reversed(points)))[::-1]


def median(values: Iterable[float]) -> float:
    """`statistics` would cost each tick more to import than the rules take to run."""
    ordered = sorted(values)
    return ordered[len(ordered) // 2]


def _not_finite(point: Point) -> bool:
    return not math.isfinite(point.value)


def nan(case: Case) -> Iterator[Alert]:
    loss = case.series("loss")
    watched = [series for series in (loss, *case.log.other_losses, case.series("alpha")) if series]
    for series in watched:
        streak = _trailing(series.points, _not_finite)
        if streak and not (series in case.log.other_losses and _outlived(series, loss)):
            summary = f"{_name(series)} is {units.number(series.last.value)}{case.where(streak[0])}"
            yield Alert(
                "nan", "critical", summary, evidence=[streak[0].line], advice=_NAN_ADVICE, offset=streak[0].offset
            )
            return
    if hidden := _hidden(case):
        summary = f"the gradients are NaN{case.where(hidden[0])}"
        advice = ["the logged loss is not to be trusted: Trainer's logging_nan_inf_filter hides NaN", *_NAN_ADVICE]
        yield Alert("nan", "critical", summary, evidence=[hidden[0].line], advice=advice, offset=hidden[0].offset)
        return
    for series in watched:
        if blips := [point for point in series.points if _not_finite(point) and point.new]:
            summary = f"{_name(series)} was {units.number(blips[-1].value)}{case.where(blips[-1])}, and is finite again"
            advice = ["look at the batches around that step; the weights may be unharmed"]
            yield Alert(
                "nan",
                "warning",
                summary,
                evidence=[blips[-1].line],
                advice=advice,
                passed=True,
                offset=blips[-1].offset,
            )
            return


def _name(series: Series) -> str:
    return "loss" if series.name == ANNOUNCED else series.name


def _outlived(other: Series, loss: Series | None) -> bool:
    """A part may have its own line, and so stand just above the finite total of the same step."""
    later = [point for point in loss.points if point.offset > other.last.offset] if loss else []
    return sum(not _not_finite(point) for point in later) > (other.name != ANNOUNCED)


def _hidden(case: Case) -> list[Point]:
    """The NaN gradient norms that the log ends in, if they are more than fp16 at work."""
    norms, loss = case.series("grad_norm"), case.series("loss")
    streak = _trailing(norms.points, lambda point: math.isnan(point.value)) if norms else []
    if not norms or not streak:
        return []
    if loss and loss.last.value == 0:
        return streak
    steps = {(point.step, point.epoch) if point.step or point.epoch else point.offset for point in streak}
    settling = len(streak) == len(norms.points) <= 20 and (streak[-1].step or 0) <= _SCALER_SETTLES
    scaled = re.search(
        r"(?i)loss.?scale|scaler|\bscale\b", streak[-1].line
    )  # a scaler skips such steps, and one of them spoils an average
    return streak if len(steps) >= 3 and not settling and not scaled else []


def alpha(case: Case) -> Iterator[Alert]:
    series, limit = case.series("alpha"), case.job.thresholds.alpha
    if not series or limit is None:
        return
    advice = [f"if `{series.name}` is not the α to watch, set `names: {{alpha: NAME}}` or `thresholds: {{alpha: off}}`"]
    if math.isfinite(series.last.value) and case.above(series.last.value, limit):
        summary = f"{series.name} is {series.last.value:.6g}, above {limit},{case.where(series.last)}"
        yield Alert("alpha", "critical", summary.rstrip(","), evidence=[series.last.line], advice=advice)
        return
    # An excursion that was under way at the last tick has been told already.
    news = [point for point in series.points if point.new]
    earlier = series.points[: -len(news) or None]
    if earlier and earlier[-1].value > limit:
        news = list(dropwhile(lambda point: point.value > limit, news))
    peak = max((point for point in news if math.isfinite(point.value)), key=lambda point: point.value, default=None)
    if case.seen.past and case.seen.past.run and peak and peak.value > limit:
        summary = f"{series.name} rose to {units.number(peak.value)}{case.where(peak)}, and is back under {limit}"
        yield Alert("alpha", "warning", summary, evidence=[peak.line], advice=advice, passed=True)


def _steps_made(case: Case) -> float:
    progress = case.log.progress
    laps = max(0, (progress.epoch or 0) - 1) if case.log.pacing.per_epoch else 0
    return laps * (progress.total or progress.step or 0) + (progress.step or progress.epoch or 0)


def metric(case: Case) -> Iterator[Alert]:
    for name, limit in case.job.thresholds.metrics.items():
        if not (series := case.series(name)) or _steps_made(case) < limit.after:
            continue
        value = series.last.value
        for side, bound, crosses in (("above", limit.above, case.above), ("below", limit.below, case.below)):
            if bound is not None and crosses(value, bound):
                summary = f"{name} is {units.number(value)}, {side} {bound:g},{case.where(series.last)}"
                yield Alert("metric", "warning", summary.rstrip(","), evidence=[series.last.line], subject=name)


def diverged(case: Case) -> Iterator[Alert]:
    loss = case.series("loss")
    if not loss or not case.log.steady_loss or _not_finite(loss.last):
        return
    # A bar that is redrawn repeats its value, and so does each rank.
    points = list(
        {
            (p.value, p.epoch, p.offset if p.step is None else p.step): p for p in loss.points if not _not_finite(p)
        }.values()
    )
    values = [point.value for point in points]
    if len(values) < 10 or min(values) < 0:
        return
    levels = [median(values[at : at + 5]) for at in range(len(values) - 9)]
    baseline = min(levels)
    calm = values[: levels.index(baseline) + 5][-20:]
    noise = median(abs(after - before) for before, after in pairwise(calm))
    # Measured against how far the loss has fallen, noise near zero is no rise.
    limit = max(2 * baseline, baseline + 6 * noise, baseline + (levels[0] - baseline) / 4, 0.1)
    smooth = {
        point: median(values[max(0, at - 2) : at + 1]) for at, point in enumerate(points)
    }  # one dip is no recovery
    streak = (
        _trailing(points, lambda point: case.above(smooth[point], limit)) if case.above(max(values[-2:]), limit) else []
    )
    share = (streak[-1].offset - streak[0].offset) / (points[-1].offset - points[0].offset or 1) if streak else 0
    if len(streak) >= 20 or (len(streak) >= 5 and share >= 0.05):
        summary = f"the loss has risen from {units.number(baseline)} to {units.number(values[-1])}, and stays there"
        advice = ["roll back to a checkpoint well before the rise; lower the learning rate, or skip that data"]
        yield Alert("diverged", "warning", summary, evidence=[streak[0].line], advice=advice)
