"""Asks tmux or screen for the text of a pane."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from watcher.model.process import Pane
from watcher.observe import tree
from watcher.support.errors import WatcherError

_SECONDS = 4
_PAUSE_SECONDS = 0.01
_MOST_ROWS = 5000
_USUAL_PATH = "/usr/local/bin:/usr/bin:/bin"
_TMUX_FACTS = "#{pane_pid},#{history_size},#{history_limit},#{alternate_on},#{pane_dead_status}"
_TMUX_FULL = 0.9  # it drops a tenth of a full history at a time
_SCREENS_LEAST_HISTORY = 100  # rows
# screen saves only the last byte of each character. These are of a bar's blocks and lines, and of α.
_SCREENS_CHARACTERS = {ord(character) & 0xFF: character for character in "█▉▊▋▌▍▎▏━│α"}


class Capture(Struct):
    lines: list[str]  # without the empty ones
    has_scrolled: bool  # lines above these may have been lost
    exit_code: int | None = None  # of the pane's own command


def capture(pane: Pane, device: str) -> Capture | None:
    """None if the pane has gone. A later server may have the same socket, and a pane of the same name."""
    if not tree.still_running(pane.server):
        return None
    try:
        return _from_tmux(pane) if pane.program == "tmux" else _from_screen(pane, device)
    except (subprocess.TimeoutExpired, TimeoutError):
        raise WatcherError(f"{pane.name}: {pane.program} gave no answer in {_SECONDS} s") from None
    except (subprocess.CalledProcessError, OSError) as error:
        if not tree.still_running(pane.leader):
            return None
        said = getattr(error, "output", None) or str(error).encode()
        raise WatcherError(f"{pane.name}: {said.decode(errors='replace').strip()}") from None


def _from_tmux(pane: Pane) -> Capture | None:
    def ask(command: str, *options: str) -> str:
        return _run(pane, "-u", "-S", pane.session, command, "-p", "-t", pane.id, *options).decode(errors="replace")

    leader, rows, limit, is_covered, status = ask("display-message", _TMUX_FACTS).strip().split(",")
    if leader != str(pane.leader.pid):  # it has closed, or has been given another command
        return None
    history = ("capture-pane", "-J", "-S", f"-{_MOST_ROWS}")
    if is_covered == "1":  # by an editor, say, which has put the pane's own screen aside
        text = (ask(*history, "-E", "-1") if int(rows) else "") + ask("capture-pane", "-J", "-a", "-q")
    else:
        text = ask(*history)
    has_scrolled = int(rows) >= min(_MOST_ROWS, int(limit) * _TMUX_FULL)
    return _capture(text.split("\n"), has_scrolled, int(status) if status else None)


def _from_screen(pane: Pane, device: str) -> Capture | None:
    if not tree.still_running(pane.leader):
        return None
    rows = _hardcopy(pane).decode("latin-1").split("\n")[-_MOST_ROWS:]
    rows = [row.translate(_SCREENS_CHARACTERS) for row in rows]
    size = _size(device)
    return _capture(_unwrapped(rows, size.columns), len(rows) >= _SCREENS_LEAST_HISTORY + size.lines)


def _capture(rows: list[str], has_scrolled: bool, exit_code: int | None = None) -> Capture:
    lines = [row.rstrip() for row in rows if row.strip()]
    return Capture(lines[1:] if has_scrolled else lines, has_scrolled, exit_code)  # the first may be half a line


def _hardcopy(pane: Pane) -> bytes:
    """The server writes the file later, and tells nobody. Once it has begun a second, the first is whole."""
    deadline = time.monotonic() + _SECONDS
    with tempfile.TemporaryDirectory(prefix="watcher-") as folder:
        whole, second = Path(folder, "whole"), Path(folder, "second")
        for words in (("-h", str(whole)), (str(second),)):
            _run(pane, "-S", pane.session, "-p", pane.id, "-X", "hardcopy", *words)
        while not second.exists():
            if time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(_PAUSE_SECONDS)
        return whole.read_bytes()


def _size(device: str) -> os.terminal_size:
    descriptor = os.open(device, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
    try:
        return os.get_terminal_size(descriptor)
    finally:
        os.close(descriptor)


def _unwrapped(rows: list[str], width: int) -> list[str]:
    """screen does not say which rows go on. A full one does, unless it is a bar or a rule that was made to fit."""
    lines, goes_on = [""], False
    for row in rows:
        if not goes_on:
            lines.append("")
        goes_on = len(row) >= width - 1 and not row.endswith(("]", "==", "--"))
        lines[-1] += row.ljust(width) if goes_on else row
    return lines


def _run(pane: Pane, *words: str) -> bytes:
    return subprocess.run(
        [_client(pane), *words],
        env={"SCREENDIR": pane.folder} if pane.folder else {},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=_SECONDS,
        check=True,
    ).stdout


def _client(pane: Pane) -> str:
    """The server's own program is of the right version, and need not be on cron's PATH."""
    own = f"/proc/{pane.server.pid}/exe"
    with suppress(OSError):
        if os.path.basename(os.readlink(own)).startswith(pane.program):
            return own
    return shutil.which(pane.program) or shutil.which(pane.program, path=_USUAL_PATH) or pane.program
