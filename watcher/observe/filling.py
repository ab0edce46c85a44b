"""Combines what two sources say about one run."""

import math

from msgspec.structs import replace

from watcher.model.series import Numbers, Pacing, Series


def filled_in(numbers: Numbers, more: Numbers) -> Numbers:
    """The second gives only what the first lacks, but movement counts in either, and so does a loss that is NaN."""
    if numbers == Numbers():
        return more
    with_loss = numbers if "loss" in numbers.series else more
    counting = max(numbers, more, key=_how_well_it_counts)
    return replace(
        with_loss,
        series=more.series | numbers.series,
        other_losses=with_loss.other_losses + _second_view_of_loss(numbers, more),
        evaluations=max(numbers.evaluations, more.evaluations, key=len),  # of one: `eval_loss` is also `eval/loss`
        names=numbers.names + more.names,
        progress=counting.progress,
        pacing=_with_movement_of_both(counting.pacing, numbers.pacing, more.pacing),
    )


def _how_well_it_counts(numbers: Numbers) -> tuple[bool, bool, bool]:
    return numbers.pacing.began, numbers.progress.fraction is not None, numbers.pacing.active


def _second_view_of_loss(numbers: Numbers, more: Numbers) -> list[Series]:
    """A buffered log may be far behind. So the other source's loss is watched too, from its last finite value on."""
    if "loss" not in numbers.series or "loss" not in more.series:
        return []
    loss = more.series["loss"]
    last_finite = max((index for index, point in enumerate(loss.points) if math.isfinite(point.value)), default=0)
    return [replace(loss, points=loss.points[last_finite:])]


def _with_movement_of_both(pacing: Pacing, first: Pacing, second: Pacing) -> Pacing:
    if not first.active or not second.active:
        return pacing
    return replace(pacing, activity=f"{first.activity}; {second.activity}")
