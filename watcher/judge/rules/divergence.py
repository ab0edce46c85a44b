"""A loss that has risen, and stays up."""

from itertools import pairwise

from watcher.judge.context import RuleContext, well_below
from watcher.judge.points import is_finite, median, trailing
from watcher.judge.rule import Findings, rule, setting
from watcher.model.series import Point, Series
from watcher.model.verdict import Alert, Cleared
from watcher.support import units

_LEAST_VALUES = 10
_LEVEL_WINDOW = 5  # values whose median is the loss's level
_NOISE_WINDOW = 20  # values up to the best level, which show its noise
_SMOOTHING = 3  # values; so one dip is no recovery

# The loss must be beyond all of these.
_TIMES_THE_BEST = 2
_TIMES_THE_NOISE = 6
_SHARE_OF_THE_FALL = 0.25  # measured against how far the loss has fallen, noise near zero is no rise
_LEAST_LOSS = 0.1

# And it must have stayed there for many values, or for a few that span some of the run.
_LONG_STREAK = 20
_SHORT_STREAK = 5
_SHORT_STREAK_SHARE = 0.05


@rule(setting(lambda job: job.names.loss))
def diverged(context: RuleContext) -> Findings:
    loss = context.series("loss")
    if not loss or not is_finite(loss.last):
        return
    points = _distinct(loss)
    values = [point.value for point in points]
    # The start of the curve may have been rotated away since the alert, and with it the level to come back to.
    cleared = Cleared(rule=diverged.id, subject=context.origin)
    limit = context.history.limits.get(cleared.key)
    if context.numbers.steady_loss and _can_be_judged(values):
        best, rise = _best_level_and_limit(values)
        if streak := _lasting_rise(points, rise):
            summary = f"the loss has risen from {units.number(best)} to {units.number(values[-1])}, and stays there"
            advice = ["roll back to a checkpoint well before the rise; lower the learning rate, or skip that data"]
            yield Alert(
                "warning", summary, evidence=[streak[0].line], advice=advice, limit=rise, subject=cleared.subject
            )
            return
        limit = limit or rise
    if limit and _is_back_under(limit, loss, values):
        yield cleared


def _is_back_under(limit: float, loss: Series, values: list[float]) -> bool:
    return bool(loss.fresh) and well_below(max(values[-2:]), limit)


def _can_be_judged(values: list[float]) -> bool:
    """A ratio means nothing for a loss that can be negative."""
    return len(values) >= _LEAST_VALUES and min(values) >= 0


def _distinct(loss: Series) -> list[Point]:
    """A bar that is redrawn repeats its value, and so does each rank."""
    distinct = {}
    for point in filter(is_finite, loss.points):
        place = point.position if point.step is None else point.step
        distinct[point.value, point.epoch, place] = point
    return list(distinct.values())


def _best_level_and_limit(values: list[float]) -> tuple[float, float]:
    earlier = values[:-_LEVEL_WINDOW]
    levels = [median(earlier[at : at + _LEVEL_WINDOW]) for at in range(len(earlier) - _LEVEL_WINDOW + 1)]
    best = min(levels)
    calm = values[: levels.index(best) + _LEVEL_WINDOW][-_NOISE_WINDOW:]
    noise = median(abs(after - before) for before, after in pairwise(calm))
    fall = levels[0] - best
    limits = (_TIMES_THE_BEST * best, best + _TIMES_THE_NOISE * noise, best + _SHARE_OF_THE_FALL * fall, _LEAST_LOSS)
    return best, max(limits)


def _lasting_rise(points: list[Point], limit: float) -> list[Point]:
    """The points above the limit that the curve ends in, if they are enough."""
    values = [point.value for point in points]
    if max(values[-2:]) <= limit:
        return []
    smooth = {point: median(values[max(0, at + 1 - _SMOOTHING) : at + 1]) for at, point in enumerate(points)}
    streak = trailing(points, lambda point: smooth[point] > limit)
    if len(streak) < _SHORT_STREAK:
        return []
    share = (streak[-1].position - streak[0].position) / (points[-1].position - points[0].position or 1)
    return streak if len(streak) >= _LONG_STREAK or share >= _SHORT_STREAK_SHARE else []
