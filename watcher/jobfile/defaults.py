"""Adds a target to the user's defaults, and keeps the rest of the file as it was written."""

import json
from pathlib import Path
from typing import Any

import yaml

from watcher.jobfile import document
from watcher.jobfile.readers import OFF
from watcher.support import files
from watcher.support.errors import WatcherError

_KEY = "notify"
_NO_TARGETS = ("", "~", "null", *OFF)
_FOLDER_MODE = 0o700


def add_target(config: Path, url: str) -> None:
    """The file is then readable by its owner alone."""
    text = document.decode(files.read_small(config, document.MAX_BYTES)) if config.exists() else ""
    config.parent.mkdir(mode=_FOLDER_MODE, parents=True, exist_ok=True)
    files.replace(config, _with_target(text, url, config).encode())


def _with_target(text: str, url: str, config: Path) -> str:
    settings = _settings(text)
    key = next((key for key in settings if key.lower() == _KEY), _KEY)
    targets = _as_list(settings.get(key, ""))
    if _holds(targets, url):
        return text
    wanted = settings | {key: [*targets, url] if targets else url}
    edited = _edited(text if text.endswith("\n") or not text else text + "\n", key, url, bool(targets))
    if _means(edited, wanted):
        return edited
    if "#" in text.replace("/#", ""):  # a comment would be lost, unlike a Slack channel
        raise WatcherError(f"{config} has a layout that cannot be added to safely; put the URL into `notify` yourself")
    return yaml.safe_dump(wanted, sort_keys=False, allow_unicode=True)


def _holds(targets: list[Any], url: str) -> bool:
    return url in targets or any(isinstance(target, dict) and target.get("url") == url for target in targets)


def _settings(text: str) -> dict[str, Any]:
    """Every value stays text, as in a job file."""
    return yaml.load(text, yaml.BaseLoader) or {}


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if isinstance(value, str) and value.lower() in _NO_TARGETS else [value]


def _means(text: str, wanted: dict[str, Any]) -> bool:
    try:
        return _settings(text) == wanted
    except yaml.YAMLError:
        return False


def _edited(text: str, key: str, url: str, has_targets: bool) -> str:
    quoted = json.dumps(url, ensure_ascii=False)
    root = yaml.compose(text, yaml.BaseLoader)
    pairs = root.value if isinstance(root, yaml.MappingNode) else []
    node = next((value for name, value in pairs if name.value == key), None)
    if node is None:
        return f"{text}{key}: {quoted}\n"
    start, end = node.start_mark.index, _end_of(node)
    if not has_targets:
        return f"{text[:start].rstrip(' ')} {quoted}{text[end:]}"
    if isinstance(node, yaml.SequenceNode) and node.flow_style:
        last = node.value[-1].end_mark.index
        return f"{text[:last]}, {quoted}{text[last:]}"
    line_end = text.find("\n", end)
    if isinstance(node, yaml.SequenceNode):
        return f"{text[:line_end]}\n{' ' * node.start_mark.column}- {quoted}{text[line_end:]}"
    first = text[start:line_end].replace("\n" + " " * node.start_mark.column, "\n    ")
    return f"{text[:start].rstrip()}\n  - {first}\n  - {quoted}{text[line_end:]}"


def _end_of(node: yaml.Node) -> int:
    """A block's own end lies beyond the comments that follow it."""
    if not isinstance(node, yaml.CollectionNode) or node.flow_style:
        return int(node.end_mark.index)
    last = node.value[-1]
    return _end_of(last[1] if isinstance(node, yaml.MappingNode) else last)
