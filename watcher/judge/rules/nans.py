"""A loss, or the gradients, that are not a number."""

import math
import re
from itertools import groupby, takewhile

from msgspec.structs import replace

from watcher.judge import complaints
from watcher.judge.advice import advise_on
from watcher.judge.context import RuleContext
from watcher.judge.points import is_finite, is_not_finite, median, trailing, unreported
from watcher.judge.rule import Findings, rule, setting
from watcher.model.series import ANNOUNCED, Point, Series, Trouble
from watcher.model.verdict import Alert, Cleared
from watcher.support import units

_GRADIENTS = "gradients"
_NAN_NORMS_IN_A_ROW = 3
_INFINITE_NORMS_IN_A_ROW = 20
_NAN_STEPS_OF_ONE_RANK = 3
_SCALER_SETTLES_STEPS = 100  # until then, fp16's loss scale may still be too high
_SCALER_SETTLES_VALUES = 20
_LOSS_SCALE = r"(?i)loss.?scale|scaler|\bscale\b"  # step 40 loss=2.1 grad_norm=nan loss_scale=32768
_SCALE_AT_ITS_FLOOR = r"(?i)scale\W{1,4}(?:1(?:\.0*)?|0(?:\.\d*)?|[\d.]+e-\d+)(?![\d.,]?\d|e)"  # loss scale: 1.0
_SCALE_OF_ZERO = r"(?i)scale\W{1,4}0\.0+(?!\d)"  # loss_scale: 0.0000
_LOSSES_THAT_SHOW_A_FALL = 9
_CLEAR_FALL = 0.9  # of a loss, to this share of what it was

_REPEATED = "at each step"  # the subject of an alert about a sentence that repeats
_IN_SENTENCES: dict[Trouble, str] = {
    "gradients": "the gradients are NaN or infinite at nearly every step",
    "model": "the log reports NaN at nearly every step",
    "unnamed": "the log reports NaN at nearly every step",
}


@rule(setting(lambda job: job.names))
def nan(context: RuleContext) -> Findings:
    series = _watched(context)
    if alert := lasting_nan(context) or _passing_nan(context, series):
        yield alert
    if not alert or alert.transient:
        yield from _finite_again(context, series)
    if complaints.has_ceased(context, *_IN_SENTENCES):
        yield Cleared(subject=_subject(context, _REPEATED))
    if context.runs:
        yield from _of_earlier_runs(context)


def lasting_nan(context: RuleContext) -> Alert | None:
    return _ends_in_nan(context, _watched(context)) or _hidden_nan(context) or _repeated_nan(context)


def _watched(context: RuleContext) -> list[Series]:
    return list(filter(None, [context.series("loss"), *context.numbers.other_losses, context.series("alpha")]))


def _of_earlier_runs(context: RuleContext) -> Findings:
    from watcher.judge import run_alerts  # most jobs are one run

    yield from run_alerts.nans(context)
    news = {run.id for run in context.runs if run.is_news and not run.nan}
    for earlier in context.snapshot.earlier:
        then = replace(context, snapshot=replace(context.snapshot, numbers=earlier.log.numbers))
        if earlier.id in news and (alert := _passing_nan(then, _watched(then))):
            yield replace(alert, summary=f"in an earlier run, {alert.summary}", position=None)
            return


def _name(series: Series) -> str:
    return "loss" if series.name == ANNOUNCED else series.name.removesuffix(" is")  # as in `Loss is nan`


def _subject(context: RuleContext, name: str) -> str:
    return f"{name} {context.origin}".strip()


def _series_name(context: RuleContext, series: Series) -> str:
    """A sentence such as `Loss is nan` speaks of the main loss."""
    return (context.series("loss") or series).name if series.name == ANNOUNCED else series.name


def _ends_in_nan(context: RuleContext, watched: list[Series]) -> Alert | None:
    for series in watched:
        streak = trailing(series.points, is_not_finite) or _nans_of_one_rank(series)
        if not streak or (series in context.numbers.other_losses and _is_outlived(series, context.series("loss"))):
            continue
        onset, subject = streak[0], _subject(context, _series_name(context, series))
        summary = f"{_name(series)} is {units.number(streak[-1].value)}{context.where(onset)}"
        advice = advise_on("nan", context.job, context.snapshot, onset)
        return Alert(
            "critical", summary, evidence=[onset.line], advice=advice, position=onset.position, subject=subject
        )
    return None


def _nans_of_one_rank(series: Series) -> list[Point]:
    """Where ranks share a log, one may be NaN at every step while another prints last."""
    latest = list(takewhile(lambda points: not all(map(is_finite, points)), reversed(_by_step(series))))
    if len(latest) < _NAN_STEPS_OF_ONE_RANK or min(map(len, latest[:_NAN_STEPS_OF_ONE_RANK])) < 2:
        return []
    return [point for points in reversed(latest) for point in points if is_not_finite(point)]


def _by_step(series: Series) -> list[list[Point]]:
    """The points of each step, without a last step that not every rank has logged yet."""
    counted = (point for point in series.points if point.step is not None)
    steps = [list(points) for _, points in groupby(counted, lambda point: (point.epoch, point.step))]
    if len(steps) > 1 and len(steps[-1]) < len(steps[-2]):
        steps.pop()
    return steps


def _is_outlived(component: Series, loss: Series | None) -> bool:
    """Has the total gone on, finite, after a component's NaN?"""
    if not loss:
        return False
    later = [point for point in loss.points if point.position > component.last.position and is_finite(point)]
    # A component may have a line of its own, just above the total of the same step.
    return len(later) >= (1 if component.name == ANNOUNCED else 2)


def _hidden_nan(context: RuleContext) -> Alert | None:
    norms, loss = context.series("grad_norm"), context.series("loss")
    streak = _broken_norms(norms) if norms else []
    if not norms or not streak:
        return None
    loss_is_filtered = loss and loss.last.value == 0
    if not loss_is_filtered and (_is_fp16_at_work(streak, norms) or _learns_all_the_same(streak, norms, loss)):
        return None
    onset = streak[0]
    advice = advise_on("hidden_nan", context.job, context.snapshot, onset)
    summary = f"the gradients are {'NaN' if math.isnan(onset.value) else 'infinite'}{context.where(onset)}"
    return Alert(
        "critical",
        summary,
        evidence=[onset.line],
        advice=advice,
        position=onset.position,
        subject=_subject(context, _GRADIENTS),
    )


def _broken_norms(norms: Series) -> list[Point]:
    """One overflow makes an average infinite. So infinite norms count only if they are of each step in turn.

    A loss scale that has fallen to 0 shows that they are.
    """
    streak = trailing(norms.points, is_not_finite)
    if streak and re.search(_SCALE_OF_ZERO, streak[-1].line):
        return streak
    settled = {point.step for point in streak if point.step and point.step > _SCALER_SETTLES_VALUES}
    steps = sorted(settled)[-_INFINITE_NORMS_IN_A_ROW:]
    if len(steps) == _INFINITE_NORMS_IN_A_ROW and steps[-1] - steps[0] < len(steps):
        return streak
    return trailing(norms.points, lambda point: math.isnan(point.value))


def _is_fp16_at_work(streak: list[Point], norms: Series) -> bool:
    """A loss scaler skips steps that overflow, above all at first, and one of them spoils an average."""
    steps = {(point.step, point.epoch) if point.step or point.epoch else point.position for point in streak}
    if len(steps) < _NAN_NORMS_IN_A_ROW:
        return True
    if re.search(_LOSS_SCALE, streak[-1].line):
        return not all(re.search(_SCALE_AT_ITS_FLOOR, point.line) for point in streak[-_NAN_NORMS_IN_A_ROW:])
    from_the_start = len(streak) == len(norms.points) <= _SCALER_SETTLES_VALUES
    return from_the_start and (streak[-1].step or 0) <= _SCALER_SETTLES_STEPS


def _learns_all_the_same(streak: list[Point], norms: Series, loss: Series | None) -> bool:
    """A norm that has never been a number, beside a loss that falls, is an average that an overflow has spoilt."""
    if not loss or len(streak) < len(norms.points) or len(loss.points) < _LOSSES_THAT_SHOW_A_FALL:
        return False
    values = [point.value for point in loss.points]
    third = len(values) // 3
    return 0 < median(values[-third:]) < _CLEAR_FALL * median(values[:third])


def _repeated_nan(context: RuleContext) -> Alert | None:
    complaint = complaints.lasting(context, *_IN_SENTENCES)
    if not complaint:
        return None
    return Alert(
        "critical",
        _IN_SENTENCES[complaint.trouble],
        evidence=[complaint.line],
        advice=advise_on("nan", context.job, context.snapshot, complaint.first),
        subject=_subject(context, _REPEATED),
    )


def _passing_nan(context: RuleContext, watched: list[Series]) -> Alert | None:
    found = [(series, points) for series in watched if (points := unreported(series.points, is_not_finite))]
    if not found or context.job_status.cause == "numerical":  # a bar may show an old value after the trainer gave up
        return None
    series, [*_, last] = found[0]
    return Alert(
        "warning",
        f"{_name(series)} was {units.number(last.value)}{context.where(last)}, and is finite again",
        evidence=[last.line],
        advice=["look at the batches around that step; the weights may be unharmed"],
        events=tuple(dict.fromkeys(context.event_id(point) for _, points in found for point in points)),
        position=last.position,
    )


def _finite_again(context: RuleContext, watched: list[Series]) -> Findings:
    named: list[tuple[str, Series | None]] = [(series.name, series) for series in watched]
    named += [(ANNOUNCED, context.series("loss")), (_GRADIENTS, context.series("grad_norm"))]
    for name, series in named:
        if series and series.fresh and is_finite(series.fresh[-1]) and is_finite(series.last):
            yield Cleared(subject=_subject(context, name))
