"""The Hub gives a job's environment and command in clear. They are used only to mask them in other text."""

import re
from collections.abc import Iterator
from typing import Any

from watcher.observe.runners.hf_job.api import as_object, as_text
from watcher.support import secrets
from watcher.support.redact import MASK, clip, redact

_LONGEST_MESSAGE = 200
_SHORTEST_TO_MASK = 4
_MAY_NAME_A_COLUMN = r"(?i)(?!.*(?:api|access|secret|private)).*key"  # LOSS_KEY, but not WANDB_API_KEY
_HUBS_OWN_WORDS = r"Job timeout|Job failed with exit code: \d+\.?(?: Reason: (?:Error|OOMKilled)\.?)?"
_ASSIGNMENT = r"""\b([A-Z][A-Z0-9_]{2,60})=['"]?([^\s'";]+)"""  # bash -c "DB_PASSWORD=hunter2 python train.py"
_FLAG = r"""(?<!\S)--([\w-]{1,60})[ =]['"]?([^\s'";-][^\s'";]*)"""  # --password hunter2
_BETWEEN_WORDS = r"""[\s'"=,;()]+"""


def secrets_of(answer: dict[str, Any], known: list[str]) -> list[str]:
    """Longest first. They are masked before the log is parsed, so a metric's name or a count must not be among them."""
    found = {*known, *secrets.unmistakable(secrets.in_option("command", _command(answer), {}))}
    for name, value in (*_variables(answer, "environment").items(), *_settings(answer)):
        in_value = secrets.in_variables({name: value})
        found.update(secrets.unmistakable(in_value) if re.fullmatch(_MAY_NAME_A_COLUMN, name) else in_value)
    for value in _variables(answer, "secrets").values():  # only their names should come
        found.update(secrets.in_variables({"secret": value}))
    return sorted(filter(None, found), key=len, reverse=True)


def quotable(message: str, answer: dict[str, Any], its_secrets: list[str]) -> str:
    """The status message, without what it repeats of the environment and the command, whether secret or not."""
    if not message or re.fullmatch(_HUBS_OWN_WORDS, message):
        return message
    for part in sorted({*_private_parts(answer), *its_secrets}, key=len, reverse=True):
        if len(part) >= _SHORTEST_TO_MASK:
            message = message.replace(part, MASK)
    return clip(" ".join(redact(message).split()), _LONGEST_MESSAGE)


def _private_parts(answer: dict[str, Any]) -> Iterator[str]:
    """An argument may be a whole script, of which the message repeats a little."""
    yield " ".join(_command(answer))
    for text in (*_command(answer), *_variables(answer, "environment").values()):
        yield text
        yield from (word for word in re.split(_BETWEEN_WORDS, text) if not word.isalpha())


def _command(answer: dict[str, Any]) -> list[str]:
    words: list[object] = []
    for part in (answer.get("command"), answer.get("arguments")):
        words += part if isinstance(part, list) else [part]
    return list(filter(None, map(as_text, words)))


def _settings(answer: dict[str, Any]) -> list[tuple[str, str]]:
    """The names and values in its command line."""
    line = " ".join(_command(answer))
    return re.findall(_ASSIGNMENT, line) + re.findall(_FLAG, line)


def _variables(answer: dict[str, Any], field: str) -> dict[str, str]:
    return {name: str(value) for name, value in as_object(answer.get(field)).items() if value}
