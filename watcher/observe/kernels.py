"""Recognises a Jupyter kernel. Nothing here talks to the kernel or to its server."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from watcher.model.process import Kernel

_LAUNCHERS = ("ipykernel_launcher", "ipykernel", "colab_kernel_launcher")  # python -m ipykernel_launcher -f FILE
_EVENT_LOOP_WAITS = ("ep_poll", "epoll")  # the kernel's functions that an idle event loop sleeps in


def kernel_of(process: psutil.Process) -> Kernel | None:
    with suppress(psutil.Error):
        if is_kernel(process):
            return Kernel(_notebook(process), _is_idle(process.pid))
    return None


def is_kernel(process: psutil.Process) -> bool:
    """VS Code gives the connection file as `--f=FILE`."""
    command = process.cmdline()
    has_connection_file = any(word == "-f" or word.startswith("--f=") for word in command)
    return has_connection_file and any(os.path.basename(word).removesuffix(".py") in _LAUNCHERS for word in command)


def _notebook(process: psutil.Process) -> str | None:
    """The path that it had when the kernel started. A server may put a name of its own there instead."""
    with suppress(psutil.Error, OSError):
        name = process.environ().get("JPY_SESSION_NAME", "")
        if name.endswith(".ipynb"):
            return name if os.path.isabs(name) else os.path.join(process.cwd(), os.path.basename(name))
    return None


def _is_idle(pid: int) -> bool:
    """Between cells, the main thread waits in its event loop."""
    with suppress(OSError):
        function = Path(f"/proc/{pid}/wchan").read_text()
        return any(name in function for name in _EVENT_LOOP_WAITS)
    return False
