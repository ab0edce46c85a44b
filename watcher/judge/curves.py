"""The shape of a curve: its levels and its noise. Pure."""

import re
from itertools import pairwise, takewhile

from watcher.judge.points import is_finite, median
from watcher.model.meanings import word_set, words_of
from watcher.model.series import Numbers, Point, Series

_MOST_SETTINGS = 2
_BAR = "%|"  # 3%|▎  | 30/1000 [00:09<04:51, 3.3it/s, loss=0.52]
_LANGUAGE_MODEL = r"completion|response|token|prompt|reward_std"  # completions/mean_length, response_length/mean
_ADVERSARIAL = word_set("g d gen generator dis disc discriminator adv adversarial gan")


def should_fall(numbers: Numbers) -> bool:
    """Is the loss one that falls as the model learns? Those of a GAN rise as the other side improves."""
    loss = numbers.series.get("loss")
    return bool(loss and numbers.steady_loss and _ADVERSARIAL.isdisjoint(words_of(loss.name)))


def is_language_model(numbers: Numbers) -> bool:
    return bool(re.search(_LANGUAGE_MODEL, " ".join(numbers.names).lower()))


def distinct(series: Series | None) -> list[Point]:
    """The finite points, once each. A bar that is redrawn repeats its value, and so does each rank."""
    points = {}
    for point in series.points if series else []:
        if is_finite(point) and not point.provisional:
            place = point.position if point.step is None else point.step
            points[point.value, point.epoch, place] = point
    return sorted(points.values(), key=lambda point: point.position)


def loss_curve(numbers: Numbers) -> list[Point]:
    """Without a value that a bar goes on showing while its count advances, or one printed above the first step."""
    points = distinct(numbers.series.get("loss"))
    uncounted = list(takewhile(lambda point: point.step is None and point.epoch is None, points))
    if len(uncounted) <= _MOST_SETTINGS and any(point.step is not None for point in points):
        points = points[len(uncounted) :]
    return points[:1] + [point for before, point in pairwise(points) if not _is_redrawn(point, before)]


def _is_redrawn(point: Point, before: Point) -> bool:
    is_next_step = (point.step or 0) - (before.step or 0) <= 1 and point.epoch == before.epoch
    return point.value == before.value and is_next_step and _BAR in point.line


def values_of(points: list[Point]) -> list[float]:
    return [point.value for point in points]


def evidence_of(*points: Point) -> list[str]:
    """A point that the state file kept has no line."""
    return [point.line for point in points if point.line]


def levels(values: list[float], window: int) -> list[float]:
    """The median of each `window` values in a row."""
    return [median(values[at : at + window]) for at in range(len(values) - window + 1)]


def noise(values: list[float]) -> float:
    """The usual change from one value to the next."""
    return median([abs(after - before) for before, after in pairwise(values)] or [0.0])


def share(part: list[Point], whole: list[Point]) -> float:
    """How much of the run so far some points span. The latest are denser than the rest, so a count would not tell."""
    return (part[-1].position - part[0].position) / (whole[-1].position - whole[0].position or 1)


def beginning(points: list[Point], part: float) -> list[Point]:
    """The points in this share of the run so far."""
    end = points[0].position + part * (points[-1].position - points[0].position)
    return [point for point in points if point.position <= end] or points[:1]


def up_to(points: list[Point], mark: Point, same_source: bool) -> list[Point]:
    """Those that are not after a point of another series. Positions compare only within one source."""
    if same_source:
        return [point for point in points if point.position <= mark.position]
    if mark.step is not None and _counts_on(points):
        return [point for point in points if (point.step or 0) <= mark.step]
    return _up_to_epoch(points, mark.epoch)


def _up_to_epoch(points: list[Point], epoch: float | None) -> list[Point]:
    if epoch is None:
        return []
    return [point for point in points if point.epoch is not None and point.epoch <= epoch]


def _counts_on(points: list[Point]) -> bool:
    """Do the steps run through the whole run?"""
    steps = [point.step for point in points if point.step is not None]
    return bool(steps) and steps == sorted(steps)
