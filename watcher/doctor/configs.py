"""Traps in YAML and JSON settings."""

import re
from collections.abc import Iterator

import yaml

from watcher.doctor import traps
from watcher.doctor.traps import Found

# YAML 1.1, which PyYAML follows, wants a point in the mantissa and a sign in the exponent.
_STRING_NUMBER = re.compile(r"[-+]?(?:\d+[eE][-+]?|\d+\.\d*[eE])\d{1,2}")
_TRL_KEYS = ("dataset_text_field", "packing")


def find(text: str, has_token: bool, is_yaml: bool) -> Iterator[Found]:
    try:
        scalars = list(_scalars(text if is_yaml else text.replace("\t", " ")))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        yield (mark.line + 1 if mark else 1, traps.unparsable(getattr(error, "problem", None) or "it is not text"))
        return
    values = {key: (line, value.lower()) for key, value, line, _ in scalars}
    for _, value, line, plain in scalars:
        if is_yaml and plain and _STRING_NUMBER.fullmatch(value):
            yield line, traps.string_number(value)
    # Transformers' own scripts still take max_seq_length; these keys show that TRL is meant.
    if "max_seq_length" in values and any(key in values for key in _TRL_KEYS):
        yield values["max_seq_length"][0], traps.MAX_SEQ_LENGTH
    line, pushes = values.get("push_to_hub", (0, ""))
    if pushes in ("true", "yes", "on"):
        yield from [(line, traps.NO_MODEL_ID)] if "hub_model_id" not in values else ()
        yield from [(line, traps.NO_TOKEN)] if not has_token and "hub_token" not in values else ()


def _scalars(text: str) -> Iterator[tuple[str, str, int, bool]]:
    """Each value with the key before it, its line, and whether it is bare. Tokens expand no aliases."""
    key, before = "", None
    for token in yaml.scan(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        if isinstance(token, yaml.ScalarToken) and isinstance(before, yaml.KeyToken):
            key = token.value
        elif isinstance(token, yaml.ScalarToken):
            yield (key, token.value, token.start_mark.line + 1, token.plain and not isinstance(before, yaml.TagToken))
        before = token
