"""Rules on what the log's numbers say."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import dropwhile, pairwise, takewhile

from watcher import units
from watcher.rules.case import Case
from watcher.snapshot import Point, Series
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
        if streak and not (series in case.log.other_losses and _outlived(series.last, loss)):
            summary = f"{_name(series)} is {units.number(series.last.value)}{case.where(streak[0])}"
            yield Alert(
                "nan",
                "critical",
                summary,
                evidence=[streak[0].line],
                advice=_NAN_ADVICE,
                offset=streak[0].offset,
            )
            return
    if hidden := _hidden(case):
        summary = f"the gradients are NaN{case.where(hidden[0])}"
        advice = [
            "the logged loss is not to be trusted: Trainer's logging_nan_inf_filter hides NaN",
            *_NAN_ADVICE,
        ]
        yield Alert(
            "nan", "critical", summary, evidence=[hidden[0].line], advice=advice, offset=hidden[0].offset
        )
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
    return series.name.removesuffix(" (announced)")


def _outlived(point: Point, loss: Series | None) -> bool:
    return bool(
        loss and sum(later.offset > point.offset and not _not_finite(later) for later in loss.points) > 1
    )


def _hidden(case: Case) -> list[Point]:
    """The NaN gradient norms that the log ends in, if they are more than fp16 at work."""
    norms, loss = case.series("grad_norm"), case.series("loss")
    streak = _trailing(norms.points, lambda point: math.isnan(point.value)) if norms else []
    if not norms or not streak:
        return []
    if loss and loss.last.value == 0:
        return streak
    settling = len(streak) == len(norms.points) <= 20 and (streak[-1].step or 0) <= _SCALER_SETTLES
    scaled = (
        "scale" in streak[-1].line.lower()
    )  # a scaler skips such steps, and one of them spoils an average
    return streak if len({point.line for point in streak}) >= 3 and not settling and not scaled else []


def alpha(case: Case) -> Iterator[Alert]:
    series, limit = case.series("alpha"), case.job.thresholds.alpha
    if not series or limit is None:
        return
    advice = [
        f"if `{series.name}` is not the α to watch, set `names: {{alpha: NAME}}` or `thresholds: {{alpha: off}}`"
    ]
    if math.isfinite(series.last.value) and case.above(series.last.value, limit):
        summary = (
            f"{series.name} is {units.number(series.last.value)}, above {limit},{case.where(series.last)}"
        )
        yield Alert("alpha", "critical", summary.rstrip(","), evidence=[series.last.line], advice=advice)
        return
    # An excursion that was under way at the last tick has been told already.
    news = [point for point in series.points if point.new]
    earlier = series.points[: -len(news) or None]
    if earlier and earlier[-1].value > limit:
        news = list(dropwhile(lambda point: point.value > limit, news))
    peak = max(
        (point for point in news if math.isfinite(point.value)), key=lambda point: point.value, default=None
    )
    if case.seen.past and case.seen.past.run and peak and peak.value > limit:
        summary = (
            f"{series.name} rose to {units.number(peak.value)}{case.where(peak)}, and is back under {limit}"
        )
        yield Alert("alpha", "warning", summary, evidence=[peak.line], advice=advice, passed=True)


def metric(case: Case) -> Iterator[Alert]:
    for name, limit in case.job.thresholds.metrics.items():
        if (
            not (series := case.series(name))
            or (series.last.step or case.log.progress.step or 0) < limit.after
        ):
            continue
        value = series.last.value
        for side, bound, crosses in (("above", limit.above, case.above), ("below", limit.below, case.below)):
            if bound is not None and crosses(value, bound):
                summary = f"{name} is {units.number(value)}, {side} {bound:g},{case.where(series.last)}"
                yield Alert("metric", "warning", summary.rstrip(","), evidence=[series.last.line])


def diverged(case: Case) -> Iterator[Alert]:
    loss = case.series("loss")
    if not loss or not case.log.steady_loss or _not_finite(loss.last):
        return
    # A bar that is redrawn repeats its value.
    points = [
        b
        for a, b in pairwise([None, *loss.points])
        if b and not _not_finite(b) and (not a or a.value != b.value)
    ]
    values = [point.value for point in points]
    if len(values) < 10 or min(values) < 0:
        return
    levels = [median(values[at : at + 5]) for at in range(len(values) - 9)]
    baseline = min(levels)
    calm = values[: levels.index(baseline) + 5][-20:]
    noise = median(abs(after - before) for before, after in pairwise(calm))
    # Measured against how far the loss has fallen, noise near zero is no rise.
    limit = max(2 * baseline, baseline + 6 * noise, baseline + (levels[0] - baseline) / 4, 0.1)
    streak = _trailing(points, lambda point: case.above(point.value, limit))
    share = (
        (streak[-1].offset - streak[0].offset) / (points[-1].offset - points[0].offset or 1) if streak else 0
    )
    if len(streak) >= 20 or (len(streak) >= 5 and share >= 0.05):
        summary = (
            f"the loss has risen from {units.number(baseline)} to {units.number(values[-1])}, and stays there"
        )
        advice = [
            "roll back to a checkpoint well before the rise; lower the learning rate, or skip that data"
        ]
        yield Alert("diverged", "warning", summary, evidence=[streak[0].line], advice=advice)
