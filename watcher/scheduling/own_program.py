"""How cron and a launched job's parent start watcher, and whether that works."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from watcher.support.errors import describe
from watcher.support.redact import shorten

AS_MODULE = ("-I", "-m", "watcher")  # -I: do not import a folder called watcher from the user's home

_ANSWER_SECONDS = 20
_LONGEST_ERROR = 200


def own_command() -> tuple[str, ...]:
    """The command that runs this installation of watcher, without the help of PATH."""
    script = Path(sys.argv[0])
    if script.name == "watcher" and os.access(script, os.X_OK):
        return (str(script.absolute()),)
    return (sys.executable, *AS_MODULE)


def why_not_starting(program: Sequence[str], environment: Mapping[str, str]) -> str | None:
    """None if the program runs. Its file may be there while its Python, or the package, has been removed."""
    try:
        done = subprocess.run(
            [*program, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            cwd="/",
            env=environment,
            timeout=_ANSWER_SECONDS,
            check=False,
        )
    except FileNotFoundError:
        return f"{program[0]}, or the Python that runs it, has been removed"
    except OSError as error:
        return describe(error)
    except subprocess.TimeoutExpired:
        return f"{program[0]} does not answer"
    if not done.returncode:
        return None
    _, _, last_line = done.stderr.strip().rpartition("\n")
    return f"{program[0]} fails: {shorten(last_line, _LONGEST_ERROR) or f'status {done.returncode}'}"
