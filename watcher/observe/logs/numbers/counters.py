"""The step and the epoch that a line gives, and their totals."""

import re

from msgspec import Struct

from watcher.observe.logs.numbers.bars import ProgressBar, read_bar
from watcher.observe.logs.numbers.labels import Phase, has_cue, word_set
from watcher.observe.logs.numbers.numerals import COUNT, read_count, read_whole_count

# step 100/500, "train/global_step": 100, Epoch(train) [2] or batch no. 7 of 90
_KEYED_COUNT = re.compile(
    r"(?<![a-z_/.-])(?:(?:train|trainer|time|training|progress|cur|current)[_/])?"
    r"(?:(?P<epoch_key>epoch|época|epoche|époque|ep|e(?=\d{1,3} ))"
    r"|(?P<step_key>global[_ ]?steps?|num_updates|total_timesteps|[g_]?step|iteration|iter|itr|it|update|episode)"
    r"|(?:batch(?:_idx|_id)?|steps|iters|iterations|updates))"  # these may also be the name of a setting
    r"""(?:\(\w+\)| num(?:ber)?| no\.)?[\s'":=#\[(|]*"""  # between the key and its count
    rf"(?P<count>{COUNT})(?:\]?\s*(?:/|of|out of)\s*\[?\s*(?P<total>{COUNT})(?![\d/]))?"
    r"(?![\d:]*:\d|[a-z%_]|\.\w)"  # not the start of 10:30, 5ms, 40% or 100.pt
)
_KEYED_TOTAL = r"""\b(?:total|max)_(?:steps|iters)['":= ]+(\d{1,12})"""  # "current_steps": 30, "total_steps": 90
_BRACKETED_PAIR = rf"[\[(]\s*(?P<count>{COUNT})\s*/\s*(?P<total>{COUNT})\s*(?:[\])]|\()"  # [100/500], or [64/600 (11%)]
_BRACKETED_STEP = r"\] \[(\d{1,12})\] "  # JAX's metric writers: logging_writer.py:48] [100] loss=0.5

# `best epoch 3` and `warmup steps 500` do not say where the run is.
_QUALIFIERS = tuple(f"{word} " for word in word_set("best per every max warmup total num from start last of each size"))
_WIDEST_GAP_BETWEEN_PAIRS = 2  # characters
_MOST_STEPS_PER_TOTAL = 2  # a step may overshoot its total, but a far smaller "total" is something else

_Match = re.Match[str]


class Counters(Struct):
    step: int | None = None
    total: int | None = None
    epoch: float | None = None
    epochs: int | None = None
    bar: bool = False
    phase: Phase | None = None
    rounding: int = 0  # the steps that the count's last digit stands for, if it is rounded: 10 in 1.90k


def read_counters(text: str) -> Counters:
    lowered = text.lower()
    counters = Counters()
    keyed = _keyed_counts(lowered)
    if keyed:
        _read_epoch(counters, keyed)
        _read_step(counters, keyed, lowered)
    if "/" in text or "[" in text:
        if bar := read_bar(text, counters.epoch is not None):
            _add_bar(counters, bar)
        elif counters.total is None:
            _read_bracketed_pairs(counters, keyed, lowered)
        if counters.step is None:
            counters.step = _bracketed_step(text)
    if counters.total is not None and not _is_plausible_total(counters.total, counters.step):
        counters.total = None
    return counters


def _keyed_counts(lowered: str) -> list[_Match]:
    return [found for found in _KEYED_COUNT.finditer(lowered) if not lowered.endswith(_QUALIFIERS, 0, found.start())]


def _read_epoch(counters: Counters, keyed: list[_Match]) -> None:
    for found in keyed:
        if found["epoch_key"]:
            counters.epoch, counters.epochs = read_count(found["count"]), read_whole_count(found["total"])
            return


def _read_step(counters: Counters, keyed: list[_Match], lowered: str) -> None:
    """Of several counts, it prefers one with a total, then the run's own count to a batch's, then the first."""
    best = None
    for found in keyed:
        if not _is_step(found, lowered) or (step := read_whole_count(found["count"])) is None:
            continue
        preference = (bool(found["total"]), bool(found["step_key"]))
        if best is None or preference > best:
            best = preference
            counters.step, counters.total = step, read_whole_count(found["total"])
    if counters.step is not None and not counters.total:
        _read_keyed_total(counters, lowered)


def _is_step(found: _Match, lowered: str) -> bool:
    """`steps: 500` may be a setting, so it needs a total or a loss beside it."""
    if found["epoch_key"]:
        return False
    return bool(found["step_key"] or found["total"]) or found[0].startswith(("batch", "cur")) or "loss" in lowered


def _read_keyed_total(counters: Counters, lowered: str) -> None:
    if ("_steps" in lowered or "_iters" in lowered) and (found := re.search(_KEYED_TOTAL, lowered)):
        counters.total = int(found[1])


def _add_bar(counters: Counters, bar: ProgressBar) -> None:
    counters.bar, counters.phase = True, bar.phase
    if bar.counts_epochs:
        counters.epoch, counters.epochs = bar.count, bar.total
        counters.step = counters.total = None
    elif counters.total is None or bar.phase != "train":
        counters.step, counters.total, counters.rounding = bar.count, bar.total, bar.rounding


def _read_bracketed_pairs(counters: Counters, keyed: list[_Match], lowered: str) -> None:
    """`Epoch: [3][100/500]`, and `[0/5][50/1583]`, where the first pair is the epoch."""
    pairs = _pairs_without_key(lowered, keyed)
    if counters.epoch is None and _starts_with_two_adjacent(pairs):
        counters.epoch, counters.epochs = _count_and_total(pairs.pop(0))
    if not pairs:
        return
    step, total = _count_and_total(pairs[0])
    looks_like_training = counters.epoch is not None or "loss" in lowered
    if looks_like_training and counters.step in (None, step):
        counters.step, counters.total = step, total


def _pairs_without_key(lowered: str, keyed: list[_Match]) -> list[_Match]:
    if "/" not in lowered or not has_cue(lowered, ("[", "(")):
        return []
    return [pair for pair in re.finditer(_BRACKETED_PAIR, lowered) if not _has_key(pair, keyed)]


def _has_key(pair: _Match, keyed: list[_Match]) -> bool:
    return any(found.start() < pair.end("count") <= found.end() for found in keyed)


def _starts_with_two_adjacent(pairs: list[_Match]) -> bool:
    return len(pairs) > 1 and pairs[1].start() - pairs[0].end() <= _WIDEST_GAP_BETWEEN_PAIRS


def _count_and_total(pair: _Match) -> tuple[int | None, int | None]:
    return read_whole_count(pair["count"]), read_whole_count(pair["total"])


def _bracketed_step(text: str) -> int | None:
    if "] [" in text and (found := re.search(_BRACKETED_STEP, text)):
        return int(found[1])
    return None


def _is_plausible_total(total: int, step: int | None) -> bool:
    return total > 0 and (step or 0) <= total * _MOST_STEPS_PER_TOTAL
