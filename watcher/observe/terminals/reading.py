"""One look at a job's terminal."""

import psutil
from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model.process import Terminal
from watcher.model.run import RunState
from watcher.model.runner import RunnerStatus
from watcher.observe.terminals import devices


def add_terminal(status: RunnerStatus, job: Job, top: psutil.Process | None, before: RunState) -> None:
    terminal = _of_live_job(top, before.terminal) if top else before.terminal
    if not terminal or not status.process:
        return
    if terminal.pane:
        from watcher.observe.terminals.visit import Visit  # a bare terminal does not load it

        terminal, output = Visit(job, terminal, terminal.pane, before.transcript).read(top)
        status.output = replace(output, skips_frames=True)
    status.process.terminal = terminal
    if status.exit_code is None:
        status.exit_code = terminal.exit_code


def _of_live_job(top: psutil.Process, known: Terminal | None) -> Terminal | None:
    """A terminal that has been closed under the job is no longer a clock."""
    device = devices.device_of(top)
    printed = devices.last_printed(top, device) if device else None
    if not device or printed is None:
        return None
    printed = max(printed, top.create_time())
    if known and known.device == device and known.pane:
        return replace(known, printed=printed, is_closed=False, lost_the_end=False)
    return Terminal(device, printed, devices.pane_of(top, device))
