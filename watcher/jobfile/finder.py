"""Loads the jobs that a command's JOB arguments name."""

import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from watcher.jobfile import loader
from watcher.jobfile.schema import Job, Target
from watcher.support import isolate
from watcher.support.errors import WatcherError
from watcher.support.files import absolute

MOST_JOBS = 10_000
_ALL_FILES_SECONDS = 40
_FALLBACK_SECONDS = 3
_VOLUME_VERSION = r"/\.\.\d{4}(?:_\d\d){5}\.\d+(?=/)"  # /jobs/..2026_01_31_09_30_00.1234/sft.yaml

_Loaded = dict[Path, Job | list[Path] | isolate.Failed]  # for a folder, the list of its job files


def load_all(names: Sequence[str], config: Path | None) -> list[Job]:
    """Loads each file, and each YAML file in each folder, once. A file that hangs or is bad does not stop the rest."""
    _require_few_enough(len(names))
    paths = [absolute(name) for name in names]
    loaded = _load_each(paths, config)
    loaded |= _load_folders(loaded, config)
    loaded |= _jobs_for_failures(loaded, config)
    jobs: dict[Path, Job] = {}
    for path in paths:
        for job in _jobs_at(path, loaded):
            jobs.setdefault(job.path, job)
    return list(jobs.values())


def _load_folders(loaded: _Loaded, config: Path | None) -> _Loaded:
    """Each file in a folder is loaded under a deadline of its own."""
    listings = [result for result in loaded.values() if isinstance(result, list)]
    files = [file for listing in listings for file in listing]
    named_directly = len(loaded) - len(listings)
    _require_few_enough(named_directly + len(set(files)))
    return _load_each(files, config)


def _jobs_at(path: Path, loaded: _Loaded) -> list[Job]:
    result = loaded[path]
    results = [loaded[file] for file in result] if isinstance(result, list) else [result]
    return [job for job in results if isinstance(job, Job)]


def resolved(name: str | Path) -> Path:
    """Without the dated folder of a ConfigMap, which differs in each pod, so that a job keeps its state."""
    path = os.path.realpath(absolute(name))
    return Path(re.sub(_VOLUME_VERSION, "", path) if "/.." in path else path)


def _require_few_enough(count: int) -> None:
    if count > MOST_JOBS:
        raise WatcherError(f"{count:,} jobs are more than the limit of {MOST_JOBS:,} in one call; split them up")


def _load_each(paths: list[Path], config: Path | None) -> _Loaded:
    tasks = [[partial(_load_or_list, path, config)] for path in paths]
    return {paths[index]: result for index, _, result in isolate.steps(tasks, overall=_ALL_FILES_SECONDS)}


def _load_or_list(path: Path, config: Path | None) -> Job | list[Path]:
    if not path.is_dir():
        return loader.load(resolved(path), config)
    defaults = resolved(config or loader.default_config())
    with os.scandir(path) as entries:
        files = sorted(Path(entry.path) for entry in entries if _is_job_file(entry, defaults))
    if not files:
        raise WatcherError("the folder holds no .yaml file")
    return files


def _is_job_file(entry: os.DirEntry[str], defaults: Path) -> bool:
    if entry.name.startswith(".") or not entry.name.lower().endswith((".yaml", ".yml")):
        return False
    if entry.is_dir(follow_symlinks=False):
        return False
    may_be_defaults = entry.name == defaults.name or entry.is_symlink()
    return not (may_be_defaults and resolved(entry.path) == defaults)


def _jobs_for_failures(loaded: _Loaded, config: Path | None) -> dict[Path, Job]:
    """Each job holds only its error and the targets that can still be read, so that the error can be sent."""
    failed = {path: result for path, result in loaded.items() if isinstance(result, isolate.Failed)}
    if not failed:
        return {}
    targets = _fallback_targets(list(failed), config)
    return {
        path: Job(name=loader.default_name(path), path=path, errors=(f"{path}: {failure.why}",), notify=targets[path])
        for path, failure in failed.items()
    }


def _fallback_targets(paths: list[Path], config: Path | None) -> dict[Path, tuple[Target, ...]]:
    """The targets in the user's defaults. If those cannot be read, each job file's own targets."""
    defaults = isolate.call(partial(loader.load_defaults, config), _FALLBACK_SECONDS)
    if isinstance(defaults, Job):
        return dict.fromkeys(paths, defaults.notify)
    tasks = [[partial(loader.load, path, Path(os.devnull))] for path in paths]
    results = isolate.steps(tasks, _FALLBACK_SECONDS, isolate.PROBE_SECONDS)
    return {paths[index]: job.notify if isinstance(job, Job) else () for index, _, job in results}
