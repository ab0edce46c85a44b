"""Finds a place in an excerpt at which one run ends and another begins."""

import re
from collections.abc import Callable
from itertools import takewhile

from watcher.observe.logs.errors import blame
from watcher.observe.logs.errors.tracebacks import Error
from watcher.observe.logs.excerpt import Excerpt
from watcher.observe.logs.farewells import read_farewell
from watcher.observe.logs.headings import Heading, TrialEnd, headings_in, mentioned_label, trial_ends_in
from watcher.observe.logs.numbers.ranks import rank_of
from watcher.observe.logs.numbers.timeline import ProgressLine, advanced_after, is_before, steps_restart
from watcher.observe.logs.reading import text
from watcher.observe.logs.runs import LINES_TO_BE_SURE, Setback, last_setback

_REACH = 64 * 1024  # of the text between two runs, so much is read at each end
_MOST_HALVINGS = 40
_FIRST_LINES = 4
_CLOSING_LINES = 200
_LAST_DEATHS = 3  # after which a start is looked for
_JUST_ABOVE = 512  # bytes above a run's first step, for its epoch's heading or its table's header
# Resuming from out/checkpoint-40, or torchrun's: 2/3 attempts left; will restart worker group
_RESUMES = rb"(?i)\bresum(?:e|ed|ing)\b|restor(?:ed|ing) .{0,30}(?:checkpoint|state)|will restart worker"

_Finder = Callable[[Excerpt, list[bytes]], int | None]


def find_boundary(excerpt: Excerpt, banners: list[bytes], begins_a_run: bool) -> int | None:
    """Any one of them. `banners` are the shapes of the lines with which the job opened."""
    if trials := trial_ends(excerpt):
        boundary = _after_a_trial(excerpt, trials)
        if boundary or excerpt.sampler.tail.start == excerpt.sampler.start:
            return boundary  # a trial is one run, whatever it does
    finders: list[_Finder] = [_at_a_setback, _after_a_death]
    if begins_a_run:
        finders += [_at_a_second_opening, _at_a_second_heading]
    boundaries = (find(excerpt, banners) for find in finders)
    return next((at for at in boundaries if at and excerpt.start < at < excerpt.end), None)


def trial_ends(excerpt: Excerpt) -> list[TrialEnd]:
    tail = excerpt.sampler.tail
    lines = (line for line in tail.lines_with(b"trial ") if line[0] >= excerpt.start)
    return trial_ends_in(lines)


def own_heading(excerpt: Excerpt) -> Heading | None:
    """The first certain heading above the run's first step, or else a doubtful one among its first lines."""
    certain = [heading for heading in _opening_headings(excerpt) if heading.certain]
    first_lines = _lines(excerpt, excerpt.start, min(_end_of_opening(excerpt), excerpt.start + text.LONGEST))
    return next(iter(certain or headings_in(first_lines[:_FIRST_LINES])), None)


def opens_as_a_resume(excerpt: Excerpt) -> bool:
    return _says_it_resumes(excerpt.sampler.source.read(excerpt.start, _end_of_opening(excerpt)))


def _says_it_resumes(opening: bytes) -> bool:
    """A setting such as `resume: false` does not."""
    lines = (line for line in opening.splitlines() if re.search(_RESUMES, line))
    return any(not re.search(rb"(?i)resume\W{0,2}[:=]|\bno\b|\bnot\b|scratch", line) for line in lines)


def _end_of_opening(excerpt: Excerpt) -> int:
    firsts = [line.offset for line in excerpt.steps()[:1]] + [error.offset for error in excerpt.deaths[:1]]
    return min(excerpt.start + _REACH, excerpt.end, *firsts)


def _opening_headings(excerpt: Excerpt) -> list[Heading]:
    return headings_in(_lines(excerpt, excerpt.start, _end_of_opening(excerpt)))


def _lines(excerpt: Excerpt, start: int, end: int) -> list[text.Line]:
    """Those that begin between two offsets. The middle of a long text is left out."""
    middle = min(end, start + _REACH)
    lines = excerpt.sampler.block(start - 1, middle + text.LONGEST).lines()
    if middle < end:
        later = excerpt.sampler.block(max(middle, end - _REACH), end + 1).lines()
        lines = sorted({*lines, *later})
    return [part for line in lines for part in _unglued(line) if start <= part[0] < end]


def _unglued(line: text.Line) -> list[text.Line]:
    """A run that is killed leaves its bar open, and the next one goes on in the same line."""
    offset, raw = line
    first = len(text.unglue(raw.decode("latin-1"))[0])  # in which a character is a byte
    return [(offset, raw[:first]), (offset + first, raw[first:])] if first < len(raw) else [line]


def _line_after(excerpt: Excerpt, offset: int) -> int:
    lines = excerpt.sampler.block(offset, offset + 2 * text.LONGEST).lines(0, text.LONGEST)
    return next((start for start, _ in lines if start > offset), excerpt.end)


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
    below = _lines(excerpt, trial.offset, min(before, trial.offset + _REACH)) if trial.failed else []
    last = next((offset for offset, raw in below if b"failed with value" in raw), trial.offset)
    return _line_after(excerpt, last)


def _at_a_setback(excerpt: Excerpt, banners: list[bytes]) -> int | None:
    setback = _narrowed(excerpt)
    if not setback:
        return None
    before, after = setback
    between = _lines(excerpt, before.offset + 1, after.offset)
    errors = [error for error in excerpt.errors if before.offset <= error.end < after.offset]
    if _is_interleaved(excerpt, setback):
        return None
    if not _shows_a_turn(between, errors) and not _counts_anew(excerpt, setback, between, banners):
        return None
    if opening := _opening(between, errors, banners):
        return opening
    if endings := [error.end for error in errors if error.certain or error.traceback]:
        return _line_after(excerpt, endings[-1])
    return _top_of_first_step(excerpt, setback)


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


def _opening(lines: list[text.Line], errors: list[Error], banners: list[bytes]) -> int | None:
    """The first heading or banner after the last death. A doubtful heading may be a section of the earlier run."""
    died = max((error.end for error in errors if error.certain), default=-1)
    lines = [line for line in lines if line[0] > died]
    headings = headings_in(lines)
    openings = [heading.offset for heading in headings if heading.certain][:1]
    openings += [offset for offset, raw in lines if text.shape(raw) in banners][:1]
    doubtful = [heading.offset for heading in headings if heading.offset <= min(openings, default=heading.offset)]
    if openings and any(heading.certain for heading in headings):
        return min(openings)
    return min(openings + doubtful[-1:], default=None)


def _shows_a_turn(lines: list[text.Line], errors: list[Error]) -> bool:
    """Does the text between two steps say that a run has ended, or that one begins?"""
    if any(error.certain for error in errors) or any(heading.certain for heading in headings_in(lines)):
        return True
    return any(read_farewell(text.clean(raw)) == "statement" for _, raw in lines[:_CLOSING_LINES])


def _counts_anew(excerpt: Excerpt, setback: Setback, between: list[text.Line], banners: list[bytes]) -> bool:
    """A count also starts again with each epoch, and a log need not say so on the same line."""
    before, after = setback
    if before.epoch is not None and after.epoch is not None and after.epoch > before.epoch and after.epoch % 1 == 0:
        return False
    if before.entry.has_nan_loss or mentioned_label(before.entry.text) != mentioned_label(after.entry.text):
        return True
    if any(text.shape(raw) in banners for _, raw in between) or any(not h.is_stage for h in headings_in(between)):
        return True
    later = [line for line in excerpt.steps() if line.offset >= after.offset]
    return len(later) >= LINES_TO_BE_SURE and not _learns_on(excerpt, before, later)


def _is_interleaved(excerpt: Excerpt, setback: Setback) -> bool:
    """Two counters that take turns, such as training's and an evaluation's, are of one run."""
    before, after = setback
    if before.entry.total == after.entry.total or not before.entry.total:
        return False
    later = (entry for entry in excerpt.entries() if entry.offset > after.offset and entry.has_training_loss)
    return any(entry.total == before.entry.total for entry in later)


def _learns_on(excerpt: Excerpt, before: ProgressLine, later: list[ProgressLine]) -> bool:
    """After a full count, does the loss go on from where it was? A new run's would be back where this one's began."""
    if before.step is None or later[0].entry.total != before.entry.total:
        return False
    if before.entry.total and before.step < before.entry.total / 2:
        return False
    losses = [(entry.offset, entry.losses[0]) for entry in excerpt.entries() if entry.has_training_loss]
    old = [loss for offset, loss in losses if offset < later[0].offset]
    new = [loss for offset, loss in losses if offset >= later[0].offset]
    return not old or not new or abs(new[0] - old[-1]) < abs(new[0] - max(old)) / 2


def _top_of_first_step(excerpt: Excerpt, setback: Setback) -> int:
    """With the lines just above it that name an epoch or a loss and give no value: a heading, or a table's header."""
    before, after = setback
    above = excerpt.sampler.peek(max(before.offset, after.offset - _JUST_ABOVE), after.offset)
    above_it = [entry for entry in above if before.offset < entry.offset < after.offset]
    own = takewhile(lambda entry: not entry.values and re.search("(?i)epoch|loss", entry.text), reversed(above_it))
    return min((entry.offset for entry in own), default=after.offset)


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
    lines = _lines(excerpt, death.end + 1, min(next_step, death.end + _REACH))
    if announced := [heading.offset for heading in headings_in(lines) if heading.certain and not heading.is_stage]:
        return _opening([line for line in lines if line[0] <= announced[0]], [], banners)
    if advanced_after(steps, death.end) <= 1:
        return None
    died_at_once = death.offset == excerpt.origin and not death.rank and not death.flushed_late
    if died_at_once or _steps_back(steps, death.end, next_step) or _says_it_resumes(b"".join(raw for _, raw in lines)):
        return _opening(lines, deaths, banners) or _line_after(excerpt, deaths[-1].end)
    return None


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
    opening = _opening(_lines(excerpt, earlier[-1].end + 1, last[0].offset), earlier, banners)
    if opening or (excerpt.steps() and any(error.line == last[0].line for error in earlier)):
        return opening
    return _line_after(excerpt, earlier[-1].end)


def _at_a_second_opening(excerpt: Excerpt, banners: list[bytes]) -> int | None:
    """Each rank may print the opening lines, so the run begins at the first of them."""
    again = excerpt.run.reopened
    if not again:
        return None
    ends = [line.offset for line in excerpt.steps()] + [death.end for death in excerpt.deaths]
    end = max((offset for offset in ends if offset < again), default=excerpt.start)
    return _opening(_lines(excerpt, end + 1, again + 1), [], banners) or again


def _at_a_second_heading(excerpt: Excerpt, _banners: list[bytes]) -> int | None:
    """A heading like the run's own. A stage that neither trains nor dies stays part of the run before it."""
    own = own_heading(excerpt)
    if not own:
        return None
    last_step = excerpt.steps()[-1].offset if excerpt.steps() else own.offset
    after = headings_in(_lines(excerpt, last_step + 1, excerpt.end))
    if own.is_stage:
        after = [heading for heading in after if _is_a_stage_with_a_death(excerpt, heading)]
    elif own.certain:
        after = _opening_headings(excerpt) + after
    elif not excerpt.steps():
        return None
    others = [heading for heading in after if heading.kind == own.kind and _comes_after(heading, own)]
    return others[-1].offset if others else None


def _is_a_stage_with_a_death(excerpt: Excerpt, heading: Heading) -> bool:
    return any(death.offset > heading.offset for death in excerpt.deaths)


def _comes_after(heading: Heading, own: Heading) -> bool:
    """A report at the end may have a heading for each fold again."""
    counts = [re.fullmatch(r"[a-z-]+ (\d+)", each.label) for each in (heading, own)]
    if counts[0] and counts[1]:
        return int(counts[0][1]) > int(counts[1][1])
    return heading.offset > own.offset and heading.label != own.label
