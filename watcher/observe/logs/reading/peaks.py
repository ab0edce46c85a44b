"""Finds where a metric is above its limit, without parsing each line."""

import re
from collections.abc import Iterator

DIGITS = b"0123456789"
# The two halves of `entropy=3.5e-01` or `'entropy': 3.5` after the name. There may be colours between them.
_GAP = rb"""(?:['" :=]|\x1b\[[\d;]*m){1,8}"""
_NUMBER = rb"(-?\d+\.?\d*(?:e[-+]?\d+)?)"


class PeakFinder:
    """For one metric, under each name that a log may give it."""

    def __init__(self, names: tuple[str, ...], above: float) -> None:
        self._names, self._above = [name.encode().lower() for name in names], above
        self._patterns: dict[bytes, re.Pattern[bytes]] = {}

    def learn(self, shapes: bytes) -> None:
        """A name is searched for only once the log has used it. `shapes` are lines in lower case, without digits."""
        for name in self._names:
            if name not in self._patterns and name.translate(None, DIGITS) in shapes:
                self._patterns[name] = re.compile(re.escape(name) + _GAP + self._not_plainly_low() + _NUMBER)

    def peaks(self, chunk: bytes) -> Iterator[int]:
        """For each name, where its highest value is, if that is above the limit."""
        for name, pattern in self._patterns.items():
            matches = pattern.finditer(chunk.lower() if name.isascii() else chunk)
            if values := [(float(match[1]), match.start()) for match in matches]:
                highest, at = max(values)
                if highest > self._above:
                    yield at

    def _not_plainly_low(self) -> bytes:
        """Skips a value whose first digit shows it to be low: under a limit of 2, that is 0.93 or 1.5 but not 1.5e3."""
        highest_low_digit = min(int(self._above) - 1, 9)
        if highest_low_digit < 0:
            return b""
        return rb"(?![0-%d]\.\d*(?![\de]))" % highest_low_digit
