"""What the words in front of a number say about it."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import AnyStr, Literal

from msgspec import Struct

# `loss`, `avg_loss` and `kl_loss` are the first three.
Kind = Literal["loss", "average", "component", "alpha", "grad_norm", "other"]
LOSS_KINDS = ("loss", "average", "component")
# A download, tokenising and a tracker's summary are unrelated to the run's progress.
Phase = Literal["train", "eval", "unrelated"]


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


TRAIN = word_set("train training trained trn tr fit")
EVAL = word_set(
    "val valid validation validating validate valing vali eval evals evaluation evaluating evaluate test testing "
    "validated evaluated tested tests tst dev holdout heldout sanity predict predicting prediction inference"
)
# Words of ordinary sentences, which no label needs.
PROSE = word_set(
    "a an the is was were are be been that this these which when if because we you i it's my your our their "
    "would should could will may might must than but so not has have had from about"
)

_LOSS = word_set("loss losses perte pérdida perdida perda perdita verlust 损失 損失 손실 потери")
# Chinese has no spaces between its words.
_FROM_CHINESE = {"训练": "train", "验证": "val", "测试": "test", "平均": "avg", "总": "total", "损失": "loss", "集": ""}
_LOSS_LIKE = word_set("cost nll ce xent mse bce objective elbo")
# As the usual code for GANs and for restoring images calls them.
_UNNAMED_LOSSES = ("l_", "G_GAN", "G_L1", "G_A", "G_B", "D_A", "D_B", "D_real", "D_fake", "errG", "errD")
_ALPHA = ("alpha", "α")
_GRAD_NORM = ("gradnorm", "gnorm", "gradientnorm", "gradsnorm", "gradlnorm")  # the last is grad_l2_norm
_WHOLE_NAMES_OF_A_NORM = ("grad", "totalnorm")
_OF_A_NETWORK = word_set("g d gen disc generator discriminator actor critic policy value total global")  # grad_norm_d
# val_loss and best_loss are not the current training loss.
_NOT_CURRENT = EVAL | word_set("v va te best min max lowest highest minimum maximum prev previous initial old target")
_AVERAGED = word_set("avg average aver mean ave running smooth smoothed ema moving epoch final last global")
# With these words, a loss is still the whole loss. Any other word makes it a component.
_PLAIN_QUALIFIERS = (
    TRAIN
    | _AVERAGED
    | word_set("total tot all overall sum lm batch step iter current cur curr raw actor metrics reduced the is with")
)
_BRACKETED_QUALIFIERS = EVAL | TRAIN | _AVERAGED  # loss (avg): 0.5
# lambda_loss and loss_scale are not losses.
_NOT_A_LOSS_BEFORE = word_set("lambda weight w num n nan use")
_NOT_A_LOSS_AFTER = word_set(
    "scale scaler scaling weight weights coef coeff coefficient factor lambda alpha beta gamma ratio type fn func "
    "function name ppl perplexity time ms count counter num n std var threshold thresh tolerance window margin "
    "mask tokens delta diff change improved improvement decreased increased spike spikes nan inf chunk size eps "
    "smoothing temperature patience every freq interval backward forward calc multiplier w start"
)
_COUNTER_WORDS = word_set("step epoch iter batch")
_HAS_ITS_OWN_ALPHA = word_set("lora lo ra focal mixup cutmix kd distill distillation ema dirichlet loss with using")
_LOGGER_WORDS = word_set("INFO DEBUG WARNING root wandb")

_TOKEN = re.compile(r"[A-Z]+(?![a-zà-ÿ])|[A-Z]?[^\W\d_A-Z]+")  # trainLoss_KL has train, Loss and KL
_SEPARATORS = re.compile(r"""[|,;{}\[\]()<>\t'"*│]|\s[-/~]+\s|\s\s|[:=]|\.\s|\.\.""")  # INFO - train | loss
_PUNCTUATION = " \t'\"*([.->→:=：|│"  # between a name and its number
_WRAPPER = (
    r"(?:j?np\.|tf\.)?(?:(?:meta)?[Tt]ensor|\w{0,6}[Aa]rray|float\d\d|variable)\([\[ ]{0,8}$"  # loss=tensor([0.5])
)
_UNIT = r"[(\[][\w /%]{0,12}[)\]]$"  # time (ms): 12
_LOSS_WORD = rf"(?i)(?:{'|'.join(sorted(_LOSS))})\S*"  # Loss/train
_LONE_WORD = r"(?<![\w./=-])[a-z]+(?![\w/=-]|\.\w)"  # `test`, but not `test.py` or `name=test`
_GROUP_END = r"[/ ]|(?<=^train)_"  # train/reward, mean reward or train_reward
_LEFT_OVER = re.compile(
    r"^(?:[^\s=:]{1,10}| (?:\w+/\w{1,4}|m?s|secs?|[KMG]i?B|tokens|%))(?= )"  # the unit before: 12 ms loss 0.5
    r"|(?<=v_num): \w+(?= )"  # Lightning's id of the run: v_num: knej loss: 0.5
    r"|=[^\s=]+(?= )"  # an earlier key's value: user=bob loss=0.5
)
_NAMES_NO_PHASE = re.compile(
    r"^.*\b(?:INFO|DEBUG|WARNING)\b"  # a logger's name: test - INFO
    r"""|: ['"]\w+['"]"""  # a quoted value: "run": "test"
    r"|(?:(?<!\w)(?P<word>[^\W_]*)_\w+=?|=)(?=\W{0,3}\{)"  # all but the first word of val_metrics={
    r"|\b[Bb]est$"  # best=0.4, which is about that one number
)

_LONGEST_LABEL = 160  # characters
_MOST_WORDS_IN_NAME = 4
_MOST_WORDS_IN_LABEL = 5

NO_MATCH, GROUP_MATCH, EXACT_MATCH = range(3)


class Label(Struct, frozen=True):
    name: str
    kind: Kind = "other"
    evaluation: bool = False  # val_loss, or best_loss
    training: bool = False  # train_loss
    sets_phase: Phase | None = None  # for the rest of the line, as in `Validation: loss 0.9, acc 0.7`
    bare: bool = False  # only a space stands before the number
    wordy: bool = False  # it reads like the middle of a sentence


def tokens(text: str) -> list[str]:
    if not text.isascii():
        for chinese, english in _FROM_CHINESE.items():
            text = text.replace(chinese, f" {english} ")
    return [token.lower() for token in _TOKEN.findall(text)]


def has_cue(text: AnyStr, cues: Iterable[AnyStr]) -> bool:
    """A cue is a piece of text that a pattern cannot match without, and that is much quicker to look for."""
    for cue in cues:  # noqa: SIM110 (this runs for every line, and `any` is slower)
        if cue in text:
            return True
    return False


def phase_of(text: str) -> Phase | None:
    """From the last word that stands alone. `test.py`, `dev=cuda` and `"run": "test"` name no phase."""
    text = _NAMES_NO_PHASE.sub(r"\g<word>", text)
    for word in reversed(re.findall(_LONE_WORD, text.lower())):
        if word in EVAL or word == "best":
            return "eval"
        if word in TRAIN:
            return "train"
    return None


@lru_cache(maxsize=4096)
def read_label(text: str, starts_line: bool) -> Label:
    """`text` runs up to a number, from the number before it or from the start of the line.

    In ` | Validation: mean loss (avg) = `, the lead is ` | Validation: mean loss`, and its last phrase is the name.
    """
    lead, tail = _split_off_tail(_without_left_overs(text[-_LONGEST_LABEL:], starts_line))
    phrase = _SEPARATORS.split(lead)[-1]
    words = [word for word in phrase.split() if _is_name_word(word)]
    name = " ".join(words[-_MOST_WORDS_IN_NAME:]).strip("-#. ")
    qualifiers = [token for token in tokens(tail) if token in _BRACKETED_QUALIFIERS]
    parts = tokens(name) + qualifiers
    kind = _kind(name, parts)
    if kind != "other":
        lead = lead.removesuffix(phrase)  # `val loss` says nothing of the numbers after it
    if not EVAL.isdisjoint(qualifiers):
        name += " (eval)"
    return Label(
        name=name,
        kind=kind,
        evaluation=not _NOT_CURRENT.isdisjoint(parts),
        training=not TRAIN.isdisjoint(parts),
        sets_phase=phase_of(lead),
        bare=not tail.strip(),
        wordy=_is_wordy(words),
    )


def _without_left_overs(text: str, starts_line: bool) -> str:
    """A separator takes the place of what still belongs to an earlier key or number."""
    if starts_line:
        text = "\n" + text  # so that its first word is not taken for a unit
    return _LEFT_OVER.sub("= |", text).lstrip("\n")


def _split_off_tail(text: str) -> tuple[str, str]:
    """The tail is what stands between a name and its number, such as ` (ms): ` or `=tensor(`."""
    lead = text
    if "(" in lead:
        lead = re.sub(_WRAPPER, "", lead)
    lead = lead.rstrip(_PUNCTUATION)
    if lead.endswith((")", "]")):
        lead = re.sub(_UNIT, "", lead).rstrip()
    return lead, text[len(lead) :]


def _is_name_word(word: str) -> bool:
    return word not in _LOGGER_WORDS and any(map(str.isalpha, word))


def _is_wordy(words: list[str]) -> bool:
    """The last word may be one of prose, as in `loss is 0.5`."""
    return len(words) > _MOST_WORDS_IN_LABEL or not PROSE.isdisjoint(map(str.lower, words[:-1]))


def _kind(name: str, parts: list[str]) -> Kind:
    if not parts or name.endswith(".py"):  # loss.py:527
        return "other"
    if parts[-1] in _ALPHA:
        return _kind_of_alpha(name, parts)
    if _is_gradient_norm(parts):
        return "grad_norm"
    for index, part in enumerate(parts):
        if part in _LOSS or part.endswith("loss"):
            return _kind_of_loss(name, parts, index)
    return "component" if _is_loss_by_another_name(name, parts) else "other"


def _is_gradient_norm(parts: list[str]) -> bool:
    joined = "".join(parts[:-1] if parts[-1] in _OF_A_NETWORK else parts)
    return joined.endswith(_GRAD_NORM) or joined in _WHOLE_NAMES_OF_A_NORM


def _is_loss_by_another_name(name: str, parts: list[str]) -> bool:
    """`train_mse` and `train_obj` are. `batch_cost` is a time, and a bare `obj` is a detector's confidence."""
    *qualifiers, last = parts
    if parts[-2:] == ["cross", "entropy"]:
        return _PLAIN_QUALIFIERS.issuperset(parts[:-2])
    if last == "obj":
        return bool(qualifiers) and TRAIN.issuperset(qualifiers)
    if last in _LOSS_LIKE:
        return "batch" not in qualifiers and _PLAIN_QUALIFIERS.issuperset(qualifiers)
    return name.startswith(_UNNAMED_LOSSES)


def _kind_of_alpha(name: str, parts: list[str]) -> Kind:
    """`alpha` and `train/alpha` are α. `gate_alpha` and `lora alpha` are not."""
    last_word = re.split(r"[/ ]", name.lower())[-1]
    if last_word in (*_ALPHA, "train_alpha") and _HAS_ITS_OWN_ALPHA.isdisjoint(parts):
        return "alpha"
    return "other"


def _kind_of_loss(name: str, parts: list[str], loss_at: int) -> Kind:
    before = parts[:loss_at]
    if parts[loss_at] not in _LOSS:
        before.append(parts[loss_at].removesuffix("loss"))  # the kl of klloss
    after = [part for part in parts[loss_at + 1 :] if part != "value"]
    if not _NOT_A_LOSS_BEFORE.isdisjoint(before) or not _NOT_A_LOSS_AFTER.isdisjoint(after):
        return "other"
    if _number_belongs_to_later_word(name):
        return "other"
    if not _PLAIN_QUALIFIERS.issuperset(before + after):
        return "component"
    if _AVERAGED.isdisjoint(parts):
        return "loss"
    return "average"


def _number_belongs_to_later_word(name: str) -> bool:
    """It does in `loss at step 100`, but not in `loss value 0.5` or `Loss D 0.5`."""
    later_words = re.split(_LOSS_WORD, name)[-1].lower().split()
    if later_words and later_words[-1] in _COUNTER_WORDS:
        return True
    return any(len(word) > 1 and word != "value" and word not in _PLAIN_QUALIFIERS for word in later_words)


@lru_cache(maxsize=4096)
def match_name(wanted: str, name: str) -> int:
    """How well a logged name matches one from the job file: `reward` is a group match for `train/reward`."""
    wanted = _normalised(wanted)
    if wanted == _normalised(name):
        return EXACT_MATCH
    without_groups = [_normalised(name[found.end() :]) for found in re.finditer(_GROUP_END, name)]
    if wanted in without_groups and _NOT_CURRENT.isdisjoint(tokens(name)):
        return GROUP_MATCH
    return NO_MATCH


def _normalised(name: str) -> str:
    return re.sub(r"[\s_/.-]+", "_", name.strip().lower())
