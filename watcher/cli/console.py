"""What a command gives back to the shell: masked text, and an exit code."""

import os
import sys
from contextlib import suppress
from typing import TextIO

from watcher.support.redact import redact

_SIGNAL_EXIT_BASE = 128


def killed_by(signal_number: int) -> int:
    """The exit code that a shell gives a process which this signal ended."""
    return _SIGNAL_EXIT_BASE + signal_number


def say(text: str) -> None:
    print(redact(text), flush=True)


def warn(text: str) -> None:
    write_or_drop(sys.stderr, f"watcher: {text}")


def write_or_drop(stream: TextIO | None, text: str) -> None:
    """For text that must not stop the work if its stream is closed or full."""
    if not stream:
        return
    try:
        print(redact(text), file=stream, flush=True)
    except OSError:
        with suppress(OSError), open(os.devnull, "w") as nowhere:  # or the flush at the exit would fail again
            os.dup2(nowhere.fileno(), stream.fileno())
