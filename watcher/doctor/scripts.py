"""Known traps in a training script, config or shell script. Files are parsed, and never run."""

import os
from collections.abc import Iterator
from pathlib import Path

from watcher.doctor import Finding, configs, python, shell
from watcher.errors import WatcherError, describe
from watcher.files import read_small
from watcher.keys.document import decode
from watcher.probes.outputs import hub_token


def examine(path: Path, shown: str) -> Iterator[Finding]:
    try:
        text = decode(read_small(path, 2 * 2**20))
    except (OSError, WatcherError) as error:
        yield Finding("file", "unknown", describe(error), "check the path")
        return
    first, suffix = text.partition("\n")[0], path.suffix.lower()
    has_token = bool(hub_token(os.environ))
    if suffix == ".py" or (first.startswith("#!") and "python" in first):
        traps = python.find(text, has_token)
    elif suffix in (".yaml", ".yml", ".json"):
        traps = configs.find(text, has_token, is_yaml=suffix != ".json")
    elif suffix in (".sh", ".bash", ".zsh", ".sbatch", ".slurm") or first.startswith("#!"):
        traps = shell.find(text)
    else:
        yield Finding(
            "file", "unknown", f"{shown} is not Python, YAML, JSON or shell", "give it its usual ending"
        )
        return
    found = sorted(set(traps), key=lambda found: (found[0], found[1].summary))
    for line, trap in found:
        yield Finding("file", trap.severity, f"{shown}:{line}: {trap.summary}", trap.mend)
    if not found:
        yield Finding("file", "ok", f"{shown} has none of the known traps")
