"""The step and the epoch that a line gives, and their totals."""

import re

from msgspec import Struct

from watcher.observe.logs.numbers.bars import ProgressBar, read_bar
from watcher.observe.logs.numbers.labels import Phase, has_cue, word_set
from watcher.observe.logs.numbers.numerals import COUNT, read_count, read_whole_count

# step 100/500, "train/global_step": 100, Epoch(train) [2] or batch no. 7 of 90
_KEYED_COUNT = re.compile(
    r"(?![ -`])"  # ruling out spaces, digits and signs first makes it three times as fast
    r"(?<![a-z_/.-])(?:(?:train|trainer|time|training|progress|cur|current|opt|optimizer)[_/-])?"
    r"(?:(?P<epoch_key>epoch(?:s(?=\W{1,3}\d{1,6}/\d))?|[eé]poca|epoche|époque|эпоха|에폭|에포크|ep\.?|e(?=\d{1,3} ))"
    r"|(?P<step_key>global[_ ]?steps?(?:/max_steps)?|num_updates|(?:total|num)[_ ]timesteps|time steps"
    r"|(?:env_?|time_?|agent_|[g_])?step"
    r"|(?:n_?|epoch_?)iter|iteration|iter|itr|ite?|update|up\.|episode)"
    r"|(?:(?:mini-?)?batch|(?:env_|time_?)?steps|ite?rs|iterations|updates))"  # these may also name a setting
    r"""(?:\(\w+\)|[ _]num(?:ber)?| no\.|_idx?)?[\s'":=#\[(|]*"""  # between the key and its count
    rf"(?P<count>{COUNT})(?:\]?\s*(?:/|of|out of|\|(?= ?\d+\]))\s*\[?\s*(?P<total>{COUNT})(?![\d/]))?"
    r"(?:th)?(?![\d:]*:\d|[\da-z%_]|\.\w)"  # not the start of 10:30, 5ms, 40% or 100.pt
)
_KEYED_TOTAL = r"""\b(?:total|max)_(?:steps|iters)['":= ]+(\d{1,12})"""  # "current_steps": 30, "total_steps": 90
# [100/500] or [64/600 (11%)], but not the hits of `Acc: 50.0% (100/200)`
_BRACKETED_PAIR = rf"(?:\[|(?<!% )(?<!%)\()\s*(?P<count>{COUNT})\s*/\s*(?P<total>{COUNT})\s*(?:[\])]|\()"
_BRACKETED_STEP = r"\] \[(\d{1,12})\] "  # JAX's metric writers: logging_writer.py:48] [100] loss=0.5
_EPOCH_COLUMN = r"\s*(?P<count>\d{1,5})/(?P<total>\d{1,5}) +[\d.]{1,6}G "  # YOLO's row: 3/100  2.61G  1.192
_RESULT_CUES = (*word_set("loss reward return accuracy acc: acc= score fitness 损失"), "acc ", "]\t", ":\tlearn")
_HEADING_CUES = ("round ", "round:", "of updates")  # such a count may have a line of its own

# `best epoch 3` and `warmup steps 500` do not say where the run is.
_QUALIFIERS = tuple(f"{word} " for word in word_set("best per every max warmup total num from start last of each size"))
_WIDEST_GAP_BETWEEN_PAIRS = 2  # characters
_LONGEST_LOOSE_LINE = 300  # a longer one is likely to list the settings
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
    inner: bool = False  # it counts inside an epoch or another loop: `batch 30/100`, or `iteration 2, step 30/100`
    doubtful: bool = False  # its count may be something else, unless it is seen to rise


def read_counters(text: str) -> Counters:
    lowered = text.lower()
    counters = Counters()
    keyed = _keyed_counts(lowered)
    if keyed:
        _read_epoch(counters, keyed)
        _read_step(counters, keyed, lowered)
    if "/" in text or "[" in text:
        _read_bar_or_pairs(counters, keyed, text)
    if counters.step is None and (has_cue(lowered, _RESULT_CUES) or has_cue(lowered, _HEADING_CUES)):
        _read_loose_count(counters, lowered)
    if counters.total is not None and not _is_plausible_total(counters.total, counters.step):
        counters.total = None
    return counters


def _read_bar_or_pairs(counters: Counters, keyed: list[_Match], text: str) -> None:
    if counters.epoch is None and "G " in text and (row := re.match(_EPOCH_COLUMN, text)):
        counters.epoch, counters.epochs = _count_and_total(row)
    if bar := read_bar(text, counters.epoch is not None):
        _add_bar(counters, bar)
    elif counters.total is None:
        _read_bracketed_pairs(counters, keyed, text.lower())
    if counters.step is None:
        counters.step = _bracketed_step(text)


def _keyed_counts(lowered: str) -> list[_Match]:
    return [found for found in _KEYED_COUNT.finditer(lowered) if not _is_qualified(lowered, found.start())]


def _is_qualified(lowered: str, key: int) -> bool:
    return lowered.endswith(_QUALIFIERS, 0, key) and not lowered.endswith("end of ", 0, key)


def _read_epoch(counters: Counters, keyed: list[_Match]) -> None:
    for found in keyed:
        if found["epoch_key"]:
            counters.epoch, counters.epochs = read_count(found["count"]), read_whole_count(found["total"])
            return


def _read_step(counters: Counters, keyed: list[_Match], lowered: str) -> None:
    """Of several counts, it prefers one with a total, then the run's own count to a batch's, then the first."""
    best = None
    for found in keyed:
        if (
            not _is_step(found, lowered, counters.epoch is not None)
            or (step := read_whole_count(found["count"])) is None
        ):
            continue
        preference = (bool(found["total"]), bool(found["step_key"]))
        if best is None or preference > best:
            follows_another = best is not None and step != counters.step
            counters.inner = follows_another or "batch" in found[0]
            best = preference
            counters.step, counters.total = step, read_whole_count(found["total"])
    if counters.step is not None and not counters.total:
        _read_keyed_total(counters, lowered)


def _is_step(found: _Match, lowered: str, has_epoch: bool) -> bool:
    """`steps: 500` may be a setting, so it needs a total or a result beside it. For `iters: 500` an epoch will do."""
    if found["epoch_key"]:
        return False
    if found["step_key"] or found["total"] or (has_epoch and found[0].startswith("iters")):
        return True
    return found[0].startswith(("batch", "mini", "cur")) or has_cue(lowered, _RESULT_CUES)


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
        counters.inner = bar.counts_batches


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


def _read_loose_count(counters: Counters, lowered: str) -> None:
    """From a line with a result, where no usual key stands before the count."""
    if counters.bar or len(lowered) > _LONGEST_LOOSE_LINE or (counters.epoch is not None and "/" not in lowered):
        return
    from watcher.observe.logs.numbers.loose_counts import read_loose_count  # most logs do without it

    count = read_loose_count(lowered, counters.epoch is not None)
    counters.step, counters.total, counters.doubtful = count.step, count.total, count.doubtful
    if counters.epoch is None:
        counters.epoch, counters.epochs = count.epoch, count.epochs
    counters.inner = count.doubtful and count.total is not None  # nothing says that it spans the run


def _is_plausible_total(total: int, step: int | None) -> bool:
    return total > 0 and (step or 0) <= total * _MOST_STEPS_PER_TOTAL
