"""Entries to series: the training loss, its components, α, the gradient norm and the metrics that the job names."""

import math
import re
from bisect import bisect_right
from collections import defaultdict
from functools import lru_cache
from itertools import pairwise

from watcher.model.series import ANNOUNCED, Numbers, Point, Series
from watcher.observe.logs.numbers.clock import unix_time
from watcher.observe.logs.numbers.entries import Entry, Value, Vocabulary
from watcher.observe.logs.numbers.labels import EVAL, LOSS_KINDS, TRAIN, Kind, match_name, tokens, word_set
from watcher.observe.logs.numbers.timeline import ProgressLine
from watcher.support.redact import MASK, redact

_USUAL_NAMES = word_set("eval_loss val_loss loss step epoch lr learning_rate grad_norm alpha")
_MOST_NAMES = 200
_REINFORCEMENT_WORDS = word_set("reward rewards rew return policy pg actor critic advantages episode")

_PREFERENCE = {"loss": 3, "average": 2, "component": 1}
_STALE_AFTER = 40  # lines with other losses
_OFTEN = 8  # values; a loss is not preferred for having more than these

_NANS_IN_A_ROW = 3
_ERRORS = word_set("rmse rmsle mae l ppl perplexity error err deviance learn")  # `l` is l2 too; CatBoost has `learn`

_FEWEST_VALUES_OF_SUM = 8
_RISING_SHARE_OF_SUM = 0.85
_LARGEST_GROWTH_OF_SUM = 1.3  # from one value to the next; a diverging loss grows faster

_WHOLE_ALPHA = r"(?:alpha|α)\W+\d+(?![\d.e])"  # alpha: 16
_LISTED_SETTING = r"^\s| = "  # an indented line, or alpha = 0.5

_Metric = list[tuple[Entry, Value]]  # the values of one name, in order, each with its line
_Metrics = dict[tuple[Kind, str], _Metric]


def read_metrics(entries: list[Entry], lines: list[ProgressLine], vocabulary: Vocabulary, read_to: int) -> Numbers:
    """`read_to` is where the last check stopped. The points from there on are new."""
    metrics = _by_kind_and_name(entries)
    losses = sorted(_of_kind(metrics, *LOSS_KINDS), key=lambda loss: _merit(loss, entries), reverse=True)
    chosen = {
        "loss": losses[0] if losses else [],
        "alpha": _latest_alpha(metrics, entries),
        "grad_norm": _gradient_norm(metrics),
    }
    for wanted in vocabulary.others:
        chosen[wanted] = chosen.get(wanted) or _best_match(metrics, wanted)
    names = _logged_names(metrics)
    builder = _SeriesBuilder(lines, read_to)
    return Numbers(
        series={name: builder.build(metric) for name, metric in chosen.items() if metric},
        other_losses=[builder.build(loss) for loss in losses[1:] or _stand_ins(metrics, losses)],
        steady_loss=_should_fall(losses, names),
        names=names[:_MOST_NAMES],
    )


def _by_kind_and_name(entries: list[Entry]) -> _Metrics:
    metrics: _Metrics = defaultdict(list)
    for entry in entries:
        first_of_each_name = {(value.kind, value.name): value for value in reversed(entry.values)}
        nan_norms = {(value.kind, value.name): value for value in entry.values if _is_nan_norm(value)}
        for key, value in (first_of_each_name | nan_norms).items():
            is_placeholder = entry.step == 0 and math.isinf(value.number)  # a bar may start with `loss=inf`
            if not is_placeholder:
                metrics[key].append((entry, value))
    return metrics


def _of_kind(metrics: _Metrics, *kinds: str) -> list[_Metric]:
    return [metric for (kind, _), metric in metrics.items() if kind in kinds]


def _is_nan_norm(value: Value) -> bool:
    return value.kind == "grad_norm" and math.isnan(value.number)


def _gradient_norm(metrics: _Metrics) -> _Metric:
    """Of several, as of an actor and a critic, one that has become NaN. Otherwise the one with the most values."""
    norms = _of_kind(metrics, "grad_norm")
    usual = max(norms, key=len, default=[])
    recent = [norm for norm in norms if _last_offset(norm) >= usual[-_NANS_IN_A_ROW:][0][0].offset]
    return next(filter(_ends_in_nans, recent), usual)


def _ends_in_nans(metric: _Metric) -> bool:
    return sum(math.isnan(value.number) for _, value in metric[-_NANS_IN_A_ROW:]) == _NANS_IN_A_ROW


def _stand_ins(metrics: _Metrics, losses: list[_Metric]) -> list[_Metric]:
    """A log with no loss may give the training error by another name. It is no curve to judge, but NaN is NaN."""
    if losses:
        return []
    broken = filter(_ends_in_nans, _of_kind(metrics, "other"))
    return [metric for metric in broken if _is_training_error(*metric[-1])]


def _is_training_error(entry: Entry, value: Value) -> bool:
    words = tokens(value.name)
    is_training = not TRAIN.isdisjoint(words) or (entry.may_be_training and EVAL.isdisjoint(words))
    return is_training and not _ERRORS.isdisjoint(words[-1:])


def _best_match(metrics: _Metrics, wanted: str) -> _Metric:
    """Of the names that match equally well, the one with the most values."""
    matches = [(match_name(wanted, name), metric) for (_, name), metric in metrics.items()]
    best = max((quality for quality, _ in matches), default=None)
    if not best:
        return []
    return max((metric for quality, metric in matches if quality == best), key=len)


class _SeriesBuilder:
    def __init__(self, lines: list[ProgressLine], read_to: int) -> None:
        self._lines, self._read_to = lines, read_to
        self._offsets = [line.offset for line in lines]
        self._time_of = lru_cache(maxsize=None)(unix_time)  # a line often has values of several series

    def build(self, metric: _Metric) -> Series:
        return Series(_name_of(metric), [self._point(entry, value) for entry, value in metric])

    def _point(self, entry: Entry, value: Value) -> Point:
        step, epoch = self._step_and_epoch(entry)
        is_new = entry.offset >= self._read_to
        return Point(value.number, entry.offset, step, epoch, entry.text, is_new, self._time_of(entry.text))

    def _step_and_epoch(self, entry: Entry) -> tuple[int | None, float | None]:
        """What the line itself does not give is taken from the progress line above it."""
        step, epoch = entry.step, entry.epoch
        if lines_above := bisect_right(self._offsets, entry.offset):
            above = self._lines[lines_above - 1]
            if step is None:
                step = above.step
            if epoch is None:
                epoch = above.epoch
        return step, epoch


def _logged_names(metrics: _Metrics) -> list[str]:
    """Of the metrics that stand beside a loss, a step or an epoch."""
    logged = [
        metric for metric in metrics.values() if any(entry.has_training_loss or entry.has_count for entry, _ in metric)
    ]
    return [_name_of(metric) for metric in logged]


def _name_of(metric: _Metric) -> str:
    entry, value = metric[-1]
    return shown_name(value.name, entry.text)


def shown_name(name: str, line: str) -> str:
    """A name is cut from the words before a number. Those may be the end of a secret, and are then left out."""
    if name in _USUAL_NAMES:
        return name
    redacted = _redacted(line)
    words = [word for word in name.split() if word in redacted or word not in line]
    return " ".join(words) or MASK


@lru_cache(maxsize=64)
def _redacted(line: str) -> str:
    return redact(line)


def _merit(loss: _Metric, entries: list[Entry]) -> tuple[int, ...]:
    """Sorts the losses, so that the main one is the greatest. Each item counts only if all above it are equal."""
    entry, value = loss[-1]
    is_a_value = value.name != ANNOUNCED
    is_accumulated = "total" in value.name.lower() and _is_running_sum(loss)
    recurs = len(loss) > 1 or (entry.has_count and "runtime" not in entry.text)  # Trainer's summary has train_runtime
    is_stale = sum(later.has_training_loss for later in entries if later.offset > entry.offset) > _STALE_AFTER
    place_on_line = entry.values.index(value)
    return (
        is_a_value,
        not is_accumulated,
        recurs,
        not is_stale,
        _PREFERENCE[value.kind],
        "total" in tokens(value.name),
        min(len(loss), _OFTEN),
        entry.offset,
        -place_on_line,
    )


def _is_running_sum(loss: _Metric) -> bool:
    """A sum rises with nearly every line, and by less each time in proportion."""
    values = [value.number for _, value in loss]
    if len(values) < _FEWEST_VALUES_OF_SUM:
        return False
    rises = sum(after > before > 0 for before, after in pairwise(values))
    return rises >= _RISING_SHARE_OF_SUM * (len(values) - 1) and values[-1] < _LARGEST_GROWTH_OF_SUM * values[-2]


def _should_fall(losses: list[_Metric], names: list[str]) -> bool:
    """Should the main loss fall? One component of several need not, nor a sum, nor that of reinforcement learning."""
    if not losses:
        return False
    main, *others = losses
    _, value = main[0]
    if (value.kind == "component" and others) or _is_running_sum(main):
        return False
    words = tokens(" ".join(names))
    return _REINFORCEMENT_WORDS.isdisjoint(words) or "chosen" in words  # DPO logs rewards/chosen, and its loss falls


def _latest_alpha(metrics: _Metrics, entries: list[Entry]) -> _Metric:
    """Of the names that may be α, the one that was logged last."""
    alphas = _of_kind(metrics, "alpha")
    if not alphas:
        return []
    began = _start_of_training(entries)
    logged = [values for alpha in alphas if (values := _without_settings(alpha, began))]
    return max(logged, key=_last_offset, default=[])


def _last_offset(metric: _Metric) -> int:
    entry, _ = metric[-1]
    return entry.offset


def _start_of_training(entries: list[Entry]) -> int | None:
    """The offset of the first loss beside a count, else of the first loss, else of the first step."""
    with_loss = [entry for entry in entries if entry.has_training_loss]
    candidates = [entry for entry in with_loss if entry.has_count] or with_loss
    if not candidates:
        candidates = [entry for entry in entries if entry.step]
    return candidates[0].offset if candidates else None


def _without_settings(alpha: _Metric, began: int | None) -> _Metric:
    """Many scripts print a setting that is called alpha too."""
    recurs = len(alpha) > 1
    changes = len({value.number for _, value in alpha}) > 1
    return [
        (entry, value)
        for entry, value in alpha
        if _is_beside_progress(entry, began, recurs) or _is_logged_alone(entry, value, began, changes)
    ]


def _is_beside_progress(entry: Entry, began: int | None, recurs: bool) -> bool:
    if entry.has_training_loss:
        return True
    if not entry.has_count:
        return False
    if recurs:
        return True
    if began is None:
        return entry.step is not None
    return entry.offset > began


def _is_logged_alone(entry: Entry, value: Value, began: int | None, changes: bool) -> bool:
    """An α on a line of its own counts if training is under way, or if it changes."""
    if re.search(_WHOLE_ALPHA, entry.text):
        return False
    if began is not None:
        return entry.offset > began
    return not re.search(_LISTED_SETTING, entry.text) and ("α" in value.name or changes)
