"""What the rules make of a snapshot."""

from msgspec import Struct

from watcher.model.severity import Severity, worst
from watcher.snapshot import Ending

RULE_IDS = (
    "config",
    "nan",
    "alive",
    "error",
    "gpu",
    "alpha",
    "expect",
    "stall",
    "diverged",
    "metric",
    "deadline",
    "vram",
    "leak",
    "leftover",
    "cpu_only",
    "temperature",
    "disk",
    "ram",
    "blind",
)


class Alert(Struct):
    rule: str
    severity: Severity
    summary: str
    cause: str | None = None
    evidence: list[str] = []
    advice: list[str] = []
    passed: bool = False  # it was over before anyone looked, so no recovery will follow
    offset: int | None = None  # where in the log it began
    subject: str = ""  # where one rule watches several things, each is told on its own

    @property
    def key(self) -> str:
        return f"{self.rule} {self.subject}".strip()


class Verdict(Struct):
    ending: Ending
    alerts: list[Alert] = []  # the worst first
    held: set[str] = set()  # rules that are silent, but cannot be said to have recovered
    notes: list[str] = []
    run: str = ""
    restarts: int = 0
    time_left: float | None = None

    @property
    def status(self) -> Severity:
        return worst(alert.severity for alert in self.alerts)
