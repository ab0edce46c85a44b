"""The kinds of value that a key can have. Each reads a node, and describes itself as JSON Schema."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Protocol

from watcher.jobfile.document import Node
from watcher.support.files import absolute
from watcher.support.redact import shorten

JsonSchema = dict[str, Any]

OFF = ("off", "false", "no", "none", "never")
_ON = ("on", "true", "yes")
_SCALAR: JsonSchema = {"type": ["string", "number"]}
_VARIABLE = r"\$\{([A-Za-z_]\w*)\}"  # ${TELEGRAM_TOKEN}
_LONGEST_KEY = 60  # that an error shows, or looks for a misspelling in
_LONGEST_SHOWN_VALUE = 40


class Rejected(Exception):
    """A value is unusable, and its error has been recorded."""


class ReadContext:
    """The variables that a job's files may use, and the errors found in them so far."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self.variables = variables
        self.errors: list[str] = []

    def reject(self, node: Node, key: str, problem: str) -> Rejected:
        """Records an error. Raise what it returns to give up on the value."""
        if key:
            problem = f"{shorten(key, _LONGEST_KEY)}: {problem}"
        self.errors.append(f"{node.file}:{node.line}: {problem}")
        return Rejected()

    def text(self, node: Node, key: str) -> str:
        """A scalar, with its ${VARIABLES} filled in."""
        if node.text is None:
            raise self.reject(node, key, "write one value, not a list or a mapping")
        if missing := [name for name in re.findall(_VARIABLE, node.text) if not self.variables.get(name)]:
            names = " and ".join(f"${{{name}}}" for name in missing)
            raise self.reject(node, key, f"no value for {names}; export it, or set it in an `env_file`")
        text = re.sub(_VARIABLE, lambda match: self.variables[match[1]], node.text)
        if "\0" in text:
            raise self.reject(node, key, "it holds a NUL character")
        return text

    def pairs(self, node: Node, key: str, normalize: bool = True) -> Iterator[tuple[str, Node, Node]]:
        """Each key's name, label and value. `normalize` reads `Disk-Free` as `disk_free`."""
        if node.pairs is None and not node.empty:
            raise self.reject(node, key, "write `key: value` lines here, with a space after each colon")
        lines: dict[str, int] = {}
        for label, value in node.pairs or []:
            name = label.text or ""
            if normalize:
                name = re.sub("[ -]", "_", name.lower())
            if name in lines:
                self.reject(label, _join(key, name), f"repeated; keep this or the one on line {lines[name]}")
            else:
                lines[name] = label.line
                yield name, label, value


class ValueReader(Protocol):
    def read(self, node: Node, key: str, context: ReadContext) -> Any: ...

    def schema(self) -> JsonSchema: ...


def suggest_choice(word: str, choices: Iterable[str]) -> str:
    from difflib import get_close_matches

    choices = list(choices)
    close = get_close_matches(word.lower()[:_LONGEST_KEY], choices, n=1)
    if close:
        return f"did you mean `{close[0]}`?"
    return f"choose from {', '.join(choices)}"


def _join(key: str, name: str) -> str:
    return f"{key}.{name}" if key else name


class Scalar:
    """A single value. An error does not show it if it is `secret`."""

    def __init__(self, parse: Callable[[str], object], secret: bool = False) -> None:
        self.parse, self.secret = parse, secret

    def read(self, node: Node, key: str, context: ReadContext) -> Any:
        if not (text := context.text(node, key)):
            raise context.reject(node, key, "it is empty")
        try:
            return self.parse(text)
        except ValueError as error:
            shown = "the value" if self.secret else f"`{shorten(node.text or '', _LONGEST_SHOWN_VALUE)}`"
            raise context.reject(node, key, f"cannot use {shown}: {error}") from None

    def schema(self) -> JsonSchema:
        return _SCALAR


class File(Scalar):
    """A path. A relative one starts at the folder of the file that names it."""

    def __init__(self, or_scheme: str | None = None, or_word: str | None = None) -> None:
        super().__init__(str)
        self.or_scheme, self.or_word = or_scheme, or_word

    def read(self, node: Node, key: str, context: ReadContext) -> str:
        text: str = super().read(node, key, context)
        if self.or_word and text.lower() in (self.or_word, *_ON):
            return self.or_word
        if self.or_scheme and text.startswith(self.or_scheme):
            return text
        return str(absolute(text, node.file.parent))


class Off:
    """A value, or `off`."""

    def __init__(self, inner: ValueReader, when_off: object = None) -> None:
        self.inner, self.when_off = inner, when_off

    def read(self, node: Node, key: str, context: ReadContext) -> Any:
        if (node.text or "").lower() in OFF:
            return self.when_off
        return self.inner.read(node, key, context)

    def schema(self) -> JsonSchema:
        return {"anyOf": [{"enum": ["off", False]}, self.inner.schema()]}


class Switch:
    """`on`, `off`, or perhaps a value."""

    def __init__(self, inner: ValueReader | None = None) -> None:
        self.inner = inner

    def read(self, node: Node, key: str, context: ReadContext) -> Any:
        if (word := (node.text or "").lower()) in _ON + OFF:
            return word in _ON
        if not self.inner:
            raise context.reject(node, key, "write on or off")
        return self.inner.read(node, key, context)

    def schema(self) -> JsonSchema:
        choices: list[JsonSchema] = [{"enum": ["on", "off", True, False]}]
        if self.inner:
            choices.append(self.inner.schema())
        return {"anyOf": choices}


class Many:
    """A list, or a single item. If one item is bad, the others are still read."""

    def __init__(self, inner: ValueReader) -> None:
        self.inner = inner

    def read(self, node: Node, key: str, context: ReadContext) -> tuple[Any, ...]:
        items = [node] if node.items is None else node.items
        values = []
        for item in items:
            with suppress(Rejected):
                values.append(self.inner.read(item, key, context))
        return tuple(values)

    def schema(self) -> JsonSchema:
        return {"anyOf": [self.inner.schema(), {"type": "array", "items": self.inner.schema()}]}


class Named:
    """A mapping whose keys the user chooses."""

    def __init__(self, inner: ValueReader) -> None:
        self.inner = inner

    def read(self, node: Node, key: str, context: ReadContext) -> dict[str, Any]:
        values = {}
        for name, _, value in context.pairs(node, key, normalize=False):
            with suppress(Rejected):
                values[name] = self.inner.read(value, _join(key, name), context)
        return {name: value for name, value in values.items() if value is not None}

    def schema(self) -> JsonSchema:
        return {"type": "object", "additionalProperties": self.inner.schema()}


class Section:
    """A mapping whose keys are the fields of a struct. Each field is `Annotated` with its reader."""

    def __init__(self, struct: type) -> None:
        self.struct = struct
        hints = struct.__annotations__.items()
        self.readers: dict[str, ValueReader] = {
            name: hint.__metadata__[0] for name, hint in hints if hasattr(hint, "__metadata__")
        }

    def values(self, node: Node, key: str, context: ReadContext) -> dict[str, Any]:
        values = {}
        for name, label, value in context.pairs(node, key):
            if name not in self.readers:
                shown = "(a URL)" if ":/" in name else name  # it may hold a token
                context.reject(label, _join(key, shown), f"unknown key; {self._suggest(name)}")
            elif not value.empty:
                with suppress(Rejected):
                    values[name] = self.readers[name].read(value, _join(key, name), context)
        return values

    def read(self, node: Node, key: str, context: ReadContext) -> Any:
        return self._build(node, key, context)

    def _build(self, node: Node, key: str, context: ReadContext, **more: Any) -> Any:
        errors_before = len(context.errors)
        try:
            return self.struct(**self.values(node, key, context), **more)
        except ValueError as error:
            if len(context.errors) > errors_before:  # a bad key inside has caused this error
                raise Rejected from None
            raise context.reject(node, key, str(error)) from None

    def _suggest(self, name: str) -> str:
        for parent, reader in self.readers.items():
            if isinstance(reader, Section) and name in reader.readers:
                return f"indent it under `{parent}:`"
        return suggest_choice(name, self.readers)

    def schema(self) -> JsonSchema:
        properties = {name: reader.schema() for name, reader in self.readers.items()}
        return {"type": ["object", "null"], "properties": properties, "additionalProperties": False}


class Plugin(Section):
    """A section with a `type`, whose unknown keys become that plug-in's `options`. A bare value is its `main` key."""

    def __init__(self, struct: type, main: str, default_type: str) -> None:
        super().__init__(struct)
        self.main, self.default_type = main, default_type

    def read(self, node: Node, key: str, context: ReadContext) -> Any:
        if node.pairs is None:
            return self.struct(**{self.main: self.readers[self.main].read(node, key, context)})
        pairs = list(context.pairs(node, key))
        is_custom = any(name == "type" and value.text != self.default_type for name, _, value in pairs)
        options, known_pairs = {}, []
        for name, label, value in pairs:
            if is_custom and name not in self.readers:
                options[name] = self._plain(value, _join(key, name), context)
            else:
                known_pairs.append((label, value))
        known = Node(node.file, node.line, pairs=known_pairs)
        return self._build(known, key, context, options=options)

    def _plain(self, node: Node, key: str, context: ReadContext) -> Any:
        if node.items is not None:
            return [self._plain(item, key, context) for item in node.items]
        if node.pairs is not None:
            return {label.text: self._plain(value, key, context) for label, value in node.pairs}
        return context.text(node, key)

    def schema(self) -> JsonSchema:
        return {"anyOf": [{"type": "string"}, {**super().schema(), "additionalProperties": True}]}
