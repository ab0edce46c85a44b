"""Known traps in a training script, notebook, config or shell script. Files are parsed, and never run."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from watcher.doctor import Finding, configs, environment, notebooks, python, shell
from watcher.doctor.environment import Environment
from watcher.doctor.traps import TrapAtLine
from watcher.jobfile.document import decode
from watcher.observe.notebook import read_notebook
from watcher.support.errors import WatcherError, describe
from watcher.support.files import absolute, read_small

_MAX_BYTES = 2 * 2**20
_MAX_NAMED = 3


def examine(names: Sequence[str], gpu_count: int = 1) -> Iterator[Finding]:
    """The clean files share one line, so that the report stays one screen."""
    if not names:
        return
    training_environment = environment.read(gpu_count)
    findings = {name: _examine_one(name, training_environment) for name in names}
    yield from (finding for found in findings.values() for finding in found)
    clean = [name for name, found in findings.items() if not found]
    if len(clean) > _MAX_NAMED:
        yield Finding("file", "ok", f"no known trap in {len(clean)} files")
    elif clean:
        yield Finding("file", "ok", f"no known trap in {', '.join(clean)}")


def _examine_one(name: str, training_environment: Environment) -> list[Finding]:
    path = absolute(name)
    try:
        if path.suffix.lower() == ".ipynb":
            return _examine_notebook(name, path, training_environment)
        text = decode(read_small(path, _MAX_BYTES))
    except (OSError, WatcherError) as error:
        return [Finding("file", "unknown", describe(error), "check the path")]
    found = _find_traps(path, text, training_environment)
    if found is None:
        return [
            Finding("file", "unknown", f"{name} is not Python, YAML, JSON, CSV or shell", "give it its usual extension")
        ]
    in_order = sorted({(line, trap.summary, trap.severity, trap.fix) for line, trap in found})
    return [Finding("file", severity, f"{name}:{line}: {summary}", fix) for line, summary, severity, fix in in_order]


def _examine_notebook(name: str, path: Path, training_environment: Environment) -> list[Finding]:
    notebook = read_notebook(path)
    if not notebook.is_python:
        return [Finding("file", "unknown", f"{name} is not a Python notebook", "leave it out")]
    found = dict.fromkeys(notebooks.find(notebook, training_environment))
    return [Finding("file", trap.severity, f"{name}: {place}: {trap.summary}", trap.fix) for place, trap in found]


def _find_traps(path: Path, text: str, training_environment: Environment) -> Iterator[TrapAtLine] | None:
    first_line, _, _ = text.partition("\n")
    suffix = path.suffix.lower()
    if suffix == ".py" or (first_line.startswith("#!") and "python" in first_line):
        return python.find(text, training_environment)
    if suffix in (".yaml", ".yml", ".json"):
        return configs.find(text, training_environment, is_yaml=suffix != ".json")
    if suffix in (".sh", ".bash", ".zsh", ".sbatch", ".slurm") or first_line.startswith("#!"):
        return shell.find(text, training_environment)
    return None
