"""Steps and epochs in a line of text, or in a progress bar."""

import re

from msgspec import Struct

from watcher.logs.labels import EVAL, Phase, tokens, word_set
from watcher.logs.text import unprefixed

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
    r"(?:(?<![\d.])\d+%(?:\|[^|]*\||\s*[━╸╺─]*)|[━╸╺─]\s|"
    r"(?<![\d/])(?=\d+/\d+ +(?:\[[=>.]+\]|━|- \d+m?s))|\|[^|]{0,80}\|(?= \d+/\d+ \[))"
    r"\s*(\d[\d.]{0,12})([kMGT]i?B?)?/(\d[\d.]{0,12}|\?)([kMGT]i?B?)?"
    r"|(?<![\d./])(\d{1,12})[a-z]{2,8} \[\d+:\d\d, "
)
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
    free = [m for m in re.finditer(_BRACKETED, lowered) if not any(a < m.end(1) <= b for a, b in taken)]
    pairs = [(_whole(match[1]), _whole(match[2])) for match in free[:2]]
    if len(pairs) == 2 and found.epoch is None and free[1].start() - free[0].end() < 3:
        found.epoch, found.epochs = pairs.pop(0)
    if pairs and found.step in (None, pairs[0][0]) and (found.epoch is not None or "loss" in lowered):
        found.step, found.total = pairs[0]


def _read_bar(found: Counters, bar: re.Match[str], text: str) -> None:
    if label := text[: bar.start()].strip():
        label = re.sub(r"^(?:\[[^\]]*\]:?|\([^)]*\)|\s)+", "", unprefixed(text[: bar.start()]))
    words = [word for word in tokens(label) if word not in _NEUTRAL_BARS]
    step, total = _whole(bar[1] or bar[5]), _whole(bar[3])
    found.bar = True
    if not EVAL.isdisjoint(words) and "loss" not in label.lower():
        found.phase = "eval"
    elif bar[2] or bar[4] or any(unit in text for unit in ("B/s", "examples/s", "files/s", "obj/s")):
        found.phase = "aside"
    elif "loss" in text.lower() or (words and words[0] in _TRAINING_BARS) or found.epoch is not None:
        found.phase = "train"
    elif words:
        found.phase = "train" if words[-1] == "training" else "aside"
    counts_epochs = {"epoch", "epochs"}.intersection(words) and not re.search(r"\d", label)
    if found.phase == "train" and (counts_epochs or re.search(r"(?:epochs?/s|s/epoch)[\],]", text)):
        found.epoch, found.epochs, found.step, found.total = step, total, None, None
    elif found.total is None or found.phase != "train":
        found.step, found.total = step, total
