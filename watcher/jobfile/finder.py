"""From a command's JOB arguments to jobs."""

import os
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


def load_all(names: Sequence[str], config: Path | None) -> list[Job]:
    """Each file, and each YAML file in each folder, once. One that hangs or is bad does not stop the next."""
    _require_few_enough(len(names))
    paths = [absolute(name) for name in names]
    found = _load_each(paths, config)
    # A folder gives its files, which are then loaded each under a deadline of its own.
    inside = [path for result in found.values() if isinstance(result, list) for path in result]
    _require_few_enough(len(set(inside)) + sum(not isinstance(result, list) for result in found.values()))
    found |= _load_each(inside, config)
    failed = {path: result for path, result in found.items() if isinstance(result, isolate.Failed)}
    found |= _unusable(failed, config)
    jobs: dict[Path, Job] = {}
    for path in paths:
        listing = found[path]
        for job in (found[file] for file in (listing if isinstance(listing, list) else [path])):
            if isinstance(job, Job):
                jobs.setdefault(job.path, job)
    return list(jobs.values())


def resolved(name: str | Path) -> Path:
    return Path(os.path.realpath(absolute(name)))


def _require_few_enough(count: int) -> None:
    if count > MOST_JOBS:
        raise WatcherError(f"{count:,} jobs are more than the limit of {MOST_JOBS:,} in one call; split them up")


def _load_each(paths: list[Path], config: Path | None) -> dict[Path, Job | list[Path] | isolate.Failed]:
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


def _unusable(failed: dict[Path, isolate.Failed], config: Path | None) -> dict[Path, Job]:
    """Jobs that carry only their error, and whatever targets can still be read, so that someone hears of it."""
    if not failed:
        return {}
    targets = _fallback_targets(list(failed), config)
    return {
        path: Job(name=loader.default_name(path), path=path, errors=(f"{path}: {failure.why}",), notify=targets[path])
        for path, failure in failed.items()
    }


def _fallback_targets(paths: list[Path], config: Path | None) -> dict[Path, tuple[Target, ...]]:
    """Those of the user's defaults or, if it is the defaults' disk that hangs, each job file's own."""
    defaults = isolate.call(partial(loader.load_defaults, config), _FALLBACK_SECONDS)
    if isinstance(defaults, Job):
        return dict.fromkeys(paths, defaults.notify)
    tasks = [[partial(loader.load, path, Path(os.devnull))] for path in paths]
    results = isolate.steps(tasks, _FALLBACK_SECONDS, isolate.PROBE_SECONDS)
    return {paths[index]: job.notify if isinstance(job, Job) else () for index, _, job in results}
