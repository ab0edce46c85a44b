"""The alerts about a job's earlier runs. Each fault is a passing event, and the job's end sums them up."""

from collections.abc import Iterator

from watcher.judge.context import RuleContext
from watcher.judge.run_wording import name_of, what_befell
from watcher.judge.silent_deaths import was_cut_off
from watcher.model.run import ENDED, JobStatus, KeptRun
from watcher.model.severity import Severity
from watcher.model.verdict import Alert

_LOOP = 3  # faults in a row that make a loop
_LOOP_PAUSE_SECONDS = 3600  # a run that has got further, and has lasted so long, ends a loop
_MOST_ALERTS = 3
_NAMED = 3
_AT_THE_END = "runs"

_Streak = list[KeptRun]  # runs in a row with the same fault


def crashes(context: RuleContext) -> Iterator[Alert]:
    """For the rule `alive`. The death of the job itself has an alert of its own."""
    state, failed = context.job_status.state, _unretried(context)
    if state not in ENDED:
        yield from _news([streak for streak in _streaks(context) if not _is_nan(streak[0])], told="error")
    elif state == "finished" and failed and _has_died(failed[0]):
        yield _summing_up(context, failed)


def nans(context: RuleContext) -> Iterator[Alert]:
    """For the rule `nan`. The latest run's NaN has an alert of its own."""
    state, failed = context.job_status.state, [run for run in _unretried(context) if run.id]
    if state not in ENDED:
        yield from _news([streak for streak in _streaks(context) if _is_nan(streak[0])], told="nan")
    elif state == "finished" and failed and not _has_died(failed[0]):
        yield _summing_up(context, failed)


def name_the_latest(alerts: list[Alert], context: RuleContext) -> None:
    """The alert about the latest run's NaN says which run that is, and at the end how the others went."""
    latest, own = context.runs[-1], [run for run in context.runs if run.is_own and not run.is_retried]
    if not latest.nan or len(own) <= 1:
        return
    tally = f"{context.job_status.summary}; " if context.job_status.state == "finished" else ""
    for alert in alerts:
        if alert.summary == latest.nan.summary:
            alert.summary = f"{tally}{name_of(latest)}: {alert.summary}"


def _is_nan(run: KeptRun) -> bool:
    return run.nan is not None and run.fault == run.nan


def _fault(run: KeptRun) -> JobStatus:
    return run.fault or run.status


def _unretried(context: RuleContext) -> list[KeptRun]:
    """Those that failed first, and then those that went NaN and ran on to their end."""
    runs = [run for run in context.runs if run.is_own and (run.fault or _has_died(run)) and not run.is_retried]
    return sorted(runs, key=lambda run: (run.status.state != "failed", not _has_died(run)))


def _has_died(run: KeptRun) -> bool:
    return run.status.state == "failed" or was_cut_off(run)


def _summing_up(context: RuleContext, failed: list[KeptRun]) -> Alert:
    summary = f"{context.job_status.summary}; {what_befell(failed[0])}"
    if len(failed) > 1:
        summary += f", and {len(failed) - 1:,} more failed"
    return _alert("warning", summary, failed[0], subject=_AT_THE_END)


def _streaks(context: RuleContext) -> list[_Streak]:
    """Of the runs before the latest. One that the user interrupted is no news."""
    streaks: list[_Streak] = [[]]
    for run in context.runs[:-1]:
        if not run.is_own or not run.fault or run.fault.by_user:
            streaks.append([])
        elif streaks[-1] and not _repeats(run, streaks[-1][-1]):
            streaks.append([run])
        else:
            streaks[-1].append(run)
    return list(filter(None, streaks))


def _repeats(run: KeptRun, before: KeptRun) -> bool:
    if before.is_before_a_gap:
        return False
    is_soon = run.seen_at - before.seen_at < _LOOP_PAUSE_SECONDS
    return _fault(run).cause == _fault(before).cause and (is_soon or run.reached <= before.reached)


def _news(streaks: list[_Streak], told: str) -> Iterator[Alert]:
    """`told` is the rule that may have reported the fault while its run was the latest."""
    alerts = [(streak, alert) for streak in streaks if (alert := _of_streak(streak, told))]
    if len(alerts) <= _MOST_ALERTS:
        yield from (alert for _, alert in alerts)
        return
    runs = [run for streak, _ in alerts for run in streak if run.is_news]
    summary = f"{len(runs):,} runs failed, and the job goes on: {_names(runs)}"
    yield _alert("warning", summary, runs[-1], (runs[0].id, *alerts[-1][1].events))


def _of_streak(streak: _Streak, told: str) -> Alert | None:
    """A first fault is sent by itself. Those that repeat it are sent once, together."""
    first, last = streak[0], streak[-1]
    news = [run for run in streak if run.is_news and told not in run.told]
    if not news:
        return None
    if len(streak) >= _LOOP or len(news) > 1:
        return _loop(streak)
    if last is not first and first.is_retried:
        return None
    return _alert("warning", f"{name_of(news[0])}: {_fault(news[0]).summary}; the job goes on", news[0], (news[0].id,))


def _loop(streak: _Streak) -> Alert:
    first, last = streak[0], streak[-1]
    events = (f"loop {first.id}",)
    if not first.is_retried:
        return _alert("warning", f"{len(streak):,} runs in a row failed; {what_befell(last)}", last, events)
    is_stuck = len(streak) >= _LOOP and last.reached <= streak[-_LOOP].reached
    verb = "gone NaN" if _is_nan(last) else "crashed"
    summary = f"it has {verb} {len(streak):,} times in a row: {_fault(last).summary}"
    return _alert("critical" if is_stuck and last.is_retried else "warning", summary, last, events)


def _names(runs: list[KeptRun]) -> str:
    names = ", ".join(map(name_of, runs[:_NAMED]))
    return f"{names} and {len(runs) - _NAMED:,} more" if len(runs) > _NAMED else names


def _alert(severity: Severity, summary: str, run: KeptRun, events: tuple[str, ...] = (), subject: str = "") -> Alert:
    fault = _fault(run)
    cause = run.status.cause
    return Alert(severity, summary, cause, fault.evidence, fault.advice, events, subject=subject)
