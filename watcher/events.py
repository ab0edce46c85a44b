"""What to tell one target, as a pure function of what it has been told, the verdict and the clock."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from watcher.snapshot import ENDED
from watcher.verdict import RANK, Severity, Verdict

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


def decide(told: Told, verdict: Verdict, now: float, policy: Policy) -> tuple[Told, Due | None]:
    restarted = verdict.restarts > told.restarts and told.heard_at is not None
    if told.run != verdict.run:
        config = {rule: level for rule, level in told.firing.items() if rule == "config"}
        told = Told(verdict.run, config)
    over = verdict.ending.state in ENDED
    blind_ticks = told.blind_ticks + 1 if any(alert.rule == "blind" for alert in verdict.alerts) else 0
    firing = _firing(
        verdict, policy, mention_blind=blind_ticks >= policy.blind_ticks or "blind" in told.firing
    )
    worse = {
        rule
        for rule, level in firing.items()
        if rule not in told.firing or RANK[level] > RANK[told.firing[rule]]
    }
    silent = {rule for rule in told.firing if rule not in firing}
    kept = silent & (verdict.held - told.passed) if not told.ended else silent - {"config"}
    recovered = tuple(sorted(silent - kept - told.passed))
    if told.ended:  # only a grave new fact, or a broken job file, is worth a message after the last
        worse = {rule for rule in worse if firing[rule] == "critical" or rule == "config"}

    kind: Kind | None = None
    wants_notices = policy.min_severity == "ok"
    if over and not told.ended:
        kind, recovered = "end" if wants_notices or firing else None, ()
    elif worse:
        kind = "alert"
    elif recovered:
        kind = "recovery"
    elif restarted and wants_notices:
        kind = "restart"
    elif _is_due(told.alerted_at, now, policy.remind) and "critical" in firing.values() and not over:
        kind = "reminder"
    elif wants_notices and not over and _is_due(told.heard_at, now, policy.status_every):
        kind = "status"
    kind = kind or ("status" if policy.always else None)

    lasting = {alert.rule for alert in verdict.alerts if not alert.passed} | (
        told.firing.keys() - told.passed
    )
    after = replace(
        told,
        firing={**{rule: told.firing[rule] for rule in kept}, **firing},
        passed=frozenset(firing.keys() - lasting),
        blind_ticks=blind_ticks,
        restarts=verdict.restarts,
        ended=told.ended or over,
        alerted_at=now if kind not in (None, "status") else told.alerted_at,
        heard_at=now if kind or told.heard_at is None else told.heard_at,
    )
    return after, Due(kind, recovered) if kind else None


def _firing(verdict: Verdict, policy: Policy, mention_blind: bool) -> dict[str, Severity]:
    """Each rule at its worst. A broken job file is told to every target: it means that nothing is watched."""
    return {
        alert.rule: alert.severity
        for alert in reversed(verdict.alerts)
        if (RANK[alert.severity] >= RANK[policy.min_severity] or alert.rule == "config")
        and (alert.rule != "blind" or mention_blind)
    }


def _is_due(last: float | None, now: float, interval: float | None) -> bool:
    return last is not None and interval is not None and not 0 <= now - last < interval * (1 - _JITTER)
