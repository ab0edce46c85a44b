"""How far the run is, how fast it goes, and whether it has reached its last step."""

import re
from contextlib import suppress
from itertools import groupby, pairwise

from watcher.model.series import Pacing, Progress
from watcher.observe.logs.numbers import clock
from watcher.observe.logs.numbers.counters import MULTIPLES
from watcher.observe.logs.numbers.entries import Entry
from watcher.observe.logs.numbers.labels import LOSS_KINDS
from watcher.observe.logs.numbers.timeline import ProgressLine, steps_restart
from watcher.support import units

_ASSIGNED = r"""['"]?[ .]*(?:[:=]| (?! ))[ '"]*(\d[\d,_]{0,20})(?![.\d]{0,40}[1-9e])"""
_KEY_START = r"(?:^|(?<=[^\w -])|(?<=\W )|(?<=--)|(?<=\n))"  # not the end of `warmup steps`
_DECLARED_STEPS = (
    rf"(?:(?<![a-z_])(?:total optimization steps|(?:max|total|num|train)[_ -](?:train(?:ing)?[_ -])?"
    rf"(?:steps|iters?|iterations|updates?))|{_KEY_START}steps){_ASSIGNED}"
)
_DECLARED_EPOCHS = (
    rf"(?:(?<![a-z_])(?:max|total|num|n|nb|number of|num_train)[_ -]?epochs?"
    rf"|\btrain_epochs|{_KEY_START}epochs){_ASSIGNED}"
    r"|training for (\d+) epochs"
)
_SPAN = r"(?:(\d+) days?, )?((?:\d+:)?\d+:\d\d)"
_RATE = r"(?<![\d.])(\d{1,9}(?:\.\d+)?)"
_COUNT_TO_AN_END = r"(?<![\w./])[\d.]{1,12}(?:[kMGT]i?B?)?(?:/\d|%|K \.)"  # 1.9G/10G, 19%, and wget's 1900K ....
_GAUGE = r"(?i)\b(?:util\w{0,7}|usage|mem(?:ory)?|v?ram|power|fan)\b|\b[cg]pu\W{1,3}[\d.]{1,6}%"  # GPU util: 97%
_NO_ACTIVITY = str((None, None, None))
_ENOUGH_PACED = 12
_FEWEST_PACED = 6  # lines, so that one jump of the clock is outnumbered


def read_progress(marks: list[ProgressLine], entries: list[Entry], head: bytes) -> tuple[Progress, Pacing]:
    activity = _activity(marks, entries)
    pacing = Pacing(activity=activity, active=activity != _NO_ACTIVITY, preparing=any(entry.bar for entry in entries))
    if not marks:
        return Progress(), pacing
    last, first = marks[-1], marks[0]
    pacing.per_epoch = steps_restart(marks)
    progress = _as_printed(last)
    if last.step is not None and not pacing.per_epoch:
        beside = (entry.total for entry in reversed(entries) if entry.bar and entry.trains and entry.total)
        progress.total = progress.total or next((total for total in beside if total >= last.step), None)
        progress.total = progress.total or _declared(_DECLARED_STEPS, head, last.step)
    if last.epoch is not None and not progress.epochs and (pacing.per_epoch or not progress.total):
        progress.epochs = _declared(_DECLARED_EPOCHS, head, last.epoch)
    scale = _Scale(progress, pacing.per_epoch, entries)

    trains = any(entry.trains for entry in entries)
    first_lap = not trains and (last.epoch or 0) <= 1 and first.epoch == last.epoch
    pacing.at_zero = (
        first_lap and last.entry.bar and not any(mark.step for mark in marks) and (last.step == 0 or not last.epoch)
    )
    only_a_heading = (first_lap and last.step is None and not last.entry.bar) or (
        len(marks) == 1 and last.place == (None, None)
    )
    # A nameless bar that has run out with no loss beside it may have been loading data.
    a_chore = not trains and last.entry.bar and not last.entry.phase and last.step == last.entry.total
    pacing.began = not (pacing.at_zero or only_a_heading or a_chore)
    done, interval = scale.done(last), scale.interval(marks)
    if done is not None and scale.whole:
        progress.fraction = min(1.0, done / scale.whole)
        pacing.fraction_at_start = min(1.0, max(0.0, (scale.done(first) or 0) - interval) / scale.whole)
        # An epoch's summary shows that the steps above it were only that epoch's.
        summed_up = last.epoch is None and any(
            entry.trains and entry.epoch in (0, 1) and "{" not in entry.text for entry in entries
        )
        pacing.complete = pacing.began and not summed_up and _is_complete(marks, scale, interval)
    if done is not None and interval:
        pacing.lines = max(1.0, (done - (scale.done(first) or 0)) / interval + 1)
    _add_times(progress, pacing, marks, scale, interval)
    return progress, pacing


def _as_printed(mark: ProgressLine) -> Progress:
    """A total is given only beside its count."""
    progress = Progress(step=mark.step, epoch=mark.epoch)
    if mark.step is not None:
        progress.total = mark.entry.total
    if mark.epoch is not None:
        progress.epochs = mark.epochs or None
    return progress


class _Scale:
    """Measures the whole run in one unit: steps where that is possible, else epochs."""

    def __init__(self, progress: Progress, per_epoch: bool, entries: list[Entry]) -> None:
        self.per_epoch, self.lap = per_epoch, progress.total if per_epoch else None
        self.in_steps = progress.step is not None and (not per_epoch or bool(self.lap))
        epochs = [entry for entry in entries if entry.epoch is not None and entry.phase != "aside"]
        # Lightning's rich bar counts from 0/3 to 3/3; a hand-written loop from 0/4 to 3/4, or from 1/4 to 4/4.
        self.first_epoch = 0 if any(entry.epoch == 0 for entry in epochs) else 1
        self.epochs = progress.epochs
        if self.epochs and not self.first_epoch and any(e.bar and "•" in e.text for e in epochs):
            self.epochs += 1
        self.bar_of_epochs = any(entry.bar and entry.step is None for entry in epochs)
        if self.in_steps and not per_epoch:
            self.whole = progress.total
        else:
            self.whole = self.epochs * (self.lap or 1) if self.epochs else None

    def done(self, mark: ProgressLine) -> float | None:
        if self.in_steps and not self.per_epoch:
            return mark.step
        if mark.epoch is None:
            return None
        if self.lap:
            return (mark.epoch - self.first_epoch) * self.lap + (mark.step or 0)
        counts_finished = self.bar_of_epochs or mark.epoch != int(mark.epoch)
        return mark.epoch if counts_finished else mark.epoch - self.first_epoch + 1

    def interval(self, marks: list[ProgressLine]) -> float:
        """How far the run moves between two progress lines."""
        places = [place for mark in marks[-12:] if (place := self.done(mark)) is not None]
        gaps = [after - before for before, after in pairwise(places) if after > before]
        return sorted(gaps)[(len(gaps) - 1) // 2] if gaps else marks[-1].entry.rounding


def _is_complete(marks: list[ProgressLine], scale: _Scale, interval: float) -> bool:
    """Has the last line that the loop would print been printed?"""
    last = marks[-1]
    left = (scale.whole or 0) - (scale.done(last) or 0)
    outer = re.search(r"(?i)\b(?:fold|trial|seed|stage|round|task)\W{0,2}(\d{1,6})/(\d{1,6})", last.entry.text)
    if last.entry.rounding or (outer and int(outer[1]) < int(outer[2])):
        return False
    if last.step is None or not scale.in_steps:
        return left <= 0 and (last.entry.trains or last.entry.bar or last is not marks[0]) and _ran_out(marks, scale)
    if last.entry.bar:
        return left <= 0
    from_zero = any(mark.step == 0 for mark in marks)
    return left <= 0 or (left < interval + from_zero and left <= 0.1 * (scale.whole or 0))


def _ran_out(marks: list[ProgressLine], scale: _Scale) -> bool:
    """Where steps have no total, the last epoch must be as long as the others."""
    steps = [mark.step for mark in marks if mark.step is not None]
    return not (scale.per_epoch and steps) or steps[-1] >= max(steps)


def _declared(pattern: str, head: bytes, reached: float) -> int | None:
    """A total that the log's settings give, if the run has not passed it."""
    totals = [
        int(re.sub(rb"\D", b"", found[found.lastindex or 0])[:15]) for found in re.finditer(pattern.encode(), head)
    ]
    return next((total for total in reversed(totals) if total >= max(reached, 1)), None)


def _add_times(progress: Progress, pacing: Pacing, marks: list[ProgressLine], scale: _Scale, interval: float) -> None:
    last = marks[-1]
    pace = _measured_pace(marks, scale)
    if pace is None and (scale.in_steps or last.step is None):
        pace = _printed_pace(last.entry.text)
    if pace:
        progress.seconds_per_step = pace if scale.in_steps else None
        pacing.line_gap = pace * (interval or (scale.done(last) if last.entry.trains else 1) or 1)
    done = scale.done(last)
    if pace and scale.whole and done is not None:
        progress.eta_seconds = max(0.0, scale.whole - done) * pace
    elif not scale.per_epoch and (eta := re.search(rf"(?i)(?:<|\beta:? *){_SPAN}", last.entry.text)):
        progress.eta_seconds = _seconds(eta)
    elif not scale.per_epoch and (eta := re.search(r"(?i)\beta\W+((?:\d{1,4} ?[dhms] ?){1,4})\b", last.entry.text)):
        with suppress(ValueError):
            progress.eta_seconds = units.parse_duration(eta[1].strip())
    taken = _seconds_between(marks[0], last, scale)
    if taken is not None and taken >= 0:
        pacing.elapsed = _bar_time(last) if last.entry.bar else taken


def _measured_pace(marks: list[ProgressLine], scale: _Scale) -> float | None:
    """Over the later two thirds of the run: a bar's own rate jumps after each evaluation."""
    first = min((len(marks) - 1) // 3, max(0, len(marks) - _FEWEST_PACED))
    placed = [(mark, done) for mark in marks[first:] if (done := scale.done(mark)) is not None]
    stretches = []
    for (earlier, done_before), (later, done) in pairwise(_thinned(_distinct_places(placed))):
        if (seconds := _seconds_between(earlier, later, scale)) is not None:
            stretches.append(clock.Stretch(seconds, done - done_before))
    whole = clock.without_jumps(stretches)
    long_enough = whole.seconds >= (10 if marks[-1].entry.bar else 2)
    return whole.seconds / whole.steps if long_enough and whole.steps else None


def _distinct_places(placed: list[tuple[ProgressLine, float]]) -> list[tuple[ProgressLine, float]]:
    """Of lines that repeat a step, the first: a bar is redrawn, and each rank prints it."""
    return [next(repeats) for _, repeats in groupby(placed, key=lambda pair: pair[1])]


def _thinned(placed: list[tuple[ProgressLine, float]]) -> list[tuple[ProgressLine, float]]:
    """Evenly, and with the last one kept."""
    stride = max(1, len(placed) // _ENOUGH_PACED)
    return placed[(len(placed) - 1) % stride :: stride]


def _printed_pace(text: str) -> float | None:
    if match := re.search(rf"{_RATE} ?(m?)s(?:ec)? ?/ ?(?:it|step|batch|epoch)", text):
        return float(match[1]) / (1000 if match[2] else 1)
    if (match := re.search(rf"{_RATE} ?([kM]?)(?:it|steps?|batch|epoch)/s", text)) and float(match[1]):
        return 1 / (float(match[1]) * MULTIPLES[match[2]])
    match = re.search(rf"(?:per iteration \(ms\):|ms/batch) *{_RATE}", text)
    return float(match[1]) / 1000 if match else None


def _seconds_between(earlier: ProgressLine, later: ProgressLine, scale: _Scale) -> float | None:
    """By the lines' own clock: a bar's elapsed time, or a time stamp."""
    if earlier.entry.bar or later.entry.bar:
        start, end = _bar_time(earlier), _bar_time(later)
        return None if scale.per_epoch or start is None or end is None else end - start
    before, after = clock.read_stamp(earlier.entry.text), clock.read_stamp(later.entry.text)
    return clock.seconds_between(before, after) if before and after else None


def _bar_time(mark: ProgressLine) -> float | None:
    elapsed = re.search(rf"\[{_SPAN}[<,]", mark.entry.text)  # [01:23<04:56, 2.0it/s]
    return _seconds(elapsed) if elapsed else None


def _seconds(span: re.Match[str]) -> float:
    parts = [float(part[:9]) for part in reversed(span[2].split(":"))]
    return float((span[1] or "0")[:9]) * 86400 + sum(part * 60.0**power for power, part in enumerate(parts))


def _activity(marks: list[ProgressLine], entries: list[Entry]) -> str:
    """The latest step, loss, and count towards an end. A retry count or a clock is not in it."""
    losses = (
        [value.number for value in entry.values if value.kind in LOSS_KINDS]
        for entry in reversed(entries)
        if entry.trains
    )
    counts = (
        (entry.epoch, entry.step, _counts_in(entry))
        for entry in reversed(entries)
        if not re.search(r"(?i)retr[yi]|attempt|wait", entry.text)
    )
    count = next((count for count in counts if count != (None, None, [])), None)
    return str((marks[-1].place if marks else None, next(losses, None), count))[:300]


def _counts_in(entry: Entry) -> list[str]:
    """A gauge moves while the job hangs."""
    if not (entry.bar or entry.counts) and re.search(_GAUGE, entry.text):
        return []
    return re.findall(_COUNT_TO_AN_END, entry.text)
