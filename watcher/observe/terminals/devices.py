"""Which terminal a process prints to, and which pane that is. No terminal is read: that would take the user's keys."""

import os
import re
from contextlib import suppress

import psutil

from watcher.model.process import Pane
from watcher.observe import tree

_DEVICE = r"/dev/(?:pts/|tty)\d+"
_STDOUT_AND_STDERR = (1, 2)


def device_of(process: psutil.Process) -> str | None:
    for descriptor in _STDOUT_AND_STDERR:
        with suppress(OSError):
            if re.fullmatch(_DEVICE, target := os.readlink(f"/proc/{process.pid}/fd/{descriptor}")):
                return target
    return None


def last_printed(process: psutil.Process, device: str) -> float | None:
    """The kernel keeps this time to within 8 s. In a container, the same name is another terminal's."""
    for descriptor in _STDOUT_AND_STDERR:
        with suppress(OSError):
            if os.readlink(link := f"/proc/{process.pid}/fd/{descriptor}") == device:
                return os.stat(link).st_mtime
    return None


def pane_of(process: psutil.Process, device: str) -> Pane | None:
    """The variables alone prove nothing, since they are inherited by what runs on other terminals."""
    with suppress(psutil.Error, OSError):
        leader = psutil.Process(os.getsid(process.pid))
        server, variables = leader.parent(), process.environ()
        if not server or device_of(leader) != device or server.uids().real != os.getuid():
            return None
        whose = tree.identify(server), tree.identify(leader)
        socket, *ids = variables.get("TMUX", "").rsplit(",", 2)  # /tmp/tmux-1000/default,4800,0
        if ids[:1] == [str(server.pid)] and re.fullmatch(r"%\d+", variables.get("TMUX_PANE", "")):
            return Pane("tmux", *whose, socket, variables["TMUX_PANE"])
        session, window = variables.get("STY", ""), variables.get("WINDOW", "")  # 4800.pts-0.gpu-box, and 0
        if session.startswith(f"{server.pid}.") and window.isdigit():
            return Pane("screen", *whose, session, window, variables.get("SCREENDIR"))
    return None


def is_in_front(process: psutil.Process) -> bool:
    """Does it have the terminal to itself? A shell takes that back from a job that is stopped, or sent behind."""
    with suppress(OSError, psutil.Error):
        return tree.foreground_group(process.pid) == os.getpgid(process.pid) and not tree.is_zombie(process)
    return False
