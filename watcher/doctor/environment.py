"""The Python environment that the user trains in. It is separate from watcher's own."""

import json
import os
import re
import shutil
import subprocess
from typing import Any

from msgspec import Struct

from watcher.observe.hub import hub_token
from watcher.support.errors import WatcherError

PYTHON_SECONDS = 90

Version = tuple[int, int]

_ASK_VERSIONS = """
import json
from importlib import metadata
versions = {}
for name in ("transformers", "trl", "datasets"):
    try:
        versions[name] = metadata.version(name)
    except metadata.PackageNotFoundError:
        pass
print(json.dumps(versions))
"""


class Environment(Struct):
    """What decides whether a line of a script is a trap."""

    has_token: bool
    versions: dict[str, Version]  # of the libraries that are installed
    gpu_count: int


def read(gpu_count: int) -> Environment:
    return Environment(bool(hub_token(os.environ)), versions(), gpu_count)


def find_python() -> str | None:
    found = shutil.which("python") or shutil.which("python3")
    return found and os.path.abspath(found)


def ask(python: str, program: str) -> Any:
    """Runs a program, and returns the JSON on its last line. Otherwise it raises the last line of its stderr."""
    # It runs in /, so that a file in the user's folder cannot shadow a module.
    done = subprocess.run(
        [python, "-c", program], capture_output=True, errors="replace", timeout=PYTHON_SECONDS, cwd="/", check=False
    )
    try:
        return json.loads(_last_line(done.stdout))
    except ValueError:
        raise WatcherError(_last_line(done.stderr) or f"Python ended with status {done.returncode}") from None


def _last_line(text: str) -> str:
    _, _, line = text.strip().rpartition("\n")
    return line


def versions() -> dict[str, Version]:
    if not (python := find_python()):
        return {}
    try:
        installed = ask(python, _ASK_VERSIONS)
    except (OSError, WatcherError, subprocess.TimeoutExpired):
        return {}
    if not isinstance(installed, dict):
        return {}
    matches = {name: re.match(r"(\d+)\.(\d+)", str(text)) for name, text in installed.items()}  # 5.0.0rc1
    return {name: (int(match[1]), int(match[2])) for name, match in matches.items() if match}
