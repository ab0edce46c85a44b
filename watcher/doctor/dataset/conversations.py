"""What can be wrong with a list of messages."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from watcher.doctor.dataset.rows import kind_of, literal
from watcher.doctor.traps import Trap
from watcher.model.severity import Severity

FILL_IN = "fill it in, or remove the row"

_ASKING = ("user", "human")
_ANSWERING = ("assistant", "model", "gpt", "function_call")
_TAKING_TURNS = (*_ASKING, "assistant", "model", "gpt")
_ROLES = {"system", "developer", "user", "assistant", "model", "tool", "function", "ipython", "observation"}
_SHAREGPT_ROLES = {*_ROLES, *_ASKING, *_ANSWERING}
_IN_PLACE_OF_CONTENT = ("tool_calls", "function_call", "thinking", "reasoning_content")
_ADD_ONE = "add one, or remove the row"

_Flaw = tuple[Severity, str, str]  # how grave it is, what a message has or is, and the fix


def traps(messages: list[Any], column: str, name: str) -> Iterator[Trap]:
    """`column` is TRL's name, and `name` is the file's."""
    if not messages:
        yield Trap("critical", f"{literal(name)} is an empty list", FILL_IN)
        return
    role_key, _ = keys_of(column)
    whole = True
    for number, message in enumerate(messages, 1):
        if flaw := _flaw(message, column):
            severity, words, fix = flaw
            whole = False
            yield Trap(severity, f"message {number} of {literal(name)} {words}", fix)
    if whole:
        yield from _missing_turn([message[role_key] for message in messages], column, name)
        yield from _repeated_turn(messages, role_key, name)


def keys_of(column: str) -> tuple[str, str]:
    """What a message's role and content are called."""
    return ("from", "value") if column == "conversations" else ("role", "content")


def _missing_turn(roles: list[str], column: str, name: str) -> Iterator[Trap]:
    if column == "prompt":
        if set(roles).isdisjoint(_ASKING):
            yield Trap("warning", f"{literal(name)} has no message from the user", _ADD_ONE)
    elif set(roles).isdisjoint(_ANSWERING):
        yield Trap("warning", f"{literal(name)} has no answer from the assistant", _ADD_ONE)
    elif roles[-1] in _ASKING:
        yield Trap("warning", f"{literal(name)} ends with the user's message, which has no answer", _ADD_ONE)


def _repeated_turn(messages: list[Any], role_key: str, name: str) -> Iterator[Trap]:
    """Gemma's and Mistral's templates raise an error at it. Calls of tools, and thoughts, may come in a row."""
    for number, pair in enumerate(pairwise(messages), 2):
        first, second = (message[role_key] for message in pair)
        if first == second and first in _TAKING_TURNS and not any(map(_calls_or_thinks, pair)):
            words = f"repeats the role {literal(first)}, which some chat templates refuse"
            yield Trap("warning", f"message {number} of {literal(name)} {words}", "join it to the one before")


def _calls_or_thinks(message: dict[str, Any]) -> bool:
    return any(map(message.get, _IN_PLACE_OF_CONTENT))


def _flaw(message: Any, column: str) -> _Flaw | None:
    role_key, content_key = keys_of(column)
    roles = _SHAREGPT_ROLES if column == "conversations" else _ROLES
    shape = f'write each message as {{"{role_key}": "user", "{content_key}": "…"}}'
    if not isinstance(message, dict):
        return "critical", f"is {kind_of(message)}, not an object", shape
    role, content = message.get(role_key), message.get(content_key)
    if not role or not isinstance(role, str):
        return "critical", f'has no "{role_key}"', shape
    if not content and _calls_or_thinks(message):
        return _flaw_in_calls(message)
    if content is None:
        return "critical", f'has no "{content_key}"', shape
    if role not in roles:
        return (
            "warning",
            f"has the role {literal(role)}, which chat templates drop or refuse",
            "write user or assistant",
        )
    return _flaw_in_calls(message) or _flaw_in_content(content, role)


def _flaw_in_calls(message: dict[str, Any]) -> _Flaw | None:
    calls = message.get("tool_calls")
    if not calls or (isinstance(calls, list) and all(isinstance(call, dict) for call in calls)):
        return None
    fix = 'write [{"type": "function", "function": {"name": …, "arguments": {…}}}]'
    return "critical", 'has "tool_calls" that are not a list of objects', fix


def _flaw_in_content(content: Any, role: str) -> _Flaw | None:
    if role not in (*_ASKING, *_ANSWERING, "system"):
        return None  # a tool may return anything
    if isinstance(content, list):
        return _flaw_in_parts(content, role)
    if not isinstance(content, str):
        return "critical", f"holds {kind_of(content)}, not text", "write it as a string"
    if content.strip() or role == "system":
        return None
    return "warning", "is an empty answer" if role in _ANSWERING else "is empty", FILL_IN


def _flaw_in_parts(parts: list[Any], role: str) -> _Flaw | None:
    """[{"type": "image"}, {"type": "text", "text": "What is this?"}]"""
    fix = 'write each part as {"type": "text", "text": "…"} or {"type": "image"}'
    if not all(isinstance(part, dict) and part.get("type") for part in parts):
        return "critical", 'has a part with no "type"', fix
    texts = [part.get("text") for part in parts if part["type"] == "text"]
    if not all(isinstance(text, str) for text in texts):
        return "critical", 'has a text part with no "text"', fix
    if len(texts) < len(parts):
        return None
    return _flaw_in_content("".join(texts), role)
