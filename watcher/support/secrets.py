"""Which of a job's settings are secrets, to be masked wherever they turn up."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

from watcher.support.redact import secrets_in

_SHORTEST_SECRET = 6

# HF_TOKEN, my_api_key, DB_PASS, --auth; but not TOKENIZER_PATH or KEYBOARD
_SECRET_NAME = (
    r"secret|passw|passphrase|passcode|credential|token(?!i[sz])|key(?!board|word|point|frame)"
    r"|(?:pass|[^a-z]pwd?|[^a-z]pat|hook|auth(?:orization)?|dsn|cookie|salt|topic|conn)(?![a-z])"
)
_NAMES_A_PLACE = r"[^a-z](?:path|dir|file|sock|name)$"  # SSH_KEY_FILE
_COUNTS_TOKENS = r"tokens|token[^a-z]"  # with a number: MAX_TOKENS, TOKEN_BUDGET
_AUTH_SCHEMES = ("bearer", "basic")
_LOGIN_FLAGS = ("-u", "--user")  # curl -u me:hunter2
_ORDINARY = r"[A-Za-z]+\d{0,3}(?:[_/.-][A-Za-z]+\d{0,3})*|[\d.]+"  # eval/top1_acc, or 100000
_URL = r"\w[\w+.-]{0,30}://[^\s'\"]+"
_LONG_WORD = r"[A-Za-z0-9]{16,}"


def in_variables(variables: Mapping[str, str]) -> Iterator[str]:
    """The values whose name says that they are secret, and whatever looks random in the others."""
    for name, value in variables.items():
        if value.isdigit() and re.search(_COUNTS_TOKENS, name.lower()):
            continue
        if _is_secret_name(name):
            yield from _whole_value(value)
        elif not value.startswith(("/", "./", "~")):
            yield from _random_parts(value)


def in_option(name: str, value: object, environ: Mapping[str, str]) -> Iterator[str]:
    """The secrets in one option of a notifier, such as a command with its arguments."""
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from in_option(str(inner), item, environ)
        return
    texts = [str(item) for item in value] if isinstance(value, list) else [str(value)]
    if _is_secret_name(name):
        for text in texts:
            yield from _whole_value(text)
    yield from _in_command_line(" ".join(texts), environ)


def unmistakable(secrets: Iterable[str]) -> tuple[str, ...]:
    """Those that may be masked before a log is parsed. `LOSS_KEY=train_loss` must not hide the loss from the rules."""
    return tuple(secret for secret in secrets if not re.fullmatch(_ORDINARY, secret))


def _in_command_line(line: str, environ: Mapping[str, str]) -> Iterator[str]:
    for url in re.findall(_URL, line):
        yield from secrets_in(url)
    yield from _random_parts(line)
    yield from _after_secret_flags(line)
    yield from in_variables({name: text for name, text in environ.items() if text in line and _is_secret_name(name)})


def _is_secret_name(name: str) -> bool:
    lowered = name.lower()
    return bool(re.search(_SECRET_NAME, lowered)) and not re.search(_NAMES_A_PLACE, lowered)


def _whole_value(value: str) -> Iterator[str]:
    is_special_token = value.startswith(("<", "[")) and value.endswith((">", "]"))  # EOS_TOKEN=<|endoftext|>
    if len(value) >= _SHORTEST_SECRET and not is_special_token:
        yield value
    if "://" in value:
        yield from secrets_in(value)


def _random_parts(text: str) -> Iterator[str]:
    """Long words that mix letters and digits."""
    return (part for part in re.findall(_LONG_WORD, text) if not part.isalpha() and not part.isdigit())


def _after_secret_flags(line: str) -> Iterator[str]:
    """`--token VALUE`, `--token=VALUE`, a header such as `X-Api-Key: VALUE`, and a login."""
    for flag, value in pairwise(re.split(r"[\s='\"]+", line)):
        if flag in _LOGIN_FLAGS:
            yield from _whole_value(value.partition(":")[2])
        elif _announces_a_secret(flag) and value.lower() not in _AUTH_SCHEMES:
            yield from _whole_value(value)


def _announces_a_secret(word: str) -> bool:
    is_flag_or_header = word.startswith("--") or word.endswith(":")
    return word.lower() in _AUTH_SCHEMES or (is_flag_or_header and _is_secret_name(word))
