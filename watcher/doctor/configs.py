"""Traps in YAML and JSON settings."""

import re
from collections.abc import Iterator

import yaml
from msgspec import Struct

from watcher.doctor import removed, traps
from watcher.doctor.environment import Environment
from watcher.doctor.traps import TrapAtLine

# YAML 1.1, which PyYAML follows, wants a point in the mantissa and a sign in the exponent.
_STRING_NUMBER = re.compile(r"[-+]?(?:\d+[eE][-+]?|\d+\.\d*[eE])\d{1,2}")  # 2e-5 or 1.0e5
_TRL_KEYS = ("dataset_text_field", "packing")
_GENERATING_KEYS = ("num_generations", "max_completion_length", "reward_funcs")
_AXOLOTL_KEY = "base_model"  # Axolotl has names of its own, and translates old ones


class _Scalar(Struct):
    key: str  # the nearest key before it
    text: str
    line: int
    bare: bool  # with neither quotes nor a tag


def find(text: str, environment: Environment, is_yaml: bool) -> Iterator[TrapAtLine]:
    try:
        scalars = list(_scalars(text if is_yaml else text.replace("\t", " ")))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        yield (mark.line + 1 if mark else 1, traps.unparsable(getattr(error, "problem", None) or "it is not text"))
        return
    for scalar in scalars:
        if is_yaml and scalar.bare and _STRING_NUMBER.fullmatch(scalar.text):
            yield scalar.line, traps.string_number(scalar.text)
    settings = {scalar.key: scalar for scalar in scalars}
    yield from _removed_keys(settings, environment)
    yield from _push_traps(settings, environment.has_token)


def _removed_keys(settings: dict[str, _Scalar], environment: Environment) -> Iterator[TrapAtLine]:
    if (strategy := settings.get("evaluation_strategy")) and _AXOLOTL_KEY not in settings:
        yield from ((strategy.line, trap) for trap in removed.EVALUATION_STRATEGY.traps(environment))
    # Transformers' own scripts still take max_seq_length, so other keys must show that TRL is meant.
    length = settings.get("max_seq_length")
    if not length or not any(key in settings for key in _TRL_KEYS):
        return
    if any(key in settings for key in _GENERATING_KEYS):
        yield length.line, traps.no_such_length("the config of GRPO or RLOO", length.key)
    else:
        yield from ((length.line, trap) for trap in removed.MAX_SEQ_LENGTH.traps(environment))


def _push_traps(settings: dict[str, _Scalar], has_token: bool) -> Iterator[TrapAtLine]:
    push = settings.get("push_to_hub")
    if not push or push.text.lower() not in ("true", "yes", "on"):
        return
    if "hub_model_id" not in settings:
        yield push.line, traps.NO_MODEL_ID
    if not has_token and "hub_token" not in settings:
        yield push.line, traps.NO_TOKEN


def _scalars(text: str) -> Iterator[_Scalar]:
    """Read from tokens, which expand no aliases."""
    key, previous = "", None
    for token in yaml.scan(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        if isinstance(token, yaml.ScalarToken) and isinstance(previous, yaml.KeyToken):
            key = token.value
        elif isinstance(token, yaml.ScalarToken):
            bare = token.plain and not isinstance(previous, yaml.TagToken)
            yield _Scalar(key, token.value, token.start_mark.line + 1, bare)
        previous = token
