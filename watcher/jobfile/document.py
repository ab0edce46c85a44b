"""Parses YAML into a tree of text with line numbers. YAML's own types are not used: each key has its reader."""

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

_MAX_SALVAGED_KEYS = 200
_MAX_SEARCHED_CHARACTERS = 500  # of a line with a syntax error
_NULLS = ("~", "null", "Null", "NULL")
_BEFORE_TOP_LEVEL_KEY = r"(?m)^(?=\w)"
_NEEDS_QUOTES = r"[\[{].*\$\{|: +[*@%`]"  # log: [${OUT}/a.log]   or   log: *.out

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Node(Struct):
    """A single value (`text`), a list (`items`) or a mapping (`pairs`)."""

    file: Path
    line: int
    text: str | None = None
    items: "list[Node] | None" = None
    pairs: "list[tuple[Node, Node]] | None" = None

    @property
    def empty(self) -> bool:
        return not self.text and self.items is None and not self.pairs


def decode(data: bytes) -> str:
    """Accepts the encodings that editors on Windows save in, too."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    first_character = data[:2]
    if first_character.count(0) == 1:  # in UTF-16, one byte of an ASCII character is zero
        encoding = "utf-16-be" if first_character.startswith(b"\0") else "utf-16-le"
        return data.decode(encoding, "replace")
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
    """Recovers those top-level keys of a broken file that are valid on their own."""
    pairs = []
    for block in re.split(_BEFORE_TOP_LEVEL_KEY, text)[:_MAX_SALVAGED_KEYS]:
        try:
            pairs += parse(block, file).pairs or []
        except WatcherError:
            continue
    return Node(file, 1, pairs=pairs)


def _explain(error: yaml.MarkedYAMLError, text: str, file: Path) -> str:
    # The line itself is never quoted: it may hold a token.
    lines = [*text.splitlines(), ""]
    indices = [min(mark.line, len(lines) - 1) for mark in (error.problem_mark, error.context_mark) if mark]
    for index in indices:
        if hint := _common_mistake(lines[index]):
            return f"{file}:{index + 1}: {hint}"
    numbers = [index + 1 for index in indices] or [1]
    problem_line, context_line = numbers[0], numbers[-1]
    message = f"{file}:{problem_line}: not valid YAML: {error.problem}"
    if context_line != problem_line:
        message += f" (in what begins on line {context_line})"
    return message


def _common_mistake(line: str) -> str | None:
    if line.lstrip(" ").startswith("\t"):
        return "a tab as indentation; use spaces"
    if re.search(_NEEDS_QUOTES, line[:_MAX_SEARCHED_CHARACTERS]):
        return "not valid YAML; put the value in quotes"
    return None


class _Builder:
    """Builds the tree from the parser's events, so that a huge or deeply nested file is refused early."""

    def __init__(self, events: Iterator[yaml.Event], file: Path) -> None:
        self.events, self.file = events, file
        self.anchors: dict[str | None, tuple[Node, int]] = {}  # each with the number of values in it
        self.values = self.aliases = 0  # counted so far

    def documents(self) -> list[Node]:
        nodes = [self._node(event, 0) for event in self.events if isinstance(event, yaml.NodeEvent)]
        return [node for node in nodes if not node.empty]

    def _node(self, event: yaml.NodeEvent, depth: int) -> Node:
        line = event.start_mark.line + 1 if event.start_mark else 1
        values_before, aliases_before = self.values, self.aliases
        self._count_value(line, depth)
        if isinstance(event, yaml.AliasEvent):
            return self._follow_alias(event.anchor, line)
        node = self._plain_node(event, line, depth)
        holds_alias = self.aliases != aliases_before
        if event.anchor and not holds_alias:
            self.anchors[event.anchor] = node, self.values - values_before
        return node

    def _count_value(self, line: int, depth: int) -> None:
        self.values += 1
        if depth > MAX_DEPTH:
            raise WatcherError(f"{self.file}:{line}: more than the limit of {MAX_DEPTH} levels of nesting")
        if self.values > MAX_VALUES:
            raise WatcherError(f"{self.file}:{line}: more than the limit of {MAX_VALUES:,} values")

    def _follow_alias(self, anchor: str | None, line: int) -> Node:
        if anchor not in self.anchors:
            raise WatcherError(
                f"{self.file}:{line}: an alias that is unknown or nested in another; "
                "write the value out, in quotes if it begins with *"
            )
        node, size = self.anchors[anchor]
        self.values += size
        self.aliases += 1
        return node

    def _plain_node(self, event: yaml.NodeEvent, line: int, depth: int) -> Node:
        if isinstance(event, yaml.ScalarEvent):
            return Node(self.file, line, text=_text_of(event))
        children = []
        while isinstance(child := next(self.events), yaml.NodeEvent):
            children.append(self._node(child, depth + 1))
        if not isinstance(event, yaml.MappingStartEvent):
            return Node(self.file, line, items=children)
        keys, values = children[::2], children[1::2]
        return Node(self.file, line, pairs=list(zip(keys, values, strict=True)))


def _text_of(scalar: yaml.ScalarEvent) -> str:
    is_quoted = bool(scalar.style)
    if scalar.value in _NULLS and not is_quoted:
        return ""
    return scalar.value.strip()
