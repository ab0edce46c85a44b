"""One small module for each command, each with `run(arguments) -> exit code`."""

import os
import sys
from contextlib import suppress
from typing import TextIO

from watcher.support.redact import redact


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
