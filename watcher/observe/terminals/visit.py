"""One check's reading of a job's pane."""

import os
import time
from contextlib import suppress

import psutil
from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model.process import Pane, Terminal
from watcher.model.runner import Output, Transcript
from watcher.observe import tree
from watcher.observe.logs import window
from watcher.observe.terminals import devices, panes, prompts, sieve, turns

_TOP_LINES = 20


class Visit:
    def __init__(self, job: Job, terminal: Terminal, pane: Pane, kept: Transcript) -> None:
        self._job, self._terminal, self._pane = job, terminal, pane
        self._kept = replace(kept, modified=kept.modified or terminal.printed)

    def read(self, top: psutil.Process | None) -> tuple[Terminal, Output]:
        """`top` is the job's process, while it lives."""
        if self._terminal.is_closed:
            return self._with_nothing_new()
        was_in_front = bool(top and devices.is_in_front(top))
        capture = panes.capture(self._pane, self._terminal.device)
        if top and (not capture or was_in_front != devices.is_in_front(top)):
            return self._with_nothing_new()  # it is ending this very moment, which is left to the next check
        if not capture:
            self._terminal = replace(self._terminal, is_closed=True, lost_the_end=True)
            return self._with_nothing_new()
        lines = self._of_live_job(capture, top, was_in_front) if top else self._of_ended_job(capture)
        new = sieve.sift(lines, self._kept.text.splitlines(), self._job)
        printed = self._terminal.printed if lines else self._kept.modified
        return self._terminal, window.extended(
            self._pane.name, self._kept, capture.lines, new, printed, self._job.secrets
        )

    def _with_nothing_new(self) -> tuple[Terminal, Output]:
        return self._terminal, window.unchanged(self._pane.name, self._kept)

    def _of_live_job(self, capture: panes.Capture, top: psutil.Process, is_in_front: bool) -> list[str]:
        turn, seen = self._terminal.turn, window.seen_before(self._kept, capture.lines)
        if seen is None and not is_in_front:
            self._terminal = replace(self._terminal, turn=replace(turn, is_away=True))
            return []
        if is_in_front and (turn.is_away or not self._kept.marks):
            lines, found = turns.first_lines(replace(capture, lines=capture.lines[seen or 0 :]), top)
            turn = replace(found, prompt=turn.prompt or found.prompt)
        else:
            lines, turn = turns.next_lines(capture.lines[seen or 0 :], turn, is_in_front)
        self._terminal = replace(self._terminal, turn=turn)
        return lines

    def _of_ended_job(self, capture: panes.Capture) -> list[str]:
        terminal = self._terminal = replace(self._terminal, is_closed=True, printed=self._ended_at())
        seen = window.seen_before(self._kept, capture.lines)
        if terminal.turn.is_away or (seen is None and not self._goes_on_at_the_top(capture)):
            self._terminal = replace(terminal, lost_the_end=True)
            return []
        turn = replace(terminal.turn, prompt=terminal.turn.prompt or self._waiting_prompt(capture))
        lines, turn = turns.next_lines(capture.lines[seen or 0 :], turn, is_in_front=False)
        if not turn.is_chained and not turn.is_away:
            self._terminal = replace(terminal, exit_code=capture.exit_code)
        if turn.is_chained or not turn.is_away:
            return turns.before_the_next_command(self._kept.text, lines, turn)
        return lines

    def _goes_on_at_the_top(self, capture: panes.Capture) -> bool:
        """The last check's place is lost. Has the job's own output pushed it out, and not a later command's?"""
        if not self._kept.marks:
            return True
        earlier, top = self._kept.text.splitlines(), capture.lines[:_TOP_LINES]
        if not capture.has_scrolled:  # it was cleared, or else held only a bar, which has been drawn again
            return not tree.still_running(self._pane.leader)
        is_alike = not set(map(sieve.shape, earlier)).isdisjoint(map(sieve.shape, top))
        return is_alike and bool(turns.before_the_next_command(self._kept.text, top, self._terminal.turn))

    def _waiting_prompt(self, capture: panes.Capture) -> str:
        """If the shell waits for a command, the last line is its prompt."""
        shell = tree.still_running(self._pane.leader)
        is_waiting = shell and devices.is_in_front(shell) and not shell.children()
        return prompts.learnt(capture.lines[-1]) if is_waiting and capture.lines else ""

    def _ended_at(self) -> float:
        """At the latest. Others may have printed since."""
        with suppress(OSError):
            return os.stat(self._terminal.device).st_mtime
        return time.time()
