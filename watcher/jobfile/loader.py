"""Joins a job file with the user's defaults and variables."""

import io
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from watcher.jobfile import document, held
from watcher.jobfile.document import Node
from watcher.jobfile.readers import Reading, Rejected, Schema, Section
from watcher.jobfile.schema import RUNNER_KEYS, Job, Target
from watcher.support import isolate
from watcher.support.errors import WatcherError, describe
from watcher.support.files import absolute, read_small

_JOB = Section(Job)
_RUNNERS = [key for keys in RUNNER_KEYS.values() for key in keys]


def default_config(environ: Mapping[str, str] = os.environ) -> Path:
    return absolute(environ.get("XDG_CONFIG_HOME") or "~/.config") / "watcher" / "config.yaml"


def default_name(path: Path) -> str:
    return (path.stem if path.stem != "job" else path.parent.name) or "job"


def json_schema() -> Schema:
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": "watcher job file", **_JOB.schema()}


def load(
    path: Path, config: Path | None = None, environ: Mapping[str, str] = os.environ, text: str | None = None
) -> Job:
    """The job in a file, or in `text` as if it stood there. A bad file gives a Job with `errors`."""
    reading = Reading(environ)
    defaults, own = _defaults(config, path, reading), _document(path, path, reading, text)
    if own.empty and not reading.errors:
        reading.errors.append(f"{path}: the file is empty; a job needs a `log`, a `pid` or a `slurm` id")
    job = _build(_merge(defaults, own), path, reading)
    _require_one_runner(job, own, reading)
    if reading.errors:  # the more targets can be read, the surer it is that someone hears of this
        fallback = _build(defaults, path, Reading(reading.variables)).notify
        targets = {target.key: target for target in (*fallback, *job.notify)}
        return replace(job, errors=tuple(reading.errors), notify=tuple(targets.values()))
    if text is not None:
        return job
    job = replace(job, written=os.path.getmtime(held.readable(path, path)))
    return _with_held_files(job) if job.launched else job


def _require_one_runner(job: Job, own: Node, reading: Reading) -> None:
    given = [key for key in _RUNNERS if getattr(job, key)]
    if len(given) > 1:
        first, second, *_ = given
        reading.reject(_find(own, second) or own, second, f"`{first}` is given too; keep one of them")
    elif not given and not job.log and not reading.errors:
        reading.reject(own, "", "nothing to watch; give a `log`, a `pid`, a `pid_file` or a `slurm` id")


def _with_held_files(job: Job) -> Job:
    """If any of a launched job's files has gone, those that its parent holds take their place."""
    paths = [path for path in (str(job.path), *job.log, job.exit_file, job.template) if path]
    if any(Path(path).parent != job.path.parent for path in paths):  # another disk may hang
        is_intact = isolate.call(partial(_are_intact, paths), seconds=2) is not False
    else:
        is_intact = _are_intact(paths)
    if is_intact:
        return job

    def current(path: str) -> str:
        link = held.find(job.path, path)
        return link if link and held.is_displaced(path, link) else path

    return replace(
        job,
        log=tuple(map(current, job.log)),
        exit_file=job.exit_file and current(job.exit_file),
        template=job.template and held.readable(job.path, job.template),
    )


def _are_intact(paths: list[str]) -> bool:
    """An empty file may have been put where the real one was."""
    with suppress(OSError):
        return all(map(os.path.getsize, paths))
    return False


def load_defaults(config: Path | None = None) -> Job:
    """What the user's defaults alone say."""
    reading = Reading(os.environ)
    path = Path.cwd() / "watcher.yaml"
    job = _build(_defaults(config, path, reading), path, reading)
    return replace(job, errors=tuple(reading.errors))


def _defaults(config: Path | None, job: Path, reading: Reading) -> Node:
    path = config or default_config(reading.variables)
    return _document(path, job, reading) if config or os.path.exists(path) else Node(path, 1)


def _read(path: Path, job: Path) -> str:
    """A file that the job at `job` needs."""
    return document.decode(read_small(Path(held.readable(job, path)), document.MAX_BYTES))


def _document(path: Path, job: Path, reading: Reading, text: str | None = None) -> Node:
    try:
        if text is None:
            text = _read(path, job)
        node = document.parse(text, path)
    except (OSError, WatcherError) as error:
        reading.errors.append(describe(error))
        return document.salvage(text or "", path)
    with suppress(Rejected):
        return Node(path, node.line, pairs=[(label, value) for _, label, value in reading.pairs(node, "")])
    return Node(path, 1)


def _find(node: Node, key: str) -> Node | None:
    found = (value for name, _, value in Reading({}).pairs(node, "") if name == key and not value.empty)
    return next(found, None)


def _merge(defaults: Node, own: Node) -> Node:
    """The job's keys win. Sections are merged key by key; a target is not a section."""
    kept, sections = [], {}
    for name, label, value in Reading({}).pairs(defaults, ""):
        mine = _find(own, name)
        if not mine:
            kept.append((label, value))
        elif mine.pairs and value.pairs and name != "notify":
            sections[id(mine)] = _merge(value, mine)
    names = {name for name, _, _ in Reading({}).pairs(defaults, "")}
    pairs = [
        (label, sections.get(id(value), value))
        for label, value in own.pairs or []
        if not (value.empty and (label.text or "").lower() in names)
    ]
    return Node(own.file, own.line, pairs=kept + pairs)


def _build(node: Node, path: Path, reading: Reading) -> Job:
    environment = _env_file(node, path, reading)
    reading.variables = {**environment, **{name: value for name, value in reading.variables.items() if value}}
    values: dict[str, Any] = {"name": default_name(path), **_JOB.values(node, "", reading)}
    if "notify" not in values and (url := reading.variables.get("WATCHER_NOTIFY")):
        values["notify"] = (Target(url=url),)
        if "://" not in url:
            values["notify"] = ()
            reading.errors.append("WATCHER_NOTIFY: write an apprise URL, such as tgram://TOKEN/CHAT")
    values["notify"] = tuple({target.key: target for target in values.get("notify", ())}.values())
    return Job(**values, path=path, environment=environment)


def _env_file(node: Node, job: Path, reading: Reading) -> dict[str, str]:
    if not (named := _find(node, "env_file")):
        return {}
    from dotenv import dotenv_values

    try:
        path = Path(_JOB.readers["env_file"].read(named, "env_file", Reading(reading.variables)))
        text = _read(path, job)
    except Rejected:  # recorded when the other keys are read
        return {}
    except (OSError, WatcherError) as error:
        reading.reject(named, "env_file", describe(error))
        return {}
    values = dotenv_values(stream=io.StringIO(text), interpolate=False)
    return {name: value for name, value in values.items() if value}
