"""Trainer's bars have no titles. In a tracker's copy of its output, only their counts tell them apart."""

from collections import defaultdict

from watcher.observe.logs.numbers.entries import Entry


def mark_evaluation_bars(entries: list[Entry]) -> None:
    """A bar that starts again while another one keeps rising is that of the evaluations."""
    bars = _nameless_bars(entries)
    rising = [frames for frames in bars if not _starts_again(frames)]
    for frames in filter(_starts_again, bars):
        if any(_runs_beside(outer, frames) for outer in rising):
            for frame in frames:
                frame.phase = "eval"


def _nameless_bars(entries: list[Entry]) -> list[list[Entry]]:
    """The frames of each."""
    by_total: dict[int, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.bar and not entry.phase and entry.total:
            by_total[entry.total].append(entry)
    return list(by_total.values())


def _starts_again(frames: list[Entry]) -> bool:
    steps = [frame.step or 0 for frame in frames]
    return steps != sorted(steps)


def _runs_beside(outer: list[Entry], inner: list[Entry]) -> bool:
    first, last = inner[0].offset, inner[-1].offset
    return outer[0].offset < first and any(first < frame.offset < last for frame in outer)
