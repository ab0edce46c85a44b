"""Counts that none of the usual keys names. They are read only from a line with a result, in lower case."""

import re

from msgspec import Struct

from watcher.observe.logs.numbers.numerals import read_whole_count

_COUNT = r"\d{1,3}(?:,\d{3}){1,3}|\d{1,12}"
_STEP_OF_TOTAL = rf"(?P<step>{_COUNT}) ?/ ?(?P<total>{_COUNT})(?![\d/]|\.\d| \d\d:\d\d)"  # but not 12/31 23:59
_BEFORE_COUNT = r"(?:^|after |at |[|\]:-] )"

_GAP = r"(?:_count|_idx| is)?[-_ :=>#'\"：]{1,5}"
_END = r"(?![\w/%-]|\.\d*[a-z1-9]|:\d)"  # not the start of 3.pt, 0.5 or 10:30
_STEP_WORDS = r"steps?|\biter\w{0,6}|updates|\bframes?|\bgen(?:eration)?|次数"
_PAIR_CUE = r"\d ?/ ?\d"

_PAIRS = (
    rf"(?:^ *|\b(?:train|training|progress|round)\W{{1,3}}|\bepoch\W{{1,3}}\d{{1,6}}[ :,|]{{1,4}}){_STEP_OF_TOTAL}",
    rf"{_STEP_OF_TOTAL} (?:steps|iter|batches|updates)",
)  # Train: 200/2000, Epoch 3: 200/2000, and 200/2000 batches


class _Form(Struct, frozen=True):
    cue: str  # a short pattern, so that the long one is compiled only for a log that may need it
    pattern: str
    doubtful: bool = False  # it may also be a setting, a rank or part of a name


_FORMS = (
    _Form(r"\d[\]:]\t", rf"^\[?(?P<step>{_COUNT})[\]:]\t"),  # boosting: [31]<tab>train-logloss:0.4
    _Form(r"\d avg", rf"^ *(?P<step>{_COUNT}): [^ ,]+, [^ ,]+ avg"),  # Darknet: 25: 1.00, 1.04 avg loss
    _Form(r"\] loss", r"\[(?P<epoch>\d{1,5}), +(?P<step>\d{1,12})\] loss"),  # [1,  2000] loss: 2.1
    # After 100 steps, or 100th iteration
    _Form("step|iter", rf"{_BEFORE_COUNT}(?P<step>{_COUNT})(?:th)? (?:training )?(?:step|iter|iteration)s?\b(?!/)"),
    _Form(" epoch", rf"{_BEFORE_COUNT}(?P<epoch>\d{{1,6}})(?:th)? epochs?\b"),  # After 3 epochs: loss 0.5
    _Form("round", rf"\bround[ :=#]{{1,4}}(?P<step>{_COUNT})\b"),  # Round 12, loss 0.5
    # Epoch-3, or Epochs: 3
    _Form(
        r"\bep|эпоха|轮",
        rf"(?:\bep(?:ochs?)?|эпоха|第|轮次)(?:{_GAP})?(?P<epoch>\d{{1,6}})(?:轮|{_END})",
        doubtful=True,
    ),
    # total_steps: 500, opt_step 500, Iter-500 or Generation 12
    _Form(_STEP_WORDS, rf"(?:{_STEP_WORDS}){_GAP}(?P<step>{_COUNT}){_END}", doubtful=True),
    # [500] loss: 0.5, or 500 loss: 0.5
    _Form(r"^\W*\d+\]? ", rf"^[ #\[]{{0,8}}(?P<step>{_COUNT})(?:\]| \||) +(?:train\w*[ _])?loss", doubtful=True),
)


class LooseCount(Struct, frozen=True):
    step: int | None = None
    total: int | None = None
    epoch: int | None = None
    doubtful: bool = False


def read_loose_count(lowered: str, has_epoch: bool) -> LooseCount:
    """Beside an epoch, only a step with its total is worth looking for."""
    pairs = _PAIRS if re.search(_PAIR_CUE, lowered) else ()
    for pattern in pairs:
        if found := re.search(pattern, lowered):
            return _count_in(found, doubtful=False)
    if has_epoch:
        return LooseCount()
    for form in _FORMS:
        if re.search(form.cue, lowered) and (found := re.search(form.pattern, lowered)):
            return _count_in(found, form.doubtful)
    return LooseCount()


def _count_in(found: re.Match[str], doubtful: bool) -> LooseCount:
    step, total, epoch = (read_whole_count(found.groupdict().get(name)) for name in ("step", "total", "epoch"))
    return LooseCount(step, total, epoch, doubtful)
