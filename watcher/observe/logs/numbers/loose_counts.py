"""Counts that none of the usual keys names. They are read only from a line with a result, in lower case."""

import re

from msgspec import Struct

from watcher.observe.logs.numbers.numerals import read_whole_count

_COUNT = r"\d{1,3}(?:,\d{3}){1,3}|\d{1,12}"
_STEP_OF_TOTAL = rf"(?P<step>{_COUNT}) ?/ ?(?P<total>{_COUNT})(?![\d/]|\.\d| \d\d:\d\d)"  # but not 12/31 23:59
_BEFORE_COUNT = r"(?:^|after |at |[|\]:-] )"

# Each form has a cue, so that only those are compiled that a log may need.
_FORMS = (
    ("/", rf"(?:^ *|\b(?:train|training|progress|round)\W{{1,3}}){_STEP_OF_TOTAL}"),  # Train: 200/2000
    ("/", rf"\bepoch\W{{1,3}}\d{{1,6}}[ :,|]{{1,4}}{_STEP_OF_TOTAL}"),  # Epoch 3: 200/2000
    ("/", rf"{_STEP_OF_TOTAL} (?:steps|iter|batches|updates)"),  # 200/2000 batches
    ("\t", rf"^\[?(?P<step>{_COUNT})[\]:]\t"),  # boosting: [31]<tab>train-logloss:0.4
    (" avg", rf"^ *(?P<step>{_COUNT}): [^ ,]+, [^ ,]+ avg"),  # Darknet: 25: 1.00, 1.04 avg loss
    ("] loss", r"\[(?P<epoch>\d{1,5}), +(?P<step>\d{1,12})\] loss"),  # [1,  2000] loss: 2.1
    (" step", rf"{_BEFORE_COUNT}(?P<step>{_COUNT})(?:th)? (?:training )?steps?\b(?!/)"),  # After 100 steps, loss 0.5
    (" iter", rf"{_BEFORE_COUNT}(?P<step>{_COUNT})(?:th)? iter(?:ation)?s?\b(?!/)"),  # 100th iteration: loss 0.5
    (" epoch", rf"{_BEFORE_COUNT}(?P<epoch>\d{{1,6}})(?:th)? epochs?\b"),  # After 3 epochs: loss 0.5
    ("round", rf"\bround[ :=#]{{1,4}}(?P<step>{_COUNT})\b"),  # Round 12, loss 0.5
)

# These may also be a setting, a rank or part of a name.
_GAP = r"(?:_count|_idx| is)?[-_ :=>#'\"：]{1,5}"
_END = r"(?![\w/%-]|\.\d*[a-z1-9]|:\d)"  # not the start of 3.pt, 0.5 or 10:30
_DOUBTFUL_FORMS = (
    rf"(?:\bepochs?|\bep|эпоха|第|轮次)(?:{_GAP})?(?P<epoch>\d{{1,6}})(?:(?=轮|个)|{_END})",  # Epoch-3, or Epochs: 3
    # total_steps: 500, opt_step 500, Iter-500 or Generation 12
    rf"(?:steps?|\biter\w{{0,6}}|updates|\bframes?|\bgen(?:eration)?|\btotal t|次数){_GAP}(?P<step>{_COUNT}){_END}",
    rf"^[ #\[]{{0,8}}(?P<step>{_COUNT})(?:\]| \||) +(?:train\w*[ _])?loss",  # [500] loss: 0.5, or 500 loss: 0.5
)


class LooseCount(Struct, frozen=True):
    step: int | None = None
    total: int | None = None
    epoch: int | None = None
    doubtful: bool = False


def read_loose_count(lowered: str) -> LooseCount:
    for cue, pattern in _FORMS:
        if cue in lowered and (found := re.search(pattern, lowered)):
            return _count_in(found, doubtful=False)
    for pattern in _DOUBTFUL_FORMS:
        if found := re.search(pattern, lowered):
            return _count_in(found, doubtful=True)
    return LooseCount()


def _count_in(found: re.Match[str], doubtful: bool) -> LooseCount:
    step, total, epoch = (read_whole_count(found.groupdict().get(name)) for name in ("step", "total", "epoch"))
    return LooseCount(step, total, epoch, doubtful)
