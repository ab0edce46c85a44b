"""A run whose steps advance, while its model cannot be improving."""

import math
import re
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from watcher.judge import complaints, rewards
from watcher.judge.advice import Topic, advise_on
from watcher.judge.context import RuleContext
from watcher.judge.curves import distinct, evidence_of, is_language_model, noise, up_to, values_of
from watcher.judge.points import is_finite, median, trailing
from watcher.judge.rule import Findings, rule, setting
from watcher.model.series import Point, Series, Trouble
from watcher.model.verdict import Alert, Cleared
from watcher.support import units

_ZERO_LOSSES = 12
_LASTING = 20  # values of a gradient norm or a reward
_SKIPPED: tuple[Trouble, ...] = ("floor", "skipped", "unstarted")
_LEVEL_WINDOW = 5  # values whose median is a level

# A loss has dropped to 0, not faded, if its last value is at least this...
_SHARE_OF_ITS_LEVEL = 0.1
# ...and its level was at least these.
_SHARE_OF_THE_START = 0.01
_LAST_DIGITS = 30  # units of the last digit that is printed
_MOST_DECIMALS = 8
_WIDE_GAP = 10  # times the usual distance between two values
_OF_TRAINER = {"learning_rate", "epoch"}  # names that it logs beside the loss
_SETTLED = 0.5  # a loss that keeps this share of itself over such a gap

_BOX_LOSSES = ("box_loss", "dfl_loss")
_EPOCHS_WITHOUT_BOXES = 3  # the first batches may be all background

# Rewards that stand beside the loss, and are no series of their own.
# step:22 - actor/pg_loss:0.010 - critic/score/mean:0.000
_SCORE = r"critic/score/mean:(?P<value>-?\d+\.\d+(?:e[-+]\d+)?)\s"
# Episode [1/20]:  23%|▏ | 24/100 [01:00<20:00, 60s/it, policy_loss=0, reward=0, return=0]
_IN_EPISODE_BAR = (
    r"Episode \[(?P<epoch>\d{1,9})/\d+\]:.{0,200}\| *(?P<step>\d{1,9})/\d+ \[.{0,300}"
    r" reward=(?P<value>-?\d+(?:\.\d+)?(?:e[-+]\d+)?)[,\]]"
)

_CLEAR_FALL = 0.9  # of a loss, to this share of what it was


class Symptom(Struct, frozen=True):
    topic: Topic  # of the advice
    summary: str
    onset: Point
    limit: float | None = None  # needed again to judge a recovery


class Form(Struct, frozen=True):
    """One way in which a run learns nothing."""

    subject: str
    find: Callable[[RuleContext], Symptom | None]
    is_over: Callable[[RuleContext, float | None], bool]  # by new values only; it is given the symptom's limit


@rule(setting(lambda job: job.names.loss))
def not_learning(context: RuleContext) -> Findings:
    """One fault often shows in several forms. Only the first is reported."""
    reported = _is_nan(context)
    for form in _FORMS:
        cleared = Cleared(rule=not_learning.id, subject=f"{form.subject} {context.origin}".strip())
        symptom = form.find(context)
        if not symptom and form.is_over(context, context.history.limits.get(cleared.key)):
            yield cleared
        if symptom and not reported:
            reported = True
            yield _alert(context, symptom, cleared.subject)


def _alert(context: RuleContext, symptom: Symptom, subject: str) -> Alert:
    advice = advise_on(symptom.topic, context.job, context.snapshot, symptom.onset)
    evidence = evidence_of(symptom.onset)
    return Alert("warning", symptom.summary, evidence=evidence, advice=advice, limit=symptom.limit, subject=subject)


def _is_nan(context: RuleContext) -> bool:
    """Then `nan` says what is wrong."""
    loss, norms = context.series("loss"), context.series("grad_norm")
    if complaints.lasting(context, "gradients", "model"):
        return True
    if not loss:
        return False
    return not is_finite(loss.last) or bool(loss.last.value == 0 and norms and math.isnan(norms.last.value))


def _since(context: RuleContext, onset: Point) -> str:
    return context.where(onset).replace(" at ", " since ", 1)


def _zeros(points: list[Point], least: int) -> list[Point]:
    zeros = trailing(points, lambda point: point.value == 0)
    return zeros if len(zeros) >= least else []


def _has_left_zero(series: Series | None) -> bool:
    """One value among zeros is no recovery."""
    latest = values_of(distinct(series)[-_LEVEL_WINDOW:])
    return bool(series and series.fresh and latest and latest[-1] and median(map(abs, latest)))


def _zero_loss(context: RuleContext) -> Symptom | None:
    points = distinct(context.series("loss"))
    zeros = _zeros(points, _ZERO_LOSSES)
    before = values_of(points[: -len(zeros)])
    if not zeros or not context.numbers.steady_loss or not _was_ordinary(before):
        return None
    if _may_have_faded_unseen(points[: -len(zeros)], zeros):
        return None
    summary = f"the loss dropped from {units.number(before[-1])} to exactly 0{context.where(zeros[0])}, and stays there"
    return Symptom("zero_loss", summary, zeros[0])


def _loss_of_nothing(context: RuleContext) -> Symptom | None:
    """Trainer's loss, 0 from its first value on. A gradient that varies shows a loss too small to print."""
    points, numbers = distinct(context.series("loss")), context.numbers
    if len(points) < _LASTING or any(values_of(points)) or not numbers.steady_loss:
        return None
    norms = set(values_of(distinct(context.series("grad_norm"))))
    if not _OF_TRAINER.issubset(numbers.names) or len(norms) > 1 or (points[0].epoch or 0) > 1:
        return None
    return Symptom("zero_loss", "the loss has been exactly 0 from its first value", points[0])


def _no_boxes(context: RuleContext) -> Symptom | None:
    """A detector that matches no box. One of its box losses alone may have been given a weight of 0."""
    loss = context.series("loss")
    if not loss or loss.name not in _BOX_LOSSES:
        return None
    others = [other for other in context.numbers.other_losses if other.name in _BOX_LOSSES]
    if any(point.value for series in (loss, *others) for point in series.points):
        return None
    if _epochs_in(loss) < _EPOCHS_WITHOUT_BOXES:
        return None
    return Symptom("no_boxes", f"{loss.name} has been exactly 0 from its first value", loss.points[0])


def _epochs_in(series: Series) -> int:
    return len({int(point.epoch) for point in series.points if point.epoch is not None})


def _was_ordinary(losses: list[float]) -> bool:
    """A loss that fades comes to 0 through small values: 0.0003, 0.0001, 0.0000."""
    if not losses:
        return False
    level = median(losses[-_LEVEL_WINDOW:])
    least = max(_SHARE_OF_THE_START * losses[0], _LAST_DIGITS * _last_digit(losses))
    return level >= least and losses[-1] >= _SHARE_OF_ITS_LEVEL * level


def _may_have_faded_unseen(before: list[Point], zeros: list[Point]) -> bool:
    """Most early values are not read. Across such a gap, only a loss that had settled is known to have dropped."""
    gap = zeros[0].position - before[-1].position
    if gap <= _WIDE_GAP * noise([point.position for point in zeros[-_ZERO_LOSSES:]]):
        return False
    earlier = [point.value for point in before if point.position <= before[-1].position - gap / 2]
    return not earlier or before[-1].value < _SETTLED * earlier[-1]


def _last_digit(values: list[float]) -> float:
    """0.01 for values that are printed with two decimals."""
    fitting = (places for places in range(2, _MOST_DECIMALS) if all(round(value, places) == value for value in values))
    return 10.0 ** -next(fitting, _MOST_DECIMALS)


def _zero_gradient(context: RuleContext) -> Symptom | None:
    zeros = _zeros(distinct(context.series("grad_norm")), _LASTING)
    if not zeros or _loss_shows_learning(context, zeros[0]):
        return None
    return Symptom("zero_gradient", f"the gradient norm has been 0{_since(context, zeros[0])}", zeros[0])


def _loss_shows_learning(context: RuleContext, onset: Point) -> bool:
    """Some trainers print 0 for a norm that they do not compute. And a task that is solved has no gradient left."""
    loss, norms = context.series("loss"), context.numbers.series["grad_norm"]
    if not loss or not context.numbers.steady_loss:
        return False
    points = distinct(loss)
    since = values_of(points[len(up_to(points, onset, loss.source == norms.source)) :])
    if len(since) < _LEVEL_WINDOW:
        return False
    third = len(since) // 3
    now = median(since[-third:])
    return now < _CLEAR_FALL * median(since[:third]) or 0 <= now < _SHARE_OF_THE_START * points[0].value


def _reward(context: RuleContext) -> Series | None:
    """In an episode's bar, the reward's own series has one place for the whole episode."""
    loss = context.series("loss")
    whole, names = rewards.whole_reward(context.numbers), context.numbers.names
    if loss and "Episode" in names:
        return _beside(loss, _IN_EPISODE_BAR) or whole
    if loss and not whole and "critic/score/mean" in names:
        return _beside(loss, _SCORE)
    return whole


def _beside(loss: Series, pattern: str) -> Series | None:
    points = [_as_reward(point, found) for point in loss.points if (found := re.search(pattern, point.line + " "))]
    return Series("reward", points) if points else None


def _as_reward(point: Point, found: re.Match[str]) -> Point:
    place = {name: int(count) for name, count in found.groupdict().items() if name != "value"}
    return replace(point, value=float(found["value"]), **place)


def _lost_reward(context: RuleContext) -> Symptom | None:
    points = distinct(_reward(context))
    return _collapsed_reward(context, points) or _zero_reward(context, points)


def _collapsed_reward(context: RuleContext, points: list[Point]) -> Symptom | None:
    found = rewards.collapse(points, is_language_model(context.numbers))
    if not found:
        return None
    fall = f"from {units.number(found.best)} to {units.number(found.now)}{context.where(found.onset)}"
    return Symptom("reward_collapse", f"the reward collapsed {fall}, and stays down", found.onset, found.limit)


def _zero_reward(context: RuleContext, points: list[Point]) -> Symptom | None:
    zeros = _zeros(points, 1)
    if not zeros or not is_language_model(context.numbers):
        return None
    if max(len(zeros), _steps_logged_with_a_reward(context, zeros[0])) < _LASTING:
        return None
    return Symptom("zero_reward", f"the reward has been 0{_since(context, zeros[0])}", zeros[0])


def _steps_logged_with_a_reward(context: RuleContext, onset: Point) -> int:
    """A reward that repeats is kept once for each place. Without steps, a rounded epoch is one place for long."""
    losses = distinct(context.series("loss"))
    first = next((at for at, point in enumerate(losses) if point.line and point.line == onset.line), len(losses))
    return sum(point.step is None and "reward" in point.line for point in losses[first:])


def _reward_is_back(context: RuleContext, limit: float | None) -> bool:
    reward = _reward(context)
    if not reward or not _has_left_zero(reward):
        return False
    return limit is None or median(values_of(distinct(reward)[-_LEVEL_WINDOW:])) > limit


def _skipped_updates(context: RuleContext) -> Symptom | None:
    complaint = complaints.lasting(context, *_SKIPPED)
    if not complaint:
        return None
    summary = "nearly every update is skipped"
    if complaint.loss_scale is not None:
        summary += f", even with a loss scale of {complaint.loss_scale:g}"
    return Symptom("skipped_updates", summary, replace(complaint.first, line=complaint.line))


def _replaced_nans(context: RuleContext) -> Symptom | None:
    complaint = complaints.lasting(context, "replaced")
    if not complaint:
        return None
    return Symptom("replaced_nans", "NaN is replaced with other values at nearly every step", complaint.first)


_FORMS = (
    Form("updates", _skipped_updates, lambda context, _: complaints.has_ceased(context, *_SKIPPED)),
    Form("inputs", _replaced_nans, lambda context, _: complaints.has_ceased(context, "replaced")),
    Form("reward", _lost_reward, _reward_is_back),
    Form("loss", _zero_loss, lambda context, _: _has_left_zero(context.series("loss"))),
    Form("gradients", _zero_gradient, lambda context, _: _has_left_zero(context.series("grad_norm"))),
    Form("boxes", _no_boxes, lambda context, _: _has_left_zero(context.series("loss"))),
    Form("first loss", _loss_of_nothing, lambda context, _: _has_left_zero(context.series("loss"))),
)
