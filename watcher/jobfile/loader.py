"""Joins a job file with the user's defaults and variables."""

import io
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from watcher.jobfile import document, held
from watcher.jobfile.document import Node
from watcher.jobfile.readers import JsonSchema, ReadContext, Rejected, Section
from watcher.jobfile.schema import RUNNER_KEYS, Job, Target
from watcher.support import isolate
from watcher.support.errors import WatcherError, describe
from watcher.support.files import absolute, read_small

_JOB = Section(Job)
_RUNNER_KEYS = [key for keys in RUNNER_KEYS.values() for key in keys]
_OTHER_DISK_SECONDS = 2


def default_config(environ: Mapping[str, str] = os.environ) -> Path:
    return absolute(environ.get("XDG_CONFIG_HOME") or "~/.config") / "watcher" / "config.yaml"


def default_name(path: Path) -> str:
    """`train` for both train.yaml and train/job.yaml."""
    if path.stem == "job":
        return path.parent.name or "job"
    return path.stem or "job"


def json_schema() -> JsonSchema:
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": "watcher job file", **_JOB.schema()}


def load(
    path: Path, config: Path | None = None, environ: Mapping[str, str] = os.environ, text: str | None = None
) -> Job:
    """Loads the file at `path`, or `text` in its place. A bad file gives a Job with `errors`."""
    context = ReadContext(environ)
    defaults = _defaults(config, path, context)
    own = _document(path, path, context, text)
    if own.empty and not context.errors:
        context.errors.append(f"{path}: the file is empty; a job needs a key such as `log` or `pid`")
    job = _build(_merge(defaults, own), path, context)
    _require_one_runner(job, own, context)
    _require_output_on_the_hub(job, own, context)
    if context.errors:  # the defaults' targets are added, so that the errors reach someone
        fallback = _build(defaults, path, ReadContext(context.variables)).notify
        return replace(job, errors=tuple(context.errors), notify=_distinct([*fallback, *job.notify]))
    if text is not None:
        return job
    job = replace(job, written=os.path.getmtime(held.readable(path, path)))
    return _with_held_files(job) if job.launched else job


def _distinct(targets: Iterable[Target]) -> tuple[Target, ...]:
    return tuple({target.key: target for target in targets}.values())


def _require_one_runner(job: Job, own: Node, context: ReadContext) -> None:
    given = [key for key in _RUNNER_KEYS if getattr(job, key)]
    if len(given) > 1:
        first, second, *_ = given
        context.reject(_find(own, second) or own, second, f"`{first}` is given too; keep one of them")
    elif not (given or job.log or job.named_tracker or context.errors):
        keys = ", ".join(f"`{key}`" for key in _RUNNER_KEYS)
        context.reject(own, "", f"nothing to watch; give a `log`, or one of {keys}")


def _require_output_on_the_hub(job: Job, own: Node, context: ReadContext) -> None:
    if job.hf_job and not all(name.startswith("hf://") for name in job.expect):
        why = "the disk of a Hugging Face Job goes with it; name what it pushes, as in hf://OWNER/NAME"
        context.reject(_find(own, "expect") or own, "expect", why)


def _with_held_files(job: Job) -> Job:
    """If a file of a launched job has been deleted or replaced, the one that its parent holds open is used."""
    if _files_are_intact(job):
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


def _files_are_intact(job: Job) -> bool:
    paths = [path for path in (str(job.path), *job.log, job.exit_file, job.template) if path]
    if all(Path(path).parent == job.path.parent for path in paths):
        return _all_have_content(paths)
    answer = isolate.call(partial(_all_have_content, paths), _OTHER_DISK_SECONDS)  # another disk may hang
    return isinstance(answer, isolate.Failed) or answer


def _all_have_content(paths: list[str]) -> bool:
    """An empty file may have been put where the real one was."""
    with suppress(OSError):
        return all(map(os.path.getsize, paths))
    return False


def load_defaults(config: Path | None = None) -> Job:
    """A job made from the user's defaults alone."""
    context = ReadContext(os.environ)
    path = Path.cwd() / "watcher.yaml"
    job = _build(_defaults(config, path, context), path, context)
    return replace(job, errors=tuple(context.errors))


def _defaults(config: Path | None, job: Path, context: ReadContext) -> Node:
    path = config or default_config(context.variables)
    if not config and not os.path.exists(path):
        return Node(path, 1)
    return _document(path, job, context)


def _read(path: Path, job: Path) -> str:
    """Reads one of the files that belong to the job file `job`."""
    return document.decode(read_small(Path(held.readable(job, path)), document.MAX_BYTES))


def _document(path: Path, job: Path, context: ReadContext, text: str | None = None) -> Node:
    try:
        if text is None:
            text = _read(path, job)
        node = document.parse(text, path)
    except (OSError, WatcherError) as error:
        context.errors.append(describe(error))
        return document.salvage(text or "", path)
    with suppress(Rejected):
        return Node(path, node.line, pairs=[(label, value) for _, label, value in context.pairs(node, "")])
    return Node(path, 1)


def _keys(node: Node) -> list[tuple[str, Node, Node]]:
    """Each key's name, label and value. Errors are ignored here, since they are recorded when the keys are read."""
    return list(ReadContext({}).pairs(node, ""))


def _find(node: Node, key: str) -> Node | None:
    for name, _, value in _keys(node):
        if name == key and not value.empty:
            return value
    return None


def _merge(defaults: Node, own: Node) -> Node:
    """The job's keys win over the defaults, unless they are left empty."""
    default_keys = _keys(defaults)
    pairs = [(label, value) for name, label, value in default_keys if not _find(own, name)]
    default_names = {name for name, _, _ in default_keys}
    sections = _merged_sections(defaults, own)
    for label, value in own.pairs or []:
        uses_default = value.empty and (label.text or "").lower() in default_names
        if not uses_default:
            pairs.append((label, sections.get(id(value), value)))
    return Node(own.file, own.line, pairs=pairs)


def _merged_sections(defaults: Node, own: Node) -> dict[int, Node]:
    """The sections that both files have, merged key by key, by the id of the job's node. A target is not merged."""
    sections = {}
    for name, _, default in _keys(defaults):
        section = _find(own, name)
        if section and section.pairs and default.pairs and name != "notify":
            sections[id(section)] = _merge(default, section)
    return sections


def _build(node: Node, path: Path, context: ReadContext) -> Job:
    environment = _env_file(node, path, context)
    exported = {name: value for name, value in context.variables.items() if value}
    context.variables = environment | exported
    values: dict[str, Any] = {"name": default_name(path), **_JOB.values(node, "", context)}
    if "notify" not in values:
        values["notify"] = _targets_from_variable(context)
    values["notify"] = _distinct(values["notify"])
    return Job(**values, path=path, environment=environment)


def _targets_from_variable(context: ReadContext) -> list[Target]:
    url = context.variables.get("WATCHER_NOTIFY")
    if not url:
        return []
    if "://" not in url:
        context.errors.append("WATCHER_NOTIFY: write an apprise URL, such as tgram://TOKEN/CHAT")
        return []
    return [Target(url=url)]


def _env_file(node: Node, job: Path, context: ReadContext) -> dict[str, str]:
    if not (named := _find(node, "env_file")):
        return {}
    from dotenv import dotenv_values

    try:
        path = Path(_JOB.readers["env_file"].read(named, "env_file", ReadContext(context.variables)))
        text = _read(path, job)
    except Rejected:  # recorded when the other keys are read
        return {}
    except (OSError, WatcherError) as error:
        context.reject(named, "env_file", describe(error))
        return {}
    values = dotenv_values(stream=io.StringIO(text), interpolate=False)
    return {name: value for name, value in values.items() if value}
