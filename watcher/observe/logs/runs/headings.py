"""The lines with which a wrapper or a sweep tool announces a run, or closes one. They give a run its label."""

import re
from collections.abc import Iterable

from msgspec import Struct

from watcher.observe.logs.reading import text

_LONGEST_HEADING = 300  # characters
_MOST_SETTINGS = 8

# [2026-01-01 12:00:00,123][HYDRA]   #2 : +lr=2 model=large
_HYDRA_JOB = re.compile(r"\[HYDRA\]\s+#(?P<number>\d+) :(?P<overrides>.*)")
# Error executing job with overrides: ['+lr=2', 'model=large']
_HYDRA_ERROR = re.compile(r"Error executing job with overrides: \[(?P<overrides>.+)\]")
# [I 2026-01-01 12:00:00,123] Trial 4 finished with value: 0.53 and parameters: {'lr': 0.1}. Best is trial 2
_OPTUNA_TRIAL = re.compile(r"\bTrial (?P<number>\d+) (?P<outcome>finished(?= with value)|pruned|failed(?= with param))")
# + python train.py --lr 2, which is what `set -x` prints
_COMMAND = re.compile(r"\++ (?:\S+=\S* )*\S*(?:python[\d.]*|torchrun|accelerate|deepspeed|srun) (?P<arguments>.+)")
_OPTION = re.compile(r"(?:^| )(?:--)?([a-zA-Z][\w.-]*)=(\S+)|(?:^| )--([\w.-]+) ([^-\s]\S*)")

# 2026-01-01 12:00:00,123 - __main__ - INFO - , or [12:00:00], or [Fri Jan  1 12:00:00 UTC 2026]
_LOGGER_PREFIX = re.compile(r"^(?:.{0,80}\bINFO\b(?::\w+:|[]:| -]+)|\[?[^=\]]{0,24}\d\d:\d\d:\d\d[\d.,]*(?:[\w ]*\])?)")
_DECORATION = "=-#*>~_[]<|: \t.!━─═"
_RULES = ("==", "--", "##", ">>", "━━", "──", "══")
_ANNOUNCING = r"(?:(?:now|start(?:ing)?|begin(?:ning)?|launching|running|training|trying|new|next|cv|for|on|with)\W+)*"
# Fold 3/5, Starting attempt 2 of 4, or Run #3: lr=2
_NUMBERED = re.compile(
    rf"(?i){_ANNOUNCING}(?P<word>(?:k-?)?fold|trial|run|seed|stage|phase|attempt|try|retry|experiment|config)"
    r"(?: no\.?| number)?[ #:=_]*(?P<number>\d{1,6})(?: ?(?:/|of) ?\d+)?(?![\w%]|\.\d)(?P<rest>.*)"
)
_SETTING = r"[\w.+/-]+ ?= ?[\w.+/:@-]+"
# Running experiment with lr=2, batch_size=8
_SETTINGS = re.compile(rf"(?P<words>(?:[A-Za-z]+:? ){{0,5}})(?P<settings>{_SETTING}(?:[,; |]+(?:and )?{_SETTING})*)")
_STARTS = re.compile(r"(?i)(?:now )?(?:start|launch|run|train|try|experiment|sweep|config)")
_TITLE = re.compile(r"[A-Za-z][\w./:+-]*(?: [\w./:+-]+){0,3}")  # the words of `=== pretrain ===`
# Fold 3 accuracy: 0.91 reports on a run, and does not announce one.
_REPORTS = re.compile(
    r"(?i)(?<![a-z])(?:loss|acc(?:uracy)?|auc|f1|score|time|epoch|step|iter|rank|pid)\W{1,4}\d"
    r"|(?<![a-z])(?:results?|summary|best|finished|done|completed?|failed|took|elapsed|ended|saved|saving|exit|exited"
    r"|status|restored|loaded)(?![a-z_])"
    r"|^\W*\d+\.\d+\W*$"
)
_SECTIONS = re.compile(  # === Arguments ===
    r"(?i)config|setting|argument|option|param|environment|start|\bstat(?:istic)?s?\b|^(?:train|training|end)$"
)
_SIZE_OF_THE_DATA = re.compile(r"(?i)(?:images|samples|examples|size|batches|files)=\d+")  # training images = 309
_MENTION = re.compile(r"(?i)\b(fold|trial|seed)[ #:=]*(\d{1,6})\b")  # [fold 2] epoch 3 loss=0.5
_RETRY_WORDS = ("attempt", "try", "retry")
_STAGE_WORDS = ("stage", "phase")


class Heading(Struct, frozen=True):
    offset: int
    label: str
    kind: str  # the headings of one sweep are of the same kind
    certain: bool = True  # false for a line that may also be a setting, or a section within a run
    is_stage: bool = False  # what it announces need not train
    is_retry: bool = False


class TrialEnd(Struct, frozen=True):
    """Optuna names a trial only when it is over."""

    offset: int
    line: str
    label: str
    failed: bool


def headings_in(lines: Iterable[text.Line]) -> list[Heading]:
    cleaned = ((offset, _printed(raw)) for offset, raw in lines if len(raw) < 2 * _LONGEST_HEADING)
    return [heading for offset, line in cleaned if (heading := _heading(offset, line))]


def trial_ends_in(lines: Iterable[text.Line]) -> list[TrialEnd]:
    ends = []
    for offset, raw in lines:
        if b"Trial " in raw and (found := _OPTUNA_TRIAL.search(line := _printed(raw))):
            ends.append(
                TrialEnd(offset, line[found.start() :], f"trial {found['number']}", found["outcome"] == "failed")
            )
    return ends


def label_in_error(lines: Iterable[text.Line]) -> str | None:
    """Hydra prints a job's traceback only after its last job, under a line that says whose it is."""
    for _, raw in lines:
        if found := _HYDRA_ERROR.search(text.clean(raw)):
            return _overrides(re.sub(r"""['"], ['"]""", " ", found["overrides"]))
    return None


def mentioned_label(line: str) -> str | None:
    found = _MENTION.search(line)
    return f"{found[1].lower()} {found[2]}" if found else None


def _printed(raw: bytes) -> str:
    return text.unglue(text.clean(raw))[-1].strip()


def _heading(offset: int, line: str) -> Heading | None:
    if job := _HYDRA_JOB.search(line):
        return Heading(offset, _overrides(job["overrides"]) or f"job {job['number']}", "hydra")
    if command := _COMMAND.match(line):
        return _command(offset, command["arguments"])
    line = _LOGGER_PREFIX.sub("", line).strip()
    words, is_ruled = line.strip(_DECORATION), line.startswith(_RULES)
    if numbered := _NUMBERED.fullmatch(words):
        return _numbered(offset, numbered)
    if _REPORTS.search(words):
        return None
    if settings := _SETTINGS.fullmatch(words):
        return _settings(offset, settings, is_ruled)
    if is_ruled and _TITLE.fullmatch(words) and not _SECTIONS.search(words):
        return Heading(offset, words, f"title {line[0]}", certain=False, is_stage=True)
    return None


def _overrides(overrides: str) -> str:
    return " ".join(word.lstrip("+") for word in re.sub(r"""['"\\]""", "", overrides).split())


def _command(offset: int, arguments: str) -> Heading:
    options = ["=".join(filter(None, parts)) for parts in _OPTION.findall(arguments)]
    return Heading(offset, " ".join(options) or arguments, "command", is_stage=True)


def _numbered(offset: int, found: re.Match[str]) -> Heading | None:
    if _REPORTS.search(found["rest"]):
        return None
    word = found["word"].lower()
    is_retry = word in _RETRY_WORDS
    settings = "" if is_retry or word.endswith("fold") else _pairs(found["rest"])
    label = settings or f"{word} {found['number']}"
    if word == "seed":  # most scripts print their seed, and so does each rank
        return Heading(offset, f"seed={found['number']} {settings}".strip(), word, certain=False)
    return Heading(offset, label, word, is_stage=word in _STAGE_WORDS, is_retry=is_retry)


def _settings(offset: int, found: re.Match[str], is_ruled: bool) -> Heading | None:
    label, is_announced = _pairs(found["settings"]), bool(_STARTS.match(found["words"]))
    if (found["words"] and not is_announced and not is_ruled) or label.count("=") > _MOST_SETTINGS:
        return None
    if _SIZE_OF_THE_DATA.fullmatch(label) and not is_ruled:
        return None
    return Heading(offset, label, found["words"] + re.sub(r"=\S*", "", label), certain=is_ruled or is_announced)


def _pairs(words: str) -> str:
    return " ".join(pair.replace(" ", "") for pair in re.findall(_SETTING, words))
