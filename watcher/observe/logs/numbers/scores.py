"""One line to its scores: the values of evaluation metrics and rewards."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from msgspec import Struct

from watcher.model import meanings
from watcher.model.meanings import word_set
from watcher.observe.logs.numbers import phrases
from watcher.observe.logs.numbers.counters import Counters
from watcher.observe.logs.numbers.labels import LOSS_KINDS, PROSE, Label, has_cue, read_label
from watcher.observe.logs.numbers.numerals import NUMBER, read_number

TRAINING = "train"  # in place of a split
_SPLIT_CUES = ("val", "test", "tst", "dev", "ldout", "cv", "tr", "fit")

# A name may hold digits: top-1, ROUGE-2, mAP50-95, Acc@5 and mAP@0.5:0.95.
_NAME_OR_NUMBER = (
    r"[A-Za-z](?=[-\d@_])(?:\d*-\d\d?(?![\d.])|(?:@|(?<=AP)_)[\d.]+(?:[:-]0?\.95)?)"
    rf"|(?<![\w.@])(?=[-+.\dnNiI])(?P<number>{NUMBER})"
)
# Each is tried where the line holds one of its cues, and puts a name next to its value.
_REWORDINGS = (
    (("%)",), r"\b\d+/\d+ ?\( ?([\d.]+ ?%)\)", r"\1"),  # Accuracy: 9812/10000 (98%)
    (("@[",), r"^.*\(AP\) @\[ IoU=0.50:0.95 \| area= +all .*\] =", "AP ="),  # COCO's summary
    (("@[",), r"^.*\(AP\) @\[ IoU=0.(\d\d) +\| area= +all .*\] =", r"AP\1 ="),
    (("@[",), r"^.*\(A[PR]\) @\[.*", ""),
    (("improved",), r"\b(\w+) improved (?:from \S+ to|.*New best score:)", r"best \1:"),  # Keras and Lightning
    (("'s ",), r"\b([a-z]+)(?:_\w+)?'s (?=\S+: )", r"\1 "),  # LightGBM: valid_0's auc: 0.8
    (("episodes",), r"(?i)evaluation over \d+ episodes:", "eval reward:"),
    (("op 1", "op 5"), r"(?i)\b(top) ([15])\b(?=[ :=]+\D*\d)", r"\1-\2"),  # top 1 accuracy
    (
        (" of ", " on ", " for ", " at ", " over ", " after ", " in "),  # Accuracy on the 10000 test images: 76.1%
        r"(?i)\b((?:[\w-]+ )?(?:accuracy|acc|loss|error|perplexity|score|reward|return|f1|auc|bleu|wer|map|psnr))"
        r" (?:of|on|for|at|over|after|in) ([^:=|,]{1,60}?) ?(?::|=| is| was) *(?=[-\d.])",
        r"| \2 | \1: ",
    ),
)
_FILE = r"(?<!\S)\S{0,300}\.(?:ckpt|pth?|h5|hdf5|keras|bin|safetensors|pkl|tar)\b\S*"  # epoch=3-val_loss=0.42.ckpt
_LOGGER = r"^.*\b(?:INFO|DEBUG|WARNING)\b"  # its name may be `test`
_LONE_WORD = r"(?<![\w./=-])[a-z]+(?![\w/=-]|\.\w)"  # test, but not test.py or name=test
_GROUP = r"""\b([a-z]+)(?:/ |(?:_[a-z]+)?['"]?[:=] ?\{|_(?:result|metric|stat|score)s?\b)"""  # eval/, or val_metrics={
_NAMED_SPLIT = r"""\b(?:split|mode|phase|stage|set)['"]? ?[:=] ?['"]?([a-z]+)"""  # "split": "val"
_BEST = r"(?i)(?<![\w/])(?:best|highest|lowest)(?![\w/])"
_OF_A_BATCH = r"\b(?:lr|count)\b"
_OF_ONE_CLASS = r"\bclass\W{0,3}\d"  # class 7 (cat): accuracy 0.8
_ACTOR = r"pg_|pi_|p_loss|policy|actor|entropy"  # beside these, v_loss is the loss of a value function
_MEAN_SO_FAR = r" *\( *$"  # Loss 0.51 (0.92)

_MEASURES = meanings.METRICS | meanings.REWARDS | {"score"}
_AFTER_A_NAME = meanings.HELD_OUT | word_set(
    "value score rate mean avg average set data coefficient sum total per episode ema"
)
_LINKS = word_set("is was of reached")  # the accuracy is 0.9
_NOT_IN_A_NAME = PROSE | word_set(
    "on at for with and in to end final best highest lowest results result info current finished done"
)
_MOST_PROSE = 4


class Score(Struct, frozen=True):
    name: str
    value: float
    is_record: bool = False  # the log gives it as the best so far


class _Pair(Struct):
    label: Label
    lead: str  # all the text since the number before
    number: str
    following: str


def read_scores(text: str, counters: Counters, heading: Callable[[], str | None], may_be_implied: bool) -> list[Score]:
    """`heading` finds the split that the lines above name. With `may_be_implied`, a lone accuracy is an evaluation."""
    line = _reworded(phrases.plain(text))
    lowered, pairs = line.lower(), _pairs(line)
    named = [name for pair in pairs if (name := _metric_name(pair.label.name)) and _is_measured(pair, name)]
    if not named or _is_about_something_else(lowered, pairs, counters):
        return []
    split = _split_of_line(lowered) or (None if all(map(meanings.names_a_split, named)) else heading())
    is_implied = may_be_implied and not _looks_like_training(lowered, pairs, counters)
    return _first_of_each_name(_scores(pairs, split, is_implied, lowered))


def _looks_like_training(lowered: str, pairs: list[_Pair], counters: Counters) -> bool:
    has_loss = any(pair.label.kind in LOSS_KINDS and not pair.label.evaluation for pair in pairs)
    return has_loss or counters.step is not None or bool(re.search(_OF_A_BATCH, lowered))


def _first_of_each_name(scores: Iterator[Score]) -> list[Score]:
    """An unknown metric, such as `val_dtw`, counts only beside one that is known."""
    by_name: dict[str, Score] = {}
    for score in scores:
        by_name.setdefault(score.name, score)
    return list(by_name.values()) if any(map(_names_a_measure, by_name)) else []


@lru_cache(maxsize=4096)
def _names_a_measure(name: str) -> bool:
    return not _MEASURES.isdisjoint(meanings.words_of(name))


def split_of(text: str) -> str | None:
    """The last split that a text names by a word of its own: `val`, `test` or TRAINING."""
    if not has_cue(text.lower(), _SPLIT_CUES):
        return None
    lowered = re.sub(_LOGGER, "", text).lower()
    for word in reversed(re.findall(_LONE_WORD, re.sub(_GROUP, r"\1 ", lowered))):
        if split := _as_split(word):
            return split
    return None


_split_of_lead = lru_cache(maxsize=4096)(split_of)


def _as_split(word: str) -> str | None:
    if word in meanings.TRAINING:
        return TRAINING
    if word in meanings.TEST:
        return "test"
    if word == "dev":  # a run may have both
        return word
    if word in meanings.VALIDATION:
        return "eval" if word.startswith("eval") else "val"
    return None


def _split_of_line(lowered: str) -> str | None:
    """Where the line says that all of its numbers are from one."""
    if has_cue(lowered, ("split", "mode", "phase", "stage", "set")) and (found := re.search(_NAMED_SPLIT, lowered)):
        return _as_split(found[1])
    return "val" if phrases.names_evaluation(lowered) else None


def without_colon_in_names(text: str) -> str:
    """mAP@0.5:0.95 becomes mAP@0.5-0.95."""
    return text.replace("5:0.95", "5-0.95").replace("5:.95", "5-.95")


def _reworded(line: str) -> str:
    if re.search(r"\.[bchkpst]", line):
        line = re.sub(_FILE, "", line)
    for cues, pattern, replacement in _REWORDINGS:
        if has_cue(line, cues):
            line = re.sub(pattern, replacement, line)
    return line


def _pairs(line: str) -> list[_Pair]:
    """Where a mean follows a value in brackets, it takes that value's place."""
    numbers = [found for found in re.finditer(_NAME_OR_NUMBER, line) if found["number"]]
    ends = [0, *(found.end() for found in numbers)]
    starts = [*(found.start() for found in numbers), len(line)]
    between = [line[end:start] for end, start in zip(ends, starts, strict=True)]
    pairs: list[_Pair] = []
    for found, lead, following in zip(numbers, between, between[1:], strict=False):
        if pairs and following.startswith(")") and re.match(_MEAN_SO_FAR, lead):
            pairs[-1].number = found[0]
        else:
            label = read_label(without_colon_in_names(lead), not pairs)
            pairs.append(_Pair(label, lead, found[0], following))
    return pairs


def _is_about_something_else(lowered: str, pairs: list[_Pair], counters: Counters) -> bool:
    """Settings, code, a download, prose, or one class of many."""
    if counters.phase == "unrelated" or len(PROSE.intersection(lowered.split())) > _MOST_PROSE:
        return True
    if "class" in lowered and re.search(_OF_ONE_CLASS, lowered):
        return True
    has_count = counters.step is not None or counters.epoch is not None
    return phrases.is_setting(lowered, [pair.label.name for pair in pairs], has_count)


def _scores(pairs: list[_Pair], split: str | None, is_implied: bool, lowered: str) -> Iterator[Score]:
    """A split holds until the next is named. So does `best`, after which the values are those of an earlier time."""
    is_record = False
    for pair in pairs:
        if named := _split_of_lead(pair.lead):
            split, is_record = named, is_record and not pair.lead.lstrip().startswith("|")
        is_record = is_record or ("est" in pair.lead.lower() and bool(re.search(_BEST, pair.lead)))
        name = _result_name(pair, split, is_implied, lowered)
        if name and _is_measured(pair, name):
            yield Score(f"best {name}" if is_record else name, read_number(pair.number), is_record)


def _result_name(pair: _Pair, split: str | None, is_implied: bool, lowered: str) -> str | None:
    """As the log spells it, with the split in front where the name does not hold it."""
    name = _metric_name(pair.label.name)
    if not name or meanings.is_bookkeeping(name):
        return None
    if meanings.names_a_split(name):
        return name if _is_result_of_its_split(name, lowered) else None
    if not _names_a_measure(name):
        return None
    if split == TRAINING or not meanings.TRAINING.isdisjoint(meanings.words_of(name)):
        return name if _is_reward(name, lowered) else None
    return _name_outside_training(name, split, is_implied, lowered)


def _name_outside_training(name: str, split: str | None, is_implied: bool, lowered: str) -> str | None:
    if split:
        return f"{split} {name}"
    is_evaluation = meanings.is_result(name) or (is_implied and meanings.is_score(name))
    return name if is_evaluation or _is_reward(name, lowered) else None


def _is_result_of_its_split(name: str, lowered: str) -> bool:
    if meanings.words_of(name) == ("v", "loss"):
        return not re.search(_ACTOR, lowered)
    return meanings.is_result(name)


def _is_reward(name: str, lowered: str) -> bool:
    """An episode's score is one too."""
    return meanings.is_reward(name) or ("episode" in lowered and meanings.words_of(name)[-1] == "score")


@lru_cache(maxsize=4096)
def _metric_name(label: str) -> str | None:
    """`validation loss` of `the validation loss is`. There is none in `loss at step` or `loss improved from`."""
    words = _words_of_name(label)
    for word in reversed(words):
        is_named_for_its_split = meanings.names_a_split(word) and len(meanings.words_of(word)) > 1
        if is_named_for_its_split or _names_a_measure(word):
            return " ".join(words)
        if word.lower() not in _AFTER_A_NAME:
            return None
    return None


def _words_of_name(label: str) -> list[str]:
    words = label.removesuffix(" (eval)").split()
    if words and words[-1].lower() in _LINKS:
        words.pop()
    while any(word.lower() in _NOT_IN_A_NAME for word in words):
        words.pop(0)
    if words and label.endswith(" (eval)"):  # loss (val): 0.5
        words.insert(0, "val")
    return words


def _is_measured(pair: _Pair, name: str) -> bool:
    """A whole number is more often a count or a setting: `test 3`, `precision: 16`, `return 0`."""
    if pair.following.startswith(("%|", "/", ":", " -->", " ->")):
        return False
    if not pair.number.lstrip("+-").replace(",", "").isdecimal() or pair.following.lstrip().startswith("%"):
        return True
    if meanings.is_reward(name):
        return name != "return" or not pair.label.bare
    return not pair.label.bare and meanings.names_a_split(pair.label.name) and meanings.better(name) is not None
