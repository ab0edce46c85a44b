"""Bytes to a tree of text that knows its lines. YAML's own typing is not used: each key reads its text."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

import yaml
from msgspec import Struct

from watcher.support.errors import WatcherError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 12
MAX_VALUES = 10_000

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Node(Struct):
    file: Path
    line: int
    text: str | None = None
    items: "list[Node] | None" = None
    pairs: "list[tuple[Node, Node]] | None" = None

    @property
    def empty(self) -> bool:
        return not self.text and self.items is None and not self.pairs


def decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    if data[:2].count(0) == 1:
        return data.decode("utf-16-le" if data[0] else "utf-16-be", "replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def parse(text: str, file: Path) -> Node:
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # pasted from a web page
    try:
        documents = _Builder(yaml.parse(text, _Loader), file).documents()
    except yaml.MarkedYAMLError as error:
        raise WatcherError(_explain(error, text, file)) from None
    except yaml.YAMLError:
        raise WatcherError(f"{file}: it holds control characters, so it is not a text file") from None
    if len(documents) > 1:
        raise WatcherError(f"{file}:{documents[1].line}: a second document; keep one job in each file")
    return documents[0] if documents else Node(file, 1)


def salvage(text: str, file: Path) -> Node:
    """The top-level keys of a broken file that can be read each on its own."""
    pairs = []
    for block in re.split(r"(?m)^(?=\w)", text)[:200]:
        try:
            pairs += parse(block, file).pairs or []
        except WatcherError:
            continue
    return Node(file, 1, pairs=pairs)


def _explain(error: yaml.MarkedYAMLError, text: str, file: Path) -> str:
    # The line itself is never quoted: it may hold a token.
    lines = [*text.splitlines(), ""]
    marks = [min(mark.line, len(lines) - 1) for mark in (error.problem_mark, error.context_mark) if mark]
    for index in marks:
        if re.match(r" *\t", lines[index]):
            return f"{file}:{index + 1}: a tab as indentation; use spaces"
        if re.search(r"[\[{].*\$\{|: +[*@%`]", lines[index][:500]):
            return f"{file}:{index + 1}: not valid YAML; put the value in quotes"
    begun = f" (in what begins on line {marks[1] + 1})" if len(set(marks)) > 1 else ""
    return f"{file}:{marks[0] + 1 if marks else 1}: not valid YAML: {error.problem}{begun}"


class _Builder:
    """Builds from events, so that a hostile file is refused before it has cost anything."""

    def __init__(self, events: Iterator[yaml.Event], file: Path) -> None:
        self.events, self.file = events, file
        self.anchors: dict[str | None, tuple[Node, int]] = {}
        self.values = self.aliases = 0

    def documents(self) -> list[Node]:
        nodes = [self._node(event, 0) for event in self.events if isinstance(event, yaml.NodeEvent)]
        return [node for node in nodes if not node.empty]

    def _node(self, event: yaml.NodeEvent, depth: int) -> Node:
        node = Node(self.file, event.start_mark.line + 1 if event.start_mark else 1)
        values_before, aliases_before = self.values, self.aliases
        self.values += 1
        if depth > MAX_DEPTH or self.values > MAX_VALUES:
            limit = f"{MAX_DEPTH} levels of nesting" if depth > MAX_DEPTH else f"{MAX_VALUES:,} values"
            raise WatcherError(f"{self.file}:{node.line}: more than the limit of {limit}")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise WatcherError(
                    f"{self.file}:{node.line}: an alias that is unknown or nested in another; "
                    "write the value out, in quotes if it begins with *"
                )
            node, size = self.anchors[event.anchor]
            self.values, self.aliases = self.values + size, self.aliases + 1
            return node
        if isinstance(event, yaml.ScalarEvent):
            null = not event.style and event.value in ("~", "null", "Null", "NULL")
            node.text = "" if null else event.value.strip()
        else:
            children = []
            while isinstance(child := next(self.events), yaml.NodeEvent):
                children.append(self._node(child, depth + 1))
            if isinstance(event, yaml.MappingStartEvent):
                node.pairs = list(zip(children[::2], children[1::2], strict=True))
            else:
                node.items = children
        if event.anchor and self.aliases == aliases_before:
            self.anchors[event.anchor] = node, self.values - values_before
        return node
