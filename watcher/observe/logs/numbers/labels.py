"""What the words in front of a number say about it."""

import re
from functools import lru_cache
from typing import Literal

from msgspec import Struct

Kind = Literal["loss", "average", "part", "alpha", "grad_norm", "other"]
Phase = Literal["train", "eval", "aside"]
LOSS_KINDS = ("loss", "average", "part")


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_LOSS = word_set("loss losses perte pérdida perdida verlust 损失")
_LOSS_LIKE = word_set("cost nll ce xent mse bce objective")
TRAIN = word_set("train training trained trn tr fit")
EVAL = word_set(
    "val valid validation validating validate valing vali eval evals evaluation evaluating evaluate test testing "
    "validated evaluated tested tests tst dev holdout heldout sanity predict predicting prediction inference"
)
_NOT_CURRENT = word_set("v va te best min max lowest highest minimum maximum prev previous initial old target")
_WHOLE = TRAIN | word_set(
    "total tot all overall sum lm batch step iter current cur curr raw actor metrics reduced the is with"
)
_AVERAGED = word_set("avg average aver mean ave running smooth smoothed ema moving epoch final last global")
_NOT_A_VALUE = word_set(
    "scale scaler scaling weight weights coef coeff coefficient factor lambda alpha beta gamma ratio type fn func "
    "function name ppl perplexity time ms count counter num n std var threshold thresh tolerance window margin "
    "mask tokens delta diff change improved improvement decreased increased spike spikes nan inf chunk size eps "
    "smoothing temperature patience every freq interval backward forward calc multiplier w start"
)
_HAS_ITS_OWN_ALPHA = word_set("lora lo ra focal mixup cutmix kd distill distillation ema dirichlet loss with using")
# Ordinary words that no label needs.
PROSE = word_set(
    "a an the is was were are be been that this these which when if because we you i it's my your our their "
    "would should could will may might must than but so not has have had from about"
)

_SEPARATORS = re.compile(r"""[|,;{}\[\]()<>\t'"*│]|\s[-/~]+\s|\s\s|[:=]|\.\s|\.\.""")
_WRAPPER = r"(?:np\.|tf\.)?(?:[Tt]ensor|\w{0,6}[Aa]rray|float\d\d)\(\[{0,3}$"
_UNIT = r"[(\[][\w /%]{0,12}[)\]]$"
# A logger's name, a quoted value, and what `val_metrics={` has after its first word.
_NO_PHASE = re.compile(
    r"""^.*\b(?:INFO|DEBUG|WARNING)\b|: ['"]\w+['"]|(?:(?<!\w)(?P<word>[^\W_]*)_\w+=?|=)(?=\W{0,3}\{)|\b[Bb]est$"""
)
# The unit of the number before, and the word that an earlier key has as its value.
_LEFT_OVER = re.compile(r"^(?:[^\s=:]{1,10}| (?:\w+/\w{1,4}|m?s|secs?|[KMG]i?B|tokens|%))(?= )|=[^\s=]+(?= )")
_TOKEN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_LONGEST_LABEL = 160
_NOISE = word_set("INFO DEBUG WARNING root wandb")


class Label(Struct, frozen=True):
    name: str
    kind: Kind = "other"
    evaluation: bool = False
    training: bool = False
    sets_phase: Phase | None = None  # holds for the rest of the line
    bare: bool = False  # only a space stands before the number
    wordy: bool = False  # it reads like the middle of a sentence


def tokens(text: str) -> list[str]:
    return [token.lower() for token in _TOKEN.findall(text)]


def phase_of(text: str) -> Phase | None:
    """From the last word that stands alone. `test.py`, `dev=cuda` and `"run": "test"` name no phase."""
    text = _NO_PHASE.sub(r"\g<word>", text)
    for word in reversed(re.findall(r"(?<![\w./=-])[a-z]+(?![\w/=-]|\.\w)", text.lower())):
        if word in EVAL or word == "best":
            return "eval"
        if word in TRAIN:
            return "train"
    return None


@lru_cache(maxsize=4096)
def read_label(text: str, first: bool = True) -> Label:
    """`text` runs to this number from the one before or, if it is the `first`, from the start of the line."""
    text = _LEFT_OVER.sub("= |", ("\n" if first else "") + text[-_LONGEST_LABEL:]).lstrip("\n")
    before = (re.sub(_WRAPPER, "", text) if "(" in text else text).rstrip(" \t'\"*([.->→:=：|│")
    before = re.sub(_UNIT, "", before).rstrip() if before.endswith((")", "]")) else before
    after = text[len(before) :]
    phrase = _SEPARATORS.split(before)[-1]
    words = [word for word in phrase.split() if word not in _NOISE and any(map(str.isalpha, word))]
    name = " ".join(words[-4:]).strip("-#. ")
    parts = tokens(name) + [token for token in tokens(after) if token in EVAL | TRAIN | _AVERAGED]
    kind = _kind(name, parts)
    is_loss = kind != "other"
    return Label(
        name=name + (" (eval)" if EVAL.intersection(tokens(after)) else ""),
        kind=kind,
        evaluation=not (EVAL | _NOT_CURRENT).isdisjoint(parts),
        training=not TRAIN.isdisjoint(parts),
        sets_phase=phase_of(before.removesuffix(phrase) if is_loss else before),
        bare=not after.strip(),
        wordy=len(words) > 5 or not PROSE.isdisjoint(word.lower() for word in words[:-1]),
    )


def _kind(name: str, parts: list[str]) -> Kind:
    if not parts:
        return "other"
    if parts[-1] in ("alpha", "α"):
        stem = re.split(r"[/ ]", name.lower())
        qualified = not _HAS_ITS_OWN_ALPHA.isdisjoint(parts)
        return "alpha" if stem[-1] in ("alpha", "α", "train_alpha") and not qualified else "other"
    if "".join(parts).endswith(("gradnorm", "gnorm", "gradientnorm")):
        return "grad_norm"
    at = next((index for index, part in enumerate(parts) if part in _LOSS or part.endswith("loss")), None)
    if at is None:
        return "part" if parts[-1] in _LOSS_LIKE and "batch" not in parts and _is_plain(parts[:-1]) else "other"
    prefix, suffix = (
        parts[:at] + ([parts[at][:-4]] if parts[at] not in _LOSS else []),
        [part for part in parts[at + 1 :] if part != "value"],
    )
    if not _NOT_A_VALUE.isdisjoint(suffix) or not word_set("lambda weight w num n nan use").isdisjoint(prefix):
        return "other"
    trailing = re.split(r"(?i)loss(?:es)?\S*", name)[-1].lower().split()
    if trailing[-1:] in (["step"], ["epoch"], ["iter"], ["batch"]) or not all(
        _is_plain([word]) or word == "value" or len(word) < 2 for word in trailing
    ):
        return "other"  # `loss at step 100`: the number belongs to a later word
    if not _is_plain(prefix + suffix):
        return "part"
    return "loss" if _AVERAGED.isdisjoint(parts) else "average"


def _is_plain(qualifiers: list[str]) -> bool:
    return all(word in _WHOLE or word in _AVERAGED for word in qualifiers)


def normal(name: str) -> str:
    return re.sub(r"[\s_/.-]+", "_", name.strip().lower())


@lru_cache(maxsize=4096)
def closeness(wanted: str, name: str) -> int:
    """2 if they are the same name, 1 if `name` is `wanted` behind a group (`train/reward`), else 0."""
    if normal(wanted) == normal(name):
        return 2
    endings = [name[match.end() :] for match in re.finditer(r"[/ ]|(?<=^train)_", name)]
    return int(normal(wanted) in map(normal, endings) and (EVAL | _NOT_CURRENT).isdisjoint(tokens(name)))
