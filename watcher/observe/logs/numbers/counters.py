"""Steps and epochs in a line of text, or in a progress bar."""

import re

from msgspec import Struct

from watcher.observe.logs.numbers.labels import EVAL, Phase, tokens, word_set
from watcher.observe.logs.reading.text import unprefixed

_COUNT = r"\d{1,3}(?:[,_]\d{3}){1,4}(?!\d)|\d{1,12}(?:\.\d{1,20})?(?:e\+?\d{1,2}|k\b)?"
_KEYED = re.compile(
    r"(?<![a-z_/.-])(?:(?:train|trainer|time|training|progress|cur|current)[_/])?"
    r"(?:(epoch|época|epoche|époque|ep|e(?=\d{1,3} ))|"
    r"(global[_ ]?steps?|num_updates|total_timesteps|[g_]?step|iteration|iter|itr|it|update|episode)|"
    r"(batch(?:_idx|_id)?|steps|iters|iterations|updates))"
    r"""(?:\(\w+\)| num(?:ber)?| no\.)?[\s'":=#\[(|]*"""
    rf"({_COUNT})(?:\]?\s*(?:/|of|out of)\s*\[?\s*({_COUNT})(?![\d/]))?(?![\d:]*:\d|[a-z%_]|\.\w)"
)
_TOTAL = r"""\b(?:total|max)_(?:steps|iters)['":= ]+(\d{1,12})"""
_BRACKETED = rf"[\[(]\s*({_COUNT})\s*/\s*({_COUNT})\s*(?:[\])]|\()"
_BAR = re.compile(
    r"(?:(?<![\d.])\d+%(?:\|[^|]*\||\s*[━╸╺─]+)?|[━╸╺─]\s|"
    r"(?<![\d/])(?=\d+/\d+ +(?:\[[=>.]+\]|━|- \d+m?s))|\|[^|]{0,80}\|(?= \d+/\d+ \[))"
    r"\s*(?P<step>\d[\d.]{0,12})(?P<step_unit>[kMGT]i?B?)?/(?P<total>\d[\d.]{0,12}|\?)(?P<total_unit>[kMGT]i?B?)?"
    # With no total: 1900it [00:15, 120it/s], or 1.90kit [00:15, 120it/s]
    r"|(?<![\d./])(?P<count>\d{1,12}|\d{1,3}\.\d\d?)(?P<count_unit>[kMGT])?[a-z]{2,8} \[(?:\d+:)?\d+:\d\d, "
)
MULTIPLES = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
_CHORE_RATES = ("B/s", "examples/s", "files/s", "obj/s")
_NAMED_RATE = r"[\d?] ?[kMGT]?(?![kMGT]?(?:b|bytes?)/)[a-z]{2,12}/s|\ds/[a-z]{2}"  # 120it/s, 1.2ktok/s or 3.5s/step
_RAN_OUT = r"100%\|(?:█+|#+)\|[^<]{0,60}<00:00[,\]]"  # 100%|██████████| 10.0k/10.0k [01:23<00:00, 120it/s]
_NOT_A_COUNT = tuple(
    f"{word} " for word in word_set("best per every max warmup total num from start last of each size")
)
_TRAINING_BARS = frozenset(["train", "training", "epoch", "epochs", "step", "steps", "iter", "iteration", "iterations"])
_NEUTRAL_BARS = frozenset(["rank", "info", "pid", "it", "batch", "batches", "progress", "default", "running"])


class Counters(Struct):
    step: int | None = None
    total: int | None = None
    epoch: float | None = None
    epochs: int | None = None
    bar: bool = False
    phase: Phase | None = None
    rounding: int = 0  # the steps that the count's last digit stands for, if it is rounded: 10 in 1.90k


def _number(text: str) -> float:
    return float(text.rstrip("k").replace(",", "").replace("_", "")) * (1000 if text.endswith("k") else 1)


def _whole(text: str | None) -> int | None:
    if text and text.isdecimal():
        return int(text)
    if not text or not re.fullmatch(r"[\d,_]+(?:\.0*|(?:\.\d+)?(?:e\+?\d+|k))?", text):
        return None
    return round(_number(text))


def read_counters(text: str) -> Counters:
    found = Counters()
    lowered = text.lower()
    rank = 0  # of the step's key: the run's own count outranks a batch's
    spans = []
    for match in _KEYED.finditer(lowered):
        if lowered.endswith(_NOT_A_COUNT, 0, match.start()):
            continue
        spans.append(match.span())
        if match[1]:
            if found.epoch is None:
                found.epoch, found.epochs = _number(match[4]), _whole(match[5])
        elif (step := _whole(match[4])) is not None:
            mine = (2 if match[2] else 1) + (2 if match[5] else 0)
            if mine > rank and (match[2] or match[5] or match[0].startswith(("batch", "cur")) or "loss" in lowered):
                rank, found.step, found.total = mine, step, _whole(match[5])
    if (
        found.step is not None
        and not found.total
        and ("_steps" in lowered or "_iters" in lowered)
        and (total := re.search(_TOTAL, lowered))
    ):
        found.total = _whole(total[1])
    if "/" in text or "[" in text:
        if bar := _BAR.search(text):
            _read_bar(found, bar, text)
        elif found.total is None:
            _read_brackets(found, lowered, spans)
    if found.step is None and "] [" in text and (bare := re.search(r"\] \[(\d{1,12})\] ", text)):
        found.step = int(bare[1])  # as JAX's metric writers print it
    if found.total is not None and (found.total == 0 or (found.step or 0) > found.total * 2):
        found.total = None
    return found


def _read_brackets(found: Counters, lowered: str, taken: list[tuple[int, int]]) -> None:
    """`Epoch: [3][100/500]`, and `[0/5][50/1583]`, where the first pair is the epoch."""
    keyed = {at for start, end in taken for at in range(start + 1, end + 1)}
    free = [match for match in re.finditer(_BRACKETED, lowered) if match.end(1) not in keyed]
    pairs = [(_whole(match[1]), _whole(match[2])) for match in free[:2]]
    if len(pairs) == 2 and found.epoch is None and free[1].start() - free[0].end() < 3:
        found.epoch, found.epochs = pairs.pop(0)
    if pairs and found.step in (None, pairs[0][0]) and (found.epoch is not None or "loss" in lowered):
        found.step, found.total = pairs[0]


def has_run_out(text: str) -> bool:
    """A bar's count and percentage are rounded, but it is drawn full only at its very last step."""
    return bool(re.search(_RAN_OUT, text))


def _read_bar(found: Counters, bar: re.Match[str], text: str) -> None:
    if label := text[: bar.start()].strip():
        label = re.sub(r"^(?:\[[^\]]*\]:?|\([^)]*\)|\s)+", "", unprefixed(text[: bar.start()]))
    words = [word for word in tokens(label) if word not in _NEUTRAL_BARS]
    count, unit = bar["step"] or bar["count"], bar["step_unit"] or bar["count_unit"] or ""
    step, total = _scaled(count, unit), _scaled(bar["total"], bar["total_unit"] or "")
    found.bar = True
    if not EVAL.isdisjoint(words) and "loss" not in label.lower():
        found.phase = "eval"
    elif _is_chore(text, units=unit + (bar["total_unit"] or "")):
        found.phase = "aside"
    else:
        found.phase = _labelled_phase(text, words, found.epoch is not None)
    counts_epochs = {"epoch", "epochs"}.intersection(words) and not re.search(r"\d", label)
    if found.phase == "train" and (counts_epochs or re.search(r"(?:epochs?/s|s/epoch)[\],]", text)):
        found.epoch, found.epochs, found.step, found.total = step, total, None, None
    elif found.total is None or found.phase != "train":
        found.step, found.total = step, total
        if unit:
            found.rounding = MULTIPLES[unit[0]] // 10 ** len(count.partition(".")[2])


def _scaled(count: str | None, unit: str) -> int | None:
    """tqdm's `unit_scale` prints 1,900 as 1.90k."""
    if not unit:
        return _whole(count)
    if not count or not re.fullmatch(r"\d+(?:\.\d+)?", count):
        return None
    return round(float(count) * MULTIPLES[unit[0]])


def _is_chore(text: str, units: str) -> bool:
    """A bar in k, M or G counts bytes, unless it shows a loss or a rate of something else."""
    if "B" in units or "i" in units or any(rate in text for rate in _CHORE_RATES):
        return True
    return bool(units) and "loss" not in text.lower() and not re.search(_NAMED_RATE, text)


def _labelled_phase(text: str, words: list[str], has_epoch: bool) -> Phase | None:
    if "loss" in text.lower() or has_epoch:
        return "train"
    if not words:
        return None
    return "train" if words[0] in _TRAINING_BARS or words[-1] == "training" else "aside"
