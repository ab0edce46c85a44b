"""The kinds of value that a key can have. Each reads a node, and describes itself as JSON Schema."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Protocol

from watcher.jobfile.document import Node
from watcher.support.files import absolute
from watcher.support.redact import shorten

Schema = dict[str, Any]

_OFF = ("off", "false", "no", "none", "never")
_ON = ("on", "true", "yes")
_SCALAR: Schema = {"type": ["string", "number"]}


class Rejected(Exception):
    """A value is unusable, and its error has been recorded."""


class Reading:
    """One pass over a job's files: the variables that it may use, and the errors that it has found."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self.variables = variables
        self.errors: list[str] = []

    def reject(self, node: Node, key: str, problem: str) -> Rejected:
        self.errors.append(f"{node.file}:{node.line}: " + (f"{shorten(key, 60)}: " if key else "") + problem)
        return Rejected()

    def text(self, node: Node, key: str) -> str:
        """A scalar, with its ${VARIABLES} filled in."""
        if node.text is None:
            raise self.reject(node, key, "write one value, not a list or a mapping")
        variable = r"\$\{([A-Za-z_]\w*)\}"
        if missing := [name for name in re.findall(variable, node.text) if not self.variables.get(name)]:
            names = " and ".join(f"${{{name}}}" for name in missing)
            raise self.reject(node, key, f"no value for {names}; export it, or set it in an `env_file`")
        text = re.sub(variable, lambda match: self.variables[match[1]], node.text)
        if "\0" in text:
            raise self.reject(node, key, "it holds a NUL character")
        return text

    def pairs(self, node: Node, key: str, fold: bool = True) -> Iterator[tuple[str, Node, Node]]:
        if node.pairs is None and not node.empty:
            raise self.reject(node, key, "write `key: value` lines here, with a space after each colon")
        lines: dict[str, int] = {}
        for label, value in node.pairs or []:
            name = re.sub("[ -]", "_", (label.text or "").lower()) if fold else label.text or ""
            if name in lines:
                self.reject(label, _join(key, name), f"repeated; keep this or the one on line {lines[name]}")
            else:
                lines[name] = label.line
                yield name, label, value


class Reader(Protocol):
    def read(self, node: Node, key: str, reading: Reading) -> Any: ...

    def schema(self) -> Schema: ...


def nearest(word: str, choices: Iterable[str]) -> str:
    from difflib import get_close_matches

    choices = list(choices)
    close = get_close_matches(word.lower()[:60], choices, n=1)
    return f"did you mean `{close[0]}`?" if close else f"choose from {', '.join(choices)}"


def _join(key: str, name: str) -> str:
    return f"{key}.{name}" if key else name


class Scalar:
    def __init__(self, parse: Callable[[str], object], secret: bool = False) -> None:
        self.parse, self.secret = parse, secret

    def read(self, node: Node, key: str, reading: Reading) -> Any:
        if not (text := reading.text(node, key)):
            raise reading.reject(node, key, "it is empty")
        try:
            return self.parse(text)
        except ValueError as error:
            shown = "the value" if self.secret else f"`{shorten(node.text or '', 40)}`"
            raise reading.reject(node, key, f"cannot use {shown}: {error}") from None

    def schema(self) -> Schema:
        return _SCALAR


class File(Scalar):
    """A path, which starts at the folder of the file that names it."""

    def __init__(self, or_scheme: str | None = None) -> None:
        super().__init__(str)
        self.or_scheme = or_scheme

    def read(self, node: Node, key: str, reading: Reading) -> str:
        text: str = super().read(node, key, reading)
        if self.or_scheme and text.startswith(self.or_scheme):
            return text
        return str(absolute(text, node.file.parent))


class Off:
    """A value, or `off`."""

    def __init__(self, inner: Reader, value: object = None) -> None:
        self.inner, self.value = inner, value

    def read(self, node: Node, key: str, reading: Reading) -> Any:
        return self.value if (node.text or "").lower() in _OFF else self.inner.read(node, key, reading)

    def schema(self) -> Schema:
        return {"anyOf": [{"enum": ["off", False]}, self.inner.schema()]}


class Switch:
    """`on`, `off`, or perhaps a value."""

    def __init__(self, inner: Reader | None = None) -> None:
        self.inner = inner

    def read(self, node: Node, key: str, reading: Reading) -> Any:
        if (word := (node.text or "").lower()) in _ON + _OFF:
            return word in _ON
        if not self.inner:
            raise reading.reject(node, key, "write on or off")
        return self.inner.read(node, key, reading)

    def schema(self) -> Schema:
        return {"anyOf": [{"enum": ["on", "off", True, False]}, *([self.inner.schema()] if self.inner else [])]}


class Many:
    """A list, or its only item. A bad item does not cost the others."""

    def __init__(self, inner: Reader) -> None:
        self.inner = inner

    def read(self, node: Node, key: str, reading: Reading) -> tuple[Any, ...]:
        values = []
        for item in [node] if node.items is None else node.items:
            try:
                values.append(self.inner.read(item, key, reading))
            except Rejected:
                continue
        return tuple(values)

    def schema(self) -> Schema:
        return {"anyOf": [self.inner.schema(), {"type": "array", "items": self.inner.schema()}]}


class Named:
    """A mapping whose keys are the user's own."""

    def __init__(self, inner: Reader) -> None:
        self.inner = inner

    def read(self, node: Node, key: str, reading: Reading) -> dict[str, Any]:
        values = {}
        for name, _, value in reading.pairs(node, key, fold=False):
            try:
                values[name] = self.inner.read(value, _join(key, name), reading)
            except Rejected:
                continue
        return {name: value for name, value in values.items() if value is not None}

    def schema(self) -> Schema:
        return {"type": "object", "additionalProperties": self.inner.schema()}


class Section:
    """A mapping with the keys of a struct."""

    def __init__(self, struct: type) -> None:
        self.struct = struct
        hints = struct.__annotations__.items()
        self.readers: dict[str, Reader] = {
            name: hint.__metadata__[0] for name, hint in hints if hasattr(hint, "__metadata__")
        }

    def values(self, node: Node, key: str, reading: Reading) -> dict[str, Any]:
        values = {}
        for name, label, value in reading.pairs(node, key):
            try:
                if name not in self.readers:
                    shown = "(a URL)" if ":/" in name else name
                    raise reading.reject(label, _join(key, shown), f"unknown key; {self._mend(name)}")
                if not value.empty:
                    values[name] = self.readers[name].read(value, _join(key, name), reading)
            except Rejected:
                continue
        return values

    def read(self, node: Node, key: str, reading: Reading) -> Any:
        return self._build(node, key, reading)

    def _build(self, node: Node, key: str, reading: Reading, **more: Any) -> Any:
        errors_before = len(reading.errors)
        try:
            return self.struct(**self.values(node, key, reading), **more)
        except ValueError as error:
            if len(reading.errors) > errors_before:
                raise Rejected from None
            raise reading.reject(node, key, str(error)) from None

    def _mend(self, name: str) -> str:
        for parent, reader in self.readers.items():
            if isinstance(reader, Section) and name in reader.readers:
                return f"indent it under `{parent}:`"
        return nearest(name, self.readers)

    def schema(self) -> Schema:
        properties = {name: reader.schema() for name, reader in self.readers.items()}
        return {"type": ["object", "null"], "properties": properties, "additionalProperties": False}


class Plugin(Section):
    """A section whose other keys are `options` for the plug-in that its `type` names, or its one main value."""

    def __init__(self, struct: type, main: str, default_type: str) -> None:
        super().__init__(struct)
        self.main, self.default_type = main, default_type

    def read(self, node: Node, key: str, reading: Reading) -> Any:
        if node.pairs is None:
            return self.struct(**{self.main: self.readers[self.main].read(node, key, reading)})
        pairs = list(reading.pairs(node, key))
        custom = any(name == "type" and value.text != self.default_type for name, _, value in pairs)
        own = {name: value for name, _, value in pairs if custom and name not in self.readers}
        options = {name: self._plain(value, _join(key, name), reading) for name, value in own.items()}
        known = Node(node.file, node.line, pairs=[(label, value) for name, label, value in pairs if name not in own])
        return self._build(known, key, reading, options=options)

    def _plain(self, node: Node, key: str, reading: Reading) -> Any:
        if node.items is not None:
            return [self._plain(item, key, reading) for item in node.items]
        if node.pairs is not None:
            return {label.text: self._plain(value, key, reading) for label, value in node.pairs}
        return reading.text(node, key)

    def schema(self) -> Schema:
        return {"anyOf": [{"type": "string"}, {**super().schema(), "additionalProperties": True}]}
