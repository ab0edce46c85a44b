"""Where a count goes back: is that a new run, and at which line does it begin?"""

import re
from itertools import takewhile

from watcher.observe.logs.errors.tracebacks import Error
from watcher.observe.logs.excerpt import Excerpt
from watcher.observe.logs.farewells import read_farewell
from watcher.observe.logs.latest_run import LINES_TO_BE_SURE, Setback, last_setback
from watcher.observe.logs.numbers.timeline import ProgressLine
from watcher.observe.logs.reading import text
from watcher.observe.logs.runs.headings import headings_in, mentioned_label
from watcher.observe.logs.runs.openings import line_after, lines_between, opening_in

_MOST_HALVINGS = 40
_CLOSING_LINES = 200
_JUST_ABOVE = 512  # bytes above a run's first step, for its epoch's heading or its table's header


def at_a_setback(excerpt: Excerpt, banners: list[bytes]) -> int | None:
    setback = _narrowed(excerpt)
    if not setback or _is_interleaved(excerpt, setback):
        return None
    before, after = setback
    between = lines_between(excerpt, before.offset + 1, after.offset)
    errors = [error for error in excerpt.errors if before.offset <= error.end < after.offset]
    if not _shows_a_turn(between, errors) and not _counts_anew(excerpt, setback, between, banners):
        return None
    return (
        opening_in(between, errors, banners) or _below_errors(excerpt, errors) or _top_of_first_step(excerpt, setback)
    )


def _narrowed(excerpt: Excerpt) -> Setback | None:
    """The last setback, with more and more lines sampled around it, until no step stands between its two."""
    sampler, setback = excerpt.sampler, excerpt.run.setback
    for _ in range(_MOST_HALVINGS):
        if not setback:
            break
        before, after = (line.offset for line in setback)
        if setback[0].entry.epoch is None:  # the heading that its epoch was taken from may be of the run before
            named = [entry.offset for entry in excerpt.entries() if entry.epoch is not None and entry.offset < before]
            sampler.take_before(before)
            sampler.take_before((max(named, default=before) + before) // 2)
        sampler.take_after(before + 1)
        sampler.take_before(after)
        sampler.take_around((before + after) // 2)
        setback = last_setback(sampler, excerpt.entries(), excerpt.steps())
        if setback and (setback[0].offset, setback[1].offset) == (before, after):
            break
    return setback


def _is_interleaved(excerpt: Excerpt, setback: Setback) -> bool:
    """Two counters that take turns, such as training's and an evaluation's, are of one run."""
    before, after = setback
    if before.entry.total == after.entry.total or not before.entry.total:
        return False
    later = (entry for entry in excerpt.entries() if entry.offset > after.offset and entry.has_training_loss)
    return any(entry.total == before.entry.total for entry in later)


def _shows_a_turn(lines: list[text.Line], errors: list[Error]) -> bool:
    """Does the text between two steps say that a run has ended, or that one begins?"""
    if any(error.certain for error in errors) or any(heading.certain for heading in headings_in(lines)):
        return True
    return any(read_farewell(text.clean(raw)) == "statement" for _, raw in lines[:_CLOSING_LINES])


def _counts_anew(excerpt: Excerpt, setback: Setback, between: list[text.Line], banners: list[bytes]) -> bool:
    """A count also starts again with each epoch, and a log need not say so on the same line."""
    before, after = setback
    if _is_a_later_epoch(after, before):
        return False
    if before.entry.has_nan_loss or mentioned_label(before.entry.text) != mentioned_label(after.entry.text):
        return True
    if _hints_at_a_start(between, banners):
        return True
    return _is_no_slow_rank(excerpt, after) and not (_may_end_an_epoch(before, after) and _learns_on(excerpt, after))


def _is_no_slow_rank(excerpt: Excerpt, after: ProgressLine) -> bool:
    """The count stays back for some lines, or it is back at its very start and the run then dies."""
    steps = excerpt.steps()
    later = [line for line in steps if line.offset >= after.offset]
    if len(later) >= LINES_TO_BE_SURE:
        return True
    is_at_the_start = after.place == steps[0].place and len(steps) - len(later) >= LINES_TO_BE_SURE
    return is_at_the_start and any(death.offset > after.offset and not death.rank for death in excerpt.deaths)


def _is_a_later_epoch(line: ProgressLine, other: ProgressLine) -> bool:
    if line.epoch is None or other.epoch is None:
        return False
    return line.epoch > other.epoch and line.epoch % 1 == 0


def _hints_at_a_start(lines: list[text.Line], banners: list[bytes]) -> bool:
    has_banner = any(text.shape(raw) in banners for _, raw in lines)
    return has_banner or any(not heading.is_stage for heading in headings_in(lines))


def _may_end_an_epoch(before: ProgressLine, after: ProgressLine) -> bool:
    total = before.entry.total
    return before.step is not None and after.entry.total == total and before.step >= (total or 0) / 2


def _learns_on(excerpt: Excerpt, line: ProgressLine) -> bool:
    """Does the loss go on from where it was? A new run's would be back where the last one's began."""
    losses = [entry for entry in excerpt.entries() if entry.has_training_loss]
    old = [entry.losses[0] for entry in losses if entry.offset < line.offset]
    if not old or len(old) == len(losses):
        return True
    new = losses[len(old)].losses[0]
    return abs(new - old[-1]) < abs(new - max(old)) / 2


def _below_errors(excerpt: Excerpt, errors: list[Error]) -> int | None:
    endings = [error.end for error in errors if error.certain or error.traceback]
    return line_after(excerpt, endings[-1]) if endings else None


def _top_of_first_step(excerpt: Excerpt, setback: Setback) -> int:
    """With the lines just above it that name an epoch or a loss and give no value: a heading, or a table's header."""
    before, after = setback
    above = excerpt.sampler.peek(max(before.offset, after.offset - _JUST_ABOVE), after.offset)
    above_it = [entry for entry in above if before.offset < entry.offset < after.offset]
    own = takewhile(lambda entry: not entry.values and re.search("(?i)epoch|loss", entry.text), reversed(above_it))
    return min((entry.offset for entry in own), default=after.offset)
