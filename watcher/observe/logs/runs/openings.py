"""The text with which a run opens, and the lines around it."""

import re

from watcher.observe.logs.errors.tracebacks import Error
from watcher.observe.logs.excerpt import Excerpt
from watcher.observe.logs.reading import text
from watcher.observe.logs.runs.headings import Heading, headings_in

REACH = 64 * 1024  # of the text between two runs, so much is read at each end
_FIRST_LINES = 4
# Resuming from out/checkpoint-40, or torchrun's: 2/3 attempts left; will restart worker group
_RESUMES = rb"(?i)\bresum(?:e|ed|ing)\b|restor(?:ed|ing) .{0,30}(?:checkpoint|state)|will restart worker"


def own_heading(excerpt: Excerpt) -> Heading | None:
    """The first certain heading above the run's first step, or else a doubtful one among its first lines."""
    certain = [heading for heading in opening_headings(excerpt) if heading.certain]
    first_lines = lines_between(excerpt, excerpt.start, min(_end_of_opening(excerpt), excerpt.start + text.LONGEST))
    return next(iter(certain or headings_in(first_lines[:_FIRST_LINES])), None)


def opening_headings(excerpt: Excerpt) -> list[Heading]:
    return headings_in(lines_between(excerpt, excerpt.start, _end_of_opening(excerpt)))


def _end_of_opening(excerpt: Excerpt) -> int:
    firsts = [line.offset for line in excerpt.steps()[:1]] + [error.offset for error in excerpt.deaths[:1]]
    return min(excerpt.start + REACH, excerpt.end, *firsts)


def opens_as_a_resume(excerpt: Excerpt) -> bool:
    return says_it_resumes(excerpt.sampler.source.read(excerpt.start, _end_of_opening(excerpt)))


def says_it_resumes(opening: bytes) -> bool:
    """A setting such as `resume: false` does not."""
    lines = (line for line in opening.splitlines() if re.search(_RESUMES, line))
    return any(not re.search(rb"(?i)resume\W{0,2}[:=]|\bno\b|\bnot\b|scratch", line) for line in lines)


def opening_in(lines: list[text.Line], errors: list[Error], banners: list[bytes]) -> int | None:
    """The first heading or banner after the last death. A doubtful heading may be a section of the earlier run."""
    died = max((error.end for error in errors if error.certain), default=-1)
    return _first_opening([line for line in lines if line[0] > died], banners)


def _first_opening(lines: list[text.Line], banners: list[bytes]) -> int | None:
    banner = [offset for offset, raw in lines if text.shape(raw) in banners][:1]
    headings = headings_in(lines)
    if certain := [heading.offset for heading in headings if heading.certain]:
        return min(certain + banner)
    doubtful = [heading.offset for heading in headings if not banner or heading.offset <= banner[0]]
    return min(banner + doubtful[-1:], default=None)


def lines_between(excerpt: Excerpt, start: int, end: int) -> list[text.Line]:
    """Those that begin between two offsets. The middle of a long text is left out."""
    middle = min(end, start + REACH)
    lines = excerpt.sampler.block(start - 1, middle + text.LONGEST).lines()
    if middle < end:
        later = excerpt.sampler.block(max(middle, end - REACH), end + 1).lines()
        lines = sorted({*lines, *later})
    return [part for line in lines for part in _unglued(line) if start <= part[0] < end]


def _unglued(line: text.Line) -> list[text.Line]:
    """A run that is killed leaves its bar open, and the next one goes on in the same line."""
    offset, raw = line
    first = len(text.unglue(raw.decode("latin-1"))[0])  # in which a character is a byte
    return [(offset, raw[:first]), (offset + first, raw[first:])] if first < len(raw) else [line]


def line_after(excerpt: Excerpt, offset: int) -> int:
    lines = excerpt.sampler.block(offset, offset + 2 * text.LONGEST).lines(0, text.LONGEST)
    return next((start for start, _ in lines if start > offset), excerpt.end)
