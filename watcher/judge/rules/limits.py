"""Logged numbers against their limits: α's, and those that the job file sets."""

import math

from watcher.jobfile.schema import Limit
from watcher.judge.context import RuleContext, well_above, well_below
from watcher.judge.points import is_finite, place_of, unreported
from watcher.judge.rule import Findings, rule, setting
from watcher.judge.rules.nans import nan
from watcher.model.series import Series
from watcher.model.verdict import Alert, Cleared, Traits
from watcher.support import units


@rule(setting(lambda job: (job.thresholds.alpha, job.names.alpha)), Traits(damps_events=True))
def alpha(context: RuleContext) -> Findings:
    series, highest = context.series("alpha"), context.job.thresholds.alpha
    if not series or highest is None:
        return
    if not is_finite(series.last) and nan.id not in context.job.mute:
        return  # one alert is enough
    limit = Limit(above=highest)
    advice = [f"if `{series.name}` is not the α to watch, set `names: {{alpha: NAME}}` or `thresholds: {{alpha: off}}`"]
    if _crossed(series.last.value, limit):
        summary = f"{series.name} is {series.last.value:.6g}, above {highest},{context.where(series.last)}"
        yield Alert("critical", summary.rstrip(","), evidence=[series.last.line], advice=advice)
        return
    if _is_well_within(series, limit):
        yield Cleared()
    if context.snapshot.past and context.snapshot.past.run:
        yield from _passing_peak(context, series, highest, advice)


@rule(lambda job: job.thresholds.metrics)
def metric(context: RuleContext) -> Findings:
    for name, limit in context.job.thresholds.metrics.items():
        series = context.series(name)
        if not series or _steps_made(context) < limit.after:
            continue
        if crossed := _crossed(series.last.value, limit):
            summary = f"{name} is {units.number(series.last.value)}, {crossed},{context.where(series.last)}"
            yield Alert("warning", summary.rstrip(","), evidence=[series.last.line], metric=name)
        elif _is_well_within(series, limit):
            yield Cleared(metric=name)


def _crossed(value: float, limit: Limit) -> str | None:
    """Which side, in words. What is not a finite number crosses any limit."""
    if limit.above is not None and value > limit.above:
        return f"above {limit.above:g}"
    if limit.below is not None and value < limit.below:
        return f"below {limit.below:g}"
    return None if math.isfinite(value) else "which is within no limit"


def _is_well_within(series: Series, limit: Limit) -> bool:
    value = series.last.value
    under = limit.above is None or well_below(value, limit.above)
    over = limit.below is None or well_above(value, limit.below)
    return series.last.new and under and over


def _passing_peak(context: RuleContext, series: Series, highest: float, advice: list[str]) -> Findings:
    high = [point for point in unreported(series.points, lambda point: point.value > highest) if is_finite(point)]
    if not high:
        return
    peak = max(high, key=lambda point: point.value)
    summary = f"{series.name} rose to {units.number(peak.value)}{context.where(peak)}, and is back under {highest}"
    yield Alert("warning", summary, evidence=[peak.line], advice=advice, events=(place_of(peak),))


def _steps_made(context: RuleContext) -> float:
    progress = context.log.progress
    in_this_epoch = progress.step or progress.epoch or 0
    if not context.log.pacing.per_epoch:
        return in_this_epoch
    earlier_epochs = max(0, (progress.epoch or 0) - 1)
    return earlier_epochs * (progress.total or progress.step or 0) + in_this_epoch
