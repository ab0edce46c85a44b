"""How grave an alert is."""

from collections.abc import Iterable
from typing import Literal

Severity = Literal["ok", "unknown", "warning", "critical"]
RANK: dict[Severity, int] = {"ok": 0, "unknown": 1, "warning": 2, "critical": 3}
EXIT_CODE: dict[Severity, int] = {"ok": 0, "warning": 1, "critical": 2, "unknown": 3}


def worst(severities: Iterable[Severity]) -> Severity:
    return max(severities, key=RANK.__getitem__, default="ok")
