"""Finds a place in an excerpt at which one run ends and another begins."""

import re
from collections.abc import Callable

from watcher.observe.logs.errors import blame
from watcher.observe.logs.errors.tracebacks import Error
from watcher.observe.logs.excerpt import Excerpt
from watcher.observe.logs.farewells import read_farewell
from watcher.observe.logs.latest_run import LINES_TO_BE_SURE
from watcher.observe.logs.numbers.ranks import rank_of
from watcher.observe.logs.numbers.timeline import ProgressLine, advanced_after, is_before, steps_restart
from watcher.observe.logs.reading import text
from watcher.observe.logs.runs.headings import Heading, TrialEnd, headings_in, trial_ends_in
from watcher.observe.logs.runs.openings import (
    REACH,
    line_after,
    lines_between,
    opening_headings,
    opening_in,
    own_heading,
    says_it_resumes,
)
from watcher.observe.logs.runs.setbacks import at_a_setback

_LAST_DEATHS = 3  # after which a start is looked for
_CLOSING_LINES = 5  # above a run's last step

_Finder = Callable[[Excerpt, list[bytes]], int | None]


def find_boundary(excerpt: Excerpt, banners: list[bytes], begins_a_run: bool) -> int | None:
    """Any one of them. `banners` are the shapes of the lines with which the job opened."""
    if trials := trial_ends(excerpt):
        boundary = _after_a_trial(excerpt, trials)
        if boundary or excerpt.sampler.tail.start == excerpt.sampler.start:
            return boundary  # a trial is one run, whatever it does
    finders: list[_Finder] = [at_a_setback, _after_a_death]
    if begins_a_run:
        finders += [_at_a_second_opening, _at_a_second_heading, _between_last_steps]
    boundaries = (find(excerpt, banners) for find in finders)
    return next((at for at in boundaries if at and excerpt.start < at < excerpt.end), None)


def trial_ends(excerpt: Excerpt) -> list[TrialEnd]:
    tail = excerpt.sampler.tail
    lines = (line for line in tail.lines_with(b"trial ") if line[0] >= excerpt.start)
    return trial_ends_in(lines)


def _after_a_trial(excerpt: Excerpt, trials: list[TrialEnd]) -> int | None:
    """What follows the last trial is a run only if it trains, as that trial did: it may be output that was buffered."""
    last = trials[-1]
    excerpt.sampler.take_before(last.offset)
    began = trials[-2].offset if len(trials) > 1 else excerpt.start
    steps = [line.offset for line in excerpt.steps()]
    if any(began <= step < last.offset for step in steps) and steps[-1] > last.offset:
        return _end_of_trial(excerpt, last, excerpt.end)
    return _end_of_trial(excerpt, trials[-2], last.offset) if len(trials) > 1 else None


def _end_of_trial(excerpt: Excerpt, trial: TrialEnd, before: int) -> int:
    """A failed trial's traceback follows its line, and then: `Trial 1 failed with value None.`"""
    below = lines_between(excerpt, trial.offset, min(before, trial.offset + REACH)) if trial.failed else []
    last = next((offset for offset, raw in below if b"failed with value" in raw), trial.offset)
    return line_after(excerpt, last)


def _after_a_death(excerpt: Excerpt, banners: list[bytes]) -> int | None:
    if not excerpt.deaths:
        return None
    steps = excerpt.steps()
    starts = (_start_after(excerpt, death, steps, banners) for death in reversed(excerpt.deaths[-_LAST_DEATHS:]))
    return next(filter(None, starts), None) or _between_attempts(excerpt, banners)


def _start_after(excerpt: Excerpt, death: Error, steps: list[ProgressLine], banners: list[bytes]) -> int | None:
    """Steps may follow a death because they were buffered, or because only a child died. So a start must be seen."""
    next_step = _next_step(steps, death.end) or excerpt.end
    deaths = [error for error in excerpt.deaths if death.offset <= error.offset < next_step]
    lines = lines_between(excerpt, death.end + 1, min(next_step, death.end + REACH))
    if announced := _announced_start(lines, banners):
        return announced
    if _repeats_the_only_step(excerpt, steps, death) or _trains_anew(excerpt, steps, death, next_step, lines):
        return opening_in(lines, deaths, banners) or line_after(excerpt, deaths[-1].end)
    return None


def _announced_start(lines: list[text.Line], banners: list[bytes]) -> int | None:
    announced = [heading.offset for heading in headings_in(lines) if heading.certain and not heading.is_stage]
    if not announced:
        return None
    return opening_in([line for line in lines if line[0] <= announced[0]], [], banners)


def _trains_anew(
    excerpt: Excerpt, steps: list[ProgressLine], death: Error, next_step: int, between: list[text.Line]
) -> bool:
    if advanced_after(steps, death.end) <= 1:
        return False
    died_at_once = death.offset == excerpt.origin and not death.rank and not death.flushed_late
    if died_at_once or _steps_back(steps, death.end, next_step):
        return True
    return says_it_resumes(b"".join(raw for _, raw in between))


def _repeats_the_only_step(excerpt: Excerpt, steps: list[ProgressLine], death: Error) -> bool:
    """A run that dies after its first line leaves no count to go back. Ranks, and a bar, repeat a step too."""
    if death.rank or not death.uncaught or blame.has_launcher(excerpt.errors):
        return False
    before = [line for line in steps if line.offset <= death.end]
    later = steps[len(before) :]
    return bool(before and later) and _is_logged_once(before) and later[0].place == before[-1].place


def _is_logged_once(steps: list[ProgressLine]) -> bool:
    """Is the last step, and by the only process?"""
    last = steps[-1]
    if last.entry.bar or not last.has_place or rank_of(last.entry.text):
        return False
    return len(steps) == 1 or steps[-2].place != last.place


def _steps_back(steps: list[ProgressLine], death: int, next_step: int) -> bool:
    """By however little, and for longer than another rank outlives a death."""
    before = [line for line in steps if line.offset <= death]
    later = [line for line in steps if line.offset >= next_step]
    if not before or advanced_after(steps, death) <= LINES_TO_BE_SURE or rank_of(before[-1].entry.text):
        return False
    return bool(later) and is_before(later[0], before[-1], steps_restart(steps))


def _next_step(steps: list[ProgressLine], offset: int) -> int | None:
    """A bar that is drawn once more after a traceback is none."""
    places = {line.place for line in steps if line.offset <= offset and line.entry.bar}
    return next((line.offset for line in steps if line.offset > offset and line.place not in places), None)


def _between_attempts(excerpt: Excerpt, banners: list[bytes]) -> int | None:
    """The same script has died twice. After steps, the same error with no start in between is another rank's."""
    last = blame.last_attempt(excerpt.errors)
    earlier = [error for error in excerpt.deaths if error.offset < last[0].offset]
    if not earlier:
        return None
    opening = opening_in(lines_between(excerpt, earlier[-1].end + 1, last[0].offset), earlier, banners)
    if opening or (excerpt.steps() and any(error.line == last[0].line for error in earlier)):
        return opening
    return line_after(excerpt, earlier[-1].end)


def _at_a_second_opening(excerpt: Excerpt, banners: list[bytes]) -> int | None:
    """Each rank may print the opening lines, so the run begins at the first of them."""
    again = excerpt.run.reopened
    if not again:
        return None
    ends = [line.offset for line in excerpt.steps()] + [death.end for death in excerpt.deaths]
    end = max((offset for offset in ends if offset < again), default=excerpt.start)
    return opening_in(lines_between(excerpt, end + 1, again + 1), [], banners) or again


def _between_last_steps(excerpt: Excerpt, banners: list[bytes]) -> int | None:
    """Runs that log only their last step leave no count to go back. Lightning's do, unless they print to a terminal."""
    steps = excerpt.steps()[-2:]
    if len({line.place for line in steps}) == len(steps):
        return None
    between = lines_between(excerpt, steps[0].offset + 1, steps[1].offset)
    if not any(read_farewell(text.clean(raw)) == "statement" for _, raw in between[-_CLOSING_LINES:]):
        return None
    return next((offset for offset, raw in between if text.shape(raw) in banners), None)


def _at_a_second_heading(excerpt: Excerpt, _banners: list[bytes]) -> int | None:
    """A heading like the run's own."""
    own = own_heading(excerpt)
    if not own:
        return None
    others = [
        each for each in _headings_of_other_runs(excerpt, own) if each.kind == own.kind and _comes_after(each, own)
    ]
    return others[-1].offset if others else None


def _headings_of_other_runs(excerpt: Excerpt, own: Heading) -> list[Heading]:
    """A stage that neither trains nor dies stays part of the run before it."""
    steps = excerpt.steps()
    last_step = steps[-1].offset if steps else own.offset
    later = headings_in(lines_between(excerpt, last_step + 1, excerpt.end))
    if own.is_stage:
        last_death = max((death.offset for death in excerpt.deaths), default=0)
        return [heading for heading in later if heading.offset < last_death]
    if own.certain:
        return opening_headings(excerpt) + later
    return later if steps else []


def _comes_after(heading: Heading, own: Heading) -> bool:
    """A report at the end may have a heading for each fold again."""
    counts = [re.fullmatch(r"[a-z-]+ (\d+)", each.label) for each in (heading, own)]
    if counts[0] and counts[1]:
        return int(counts[0][1]) > int(counts[1][1])
    return heading.offset > own.offset and heading.label != own.label
