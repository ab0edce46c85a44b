"""Known traps in a training script, config or shell script. Files are parsed, and never run."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from watcher.doctor import Finding, configs, python, shell
from watcher.errors import WatcherError, describe
from watcher.files import absolute, read_small
from watcher.keys.document import decode
from watcher.probes.outputs import hub_token


def examine(names: Sequence[str]) -> Iterator[Finding]:
    """The clean files share one line, so that the report stays one screen."""
    findings = {name: list(_examine_one(absolute(name), name)) for name in names}
    yield from (finding for found in findings.values() for finding in found)
    if clean := [name for name, found in findings.items() if not found]:
        yield Finding("file", "ok", f"no known trap in {', '.join(clean) if len(clean) < 4 else f'{len(clean)} files'}")


def _examine_one(path: Path, shown: str) -> Iterator[Finding]:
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
        yield Finding("file", "unknown", f"{shown} is not Python, YAML, JSON or shell", "give it its usual ending")
        return
    for line, trap in sorted(set(traps), key=lambda found: (found[0], found[1].summary)):
        yield Finding("file", trap.severity, f"{shown}:{line}: {trap.summary}", trap.mend)
