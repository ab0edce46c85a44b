"""What jobs that are found take from the user's defaults."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from watcher.jobfile import loader
from watcher.jobfile.schema import AUTO, RUNNER_KEYS, Job
from watcher.support import isolate

NAME = "auto"
_ABOUT_ONE_JOB = (
    *(key for keys in RUNNER_KEYS.values() for key in keys),
    *("log", "log_start", "exit_file", "expect", "launched"),
)


def load(config: Path | None, environment: Mapping[str, str] | None = None) -> Job:
    """The defaults, as a job that names nothing to watch. `environment` is used in place of this process's."""
    defaults = _read(config, environment)
    return replace(defaults, name=NAME, **_blanks(defaults))


def ignored_keys(config: Path | None) -> list[str]:
    return list(_blanks(_read(config, None)))


def _read(config: Path | None, environment: Mapping[str, str] | None) -> Job:
    defaults = isolate.call(partial(_read_in_child, config, environment))
    if isinstance(defaults, isolate.Failed):
        return Job(errors=(f"{config or loader.default_config()}: {defaults.why}",))
    return defaults


def _read_in_child(config: Path | None, environment: Mapping[str, str] | None) -> Job:
    if environment is not None:
        os.environ.clear()
        os.environ.update(environment)
    return loader.load_defaults(config)


def _blanks(defaults: Job) -> dict[str, Any]:
    """For each key that is set, and can be true of only one job, its value when it is not set."""
    blanks = {key: getattr(Job(), key) for key in _ABOUT_ONE_JOB if getattr(defaults, key)}
    return {**blanks, "tracker": AUTO} if defaults.named_tracker else blanks
