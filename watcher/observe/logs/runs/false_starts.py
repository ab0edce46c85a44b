"""A run that nothing announces, and that dies before its first step, after the one before it has ended well."""

import re

from watcher.model.causes import Depth
from watcher.observe.logs.errors.tracebacks import Error
from watcher.observe.logs.excerpt import Excerpt
from watcher.observe.logs.farewells import read_farewell
from watcher.observe.logs.numbers.progress import read_progress
from watcher.observe.logs.reading import text
from watcher.observe.logs.runs.openings import REACH, lines_between, own_heading

# Both read a traceback's functions and quoted code, in lower case.
# What a script does once it has trained: trainer.save_model(out)
_CLOSING_WORK = (
    r"(?<![a-z])(?:save|dump|write|export|push|upload|merge|eval|valid|test|predict|infer|generate|score"
    r"|plot|report|summar|finish|close|destroy|clean)"
)
# What it does only before that: loss.backward()
_OPENING_WORK = r"\.backward\(|train(?:ing)?_(?:step|(?:one_)?epoch)|optimizer\.step|parse_args"
_SHORTEST_OPENING_LINE = 12  # bytes of its shape


def at_a_false_start(excerpt: Excerpt, banners: list[bytes], is_followed: bool) -> int | None:
    """`is_followed` says that another run comes after the excerpt."""
    death = _death_after_the_steps(excerpt)
    if not death or _does(death, _CLOSING_WORK):
        return None
    steps = excerpt.run.progress_lines
    opening = lines_between(excerpt, excerpt.start, min(steps[0].offset, excerpt.start + REACH))
    between = lines_between(excerpt, steps[-1].offset + 1, death.offset)
    if not _has_ended_well(excerpt, opening, between):
        return None
    if again := _first_line_again(opening, between):
        return again
    is_one_of_several = is_followed or excerpt.start > excerpt.origin
    if _does(death, _OPENING_WORK) or (is_one_of_several and not _is_announced(excerpt, opening, banners)):
        return death.offset
    return None


def _death_after_the_steps(excerpt: Excerpt) -> Error | None:
    """Not by a signal, which says nothing of what the process was doing."""
    steps, deaths = excerpt.run.progress_lines, excerpt.deaths
    if steps and deaths and deaths[0].offset > steps[-1].offset and deaths[0].cause.depth == Depth.ROOT:
        return deaths[0]
    return None


def _does(error: Error, work: str) -> bool:
    """A folder's name says nothing, so only the file's own is read."""
    return any(re.search(work, frame.rpartition("/")[2].lower()) for frame in error.frames)


def _has_ended_well(excerpt: Excerpt, opening: list[text.Line], between: list[text.Line]) -> bool:
    if any(read_farewell(text.clean(raw)) == "statement" for _, raw in between):
        return True
    head = b"\n".join(raw for _, raw in opening).lower()
    _, pacing = read_progress(excerpt.run.progress_lines, excerpt.run.entries, head)
    return pacing.complete and not excerpt.run.setback  # a count that has run out before may be an epoch's


def _first_line_again(opening: list[text.Line], between: list[text.Line]) -> int | None:
    shapes = (text.shape(raw) for _, raw in opening)
    first = next((shape for shape in shapes if len(shape) >= _SHORTEST_OPENING_LINE), None)
    if not first or re.search(rb"(?i)epoch|loss|warn|eval|valid", first):  # these come all through a run
        return None
    return next((offset for offset, raw in between if text.shape(raw) == first), None)


def _is_announced(excerpt: Excerpt, opening: list[text.Line], banners: list[bytes]) -> bool:
    """Then the next run would have been, too."""
    return bool(own_heading(excerpt)) or any(text.shape(raw) in banners for _, raw in opening)
