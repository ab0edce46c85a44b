"""One line to its metrics and counters. Keys and values, dicts, JSON and bars are all the same shape here."""

import math
import re
from functools import lru_cache

from msgspec import Struct

from watcher.logs.counters import read_counters
from watcher.logs.labels import PROSE, Kind, Label, Phase, closeness, read_label

NUMBER = (
    r"[-+]?(?:\d{1,3}(?:,\d{3})+(?![\d,])(?:\.\d+)?|\d+(?:_\d{3})*(?:\.\d+|\.(?!\.))?|\.\d+)(?:[eE][-+]?\d{1,3})?"
    r"|[-+]?(?:(?:nan|NaN|Nan|inf|Inf)(?:inity)?(?![a-z_/-])|(?:NAN|INF)(?![A-Za-z_/-]))(?:\.0+)?"
)
_NUMBERS = re.compile(rf"(?<![\w.])(?=[-+.\dnNiI])({NUMBER})")
_SETTINGS = (
    r"(?:namespace|config|arguments|args|mixup|options)\(|loss\(\w+=|^\W*(?:def|return|self\.|print\(|import|if|#) "
    r"|\b(?:config|configuration|cfg|args|arguments|options|settings|(?:hyper|h)-?param\w*)\W{0,2}[:={]|\s--[a-z]\w+[ =]"
)
_SETTING_CUES = (
    "(",
    "def ",
    "return ",
    "self.",
    "import ",
    "if ",
    "#",
    "config",
    "cfg",
    "arg",
    "option",
    "setting",
    "param",
    " --",
)
_SETTING_NAMES = frozenset(
    ("batch_size", "epochs", "num_epochs", "seed", "weight_decay", "max_steps", "r", "dropout")
)
_GENERATED = (
    r"(?i)\b(?:samples?|prompts?|completions?|generat\w+|responses?|answer|question|text|output|predictions?|"
    r"""content|assistant|user)(?: #?\d+| text)?['"\]]?(?:\s?[:=>]\s*|(?<=\])\s)"""
    r"""(?:(["'])(?=[^\d.-]).*?(?:(?<!\\)\1(?=\s*(?:[,}|]|$))|$)|(?=[^\W\d]|<).*)"""
)
_GENERATED_CUES = (
    "sample",
    "prompt",
    "complet",
    "generat",
    "respon",
    "answer",
    "question",
    "text",
    "output",
    "predict",
    "content",
    "assistant",
    "user",
)
_ANNOUNCED = (
    r"(?:nan|non-finite|invalid|infinite) (?:or inf\w* )?loss(?: value)?(?: (?:was |is )?(?:detect|encounter|found|at |during)|, terminat|!)"
    r"|loss (?:is|became|becomes|has become|went) (?:nan|inf|not finite|non-finite)|found nan in local forward loss"
    r"|(?:detected|encountered) (?:a )?(?:nan|non-finite) (?:in )?loss|nan (?:detected|encountered|found) in (?:the )?loss"
)
_HEDGES = frozenset(
    ("if", "when", "whether", "no", "check", "checking", "will", "may", "might", "can", "could", "avoid")
)


class Value(Struct, frozen=True):
    name: str
    kind: Kind
    number: float


class Entry(Struct):
    offset: int
    text: str
    values: list[Value] = []
    step: int | None = None
    total: int | None = None
    epoch: float | None = None
    epochs: int | None = None
    bar: bool = False
    phase: Phase | None = None
    trains: bool = False  # it holds a training loss

    @property
    def counts(self) -> bool:
        return self.step is not None or self.epoch is not None


class Vocabulary(Struct, frozen=True):
    """What the job file says that this log calls things."""

    loss: str | None = None
    alpha: str | None = None
    others: tuple[str, ...] = ()


def parse(offset: int, text: str, vocabulary: Vocabulary) -> Entry:
    if not text.isascii() or "  " in text:
        text = re.sub(r" {3,}", "  ", text)
    line, lowered = text, text.lower()
    if any(cue in lowered for cue in _GENERATED_CUES):
        line = re.sub(_GENERATED, "", text)
    counters = read_counters(line)
    entry = Entry(
        offset,
        text,
        [],
        counters.step,
        counters.total,
        counters.epoch,
        counters.epochs,
        counters.bar,
        counters.phase,
    )
    if counters.bar and "=" not in line and line.count(": ") < 2 and "loss" not in lowered:
        return entry  # a bar with no values, which is most lines of most logs

    pieces = _NUMBERS.split(line)
    labels = [read_label(piece) for piece in pieces[:-1:2]]
    if _is_setting(line, labels, entry):
        return Entry(offset, text)
    words = set(line.lower().split())
    sentence = len(words & PROSE) > (3 if entry.counts else 1)
    phase: Phase | None = counters.phase if counters.phase == "eval" else None
    for index, label in enumerate(labels):
        phase = label.sets_phase or phase
        number, following = pieces[2 * index + 1], pieces[2 * index + 2]
        if (
            label.name
            and not sentence
            and _is_value(label, number, following, index + 1 == len(labels), entry)
        ):
            kind = _kind(label, vocabulary, phase == "eval" and not label.training)
            entry.values.append(Value(label.name, kind, _float(number)))
            entry.trains = entry.trains or kind in ("loss", "average", "part")
    if ("nan" in lowered or "fini" in lowered or "invalid" in lowered) and phase != "eval":
        _add_announcement(entry, line.lower(), words)
    if not entry.trains:
        _settle_phase(entry, labels, phase, sentence)
    else:
        entry.phase = "train"
    if text.startswith("wandb:"):  # a tracker's summary repeats old values
        entry.phase = "aside"
    return entry


def _float(number: str) -> float:
    return float(number.partition(".")[0] if "n" in number.lower() else number.replace(",", ""))


def _is_setting(line: str, labels: list[Label], entry: Entry) -> bool:
    if entry.bar or entry.total is not None:
        return False
    named = sum(label.name in _SETTING_NAMES for label in labels)
    start = line[:200].lower()
    suspect = any(cue in start for cue in _SETTING_CUES) and re.search(_SETTINGS, start)
    return (named > 1 and entry.step is None) or bool(suspect)


def _is_value(label: Label, number: str, following: str, last: bool, entry: Entry) -> bool:
    """Is this number the label's value, and not part of a sentence or a path?"""
    if label.wordy and not (entry.counts and label.kind in ("loss", "average")):
        return False
    if following[:1] == "/" and label.bare:
        return False
    next_word = following.split(None, 1)[0] if following[:1] == " " and following.strip() else ""
    if label.bare and number[-1].isalpha() and last and next_word.isalpha():
        return False  # `loss nan check is on`
    return next_word not in PROSE


@lru_cache(maxsize=4096)
def _kind(label: Label, vocabulary: Vocabulary, evaluating: bool) -> Kind:
    if vocabulary.loss and closeness(vocabulary.loss, label.name) and not evaluating:
        return "loss"
    if vocabulary.alpha and closeness(vocabulary.alpha, label.name):
        return "alpha"
    if evaluating or label.evaluation or (vocabulary.alpha and label.kind == "alpha"):
        return "other"
    return "part" if vocabulary.loss and label.kind in ("loss", "average") else label.kind


def _add_announcement(entry: Entry, lowered: str, words: set[str]) -> None:
    """`Loss is nan, stopping training` says the same as `loss=nan`."""
    known = any(value.kind == "loss" and not math.isfinite(value.number) for value in entry.values)
    if not known and re.search(_ANNOUNCED, lowered) and _HEDGES.isdisjoint(words) and len(words & PROSE) < 3:
        entry.values.append(Value("loss (announced)", "part", math.nan))
        entry.trains = True


def _settle_phase(entry: Entry, labels: list[Label], phase: Phase | None, sentence: bool) -> None:
    """A counter says how far training is only on a line about training."""
    if entry.bar and entry.phase in ("aside", "eval"):
        return
    evaluates = any(label.evaluation and "loss" in label.name.lower() for label in labels)
    if phase == "eval" or evaluates:
        entry.phase = "eval"
    elif sentence:
        entry.step = entry.epoch = None
