"""Which of a job's settings are secrets, to be masked wherever they turn up."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

from watcher.support.redact import secrets_in

_SHORTEST_SECRET = 6

# HF_TOKEN, my_api_key, DB_PASS, --auth; but not TOKENIZER_PATH, MAX_TOKENS or SSH_KEY_FILE
_SECRET_NAME = (
    r"(?:token|keys?|secrets?|pass(?:word|wd|phrase)?|[^a-z]pwd?|[^a-z]pat|hook|auth(?:orization)?|credentials?|dsn"
    r"|cookie|salt)(?![a-z])(?!.*(?:path|dir|file|sock|name)$)"
)
_URL = r"\w[\w+.-]{0,30}://[^\s'\"]+"
_LONG_WORD = r"[A-Za-z0-9]{16,}"


def in_variables(variables: Mapping[str, str]) -> Iterator[str]:
    """The values whose name says that they are secret, and whatever looks random in the others."""
    for name, value in variables.items():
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


def _in_command_line(line: str, environ: Mapping[str, str]) -> Iterator[str]:
    for url in re.findall(_URL, line):
        yield from secrets_in(url)
    yield from _random_parts(line)
    yield from _after_secret_flags(line)
    yield from in_variables({name: text for name, text in environ.items() if text in line and _is_secret_name(name)})


def _is_secret_name(name: str) -> bool:
    return bool(re.search(_SECRET_NAME, name.lower()))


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
    """`--token VALUE` and `--token=VALUE`."""
    for flag, value in pairwise(re.split(r"[\s='\"]+", line)):
        if flag.startswith("--") and _is_secret_name(flag):
            yield from _whole_value(value)
