"""Finds a lasting change of pace, in times from any clock."""

import math
from itertools import pairwise

from msgspec import Struct

_FEWEST_STRETCHES = 3  # on each side of a change. An evaluation or a save lengthens only one.
_CLEAR_CHANGE = 1.5  # times the usual pace
_LEAST_SHARE_OF_FASTER_STEPS = 0.1
_MOST_STRETCHES = 50
_SHORTEST_STRETCH = 3  # seconds
_LONG_ENOUGH_STRETCH = 600


class Mark(Struct, frozen=True):
    """How much of a run was done at a moment."""

    seconds: float  # on a clock that may start anywhere
    done: float


class TimedStretch(Struct, frozen=True):
    """From one mark to a later one."""

    start: Mark
    end: Mark

    @property
    def seconds(self) -> float:
        return self.end.seconds - self.start.seconds

    @property
    def steps(self) -> float:
        return self.end.done - self.start.done

    @property
    def pace(self) -> float:
        """The seconds for one step."""
        return self.seconds / self.steps


class PaceChange(Struct, frozen=True):
    """A pace that has held since some mark, and the usual one before that. Both are seconds for one step."""

    usual: float
    recent: float
    since: TimedStretch  # from that mark to the last


def rising(marks: list[Mark]) -> list[Mark]:
    """The first mark at each place, since the count last went back."""
    kept: list[Mark] = []
    for mark in marks:
        if kept and mark.done < kept[-1].done:
            kept.clear()
        if not kept or mark.done > kept[-1].done:
            kept.append(mark)
    return kept


def latest_change(marks: list[Mark]) -> PaceChange | None:
    """The longest row of last stretches that are all clearly slower than those before them, or all clearly faster."""
    stretches = _stretches_to_compare(marks)
    for index in _turning_points([stretch.pace for stretch in stretches]):
        before, after = stretches[:index], stretches[index:]
        # Not that of the median step: a resumed run may skip most of its steps in one stretch.
        usual = sorted(stretch.pace for stretch in before)[len(before) // 2]
        if _are_slower(after, usual) or _are_faster(after, usual, before):
            return PaceChange(usual, usual_pace(after), TimedStretch(after[0].start, after[-1].end))
    return None


def stretches_of(marks: list[Mark], shortest: float, enough_steps: float = math.inf) -> list[TimedStretch]:
    """The marks, joined into stretches that a coarse clock can time: of at least so many seconds, or so many steps."""
    marks = _in_the_lead(marks)
    ends = marks[-1:]
    for mark in reversed(marks[:-1]):
        seconds, steps = abs(ends[-1].seconds - mark.seconds), ends[-1].done - mark.done
        if seconds >= shortest or (steps >= enough_steps and seconds >= _SHORTEST_STRETCH):
            ends.append(mark)
    stretches = [TimedStretch(start, end) for start, end in pairwise(reversed(ends))]
    return [stretch for stretch in stretches if stretch.seconds > 0]


def _in_the_lead(marks: list[Mark]) -> list[Mark]:
    """Those that are further than any before them. Another process may write to the same log, and lag."""
    leading = marks[:1]
    for mark in marks:
        if mark.done > leading[-1].done:
            leading.append(mark)
    return leading


def _turning_points(paces: list[float]) -> list[int]:
    """Where a change may begin: all paces from there on lie to one side of the one before."""
    indexes = range(_FEWEST_STRETCHES, len(paces) - _FEWEST_STRETCHES + 1)
    inner = [index for index in indexes[1:] if not min(paces[index:]) <= paces[index - 1] <= max(paces[index:])]
    return [*indexes[:1], *inner]


def _stretches_to_compare(marks: list[Mark]) -> list[TimedStretch]:
    """The longer the run, the longer a change must last."""
    if not marks:
        return []
    whole = TimedStretch(marks[0], marks[-1])
    shortest = min(max(whole.seconds / _MOST_STRETCHES, _SHORTEST_STRETCH), _LONG_ENOUGH_STRETCH)
    return _thinned(stretches_of(marks, shortest, whole.steps / _MOST_STRETCHES))


def _thinned(stretches: list[TimedStretch]) -> list[TimedStretch]:
    """The latest ones, and an even choice of those before them."""
    older, latest = stretches[:-_MOST_STRETCHES], stretches[-_MOST_STRETCHES:]
    return older[:: len(older) // _MOST_STRETCHES + 1] + latest


def _are_slower(stretches: list[TimedStretch], usual: float) -> bool:
    return all(stretch.pace >= usual * _CLEAR_CHANGE for stretch in reversed(stretches))


def _are_faster(stretches: list[TimedStretch], usual: float, before: list[TimedStretch]) -> bool:
    """The few steps between two evaluations are always faster than the run as a whole."""
    if not all(stretch.pace <= usual / _CLEAR_CHANGE for stretch in reversed(stretches)):
        return False
    return _steps_in(stretches) >= _LEAST_SHARE_OF_FASTER_STEPS * _steps_in(before)


def _steps_in(stretches: list[TimedStretch]) -> float:
    return sum(stretch.steps for stretch in stretches)


def usual_pace(stretches: list[TimedStretch]) -> float:
    """That of the median step."""
    steps_left = _steps_in(stretches) / 2
    for stretch in sorted(stretches, key=lambda stretch: stretch.pace):
        steps_left -= stretch.steps
        if steps_left <= 0:
            break
    return stretch.pace
