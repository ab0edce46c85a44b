"""What a sentence says has gone wrong with one step: a NaN, or an update that was skipped or patched."""

import re

from msgspec import Struct

from watcher.model.series import Trouble
from watcher.observe.logs.numbers import phrases
from watcher.observe.logs.numbers.labels import EVAL, tokens, word_set

_LOWEST_SCALE = 1.0  # of fp16's loss: from here down, it no longer makes up for anything

# OVERFLOW! Skipping step. Attempted loss scale: 2, reducing to 1; or: Found inf or nan, current scale is: 0.5
_OVERFLOW = r"overflow|\bnans?\b(?! iter)|\binfs?\b|skipp(?:ing|ed) (?:the )?(?:step|update)"
_FIGURE = r"(\d+(?:\.\d+)?(?:e[-+]?\d+)?)"
_SCALE = rf"(?<![a-z])scale(?: is| to| from)?\W{{1,3}}{_FIGURE}(?:,? (?:reducing )?to {_FIGURE})?"
# Megatron leaves the loss out of its line once every step since the last one was skipped.
_SKIPPED_COUNT = r"skipped iterations: +(\d{1,9})"
_NOT_STEPPING = "optimizer started stepping"  # Trainer: tried to get lr value before scheduler/optimizer started ...

_NAN = r"(?<![\w/])nans?(?!\w)|non-?finite|not finite"
# Infinite loss; the grad norm is inf; invalid gradient
_BAD_SUBJECT = r"\b(?:inf|infinite|invalid) (?:loss|grad)|\b(?:loss|norm|gradients?) (?:is|are) (?:inf|invalid)"
_NONE_FOUND = r"\bfalse\b|\bpassed\b|^\w*(?: \w+){0,2} ?[:=] *0(?![\d.])"  # after the word: NaN in loss: False
_TELLING = word_set(
    "is are was has have got in became contains contain found detected encountered occurs occurred due bad "
    "skip skipping skipped ignoring ignored replacing replaced warning warn"
)
_HEDGES = word_set("no without if whether checking best")  # before the word
_GRADIENTS = word_set("grad grads gradient gradients gnorm")
_OF_THE_MODEL = word_set("loss losses cost logits output outputs weights parameter parameters activations")
_PATCHING = ("replac", "clamp", "to zero", "with zero", "zeroing", "nan_to_num")


class Remark(Struct, frozen=True):
    trouble: Trouble
    times: int = 1
    loss_scale: float | None = None


def read_remark(text: str) -> Remark | None:
    lowered = phrases.plain(text).lower()
    if _NOT_STEPPING in lowered:
        return Remark("unstarted")
    if skipped := re.search(_SKIPPED_COUNT, lowered):
        return _skipped_at_the_floor(lowered, int(skipped[1])) if "loss:" not in lowered else None
    if re.search(_SCALE, lowered):
        return _skipped_at_the_floor(lowered, 1) if _tells_of_an_overflow(lowered) else None
    if "overflow" in lowered and "skipping" in lowered:
        return Remark("skipped")
    trouble = _trouble_with_nan(lowered)
    return Remark(trouble) if trouble else None


def _tells_of_an_overflow(lowered: str) -> bool:
    """A line of metrics may have `overflow=0` beside the scale."""
    return bool(re.search(_OVERFLOW, lowered)) and not _TELLING.isdisjoint(tokens(lowered))


def _skipped_at_the_floor(lowered: str, times: int) -> Remark | None:
    """Above its floor, a scaler that skips a step and lowers the scale is doing its job."""
    scale = re.search(_SCALE, lowered)
    if not scale or not times:
        return None
    tried = float(scale[1])
    stays = scale[2] is not None and float(scale[2]) == tried
    return Remark("floor", times, tried) if stays or tried <= _LOWEST_SCALE else None


def _trouble_with_nan(lowered: str) -> Trouble | None:
    found = re.search(_NAN, lowered) or re.search(_BAD_SUBJECT, lowered)
    if not found or not _is_a_report(lowered, found):
        return None
    words = tokens(lowered)
    if not _GRADIENTS.isdisjoint(words):
        return "gradients"
    if any(word in lowered for word in _PATCHING):
        return "replaced"
    return "unnamed" if _OF_THE_MODEL.isdisjoint(words) else "model"


def _is_a_report(lowered: str, found: re.Match[str]) -> bool:
    """It is a sentence about training, and says that there was a NaN."""
    if not _HEDGES.isdisjoint(tokens(lowered[: found.start()])) or re.search(_NONE_FOUND, lowered[found.end() :]):
        return False
    words = tokens(lowered)
    return not _TELLING.isdisjoint(words) and EVAL.isdisjoint(words)
