"""NaN in a log that calls none of its values a loss: `[nan, nan, nan, 1200, 0.0002]`."""

import math
import re

from watcher.model.series import ANNOUNCED
from watcher.observe.logs.numbers.entries import Entry, Value
from watcher.observe.logs.numbers.labels import EVAL, tokens
from watcher.observe.logs.reading.text import shape

_IN_A_ROW = 3
_NAN = r"(?i)\bnan\b"
_FRACTION = r"\d\.\d"


def announce_nans(entries: list[Entry]) -> None:
    """Where a line that used to be finite now keeps coming with mostly NaN, it says that the loss is NaN."""
    latest = next(filter(_is_mostly_nan, reversed(entries)), None)
    if not latest or any(entry.losses for entry in entries):
        return
    alike = [entry for entry in entries if _form(entry) == _form(latest)]
    was_finite = not re.search(_NAN, alike[0].text)
    if was_finite and all(map(_is_mostly_nan, alike[-_IN_A_ROW:])):
        for entry in filter(_is_mostly_nan, alike):
            entry.values = [*entry.values, Value(ANNOUNCED, "component", math.nan)]


def _is_mostly_nan(entry: Entry) -> bool:
    if len(re.findall(_NAN, entry.text)) <= len(re.findall(_FRACTION, entry.text)):
        return False
    return entry.may_be_training and EVAL.isdisjoint(tokens(entry.text))


def _form(entry: Entry) -> bytes:
    return shape(re.sub(_NAN, "", entry.text).replace("e-", "").encode())
