"""Finds a run's reward, and tells a collapse from a dip. Pure."""

from msgspec import Struct

from watcher.judge.curves import levels, noise, share, values_of
from watcher.judge.points import median, trailing
from watcher.model import meanings
from watcher.model.series import Numbers, Point, Series

_LASTING = 20  # values
_LEVEL_WINDOW = 5  # values whose median is a level
_COLLAPSE = 0.75  # the share of a reward that is lost
_TIMES_THE_NOISE = 3
_SHARE_OF_THE_RUN = 0.1
_SHARE_OF_A_GAME = 0.3  # an agent in a game often forgets for a while, and learns again
_SETTLING = 0.25  # of the run

_RETURNS = meanings.word_set("return returns")
_OF_THE_WHOLE = meanings.REWARDS | meanings.word_set("mean avg average total train rollout ep episode episodic")


class Collapse(Struct, frozen=True):
    best: float
    now: float
    onset: Point
    limit: float  # what the reward has stayed under


def whole_reward(numbers: Numbers) -> Series | None:
    """That of the training: `reward` before `rewards/accuracy_reward`, `eval_reward` and `return`."""
    names = filter(meanings.is_reward, numbers.evaluations)
    return numbers.evaluations.get(min(names, key=_wholes_first, default=""))


def collapse(points: list[Point], is_language_model: bool) -> Collapse | None:
    values = values_of(points)
    earlier = levels(values[:-_LASTING], _LEVEL_WINDOW)
    if not earlier:
        return None
    best, now = max(earlier), median(values[-_LASTING:])
    limit = (best + now) / 2
    down = trailing(points, lambda point: point.value < limit)
    if len(down) < _LASTING:
        return None
    least_fall = max(_COLLAPSE * max(abs(best), abs(now)), _TIMES_THE_NOISE * noise(values[: -len(down)]))
    span = share(down, points)
    stays_down = span >= _SHARE_OF_THE_RUN if is_language_model else _is_lost_in_a_game(span, values[0], best)
    return Collapse(best, now, down[0], limit) if best - now > least_fall and stays_down else None


def _is_lost_in_a_game(span: float, first: float, best: float) -> bool:
    """A robot's penalties add up as its first episodes grow longer, so its reward sinks before it has ever risen."""
    is_settling = best <= min(0, first) and span > 1 - _SETTLING
    return span >= _SHARE_OF_A_GAME and not is_settling


def _wholes_first(name: str) -> tuple[bool, int, bool]:
    words = meanings.words_of(name)
    return meanings.names_a_split(name), len(set(words) - _OF_THE_WHOLE), not _RETURNS.isdisjoint(words)
