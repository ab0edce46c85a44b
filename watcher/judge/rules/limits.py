"""Logged numbers against their limits: α's, and those that the job file sets."""

import math

from msgspec.structs import replace

from watcher.jobfile.schema import Limit, MetricLimit
from watcher.judge.context import RuleContext, well_above, well_below
from watcher.judge.points import is_finite, unreported
from watcher.judge.rule import Findings, rule, setting
from watcher.judge.rules.nans import nan
from watcher.model.series import Series
from watcher.model.severity import Severity
from watcher.model.verdict import Alert, Cleared, Traits
from watcher.support import units


@rule(setting(lambda job: (job.thresholds.alpha, job.names.alpha)), Traits(damps_events=True))
def alpha(context: RuleContext) -> Findings:
    for watched in context.job.limits:
        series = context.series(watched.series)
        if not series or not watched.built_in:
            continue
        if is_finite(series.last) or nan.id in context.job.mute:  # else `nan` fires, and one alert is enough
            yield from _built_in_limit(context, watched, series)


@rule(lambda job: job.thresholds.metrics)
def metric(context: RuleContext) -> Findings:
    for watched in context.job.limits:
        series = context.series(watched.series)
        if not series or watched.built_in or _steps_made(context) < watched.limit.after:
            continue
        if finding := _against_limit(context, watched, series, "warning"):
            finding.metric = watched.series
            yield finding


def _built_in_limit(context: RuleContext, watched: MetricLimit, series: Series) -> Findings:
    advice = [f"if `{series.name}` is not the α to watch, set `names: {{alpha: NAME}}` or `thresholds: {{alpha: off}}`"]
    finding = _against_limit(context, watched, series, "critical")
    if isinstance(finding, Alert):
        yield replace(finding, advice=advice)
        return
    if finding:
        yield finding
    if context.snapshot.past and context.snapshot.past.run and watched.limit.above is not None:
        yield from _passing_peak(context, series, watched.limit.above, advice)


def _against_limit(
    context: RuleContext, watched: MetricLimit, series: Series, severity: Severity
) -> Alert | Cleared | None:
    last = series.last
    if not (crossed := _crossed(last.value, watched.limit)):
        return Cleared(subject=context.origin) if _is_well_within(series, watched.limit) else None
    words = f"{watched.series} is {units.number(last.value)}, {crossed}"
    if watched.built_in:  # by the log's own name, and exactly enough to show that 2.0001 is above 2.0
        words = f"{series.name} is {last.value:.6g}, above {watched.limit.above}"
    return Alert(severity, f"{words},{context.where(last)}".rstrip(","), evidence=[last.line], subject=context.origin)


def _crossed(value: float, limit: Limit) -> str | None:
    """Which side, in words. What is not a finite number crosses any limit."""
    if limit.above is not None and value > limit.above:
        return f"above {limit.above:g}"
    if limit.below is not None and value < limit.below:
        return f"below {limit.below:g}"
    return None if math.isfinite(value) else "which is within no limit"


def _is_well_within(series: Series, limit: Limit) -> bool:
    if not series.fresh:
        return False
    value = series.fresh[-1].value
    under = limit.above is None or well_below(value, limit.above)
    over = limit.below is None or well_above(value, limit.below)
    return under and over


def _passing_peak(context: RuleContext, series: Series, highest: float, advice: list[str]) -> Findings:
    high = [point for point in unreported(series.points, lambda point: point.value > highest) if is_finite(point)]
    if not high:
        return
    peak = max(high, key=lambda point: point.value)
    summary = f"{series.name} rose to {units.number(peak.value)}{context.where(peak)}, and is back under {highest}"
    yield Alert(
        "warning",
        summary,
        evidence=[peak.line],
        advice=advice,
        events=(context.event_id(peak),),
        subject=context.origin,
    )


def _steps_made(context: RuleContext) -> float:
    progress = context.numbers.progress
    in_this_epoch = progress.step or progress.epoch or 0
    if not context.numbers.pacing.per_epoch:
        return in_this_epoch
    earlier_epochs = max(0, (progress.epoch or 0) - 1)
    return earlier_epochs * (progress.total or progress.step or 0) + in_this_epoch
