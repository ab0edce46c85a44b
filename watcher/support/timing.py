"""Finds a lasting change of pace, in times from any clock."""

from itertools import pairwise

from msgspec import Struct

_FEWEST_STRETCHES = 3  # on each side of a change. An evaluation or a save lengthens only one.
_CLEAR_CHANGE = 1.5  # times the usual pace
_MOST_STRETCHES = 200


class Mark(Struct, frozen=True):
    """How much of a run was done at a moment."""

    seconds: float  # on a clock that may start anywhere
    done: float


class Stretch(Struct, frozen=True):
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


class Change(Struct, frozen=True):
    """A pace that has held since some mark, and the usual one before that. Both are seconds for one step."""

    usual: float
    recent: float
    since: Stretch  # from that mark to the last


def stretches_of(marks: list[Mark], shortest: float) -> list[Stretch]:
    """The marks, joined into stretches of at least so many seconds, so that a coarse clock can time them."""
    if not marks:
        return []
    ends = [marks[-1]]
    for mark in reversed(marks):
        is_long_enough = abs(ends[-1].seconds - mark.seconds) >= shortest
        if is_long_enough and mark.done != ends[-1].done:
            ends.append(mark)
    stretches = [Stretch(start, end) for start, end in pairwise(reversed(ends))]
    return [stretch for stretch in stretches if stretch.seconds > 0 and stretch.steps > 0]


def latest_change(stretches: list[Stretch]) -> Change | None:
    """The longest row of last stretches that are all clearly slower than those before them, or all clearly faster."""
    stretches = stretches[-_MOST_STRETCHES:]
    for index in range(_FEWEST_STRETCHES, len(stretches) - _FEWEST_STRETCHES + 1):
        before, after = stretches[:index], stretches[index:]
        usual = usual_pace(before)
        if _all_differ(after, usual):
            return Change(usual, usual_pace(after), Stretch(after[0].start, after[-1].end))
    return None


def _all_differ(stretches: list[Stretch], usual: float) -> bool:
    is_slower = all(stretch.pace >= usual * _CLEAR_CHANGE for stretch in stretches)
    return is_slower or all(stretch.pace <= usual / _CLEAR_CHANGE for stretch in stretches)


def usual_pace(stretches: list[Stretch]) -> float:
    """That of the median step."""
    steps_left = sum(stretch.steps for stretch in stretches) / 2
    for stretch in sorted(stretches, key=lambda stretch: stretch.pace):
        steps_left -= stretch.steps
        if steps_left <= 0:
            break
    return stretch.pace
