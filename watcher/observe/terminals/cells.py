"""Finds a kernel's error in its saved notebook, which also holds the outputs of earlier kernels."""

import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import psutil
from msgspec.structs import replace

from watcher.model.process import START_SLACK_SECONDS, CellError, Kernel, KernelState
from watcher.observe.notebook import Cell, CellOutput, read_notebook
from watcher.support.errors import WatcherError
from watcher.support.redact import shorten

_BY_THE_USER = ("KeyboardInterrupt", "SystemExit")
_COLOURS = r"\x1b\[[\d;]*m"  # ESC[0;31m
_CELLS_FILE = r"ipykernel_(\d+)/"  # /tmp/ipykernel_4821/1010466248.py, in the tracebacks of IPython 7
_LONGEST_LINE = 300
_LONGEST_SUMMARY = 70
_LONGEST_MESSAGE = 8000
_MOST_ERRORS = 64
_SESSIONS_THAT_RAN = "SELECT start FROM sessions NATURAL JOIN history WHERE line = ? AND trim(source_raw, ?) = ?"
_BLANKS = " \t\n"


def read_kernel(
    process: psutil.Process, kernel: Kernel, before: KernelState | None, secrets: Sequence[str]
) -> KernelState:
    """The notebook is read only when it has been saved again."""
    state = replace(before, kernel=kernel) if before else KernelState(kernel)
    if not kernel.notebook:
        return state
    try:
        saved = Path(kernel.notebook).stat().st_mtime
        if saved == state.saved:
            return state
        cells = read_notebook(Path(kernel.notebook)).cells
    except (OSError, WatcherError):
        return replace(state, saved=None)
    failed = _failed_cells(cells)
    error = _latest_error(failed, process, state.found_there, secrets) if saved > process.create_time() else None
    found_there = tuple(_checksum(*each) for each in failed) if state.found_there is None else state.found_there
    return KernelState(kernel, saved, error, found_there)


def _failed_cells(cells: list[Cell]) -> list[tuple[Cell, CellOutput]]:
    failed = [(cell, cell.error) for cell in cells if cell.error and cell.error.ename not in _BY_THE_USER]
    return failed[-_MOST_ERRORS:]


def _latest_error(
    failed: list[tuple[Cell, CellOutput]],
    process: psutil.Process,
    found_there: tuple[int, ...] | None,
    secrets: Sequence[str],
) -> CellError | None:
    """One that is known to be this kernel's, or else one that may be."""
    errors = []
    for cell, output in failed:
        is_own = _by_its_own_marks(cell, output, process)
        if is_own is None and found_there is not None and _checksum(cell, output) not in found_there:
            is_own = True
        if is_own is None:
            is_own = _by_the_history(cell, process)
        if is_own is not False:
            errors.append(_described(cell, output, bool(is_own), secrets))
    return max(errors, key=lambda error: (error.is_own, error.cell), default=None)


def _checksum(cell: Cell, output: CellOutput) -> int:
    return zlib.crc32(f"{cell.execution_count} {output.ename} {output.evalue}".encode(errors="replace"))


def _by_its_own_marks(cell: Cell, output: CellOutput, process: psutil.Process) -> bool | None:
    """Did this kernel run the cell? None if neither a time nor a PID was saved with it."""
    if ran_at := _time((cell.metadata.execution or {}).get("iopub.execute_input")):
        return ran_at >= process.create_time() - START_SLACK_SECONDS
    pids = re.findall(_CELLS_FILE, "".join(output.traceback))
    return str(process.pid) in pids if pids else None


def _by_the_history(cell: Cell, process: psutil.Process) -> bool | None:
    """IPython records each cell that it runs, with its number. None if the kernel keeps no such record."""
    from watcher.observe.trackers.database import consult

    files = [file.path for file in process.open_files() if file.path.endswith("history.sqlite")]
    values = (cell.execution_count, _BLANKS, "\n".join(cell.lines).strip(_BLANKS))
    with suppress(WatcherError, OSError, OverflowError, UnicodeError):
        for file in files:
            rows = consult(Path(file), lambda database: database.execute(_SESSIONS_THAT_RAN, values).fetchall())
            return any((_time(start) or 0) >= process.create_time() - START_SLACK_SECONDS for (start,) in rows)
    return None


def _time(text: object) -> float | None:
    """`2025-03-04T10:21:07.113Z`, or a local time as `2025-03-04 10:21:07.113000`."""
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(re.sub(r"\.\d+", "", str(text)).replace("Z", "+00:00")).timestamp()
    return None


def _described(cell: Cell, output: CellOutput, is_own: bool, secrets: Sequence[str]) -> CellError:
    from watcher.observe.logs.errors.matching import identify

    message = shorten(re.sub(_COLOURS, "", f"{output.ename}: {output.evalue}"), _LONGEST_MESSAGE, secrets).split("\n")
    cause, line = identify(message, [re.sub(_COLOURS, "", frame) for frame in output.traceback])
    line = line or message[0]
    summary = cause.summary or shorten(line, _LONGEST_SUMMARY)
    return CellError(cell.execution_count or 0, cause.id, summary, shorten(line, _LONGEST_LINE), is_own)
