"""A progress bar: its count, and whether it belongs to training, to an evaluation or to something else."""

import re

from msgspec import Struct

from watcher.observe.logs.numbers.labels import EVAL, Phase, has_cue, tokens, word_set
from watcher.observe.logs.numbers.numerals import MULTIPLES, read_whole_count
from watcher.observe.logs.reading.text import unprefixed

_DRAWING = (
    r"(?<![\d.])\d+%(?:\|[^|]*\||\s*[━╸╺─]+)?"  # tqdm: 40%|████      | 48/120
    r"|[━╸╺─]\s"  # rich: ━━━━╺━━━━━ 48/120
    # Keras draws behind the count: 48/120 [===>......]. Lightning's `Epoch 3/7 ━━━━━ 48/120` only looks so.
    r"|(?<![\d/])(?<!Epoch )(?=\d+/(?:\d+|Unknown) +(?:\[[=>.]+\]|━|- \d+m?s))"
    r"|\|[^|]{0,80}\|(?= \d+/[\d?]+ \[)"  # with no percentage: |████      | 48/120 [00:02<00:03]
)
_AMOUNT = r"\d(?:[\d.]|,(?=\d{3})){0,14}"
_UNIT = r"[kMGT]i?B?"
# 48/120, 48/?, 48/Unknown, 4,800/12,000 or 1.90G/10.0G
_STEP_OF_TOTAL = rf"(?P<step>{_AMOUNT})(?P<step_unit>{_UNIT})?/(?P<total>{_AMOUNT}|\?|Unknown)(?P<total_unit>{_UNIT})?"
# 1900it [00:15, 120it/s], or 1.90kit [00:15, 120it/s]
_COUNT_ALONE = r"(?<![\d./])(?P<count>\d{1,12}|\d{1,3}\.\d\d?)(?P<count_unit>[kMGT])?[a-z]{2,8} \[(?:\d+:)?\d+:\d\d, "
_BAR = rf"(?![A-Za-z ])(?:(?:{_DRAWING})\s*{_STEP_OF_TOTAL}|{_COUNT_ALONE})"  # the lookahead makes it twice as fast
_BAR_CUES = ("%", "[", " - ", "━", "╸", "╺", "─")

_LEADING_TAGS = r"^(?:\[[^\]]*\]:?|\([^)]*\)|\s)+"  # [INFO] (Worker pid=12) Training:
_VALUE_IN_TITLE = r"[:=] ?-?\d+\.\d\d"  # d: 0.41; g: 1.20:  40%|████      | 48/120
_DECIMAL = r"\d+(?:\.\d+)?"  # the 1.90 of 1.90k
_NAMED_RATE = r"[\d?] ?[kMGT]?(?![kMGT]?(?:b|bytes?)/)[a-z]{2,12}/s|\ds/[a-z]{2}"  # 120it/s, 1.2ktok/s or 3.5s/step
_EPOCH_RATE = r"(?:epochs?/s|s/epoch)[\],]"  # [01:00<09:00, 12.0s/epoch]
_FULL_BAR = r"100%\|(?:█+|#+)\|[^<]{0,60}<00:00[,\]]"  # 100%|██████████| 10.0k/10.0k [01:23<00:00, 120it/s]

_DATA_RATES = ("B/s", "examples/s", "files/s", "obj/s")
_TRAINING_WORDS = word_set("train training epoch epochs step steps iter iteration iterations")
_PREPARING_WORDS = word_set(  # train: Scanning labels
    "scanning loading caching reading downloading extracting tokenizing preprocessing preparing building saving"
)
_NEUTRAL_WORDS = word_set("rank info pid it batch batches progress default running")


class ProgressBar(Struct):
    count: int | None
    total: int | None
    phase: Phase | None
    counts_epochs: bool  # otherwise it counts steps
    rounding: int
    counts_batches: bool  # those of one epoch


def read_bar(text: str, has_epoch: bool) -> ProgressBar | None:
    """`has_epoch` is true if the line gives an epoch, as `Epoch 3: 40%|████      | 48/120` does."""
    found = has_cue(text, _BAR_CUES) and re.search(_BAR, text)
    if not found:
        return None
    count = found["step"] or found["count"]
    unit = found["step_unit"] or found["count_unit"] or ""
    total_unit = found["total_unit"] or ""
    title = _title(text[: found.start()])
    words = [word for word in tokens(title) if word not in _NEUTRAL_WORDS]
    phase = _phase(text, title, words, unit + total_unit, has_epoch)
    counts_epochs = phase == "train" and _counts_epochs(text, title, words)
    total = _scaled(found["total"], total_unit)
    return ProgressBar(
        _scaled(count, unit), total, phase, counts_epochs, _rounding(count, unit), _counts_batches(found)
    )


def has_run_out(text: str) -> bool:
    """Is the bar at its end? Its count and percentage are rounded, but it is drawn full only at the very last step."""
    return bool(re.search(_FULL_BAR, text))


def _title(before_bar: str) -> str:
    if not before_bar.strip():
        return ""
    return re.sub(_LEADING_TAGS, "", unprefixed(before_bar))


def _scaled(count: str | None, unit: str) -> int | None:
    """tqdm's `unit_scale` prints 1,900 as 1.90k."""
    if not unit:
        return read_whole_count(count)
    if not count or not re.fullmatch(_DECIMAL, count):
        return None
    return round(float(count) * MULTIPLES[unit[0]])


def _rounding(count: str, unit: str) -> int:
    """The steps that the last digit stands for: 10 in 1.90k. It is 0 for an exact count."""
    if not unit:
        return 0
    _, _, decimals = count.partition(".")
    return int(MULTIPLES[unit[0]] // 10 ** len(decimals))


def _phase(text: str, title: str, words: list[str], units: str, has_epoch: bool) -> Phase | None:
    if not EVAL.isdisjoint(words) and "loss" not in title.lower():
        return "eval"
    if _counts_data(text, units) or _prepares_data(text, words):
        return "unrelated"
    if has_epoch or "loss" in text.lower():
        return "train"
    return _phase_by_title(title, words)


def _phase_by_title(title: str, words: list[str]) -> Phase | None:
    if not words:
        return None
    if words[0] in _TRAINING_WORDS or words[-1] == "training":
        return "train"
    return None if re.search(_VALUE_IN_TITLE, title) else "unrelated"


def _prepares_data(text: str, words: list[str]) -> bool:
    return not _PREPARING_WORDS.isdisjoint(words) and "loss" not in text.lower()


def _counts_batches(bar: re.Match[str]) -> bool:
    is_keras = bar.start() == bar.start("step")  # it draws behind the count
    return is_keras or has_cue(bar.string, ("batch/s", "s/batch"))


def _counts_data(text: str, units: str) -> bool:
    """Does it count bytes, files or examples? A bar in k, M or G does, unless it shows a loss or another rate."""
    counts_bytes = "B" in units or "i" in units  # 1.9GB or 1.9Gi
    if counts_bytes or has_cue(text, _DATA_RATES):
        return True
    return bool(units) and "loss" not in text.lower() and not re.search(_NAMED_RATE, text)


def _counts_epochs(text: str, title: str, words: list[str]) -> bool:
    """A bar with the title `Epochs:` does. One with the title `Epoch 3:` counts the steps of that epoch."""
    if ("epoch" in words or "epochs" in words) and not re.search(r"\d", title):
        return True
    return "epoch" in text and bool(re.search(_EPOCH_RATE, text))
