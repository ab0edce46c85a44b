"""What can be said of a job whose output is in no file: one on a terminal, or a notebook's kernel."""

import os
from collections.abc import Iterator

from watcher.judge.advice import advise
from watcher.judge.context import RuleContext, where
from watcher.judge.diagnosis import Diagnosis
from watcher.judge.rule import Findings
from watcher.model.causes import EXCEPTION, by_id
from watcher.model.process import KernelState, Terminal
from watcher.model.run import JobStatus
from watcher.model.severity import Severity
from watcher.model.snapshot import Snapshot
from watcher.model.verdict import Alert, Cleared
from watcher.support import units

_CELL = "cell"
_START_UP_SECONDS = 60
_KEEP_A_LOG = "next time, start it with `watcher launch`, which keeps its output and its exit status"


def silence(context: RuleContext, terminal: Terminal) -> Findings:
    """A job that has printed only as it started may just be a quiet one."""
    limit, snapshot = context.job.thresholds.stall, context.snapshot
    started, before = snapshot.started or 0, snapshot.last_check and snapshot.last_check.terminal
    silent_for = snapshot.now - terminal.printed
    if limit and silent_for > limit:
        severity: Severity = "critical" if terminal.printed > started + _START_UP_SECONDS else "warning"
        summary = f"nothing has been printed on its terminal for {units.duration(silent_for)}"
        advice = [f"look at {_name_of(terminal)}", "if it only prints rarely, raise `thresholds.stall`"]
        yield Alert(severity, summary, advice=advice, wants_stacks=True)
    elif before and terminal.printed > before.printed:
        yield Cleared()


def failed_cell(context: RuleContext, state: KernelState) -> Findings:
    error = state.error
    if not context.running or state.saved is None:
        return
    if not error or not error.is_own:
        yield Cleared(subject=_CELL)
        return
    summary = f"cell [{error.cell}] of {_notebook(state)} failed: {error.summary}"
    advice = ["read its traceback in the notebook"]
    if error.cause != EXCEPTION.id:
        advice = advise(context.job, context.snapshot, Diagnosis(by_id(error.cause), error.summary, [error.line]))
    advice = [*advice, "the kernel lives on, with its variables and any VRAM that it holds"]
    yield Alert("critical", summary, error.cause, [error.line], advice, subject=_CELL)


def reword_gone(status: JobStatus, snapshot: Snapshot) -> None:
    """Where the end could not be seen, its lack of a trace is no sign of a kill."""
    process, place = snapshot.process, where(snapshot.numbers)
    if process and (state := process.kernel):
        status.summary = f"the kernel of {_notebook(state)} has ended{place}: it died, or was restarted or shut down"
        status.advice = [status.advice[0], "a restarted kernel has a new PID, which is not watched"]
        if state.error and state.error.is_own:
            status.evidence.append(f"cell [{state.error.cell}] had failed: {state.error.line}")
    elif process and (terminal := process.terminal):
        status.summary = f"it is over{place}, and may well have finished: {_why_unseen(terminal)}"
        status.advice = [status.advice[0], _KEEP_A_LOG]
    elif not snapshot.log and not snapshot.tracker and not snapshot.blind:
        status.summary += "; with no log to show it, it may well have finished"


def notes(context: RuleContext) -> Iterator[str]:
    process = context.snapshot.process
    if not process or not context.running:
        return
    if process.terminal:
        yield from _on_terminal(context, process.terminal)
    if process.kernel:
        yield from _on_kernel(process.kernel)


def _on_terminal(context: RuleContext, terminal: Terminal) -> Iterator[str]:
    name = _name_of(terminal)
    if not terminal.pane:
        yield f"it prints to {name}, which cannot be read: its errors and its finish are not seen, only its silence"
    elif terminal.turn.is_away:
        yield f"it is in the background of {name}, where its lines cannot be told from others', and are not read"
    elif not context.numbers.pacing.active:
        yield f"no progress can be read in {name} so far; until it can, only silence there is a stall"
    elif context.snapshot.process and terminal.pane.leader.pid == context.snapshot.process.pid:
        yield f"its output is read from {name}, which may close with it: its last lines would then not be seen"
    else:
        yield f"its output is read from {name}"


def _on_kernel(state: KernelState) -> Iterator[str]:
    doing = "idle, which is no stall" if state.kernel.idle else "running a cell"
    yield f"it is the Jupyter kernel of {state.kernel.notebook or _notebook(state)}, and is {doing}"
    if state.saved is None:
        yield "what its cells print cannot be seen, and nor can their errors, since the notebook cannot be read"
    else:
        yield "what its cells print cannot be seen, and an error only once an open browser has saved the notebook"
    if state.error and not state.error.is_own:
        yield f"cell [{state.error.cell}] shows an error, which may be an earlier kernel's"


def _why_unseen(terminal: Terminal) -> str:
    if not terminal.pane:
        return "its terminal cannot be read"
    if terminal.lost_the_end or not terminal.is_closed:
        return f"its last lines could not be read from {terminal.pane.name}"
    return f"{terminal.pane.name} shows neither an error nor a finish"


def _name_of(terminal: Terminal) -> str:
    return terminal.pane.name if terminal.pane else f"the terminal {terminal.device}"


def _notebook(state: KernelState) -> str:
    return os.path.basename(state.kernel.notebook) if state.kernel.notebook else "a notebook"
