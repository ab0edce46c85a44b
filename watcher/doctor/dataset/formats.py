"""TRL's dataset formats, the trainers that take each, and the names that other tools give their columns."""

from collections.abc import Collection

from msgspec import Struct


class TrlFormat(Struct, frozen=True):
    name: str
    columns: tuple[str, ...]
    trainers: str


_SFT = "SFTTrainer"
_PREFERENCE = "DPOTrainer, RewardTrainer, KTOTrainer, ORPOTrainer and CPOTrainer"

PREFERENCE = TrlFormat("preference", ("prompt", "chosen", "rejected"), _PREFERENCE)
IMPLICIT_PREFERENCE = TrlFormat("preference with an implicit prompt", ("chosen", "rejected"), _PREFERENCE)
MESSAGES = TrlFormat("language modelling", ("messages",), _SFT)
SHAREGPT = TrlFormat("language modelling in ShareGPT's form", ("conversations",), _SFT)
TEXT = TrlFormat("language modelling", ("text",), _SFT)
UNPAIRED = TrlFormat("unpaired preference", ("prompt", "completion", "label"), "KTOTrainer")
PROMPT_COMPLETION = TrlFormat("prompt-completion", ("prompt", "completion"), _SFT)
PROMPT_ONLY = TrlFormat("prompt-only", ("prompt",), "GRPOTrainer and RLOOTrainer")

# Where a row has the columns of several, the first is meant.
FORMATS = (
    TrlFormat("tokenised text", ("input_ids",), _SFT),
    TrlFormat("tokenised preference", ("chosen_ids", "rejected_ids"), "RewardTrainer"),
    TrlFormat("stepwise supervision", ("prompt", "completions", "labels"), "PRMTrainer, which TRL 1.20 no longer has"),
    PREFERENCE,
    IMPLICIT_PREFERENCE,
    UNPAIRED,
    PROMPT_COMPLETION,
    MESSAGES,
    SHAREGPT,
    TEXT,
    PROMPT_ONLY,
)

COLUMNS = frozenset(column for each in FORMATS for column in each.columns)
TEXT_OR_CONVERSATION = ("prompt", "completion", "chosen", "rejected")
TEXT_COLUMNS = frozenset({"text", *TEXT_OR_CONVERSATION})

# The likeliest comes first.
_OTHER_NAMES = {
    "prompt": ("instruction", "question", "query", "problem", "prompts", "input", "inputs", "input_text", "user"),
    "completion": ("output", "response", "answer", "solution", "target", "targets", "target_text", "assistant"),
    "chosen": ("chosen_response", "response_chosen", "preferred", "accepted"),
    "rejected": ("rejected_response", "response_rejected", "dispreferred"),
    "messages": ("conversation", "chat", "dialog", "dialogue"),
    "text": ("content", "document", "body", "sentence"),
}
_KNOWN = COLUMNS.union(*_OTHER_NAMES.values())


def is_known(name: str) -> bool:
    return _plain(name) in _KNOWN


def format_of(columns: Collection[str]) -> TrlFormat | None:
    return next((each for each in FORMATS if all(column in columns for column in each.columns)), None)


def counterparts(names: Collection[str]) -> dict[str, str]:
    """For each of TRL's columns, the one among `names` that seems to hold it."""
    by_plain_name = {_plain(name): name for name in names} | {name: name for name in names}
    found = {}
    for column in COLUMNS:
        spellings = [name for name in (column, *_OTHER_NAMES.get(column, ())) if name in by_plain_name]
        if spellings:
            found[column] = by_plain_name[spellings[0]]
    return found


def are_telling(names: Collection[str]) -> bool:
    """Whether these keys show a dataset's row. A lone `input` or `content` may be anything."""
    guessed = format_of(counterparts(names))
    return bool(format_of(names) or (guessed and len(guessed.columns) > 1))


def _plain(name: str) -> str:
    return name.strip().lower()
