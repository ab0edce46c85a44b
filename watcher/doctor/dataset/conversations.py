"""What can be wrong with a list of messages."""

from collections.abc import Iterator
from typing import Any

from watcher.doctor.dataset.rows import kind_of, literal
from watcher.doctor.traps import Trap
from watcher.model.severity import Severity

FILL_IN = "fill it in, or remove the row"

_ASKING = ("user", "human")
_ANSWERING = ("assistant", "model", "gpt", "function_call")
_ROLES = {"system", "developer", "user", "assistant", "model", "tool", "function", "ipython", "observation"}
_SHAREGPT_ROLES = {*_ROLES, *_ASKING, *_ANSWERING}
_IN_PLACE_OF_CONTENT = ("tool_calls", "function_call", "thinking", "reasoning_content")
_SHAPE = 'write each message as {"role": "user", "content": "…"}'
_SHAREGPT_SHAPE = 'write each message as {"from": "user", "value": "…"}'

_Flaw = tuple[Severity, str, str]  # how grave it is, what a message has or is, and the fix


def traps(messages: list[Any], column: str, name: str) -> Iterator[Trap]:
    """`column` is TRL's name, and `name` is the file's."""
    if not messages:
        yield Trap("critical", f"{literal(name)} is an empty list", FILL_IN)
        return
    role_key = "from" if column == "conversations" else "role"
    whole = True
    for number, message in enumerate(messages, 1):
        if flaw := _flaw(message, role_key):
            severity, words, fix = flaw
            whole = False
            yield Trap(severity, f"message {number} of {literal(name)} {words}", fix)
    if whole:
        yield from _missing_turn({message[role_key] for message in messages}, column, name)


def _missing_turn(roles: set[str], column: str, name: str) -> Iterator[Trap]:
    if column == "prompt" and roles.isdisjoint(_ASKING):
        yield Trap("warning", f"{literal(name)} has no message from the user", "add one, or remove the row")
    if column != "prompt" and roles.isdisjoint(_ANSWERING):
        yield Trap("warning", f"{literal(name)} has no answer from the assistant", "add one, or remove the row")


def _flaw(message: Any, role_key: str) -> _Flaw | None:
    content_key, shape, roles = "content", _SHAPE, _ROLES
    if role_key == "from":
        content_key, shape, roles = "value", _SHAREGPT_SHAPE, _SHAREGPT_ROLES
    if not isinstance(message, dict):
        return "critical", f"is {kind_of(message)}, not an object", shape
    role, content = message.get(role_key), message.get(content_key)
    if not role or not isinstance(role, str):
        return "critical", f'has no "{role_key}"', shape
    if not content and any(map(message.get, _IN_PLACE_OF_CONTENT)):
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
