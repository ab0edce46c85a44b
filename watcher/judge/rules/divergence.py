"""A loss that has risen, and stays up."""

from watcher.judge import rises
from watcher.judge.advice import advise_on
from watcher.judge.context import RuleContext, well_below
from watcher.judge.curves import evidence_of, is_language_model, loss_curve, should_fall, values_of
from watcher.judge.points import is_finite
from watcher.judge.rule import Findings, rule, setting
from watcher.model.series import Point
from watcher.model.verdict import Alert, Cleared
from watcher.support import units


@rule(setting(lambda job: job.names.loss))
def diverged(context: RuleContext) -> Findings:
    loss = context.series("loss")
    if not loss or not is_finite(loss.last):
        return
    points = loss_curve(context.numbers)
    latest = values_of(points[-rises.DIPS - 1 :])
    bars = rises.bars(points, should_fall(context.numbers))
    if alert := _found(context, points, bars, latest):
        yield alert
        return
    # The start of the curve may have been rotated away since the alert, and with it the level to come back to.
    cleared = Cleared(rule=diverged.id, subject=context.origin)
    limit = context.history.limits.get(cleared.key) or (bars[0].limit if bars else None)
    if limit and loss.fresh and _is_back_under(limit, latest):
        yield cleared


def _found(context: RuleContext, points: list[Point], bars: list[rises.Bar], latest: list[float]) -> Alert | None:
    numbers = context.numbers
    for bar in bars:
        if onset := rises.lasting_rise(points, bar):
            return _alert(context, bar, onset, latest)
    if explosion := rises.explosion(points, should_fall(numbers), is_language_model(numbers)):
        return _alert(context, *explosion, latest)
    if should_fall(numbers) and (onset := rises.runaway_below_zero(points)):
        return _below_zero(context, onset, latest[-1])
    return None


def _below_zero(context: RuleContext, onset: Point, now: float) -> Alert:
    advice = advise_on("below_zero", context.job, context.snapshot, onset)
    summary = f"the loss falls without bound, and is at {units.number(now)}"
    return Alert("warning", summary, evidence=evidence_of(onset), advice=advice, subject=context.origin)


def _alert(context: RuleContext, bar: rises.Bar, onset: Point, latest: list[float]) -> Alert:
    now = next(value for value in reversed(latest) if value > bar.limit)
    return Alert(
        "warning",
        f"the loss has risen from {units.number(bar.base)} to {units.number(now)}, and stays there",
        evidence=evidence_of(onset),
        advice=advise_on("diverged", context.job, context.snapshot, onset),
        limit=bar.limit,
        subject=context.origin,
    )


def _is_back_under(limit: float, latest: list[float]) -> bool:
    """A diverged loss that turns to exactly 0 has overflowed."""
    return bool(latest) and all(value != 0 and well_below(value, limit) for value in latest)
