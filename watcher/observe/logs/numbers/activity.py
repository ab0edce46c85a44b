"""A short text that changes whenever a job advances, so that two checks can compare it."""

import re

from watcher.observe.logs.numbers.entries import Entry
from watcher.observe.logs.numbers.labels import has_cue
from watcher.observe.logs.numbers.timeline import ProgressLine

NO_ACTIVITY = str((None, None, None))

_COUNT_TO_AN_END = r"(?<![\w./])[\d.]{1,12}(?:[kMGT]i?B?)?(?:/\d|%|K \.)"  # 1.9G/10G, 19%, and wget's 1900K ....
# These two go on changing while a job hangs.
_GAUGE = r"(?i)\b(?:util\w{0,7}|usage|mem(?:ory)?|v?ram|power|fan)\b|\b[cg]pu\W{1,3}[\d.]{1,6}%"  # GPU util: 97%
_RETRY = ("retry", "retri", "attempt", "wait")  # waiting for a lock, try 7/99
_LONGEST_ACTIVITY = 300  # characters


def read_activity(lines: list[ProgressLine], entries: list[Entry]) -> str:
    """The latest step, loss, and count towards an end. The state file keeps it, so its form must not change."""
    place = lines[-1].place if lines else None
    return str((place, _latest_losses(entries), _latest_counts(entries)))[:_LONGEST_ACTIVITY]


def _latest_losses(entries: list[Entry]) -> list[float] | None:
    for entry in reversed(entries):
        if entry.has_training_loss:
            return entry.losses
    return None


def _latest_counts(entries: list[Entry]) -> tuple[float | None, int | None, list[str]] | None:
    for entry in reversed(entries):
        if has_cue(entry.text.lower(), _RETRY):
            continue
        counts = _counts_to_an_end(entry)
        if entry.has_count or counts:
            return entry.epoch, entry.step, counts
    return None


def _counts_to_an_end(entry: Entry) -> list[str]:
    if not (entry.bar or entry.has_count) and re.search(_GAUGE, entry.text):
        return []
    return re.findall(_COUNT_TO_AN_END, entry.text)
