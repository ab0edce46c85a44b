"""Runs Slurm's programs, and splits what they print into rows."""

import os
import re
import subprocess
from collections.abc import Sequence
from functools import cache

from watcher.support.errors import WatcherError

SEPARATOR = "\x1f"  # between fields, since names and paths may hold any printable character
_SETTINGS = {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}  # times in seconds, and lists of tasks in full
_ROW_START = re.compile(rf"\d[^{SEPARATOR}]*{SEPARATOR}")


def run(*command: str, harmless: str | None = None) -> str:
    """Returns the command's output. Raises if it fails, unless its error message contains `harmless`."""
    # SQUEUE_STATES and its like would hide jobs.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SACCT_"))}
    done = subprocess.run(command, env=environment | _SETTINGS, capture_output=True, check=False)
    error = done.stderr.decode(errors="replace").strip()
    if done.returncode and not (harmless and harmless in error):
        raise WatcherError(error.rpartition("\n")[2] or f"it exited with status {done.returncode}")
    return os.fsdecode(done.stdout)


def split_rows(output: str, fields: Sequence[str]) -> list[list[str]]:
    """The cells of each row. A name or a path may hold a line break, and a site's wrapper may add a banner."""
    rows: list[str] = []
    for line in output.removesuffix("\n").split("\n"):
        is_cut_short = rows and rows[-1].count(SEPARATOR) < len(fields) - 1
        if is_cut_short and not _ROW_START.match(line):
            rows[-1] += f"\n{line}"
        elif SEPARATOR in line or line[:1].isdigit():
            rows.append(line)
    return [row.split(SEPARATOR) for row in rows]


@cache
def release(program: str) -> tuple[int, int] | None:
    """(22, 5) for `slurm-wlm 22.05.8`. It costs a call, so it is asked only where the answer matters."""
    try:
        match = re.match(r"slurm\S* (\d+)\.(\d+)", run(program, "--version"))
    except WatcherError:
        return None
    return (int(match[1]), int(match[2])) if match else None
