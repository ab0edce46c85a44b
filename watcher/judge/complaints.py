"""Whether a complaint in the log comes with nearly every step, or only now and then."""

from itertools import takewhile

from watcher.judge.context import RuleContext
from watcher.judge.points import is_finite
from watcher.model.series import Complaint, Trouble

# Steps in a row. Where the loss scale is not shown, fp16's first overflows must fit in: 16, or 32 with DeepSpeed.
_LASTING: dict[Trouble, int] = {
    "floor": 12,
    "model": 12,
    "replaced": 12,
    "unnamed": 20,
    "gradients": 20,
    "skipped": 40,
    "unstarted": 40,
}
_NEARLY_EVERY = 0.85
_SELDOM = 0.25
_FEWEST_SPANS = 3
_LONG_SILENCE = 2  # with no step in between, a complaint must come so many times as often
_UNUSUAL = 3  # times as many as between any two steps before
_LOWEST_SCALE = 1
_HOPELESS_SCALE = 0.001


def lasting(context: RuleContext, *troubles: Trouble) -> Complaint | None:
    return next((each for each in _complaints(context, troubles) if _lasts(context, each)), None)


def has_ceased(context: RuleContext, *troubles: Trouble) -> bool:
    """The run has moved on since the last check, and its latest steps were mostly free of these troubles."""
    if not context.snapshot.log or not context.advanced:
        return False
    return all(_share(each) < _SELDOM and not _lasts(context, each) for each in _complaints(context, troubles))


def _complaints(context: RuleContext, troubles: tuple[Trouble, ...]) -> list[Complaint]:
    return [complaint for complaint in context.log.numbers.complaints if complaint.trouble in troubles]


def _lasts(context: RuleContext, complaint: Complaint) -> bool:
    if complaint.trouble == "unnamed":  # it may be about any logged value, so a finite loss counts for more
        loss = context.series("loss")
        return _share(complaint) >= _NEARLY_EVERY and not (loss and is_finite(loss.last))
    if complaint.trouble == "unstarted":
        return _steps_without_an_update(complaint) >= _LASTING["unstarted"]
    if complaint.trouble == "replaced" and not context.numbers.pacing.began:
        return False  # data is being cleaned
    if context.job_status.cause == "numerical" and complaint.trouble == "gradients":
        return True  # the trainer itself has found that it lasts
    return _is_frequent(complaint)


def _is_frequent(complaint: Complaint) -> bool:
    return _share(complaint) >= _NEARLY_EVERY or _fills_the_log(complaint) or _scale_has_collapsed(complaint)


def _share(complaint: Complaint) -> float:
    """Of the latest steps, those that had the complaint. It is 0 until there are enough of them."""
    steps = troubled = 0
    for count, span in enumerate(reversed(complaint.spans), start=1):
        steps += span.steps or 0
        troubled += min(span.times, span.steps or 0)
        if steps >= _LASTING[complaint.trouble] and count >= _FEWEST_SPANS:
            return troubled / steps
    return 0


def _steps_without_an_update(complaint: Complaint) -> int:
    """It comes only with a logged step, and speaks of every step before it."""
    latest = list(takewhile(lambda span: span.times, reversed(complaint.spans)))
    return sum(span.steps or 1 for span in latest)


def _fills_the_log(complaint: Complaint) -> bool:
    """Many trainers log no step that they skip."""
    if not complaint.spans and complaint.loss_scale is not None and complaint.loss_scale <= _LOWEST_SCALE:
        return complaint.since_last_step >= _LASTING["floor"]
    usual = max((span.times for span in complaint.spans), default=0)
    return complaint.since_last_step >= max(_LONG_SILENCE * _LASTING[complaint.trouble], _UNUSUAL * usual)


def _scale_has_collapsed(complaint: Complaint) -> bool:
    is_recent = complaint.since_last_step or any(span.times for span in complaint.spans[-1:])
    return bool(is_recent) and complaint.loss_scale is not None and complaint.loss_scale < _HOPELESS_SCALE
