"""Notices about a run that goes on without getting better."""

from watcher.judge.context import RuleContext
from watcher.judge.curves import distinct, evidence_of, levels, loss_curve, noise, share, should_fall, up_to, values_of
from watcher.judge.points import is_finite, median, trailing
from watcher.judge.rule import Findings, rule
from watcher.model import meanings
from watcher.model.series import Numbers, Point, Progress, Series
from watcher.model.verdict import Notice
from watcher.support import units

_FEW = 3  # values whose median is a level
_WINDOW = 5

# overfit
_WORSE_LOSS = 0.1  # than the best, as a share of it
_WORSE_SCORE = 0.04
_LEAST_SCORE = 0.25  # a model whose best is lower has not fitted at all
_NOISES = 3
_LEAST_EVALUATIONS = 3  # that are so much worse
_SHARE_OF_THE_RUN = 0.15  # which they span
_CLEAR_FALL = 0.85  # of the training loss, to this share of what it was
_BETTER = 0.01  # a score that has gained this share has improved

# flat
_LEAST_VALUES = 10
_FROZEN_VALUES = 20
_STILL = 0.02  # a level that is within this share of the first has not moved
_FIRST_VALUE_WITHIN = 0.1
_MOST_NOISE = 0.05  # as a share of the loss. More hides real progress, as with diffusion models.
_WARM_FRACTION = 0.3
_WARM_STEPS = 5000
_WARM_STEPS_OF_ANY_RUN = 20_000
_WARM_EPOCHS = 10
_START = 0.15  # of the steps so far: a log that begins later is of a resumed run


@rule()
def overfit(context: RuleContext) -> Findings:
    judged = _judged_evaluations(context.numbers)
    if not judged or not should_fall(context.numbers):
        return
    name = judged[0]
    best, worse = _best_and_worse(context.numbers, name)
    source = context.numbers.evaluations[name].source
    if not best or not worse or not _loss_fell_since(context.numbers, best, source):
        return
    if _a_score_has_improved(context.numbers, best, source):
        return
    moved = "risen" if meanings.better(name) == "lower" else "fallen"
    since = _since(context.numbers, best)
    yield Notice(
        f"{name} has {moved}{since}, to {units.number(worse[-1].value)}, while the training loss fell",
        evidence=evidence_of(best, worse[-1]),
        advice=["use the checkpoint of the best evaluation; next time stop earlier, regularise more, or add data"],
    )


@rule()
def flat(context: RuleContext) -> Findings:
    numbers = context.numbers
    points = loss_curve(numbers)
    if len(points) < _LEAST_VALUES or not should_fall(numbers) or not _is_level(values_of(points)):
        return
    if _has_a_plainer_fault(numbers) or _is_resumed(numbers, points[0]) or _an_evaluation_has_improved(numbers):
        return
    if not _is_frozen(points) and not _is_past_warm_up(numbers.progress):
        return
    yield Notice(
        f"the loss has stayed at about {units.number(median(values_of(points)))} since the run began",
        evidence=evidence_of(points[0], points[-1]),
        advice=["see that the learning rate is neither tiny nor huge, and that the optimizer has the model's weights"],
    )


def _since(numbers: Numbers, point: Point) -> str:
    step = None if numbers.pacing.per_epoch and point.epoch is not None else point.step
    place = units.place(step, None) if step is not None else units.place(None, None, point.epoch, None)
    return f" since {place}" if place else f" from {units.number(point.value)}"


def _judged_evaluations(numbers: Numbers) -> list[str]:
    """The names of those that have a better and a worse, the most important first."""
    names = [name for name in numbers.evaluations if meanings.better(name) and not meanings.is_reward(name)]
    return sorted(names, key=meanings.rank)


def _a_score_has_improved(numbers: Numbers, since: Point, source: str) -> bool:
    """The accuracy of next tokens does not count: it creeps up in a language model that has long overfitted."""
    scores = filter(meanings.is_score, _judged_evaluations(numbers))
    return any(_has_improved(numbers, name, since, source) for name in scores if "token" not in meanings.words_of(name))


def _cost(name: str, value: float) -> float:
    """Lower is better."""
    return value if meanings.better(name) == "lower" else -value


def _best_and_worse(numbers: Numbers, name: str) -> tuple[Point | None, list[Point]]:
    """The best evaluation, and those that are clearly worse, if the run has ended in them for a while."""
    points = distinct(numbers.evaluations[name])
    best = Series(name, points).best(meanings.better(name))
    if not best or (meanings.better(name) == "higher" and best.value < _LEAST_SCORE):
        return None, []
    if points[-1].value == best.value:  # a trainer may end by evaluating its best checkpoint again
        points.pop()
    enough = _WORSE_LOSS if meanings.better(name) == "lower" else _WORSE_SCORE
    limit = _cost(name, best.value) + max(enough * abs(best.value), _NOISES * _wobble(values_of(points)))
    worse = trailing(points, lambda point: point.position > best.position and _cost(name, point.value) > limit)
    lasts = len(worse) >= _LEAST_EVALUATIONS and share(worse, points) >= _SHARE_OF_THE_RUN
    return best, worse if lasts else []


def _wobble(values: list[float]) -> float:
    """How far a value usually is from the line between its neighbours. A trend adds nothing to it."""
    gaps = [abs(values[at] - (values[at - 1] + values[at + 1]) / 2) for at in range(1, len(values) - 1)]
    return median(gaps or [0.0])


def _loss_fell_since(numbers: Numbers, best: Point, source: str) -> bool:
    points = loss_curve(numbers)
    before = values_of(up_to(points, best, numbers.series["loss"].source == source))
    after = values_of(points[len(before) :])
    if not before or len(after) < _FEW:
        return False
    then = median([*before[-2:], after[0]])
    latest = after[-max(_FEW, len(after) // 3) :]
    return 0 <= median(latest) < min(_CLEAR_FALL * then, then - noise(latest))


def _has_improved(numbers: Numbers, name: str, since: Point | None = None, source: str = "") -> bool:
    """Since a point of another series, or since the start."""
    points = distinct(numbers.evaluations[name])
    if not points:
        return False
    earlier = up_to(points, since, numbers.evaluations[name].source == source) if since else []
    then = min(_cost(name, point.value) for point in earlier or points[:1])
    now = median(_cost(name, point.value) for point in points[-_FEW:])
    return now < then - _BETTER * abs(then)


def _has_a_plainer_fault(numbers: Numbers) -> bool:
    """An alert says more about a loss that is NaN, or gradients that are 0 or NaN."""
    norms = numbers.series.get("grad_norm")
    return not is_finite(numbers.series["loss"].last) or bool(norms and not norms.last.value > 0)


def _is_level(values: list[float]) -> bool:
    level = median(values)
    usual_change = noise(values)
    if usual_change > _MOST_NOISE * level or abs(values[0] - level) > _FIRST_VALUE_WITHIN * level:
        return False
    third = len(values) // 3
    if abs(median(values[:third]) - median(values[-third:])) > min(_STILL * level, 2 * usual_change):
        return False
    return all(abs(each - level) <= max(_STILL * level, usual_change) for each in levels(values, _WINDOW))


def _an_evaluation_has_improved(numbers: Numbers) -> bool:
    return any(_has_improved(numbers, name) for name in _judged_evaluations(numbers))


def _is_frozen(points: list[Point]) -> bool:
    """No warm-up gives batch after batch the very same loss. DPO's stays at 0.6931 when it compares nothing."""
    return len(points) >= _FROZEN_VALUES and len(set(values_of(points))) == 1 and points[0].value != 0


def _is_resumed(numbers: Numbers, first: Point) -> bool:
    if (first.epoch or 0) > 1 or numbers.pacing.fraction_at_start > _START:
        return True
    step = numbers.progress.step
    return step is not None and not numbers.pacing.per_epoch and (first.step or 0) > _START * step


def _is_past_warm_up(progress: Progress) -> bool:
    step = progress.step or 0
    if progress.fraction is not None:
        return progress.fraction >= _WARM_FRACTION or step >= _WARM_STEPS_OF_ANY_RUN
    return step >= _WARM_STEPS or (progress.epoch or 0) >= _WARM_EPOCHS
