"""From a command's JOB arguments to jobs."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from watcher import guard
from watcher.files import absolute
from watcher.job import Job
from watcher.jobfile import loader


def load_all(names: Sequence[str], config: Path | None) -> list[Job]:
    """Each file, and each YAML file in each folder, once. One that hangs or is bad does not stop the next."""
    found: dict[Path, Job] = {}
    tasks = [[partial(_load, absolute(name), config)] for name in names]
    for index, _, result in sorted(guard.steps(tasks, overall=30), key=lambda done: done[0]):
        path = absolute(names[index])
        for job in [_unusable(path, result.why)] if isinstance(result, guard.Failed) else result:
            found.setdefault(job.path, job)
    return list(found.values())


def resolved(name: str | Path) -> Path:
    return Path(os.path.realpath(absolute(name)))


def _load(path: Path, config: Path | None) -> list[Job]:
    if not path.is_dir():
        return [loader.load(resolved(path), config)]
    defaults = resolved(config or loader.default_config())
    inside = (file for file in sorted(path.iterdir()) if file.suffix.lower() in (".yaml", ".yml"))
    files = [resolved(file) for file in inside if not file.name.startswith(".") and resolved(file) != defaults]
    return [loader.load(file, config) for file in files] or [_unusable(path, "the folder holds no .yaml file")]


def _unusable(path: Path, why: str) -> Job:
    return Job(name=loader.default_name(path), path=path, errors=(f"{path}: {why}",))
