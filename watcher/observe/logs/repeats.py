"""Counts, step by step, the complaints that a run has printed again and again around its latest steps."""

import math
import re
from collections import Counter
from itertools import pairwise

from watcher.model.series import Complaint, Point, Span, Trouble
from watcher.observe.logs.numbers.complaints import Remark, read_remark
from watcher.observe.logs.numbers.entries import Entry
from watcher.observe.logs.numbers.timeline import ProgressLine
from watcher.observe.logs.reading import text
from watcher.observe.logs.sampler import COMPLAINT_CUES, LineSampler

_REACH = 128 * 1024  # bytes, on each side of the last step
_MOST_LINES = 1500  # on each side
_REPEATED = 3  # lines of one shape
_MOST_SHAPES = 40
_PROCESS = r"(?i)\b(?:rank|pid)\W{0,2}(\d+)|^\W?(\d+)\]?: "  # [rank3]:, Rank 3, (Worker pid=5230) or srun's 3:

_Place = tuple[float | None, int | None]  # an epoch, or whatever else tells two places apart, and a step
_Said = list[tuple[Entry, Remark]]


def read_complaints(sampler: LineSampler, begins: int, last_step: ProgressLine | None) -> list[Complaint]:
    """`begins` is where the run does."""
    middle = last_step.offset if last_step else sampler.source.size
    lines = sampler.block(max(begins, middle - _REACH), middle).lines()[-_MOST_LINES:]
    lines += sampler.block(max(begins, middle - 1), middle + _REACH).lines()[:_MOST_LINES]
    shapes = _shapes_of_complaints(lines)
    if not shapes:
        return []
    complaining = {offset for offset, raw in lines if text.shape(raw) in shapes}
    last_offset, last_raw = lines[-1]
    entries = list(sampler.peek(max(begins, lines[0][0] - 1), last_offset + len(last_raw)))
    by_step = _by_step(entries, complaining, last_step if last_step and last_step.has_place else None)
    troubles = dict.fromkeys(remark.trouble for said in by_step.values() for _, remark in said)
    return [_complaint(trouble, by_step) for trouble in troubles]


def _shapes_of_complaints(lines: list[text.Line]) -> set[bytes]:
    """One line of each shape is read, so a healthy log that only has the words costs little."""
    cued = [raw for _, raw in lines if any(cue in raw.lower() for cue in COMPLAINT_CUES)]
    latest = {text.shape(raw): raw for raw in cued}
    counts = Counter(map(text.shape, cued)).most_common(_MOST_SHAPES)
    return {shape for shape, count in counts if count >= _REPEATED and _complains(latest[shape])}


def _complains(raw: bytes) -> bool:
    return any(map(read_remark, text.unglue(text.clean(raw))))


def _by_step(entries: list[Entry], complaining: set[int], last_step: ProgressLine | None) -> dict[_Place, _Said]:
    """What was said after each step, up to the next. Ranks that log the same step share an item."""
    place: _Place = (None, None)
    by_step: dict[_Place, _Said] = {place: []}
    counted_to = last_step.offset if last_step else -1
    for entry in entries:
        if last_step and _counts_like(entry, last_step):
            place = (entry.epoch, entry.step)
        elif entry.has_training_loss and not entry.has_nan_loss and entry.offset > counted_to:
            place = (entry.offset, None)  # training goes on, by an unknown number of steps
        said = by_step.setdefault(place, [])
        if entry.offset in complaining and (remark := read_remark(entry.text)):
            said.append((entry, remark))
    return by_step


def _counts_like(entry: Entry, last_step: ProgressLine) -> bool:
    """A log may count several things. The last step itself may be a table's row, which has no count on its own."""
    if entry.offset == last_step.offset and not entry.has_count:
        entry.epoch, entry.step = last_step.place
        return True
    is_same_counter = entry.total == last_step.entry.total and (entry.step is None) == (last_step.entry.step is None)
    return entry.has_count and entry.may_be_training and is_same_counter and entry.offset <= last_step.offset + 1


def _complaint(trouble: Trouble, by_step: dict[_Place, _Said]) -> Complaint:
    own = {place: [item for item in said if item[1].trouble == trouble] for place, said in by_step.items()}
    *_, since_last_step = own.values()
    said = [(step, entry, remark) for (_, step), items in own.items() for entry, remark in items]
    step, first, _ = said[0]
    _, last, remark = said[-1]
    return Complaint(
        trouble,
        first=Point(math.nan, first.offset, step, line=first.text),
        line=last.text,
        spans=[Span(_steps_between(place, following), _times(own[place])) for place, following in pairwise(own)],
        since_last_step=_times(since_last_step),
        loss_scale=remark.loss_scale,
    )


def _steps_between(place: _Place, following: _Place) -> int | None:
    (_, step), (_, next_step) = place, following
    if step is None or next_step is None:
        return None
    return max(1, next_step - step)


def _times(said: _Said) -> int:
    """By the process that said it most often, since every rank may report the same step."""
    by_process = Counter[str]()
    for entry, remark in said:
        by_process[str(re.findall(_PROCESS, entry.text)[:1])] += remark.times
    return max(by_process.values(), default=0)
