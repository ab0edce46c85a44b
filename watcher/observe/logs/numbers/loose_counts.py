"""Counts that none of the usual keys names. They are read only from a result or a heading, in lower case."""

import re

from msgspec import Struct

from watcher.observe.logs.numbers.numerals import read_whole_count

_COUNT = r"\d{1,3}(?:,\d{3}){1,3}|\d{1,12}"
_STEP_OF_TOTAL = rf"(?P<step>{_COUNT}) ?/ ?(?P<total>{_COUNT})(?![\d/]|\.\d| \d\d:\d\d)"  # but not 12/31 23:59
_TOTAL = rf"(?:/(?P<total>{_COUNT}))?"
_BEFORE_COUNT = r"(?:^|after |at |[|\]:-] )"

_GAP = r"(?:_count|_idx| is)?[-_ :=>#'\"：]{1,5}"
_END = r"(?![\w/%-]|\.\d*[a-z1-9]|:\d)"  # not the start of 3.pt, 0.5 or 10:30
_STEP_WORDS = r"steps?|\biter\w{0,6}|updates|\bframes?|\bgen(?:eration)?|次数"
_LINE_START = r"^[ #\[]{0,8}(?:(?:[ikt]|game)[ =:]{1,3})?"
_FIRST_COUNT = r"\d{1,3}(?:,\d{3}){1,2}|\d{1,9}"  # a longer one is a time stamp
_UP_TO_RESULT = r"[\],]?\s[\s|\[]{0,9}(?:[a-z]{1,10}[ _]){0,2}(?:loss|score|reward|acc)"
_PAIR_CUE = r"\d ?/ ?\d"

_EPOCH = r"(?P<epoch>\d{1,5})(?:/(?P<epochs>\d{1,5}))?"
_AFTER_EPOCH = r"\bepoch\W{1,3}[\d/]{1,12}[ :,|-]{1,4}"  # Epoch 3/9: 200/2000

_PAIRS = (
    rf"(?:^ *|\b(?:train|training|progress|round)\W{{1,3}}|{_AFTER_EPOCH}){_STEP_OF_TOTAL}",  # Train: 200/2000
    rf"{_STEP_OF_TOTAL} (?:steps|iter|batches|updates)",  # 200/2000 batches
    rf"^ *\[[=>.]+\].* {_STEP_OF_TOTAL} *$",  # [==>...] Loss: 0.5 200/2000
    rf"\[(?:e ?)?{_EPOCH}(?:[,: ]|\]\[) *(?:b ?)?{_STEP_OF_TOTAL}\]",  # [3/9, 200/2000], or [E3 B200/2000]
)
# A pair with no name, as in `INFO - 200/2000`, or with that of something that is counted. Not `correct: 95/100`.
_BEFORE_DOUBTFUL_PAIR = r"(?:[\]|-] |info:? +|root:|\d |(?:samples|batches|episodes|generation|cycle|迭代)\W{1,3})"


class _Form(Struct, frozen=True):
    cue: str  # a short pattern, so that the long one is compiled only for a log that may need it
    pattern: str
    doubtful: bool = False  # it may also be a setting, a rank or part of a name


_FORMS = (
    _Form(r"\d[\]:]\t", rf"^\[?(?P<step>{_COUNT})[\]:]\t"),  # boosting: [31]<tab>train-logloss:0.4
    _Form(r"\] loss", r"\[(?P<epoch>\d{1,5}), +(?P<step>\d{1,12})\] loss"),  # [1,  2000] loss: 2.1
    # After 100 steps, or 100th iteration
    _Form("step|iter", rf"{_BEFORE_COUNT}(?P<step>{_COUNT})(?:th)? (?:training )?(?:step|iter|iteration)s?\b(?!/)"),
    _Form(" epoch", rf"{_BEFORE_COUNT}(?P<epoch>\d{{1,6}})(?:th)? epochs?\b"),  # After 3 epochs: loss 0.5
    _Form(r"round.*\d\.\d", rf"\bround[ :=#]{{1,4}}(?P<step>{_COUNT})\b"),  # Round 12, loss 0.5
    _Form("round", rf"\bround(?: number)?{_GAP}(?P<step>{_COUNT})\b", doubtful=True),  # --- Round 12 ---
    # Epoch-3, or Epochs: 3
    _Form(r"\bep|轮", rf"(?:\bep(?:ochs?)?|第|轮次)(?:{_GAP})?{_EPOCH}(?:轮|{_END})", doubtful=True),
    # total_steps: 500, opt_step 500, Iter-500 or Generation 12
    _Form(_STEP_WORDS, rf"(?:{_STEP_WORDS}){_GAP}(?P<step>{_COUNT}){_TOTAL}{_END}", doubtful=True),
    _Form(_PAIR_CUE, rf"{_BEFORE_DOUBTFUL_PAIR}{_STEP_OF_TOTAL}(?! ?[kmg]i?b)", doubtful=True),
    # [500] loss: 0.5, 500 [D loss: 0.5], or i=500 loss=0.5
    _Form(r"^\W*(?:\w{1,4}[ =:]+)?\d+\]?,?\s", rf"{_LINE_START}(?P<step>{_FIRST_COUNT}){_UP_TO_RESULT}", doubtful=True),
)


class LooseCount(Struct, frozen=True):
    step: int | None = None
    total: int | None = None
    epoch: int | None = None
    epochs: int | None = None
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
    counts = {name: read_whole_count(count) for name, count in found.groupdict().items()}
    return LooseCount(**counts, doubtful=doubtful)
