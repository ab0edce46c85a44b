"""What to tell one target, as a pure function of what it has been told, the verdict and the clock."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from watcher.model.severity import RANK, Severity
from watcher.snapshot import ENDED
from watcher.verdict import Verdict

Kind = Literal["alert", "reminder", "recovery", "end", "restart", "status"]

_JITTER = 0.02  # ticks are never exactly an interval apart


class Told(Struct, frozen=True):
    """What a target has been told of this run, or has waiting in its outbox."""

    run: str = ""
    firing: dict[str, Severity] = {}
    passed: frozenset[str] = frozenset()  # those of `firing` that were over when they were told
    blind_ticks: int = 0
    restarts: int = 0
    ended: bool = False
    alerted_at: float = 0
    heard_at: float | None = None


class Policy(Struct, frozen=True):
    min_severity: Severity = "ok"
    remind: float | None = None
    status_every: float | None = None
    blind_ticks: int = 3
    always: bool = False


class Due(Struct, frozen=True):
    kind: Kind
    recovered: tuple[str, ...] = ()
    new: frozenset[str] = frozenset()  # the rules that lead the message


def decide(told: Told, verdict: Verdict, now: float, policy: Policy) -> tuple[Told, Due | None]:
    restarted = verdict.restarts > told.restarts and told.heard_at is not None
    if told.run != verdict.run:
        told = Told(verdict.run, {key: level for key, level in told.firing.items() if key == "config"})
    over = verdict.ending.state in ENDED
    firing = _firing(verdict, policy)
    blind_ticks = told.blind_ticks + 1 if "blind" in firing else 0
    worse = {key for key, level in firing.items() if RANK[level] > RANK[told.firing.get(key, "ok")]}
    if blind_ticks < policy.blind_ticks:
        worse.discard("blind")
    if told.ended:  # only a grave new fact, or a broken job file, is worth a message after the last
        worse = {key for key in worse if firing[key] == "critical" or key == "config"}
    silent = told.firing.keys() - firing.keys()
    held = {key for key in silent - told.passed if key in verdict.held or _rule(key) in verdict.held}
    kept = silent - {"config"} if told.ended else held
    recovered = tuple(sorted(silent - kept - told.passed))

    wants_notices = policy.min_severity == "ok"
    reasons: list[tuple[Kind, object]] = [
        ("end", over and not told.ended and (wants_notices or firing)),
        ("alert", worse),
        ("recovery", recovered and (told.ended or not over)),
        ("restart", restarted and wants_notices),
        ("reminder", not over and "critical" in firing.values() and _is_due(told.alerted_at, now, policy.remind)),
        ("status", policy.always or (wants_notices and not over and _is_due(told.heard_at, now, policy.status_every))),
    ]
    kind = next((kind for kind, applies in reasons if applies), None)

    # A message holds everything that fires. Without one, only what had been told stays told.
    known = firing if kind else {key: level for key, level in firing.items() if key in told.firing}
    lasting = {alert.key for alert in verdict.alerts if not alert.passed} | (told.firing.keys() - told.passed)
    after = replace(
        told,
        firing={**{key: told.firing[key] for key in kept}, **known},
        passed=frozenset(known.keys() - lasting),
        blind_ticks=blind_ticks,
        restarts=verdict.restarts,
        ended=told.ended or over,
        alerted_at=now if kind not in (None, "status") else told.alerted_at,
        heard_at=now if kind or told.heard_at is None else told.heard_at,
    )
    if not kind:
        return after, None
    return after, Due(kind, recovered if kind != "end" else (), frozenset(map(_rule, worse)))


def _rule(key: str) -> str:
    return key.partition(" ")[0]


def _firing(verdict: Verdict, policy: Policy) -> dict[str, Severity]:
    """Each alert at its worst. A broken job file is told to every target: it means that nothing is watched."""
    return {
        alert.key: alert.severity
        for alert in reversed(verdict.alerts)
        if RANK[alert.severity] >= RANK[policy.min_severity] or alert.rule == "config"
    }


def _is_due(last: float | None, now: float, interval: float | None) -> bool:
    return last is not None and interval is not None and not 0 <= now - last < interval * (1 - _JITTER)
