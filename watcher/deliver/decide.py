"""What to send one target, as a pure function of what it has heard, the verdict and the clock."""

import math
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from watcher.deliver.alert_states import STEADY_CHECKS, SWINGS, Change, Track, on_cleared, on_firing, on_passing_swing
from watcher.model.run import ENDED, LEAST_CHECK_SPAN_SECONDS, has_passed
from watcher.model.severity import RANK, Severity
from watcher.model.verdict import Alert, Notice, Verdict, Watch, alert_key, is_first_format, split_key

EventKind = Literal["alert", "reminder", "recovery", "end", "restart", "status", "notice"]

EVERY_RULE = "all"  # what a mute of the whole job names

_REMEMBERED_EVENTS = 200


class Notified(Struct):
    """What a target has heard of this run, or has waiting in its outbox."""

    run: str = ""
    firing: dict[str, Severity] = {}  # the open alerts, by key
    restarts: int = 0
    ended: bool = False
    alerted_at: float = 0
    heard_at: float | None = None
    tracks: dict[str, Track] = {}
    events: list[str] = []  # the latest passing events
    notices: list[str] = []  # by key
    held: list[str] = []  # the keys of the alerts that have fired under a mute, and are sent at its end
    # Only the first release wrote these two.
    passed: frozenset[str] = frozenset()
    blind_ticks: int = 0


class Policy(Struct, frozen=True):
    min_severity: Severity = "ok"
    remind: float | None = None
    status_every: float | None = None
    patience: int = 3  # checks in a row before a patient rule's alert is sent
    steady_checks: int = STEADY_CHECKS
    always: bool = False  # a healthy status too
    repeats: bool = False  # a live job's alerts at every check
    remembers: bool = True  # the next check will know what this one has sent
    muted: frozenset[str] = frozenset()  # by `watcher mute`

    def mutes(self, key: str) -> bool:
        rule, _, _ = split_key(key)[0].partition(" ")  # `metric grad_norm|`
        return EVERY_RULE in self.muted or rule in self.muted

    def at_interval(self, seconds: float | None) -> "Policy":
        """Three checks ten seconds apart say no more than one does, so quick checks count in groups."""
        group = math.ceil(LEAST_CHECK_SPAN_SECONDS / seconds) if seconds else 1
        return replace(self, patience=(self.patience - 1) * group + 1, steady_checks=self.steady_checks * group)


class Due(Struct):
    """The message that a check has for a target."""

    kind: EventKind = "status"
    alerts: list[Alert] = []  # all that concern the target
    started: list[Alert] = []  # those of them that lead the message
    waiting: list[Alert] = []
    swinging: list[Alert] = []  # those that will now be left alone until they are steady
    muted: list[Alert] = []  # they would concern it
    resolved: dict[str, Severity] = {}  # by key, each with the severity that it had
    notices: list[Notice] = []  # those that the target has not heard


def decide(before: Notified, verdict: Verdict, now: float, policy: Policy) -> tuple[Notified, Due | None]:
    notified = _for_this_run(before, verdict)
    if verdict.job_status.state in ENDED:  # the last message is always sent, and holds everything
        policy, notified.held = replace(policy, muted=frozenset()), []
    due = _concerning(before, notified, verdict, policy)
    _follow_lasting(notified, due, verdict, policy)
    _follow_silent(notified, due, verdict, policy)
    _follow_passing(notified, due, verdict)
    due.notices = _unheard_notices(notified, verdict, policy)
    restarted = verdict.restarts > before.restarts and before.heard_at is not None
    kind = _choose_kind(notified, due, verdict, now, policy, restarted)
    kind = kind or _notice_kind(due, policy)
    if kind:
        notified.notices = [*notified.notices, *(notice.key for notice in due.notices)][-_REMEMBERED_EVENTS:]
    _record(notified, due, kind, verdict, now)
    return notified, replace(due, kind=kind) if kind else None


def _for_this_run(before: Notified, verdict: Verdict) -> Notified:
    """A copy to work on. A new run has a clean slate."""
    notified = _with_subjects(before, verdict)
    if notified.run != verdict.run:
        return Notified(
            verdict.run, {key: level for key, level in notified.firing.items() if verdict.means_unwatched(key)}
        )
    notified.ended = notified.ended and not verdict.revived
    return notified


def _with_subjects(before: Notified, verdict: Verdict) -> Notified:
    """The first release stored one key for all of a rule's alerts. It stands for those that fire now."""
    notified = replace(before, firing={}, tracks=dict(before.tracks), events=list(before.events), passed=frozenset())
    notified.held = list(before.held)
    for key, severity in before.firing.items():
        if not is_first_format(key):
            notified.firing[key] = severity
        elif key in before.passed:
            # A chain's broken job is the one passing event that is seen at more than one check.
            notified.events += [event for alert in verdict.alerts if alert.cause for event in _event_ids(alert)]
        else:
            notified.firing.update(dict.fromkeys(_keys_named(key, verdict), severity))
    return notified


def _keys_named(name: str, verdict: Verdict) -> list[str]:
    firing = [alert.key for alert in verdict.alerts if alert.name == name and not alert.transient]
    cleared = sorted(key for key in verdict.cleared if split_key(key)[0] == name)
    return firing or cleared[:1] or [name]


def _concerning(before: Notified, notified: Notified, verdict: Verdict, policy: Policy) -> Due:
    due = Due()
    for alert in verdict.alerts:
        if not _concerns(alert, verdict, notified, policy):
            continue
        is_muted = _is_muted(alert.key, verdict, policy) and not _is_an_unsent_end(alert, before, verdict)
        (due.muted if is_muted else due.alerts).append(alert)
    return due


def _is_muted(key: str, verdict: Verdict, policy: Policy) -> bool:
    """A job that is not watched would end unheard, so no mute hides that."""
    return policy.mutes(key) and not verdict.means_unwatched(key)


def _is_an_unsent_end(alert: Alert, before: Notified, verdict: Verdict) -> bool:
    """The crash of the run before this one, which no check saw end."""
    return alert.transient and bool(alert.cause) and before.run not in ("", verdict.run) and not before.ended


def _concerns(alert: Alert, verdict: Verdict, notified: Notified, policy: Policy) -> bool:
    if verdict.means_unwatched(alert.key):
        return True
    if notified.ended:  # only a grave new fact is worth a message after the last
        return alert.severity == "critical"
    return RANK[alert.severity] >= RANK[policy.min_severity]


def _follow_lasting(notified: Notified, due: Due, verdict: Verdict, policy: Policy) -> None:
    worst_by_key = {alert.key: alert for alert in reversed(due.alerts) if not alert.transient}
    for alert in worst_by_key.values():
        _follow_firing(alert, verdict.watch(alert.name), notified, due, policy)
    newly_held = [alert.key for alert in due.muted if not alert.transient]
    notified.held = [key for key in dict.fromkeys(notified.held + newly_held) if key not in worst_by_key]


def _follow_firing(alert: Alert, watch: Watch, notified: Notified, due: Due, policy: Policy) -> None:
    patience = policy.patience if watch.traits.patient else 1
    before = replace(notified.tracks.get(alert.key, Track()), settings=watch.settings)
    track, change = on_firing(before, alert.severity, notified.firing.get(alert.key), patience, policy.steady_checks)
    notified.tracks[alert.key] = track
    if alert.key in notified.held:
        change = Change.STARTED
    if change is Change.WAITING:
        due.waiting.append(alert)
    elif change is Change.STARTED or (policy.repeats and not notified.ended):
        due.started.append(alert)
    if track.swinging and track.starts > before.starts:
        due.swinging.append(alert)


def _follow_silent(notified: Notified, due: Due, verdict: Verdict, policy: Policy) -> None:
    """An alert that does not fire has cleared, or is no longer watched, or stays open because nothing is known."""
    firing = {alert.key for alert in verdict.alerts if not alert.transient}
    for key in sorted((notified.firing.keys() | notified.tracks.keys() | set(notified.held)) - firing):
        has_cleared = key in verdict.cleared and (not notified.ended or verdict.means_unwatched(key))
        if not _is_still_watched(key, notified, verdict) or (has_cleared and _is_muted(key, verdict, policy)):
            _forget(key, notified)
        elif has_cleared:
            _clear(key, notified, due, policy)


def _forget(key: str, notified: Notified) -> None:
    notified.firing.pop(key, None)
    notified.tracks.pop(key, None)
    notified.held = [held for held in notified.held if held != key]


def _is_still_watched(key: str, notified: Notified, verdict: Verdict) -> bool:
    """To mute a rule, or to move its limit, is no recovery."""
    if not verdict.judged:
        return True
    watch = verdict.watches.get(split_key(key)[0])
    return watch is not None and (key not in notified.tracks or notified.tracks[key].settings == watch.settings)


def _clear(key: str, notified: Notified, due: Due, policy: Policy) -> None:
    notified.held = [held for held in notified.held if held != key]
    track, change = on_cleared(notified.tracks.pop(key, Track()), key in notified.firing, policy.steady_checks)
    if track:
        notified.tracks[key] = track
    if change is Change.RESOLVED:
        due.resolved[key] = notified.firing.pop(key)


def _event_ids(alert: Alert) -> list[str]:
    return [alert_key(alert.name, event) for event in alert.events]


def _follow_passing(notified: Notified, due: Due, verdict: Verdict) -> None:
    for alert in due.alerts:
        unheard = [event for event in _event_ids(alert) if event not in notified.events]
        if not unheard:
            continue
        notified.events = (notified.events + unheard)[-_REMEMBERED_EVENTS:]
        watch = verdict.watch(alert.name)
        if not watch.traits.damps_events:
            due.started.append(alert)
            continue
        track, change = on_passing_swing(notified.tracks.get(alert.key, Track(watch.settings)))
        notified.tracks[alert.key] = track
        if change is Change.STARTED:
            due.started.append(alert)
        if track.starts == SWINGS:
            due.swinging.append(alert)


def _unheard_notices(notified: Notified, verdict: Verdict, policy: Policy) -> list[Notice]:
    if policy.min_severity != "ok" or notified.ended:
        return []
    return [notice for notice in verdict.notices if notice.key not in notified.notices and not policy.mutes(notice.key)]


def _choose_kind(
    notified: Notified, due: Due, verdict: Verdict, now: float, policy: Policy, restarted: bool
) -> EventKind | None:
    is_over = verdict.job_status.state in ENDED
    wants_good_news = policy.min_severity == "ok"
    if is_over and not notified.ended:
        if wants_good_news or due.alerts:
            return "end"
    elif due.started:
        return "alert"
    elif due.resolved:
        return "recovery"
    if EVERY_RULE in policy.muted:
        return None
    if restarted and wants_good_news:
        return "restart"
    return _periodic_kind(notified, due, now, policy, is_over)


def _notice_kind(due: Due, policy: Policy) -> EventKind | None:
    """Where it would be sent again at each check, a notice waits for another message to carry it."""
    return "notice" if due.notices and policy.remembers and not policy.repeats else None


def _periodic_kind(notified: Notified, due: Due, now: float, policy: Policy, is_over: bool) -> EventKind | None:
    is_critical = any(alert.severity == "critical" for alert in due.alerts)
    if not is_over and is_critical and _is_due(notified.alerted_at, now, policy.remind):
        return "reminder"
    wants_status = policy.min_severity == "ok" and not is_over and _is_due(notified.heard_at, now, policy.status_every)
    return "status" if policy.always or wants_status else None


def _is_due(last: float | None, now: float, interval: float | None) -> bool:
    """A time that lies ahead comes from a clock that has been corrected, and must not hold anything back."""
    if last is None or interval is None:
        return False
    return now < last or has_passed(interval, last, now)


def _record(notified: Notified, due: Due, kind: EventKind | None, verdict: Verdict, now: float) -> None:
    notified.restarts = verdict.restarts
    notified.ended = notified.ended or verdict.job_status.state in ENDED
    if kind not in (None, "notice") or notified.heard_at is None:
        notified.heard_at = now
    if kind in (None, "notice"):  # a notice puts off no reminder and no status
        return
    if kind != "status":
        notified.alerted_at = now
    # A message about an alert holds everything that fires, the alerts that were still waiting included.
    for alert in (*due.waiting, *due.started) if kind in ("alert", "end") else ():
        if not alert.transient:
            notified.firing[alert.key] = alert.severity
