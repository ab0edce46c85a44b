"""A job that lives, and does not move."""

from msgspec.structs import replace

from watcher.judge import held_back
from watcher.judge.advice import recent_error
from watcher.judge.context import RuleContext
from watcher.judge.rule import Findings, rule, setting
from watcher.judge.rules.liveness import error, is_stuck_on_error
from watcher.model.process import Terminal
from watcher.model.runner import HANG, SLOW_START
from watcher.model.severity import Severity
from watcher.model.verdict import Alert, Cleared, Traits
from watcher.support import units

_TIMES_ITS_PACE = 5
_SAME_STEP_SECONDS = 60  # between a step's line in the log and its value in a tracker
_STOPPED = "stopped process"
_RARE_LOGGING = "if it only logs rarely, raise `thresholds.stall`"
_LOOK_THERE = "on the job's machine, `py-spy dump --nonblocking --pid PID` on each rank shows where it is"
_UNBUFFER = "output may be buffered: run with `python -u`"
_STARTUP_ADVICE = [
    _UNBUFFER,
    "if it is still downloading, tokenising or compiling, raise `thresholds.startup`",
    "data-loader workers may be stuck: try num_workers=0",
]


@rule(setting(lambda job: job.thresholds.stall), Traits(shows_processes=True))
def stall(context: RuleContext) -> Findings:
    if not context.running or (is_stuck_on_error(context) and error.id not in context.job.mute):
        return
    if stopped := _stopped_process(context):
        yield stopped
        return
    if context.snapshot.process:
        yield Cleared(subject=_STOPPED)
    if terminal := _terminal_as_clock(context):
        from watcher.judge.unlogged import silence  # a job with a log does not load it

        yield from silence(context, terminal)
    else:
        yield from _by_its_steps(context)


def _by_its_steps(context: RuleContext) -> Findings:
    if awaits_second_look(context) or _is_out_of_sight(context):
        return
    if alert := _no_progress(context):
        yield alert
    elif context.advanced:
        yield Cleared()


def awaits_second_look(context: RuleContext) -> bool:
    """At the first check with state, only the file's time speaks of a stall, and that may be wrong."""
    before = context.snapshot.last_check
    is_first = context.snapshot.is_kept and not (before and before.moved_at)
    return is_first and context.running and _no_progress(context) is not None


def is_hung(context: RuleContext) -> bool:
    return is_stuck_on_error(context) or bool(_stopped_process(context) or _no_progress(context))


def _is_out_of_sight(context: RuleContext) -> bool:
    """What was kept of a log that cannot be read says nothing of the time since."""
    return "log" in context.snapshot.blind and bool(held_back.output_of(context))


def _terminal_as_clock(context: RuleContext) -> Terminal | None:
    """Where no steps can be read, a job has moved if it has printed."""
    process, tracker = context.snapshot.process, context.snapshot.tracker
    terminal = process.terminal if process else None
    if not terminal or (tracker and tracker.modified):
        return None
    return terminal if terminal.turn.is_away or not context.numbers.pacing.active else None


def _stopped_process(context: RuleContext) -> Alert | None:
    process = context.snapshot.process
    pids = [member.identity.pid for member in process.members if member.stopped] if process else []
    if not pids or not context.job.thresholds.stall:
        return None
    advice = [f"`kill -CONT {pids[0]}` lets it go on"]
    return Alert("critical", f"process {pids[0]} is stopped{context.where()}", advice=advice, subject=_STOPPED)


def _no_progress(context: RuleContext) -> Alert | None:
    runner, tracker = context.snapshot.runner, context.snapshot.tracker
    can_be_seen = context.snapshot.log or context.numbers.pacing.active or (tracker and tracker.paths)
    if not can_be_seen or _terminal_as_clock(context) or (runner and runner.phase == "paused"):
        return None
    return _hang(context) if context.history.trained else _slow_start(context)


def _moved_at(context: RuleContext) -> float:
    return context.history.moved_at or context.log.modified


def _hang(context: RuleContext) -> Alert | None:
    limit, line_gap = context.job.thresholds.stall, _line_gap(context)
    still_for = context.snapshot.now - _moved_at(context)
    if not limit or still_for <= max(_patience(context, limit, line_gap), _TIMES_ITS_PACE * line_gap):
        return None
    summary = f"no progress for {units.duration(still_for)}{context.where()}"
    return _stalled(context, "critical", summary, [_RARE_LOGGING], HANG)


def _slow_start(context: RuleContext) -> Alert | None:
    limit, pacing = context.job.thresholds.startup, context.numbers.pacing
    since = _moved_at(context)
    if not (pacing.preparing or pacing.at_zero):
        since = min(since, context.history.began_at or since)
    waited = context.snapshot.now - since
    if not limit or waited <= _patience(context, limit, 0):
        return None
    what = "the first step has not ended" if pacing.at_zero else "no progress can be read"
    severity: Severity = "critical" if pacing.at_zero else "warning"
    summary = f"{what} after {units.duration(waited)}"
    return _stalled(context, severity, summary, _STARTUP_ADVICE, SLOW_START)


def _patience(context: RuleContext, limit: float, line_gap: float) -> float:
    if output := held_back.output_of(context):
        return held_back.patience(context, output, limit, line_gap)
    return limit + _unsaved_for(context)


def _unsaved_for(context: RuleContext) -> float:
    """For how long steps may wait in a tracker's buffer. A log that has kept up with the tracker would show them."""
    tracker, log = context.snapshot.tracker, context.snapshot.log
    if not tracker:
        return 0
    log_keeps_up = log and log.numbers.pacing.began and log.modified >= (tracker.modified or 0) - _SAME_STEP_SECONDS
    return 0 if log_keeps_up else tracker.lag


def _stalled(context: RuleContext, severity: Severity, summary: str, advice: list[str], kind: str) -> Alert:
    is_here = bool(context.snapshot.process)
    advice = context.runners_advice(kind) or (advice if is_here else [_LOOK_THERE, *advice])
    evidence = list(dict.fromkeys([*recent_error(context.job, context.snapshot), *context.log.tail[-1:]]))
    alert = Alert(severity, summary, evidence=evidence, advice=advice, wants_stacks=is_here)
    return _by_its_gpus(context, alert) if held_back.output_of(context) else alert


def _by_its_gpus(context: RuleContext, alert: Alert) -> Alert:
    """A log that is held back is never enough for a critical alert."""
    if held_back.is_idle(context):
        return replace(alert, summary=f"{alert.summary}, and its GPU is idle")
    advice = [f"its output may only be held back: {held_back.SHOW_IT}", *alert.advice]
    return replace(alert, severity="warning", advice=[piece for piece in advice if piece != _UNBUFFER])


def _line_gap(context: RuleContext) -> float:
    """The usual time between two progress lines. A log with no clock is timed by the age of its process."""
    pacing, started = context.numbers.pacing, context.snapshot.started
    if pacing.line_gap or not started or not pacing.began or not context.snapshot.log:
        return pacing.line_gap or 0
    ran_for = _moved_at(context) - max(started, context.history.began_at or started)
    return max(0, ran_for) / (pacing.lines or 1)
