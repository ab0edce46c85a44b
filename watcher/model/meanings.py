"""What a metric's name says: whether it is a result, which way is better, and how much it matters."""

import re
from functools import lru_cache

from watcher.model.results import Better


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


TRAINING = word_set("train training trained trn tr fit")
VALIDATION = word_set(
    "val valid validation validating validate validated valing vali eval evals evaluation evaluating evaluate "
    "evaluated dev holdout heldout cv"
)
TEST = word_set("test testing tested tst")
HELD_OUT = VALIDATION | TEST
_SHORT_FOR_A_SPLIT = word_set("v va te")  # v_acc

LOSSES = word_set("loss losses logloss mlogloss perte pérdida perdida verlust")
# No trainer computes these on its training batches.
_EVALUATED_HIGHER = word_set("map ap ar bleu sacrebleu rouge rougel rougelsum meteor cider spice chrf ndcg mrr nds")
_EVALUATED_LOWER = word_set("fid kid fvd eer")
# The scores that a model is usually judged by, and those that only go with one.
_MAIN_HIGHER = _EVALUATED_HIGHER | word_set(
    "acc accuracy accuracies top f1 fscore auc auroc rocauc auprc aupr iou miou dice mdice dsc jaccard psnr em mcc "
    "matthews pearson pearsonr spearman spearmanr srcc plcc kappa r2 pq success pass"
)
_OTHER_HIGHER = word_set("precision prec recall sensitivity specificity ssim aacc macc hit hr pesq stoi sdr snr corr")
_MAIN_LOWER = _EVALUATED_LOWER | word_set("wer cer ppl perplexity bpb bpc bpd nll mse rmse mae mape error err")
_OTHER_LOWER = word_set("lpips epe mpjpe ade fde ece hd rmsle smape ce bce xent")
_HIGHER = _MAIN_HIGHER | _OTHER_HIGHER
_LOWER = _MAIN_LOWER | _OTHER_LOWER | LOSSES
METRICS = _HIGHER | _LOWER
_AMBIGUOUS = word_set("error err success pass hit hr em kappa corr snr ce bce xent nll mse hd")

REWARDS = word_set("reward rewards rew return returns")
_NOT_THE_REWARD = METRICS - word_set("acc accuracy success pass") | word_set("chosen rejected margin margins model kl")
# These make a name a setting, a count, a time or a statistic of a result: eval_steps, best_val_loss, reward_std.
_NOT_A_RESULT = word_set(
    "runtime time times timing elapsed eta second seconds sec secs ms speed throughput fps wps wpb bsz duration took "
    "samples examples images instances tokens size sizes num n number count len length batches steps iters epochs "
    "updates episodes interval every freq frequency period split ratio fraction frac percent portion seed lr rank "
    "workers delay patience threshold thresh thr weight weights coef scale factor gamma clip limit mem memory "
    "best max min highest lowest maximum minimum prev previous target std stdev stddev stderr var variance "
    "improvement improving improved delta diff code mixed"
)
_COUNTERS = word_set("step epoch iter iteration batch it idx id fold episode set data dataset loader dataloader")
_PLAIN = HELD_OUT | _SHORT_FOR_A_SPLIT | TRAINING | word_set(
    "avg average averaged mean total overall final epoch lm value metrics rollout ep episode episodic charts b set"
)  # fmt: skip

_KNOWN = METRICS | REWARDS | HELD_OUT
_CAMEL_WORD = r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+"  # valLoss has val and Loss
_GLUED = ("valid", "val", "eval", "test", "dev", "train")  # valacc
_DIGITS = "0123456789"

Rank = tuple[int, bool, bool, int]

_remembered = lru_cache(maxsize=4096)  # a log prints the same few names on each line


@_remembered
def is_result(name: str) -> bool:
    """An evaluation metric or a reward: `eval/loss`, `val_acc`, `metrics/mAP50(B)` or `rollout/ep_rew_mean`."""
    words = words_of(name)
    if is_bookkeeping(name):
        return False
    if is_reward(name):
        return True
    if words[-2:] == ("v", "loss"):  # it may be the loss of a value function
        return False
    if names_a_split(name):
        return not HELD_OUT.issuperset(words)
    if not TRAINING.isdisjoint(words):
        return False
    is_filed_as_metric = words[:1] == ("metrics",) and "(" in name  # metrics/precision(B)
    return is_filed_as_metric or not (_EVALUATED_HIGHER | _EVALUATED_LOWER).isdisjoint(words)


@_remembered
def is_reward(name: str) -> bool:
    """Of reinforcement learning. DPO's `rewards/chosen` is not one, nor is `reward_std`."""
    words = words_of(name)
    return not REWARDS.isdisjoint(words) and _NOT_THE_REWARD.isdisjoint(words) and not is_bookkeeping(name)


def is_loss(name: str) -> bool:
    return not LOSSES.isdisjoint(words_of(name))


@_remembered
def is_score(name: str) -> bool:
    """A metric that is no loss, and whose name means nothing else: an accuracy, but not an `error`."""
    return not is_loss(name) and not (METRICS - _AMBIGUOUS).isdisjoint(words_of(name))


@_remembered
def names_a_split(name: str) -> bool:
    """Does the name itself say that the value is from held-out data?"""
    words = words_of(name)
    if len(words) > 1 and words[0] in _SHORT_FOR_A_SPLIT:
        return True
    return not HELD_OUT.isdisjoint(words)


@_remembered
def is_bookkeeping(name: str) -> bool:
    words = words_of(name)
    if not words or not _NOT_A_RESULT.isdisjoint(words):
        return True
    return words[-1] in _COUNTERS and METRICS.isdisjoint(words) and REWARDS.isdisjoint(words)


def better(name: str) -> Better | None:
    """None where the name does not say, as for `eval_entropy`."""
    words = words_of(name)
    if is_loss(name):  # dice_loss
        return "lower"
    if is_reward(name):
        return "higher"
    if not _LOWER.isdisjoint(words):  # top1_error
        return "lower"
    return None if _HIGHER.isdisjoint(words) else "higher"


@_remembered
def rank(name: str) -> Rank:
    """Sorts results, the most important first. Validation comes before a test, and a whole before its parts."""
    words = words_of(name)
    qualifiers = [word for word in words if word not in _PLAIN and word not in _KNOWN]
    if is_reward(name):  # rewards/accuracy_reward is only a part of it
        qualifiers += METRICS.intersection(words)
    return _tier(name, is_whole=not qualifiers), not names_a_split(name), not TEST.isdisjoint(words), len(qualifiers)


def _tier(name: str, is_whole: bool) -> int:
    words = words_of(name)
    tiers = (
        is_reward(name),
        is_loss(name) and is_whole and (METRICS - LOSSES).isdisjoint(words),
        not is_loss(name) and not (_MAIN_HIGHER | _MAIN_LOWER).isdisjoint(words),
        better(name) is not None,
        True,
    )
    return tiers.index(True)


@_remembered
def words_of(name: str) -> tuple[str, ...]:
    """In lower case and without digits, but for those of `f1` and `r2`."""
    words = [word for piece in re.findall(r"[^\W_]+", name) for word in _words_in(piece)]
    return tuple(word for word in words if word != "top" or re.search(r"(?i)top[-_ ]?\d", name))  # top1, but not top_p


def _words_in(piece: str) -> list[str]:
    lowered = piece.lower()
    for whole in (lowered, lowered.rstrip(_DIGITS)):  # mAP50
        if whole in _KNOWN:
            return [whole]
    for prefix in _GLUED:
        if lowered.startswith(prefix) and lowered[len(prefix) :] in METRICS:
            return [prefix, lowered[len(prefix) :]]
    return [word.lower() for word in re.findall(_CAMEL_WORD, piece)]
