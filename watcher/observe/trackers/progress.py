"""How far a tracker's run is, and how fast it moves."""

import math
from itertools import pairwise

from watcher.model.meanings import word_set, words_of
from watcher.model.series import Pacing, Progress
from watcher.observe.trackers.streams import Logged, as_step
from watcher.support.timing import Mark, stretches_of, usual_pace

# Only beside `num_train_epochs` is `max_steps` the whole run's. Elsewhere it may be that of an episode.
_MAX_STEPS, _TRAINERS_EPOCHS = "max_steps", "num_train_epochs"
_EPOCHS = (_TRAINERS_EPOCHS, "epochs", "max_epochs", "num_epochs", "n_epochs")
SETTINGS = (_MAX_STEPS, *_EPOCHS)

_EPOCH_NAMES = ("train/epoch", "epoch", "epoch/epoch")
_SUMMARY_GROUPS = ("train/", "")  # Trainer ends with train_runtime, and with train_loss, the mean over the whole run
_SYSTEM = word_set("system sys gpu cpu memory mem ram vram disk network power utilization util temp temperature")
_LATEST = 24  # values that show the pace
_MOST_MARKS = 2000
_SHORTEST_STRETCH_SECONDS = 1
_EPOCH_TO_TIME = 0.1  # Trainer may round its epoch to two decimals
_MOST_EPOCHS = 10**9

_Metrics = dict[str, list[Logged]]


def tells_progress(name: str) -> bool:
    return name in _EPOCH_NAMES or name.endswith("train_runtime")


def take_summary(metrics: _Metrics) -> bool:
    """Does the run end with Trainer's summary? Its mean loss is removed, unless no other loss was logged."""
    for group in _SUMMARY_GROUPS:
        if runtime := metrics.get(f"{group}train_runtime"):
            if losses := metrics.get(f"{group}loss"):
                metrics.pop(f"{group}train_loss", None)
            return not losses or losses[-1].position < runtime[-1].position
    return False


def epochs_in(metrics: _Metrics) -> list[Logged]:
    epochs = next((metrics[name] for name in _EPOCH_NAMES if name in metrics), [])
    return [each for each in epochs if 0 <= each.value < _MOST_EPOCHS]


def moving(metrics: _Metrics, chosen: list[str]) -> list[str]:
    """The metrics that show progress, the one that counts the steps first. System metrics go on in a hang."""
    names = [name for name in chosen if name in metrics and _is_of_training(name)]
    return names or sorted(filter(_is_of_training, metrics), key=lambda name: -len(metrics[name]))


def read_progress(
    metrics: _Metrics, names: list[str], settings: dict[str, float], is_complete: bool
) -> tuple[Progress, Pacing]:
    """`names` are those that `moving` gives."""
    if not names:
        return Progress(), Pacing()
    leading, epochs = metrics[names[0]], epochs_in(metrics)
    progress = Progress(step=leading[-1].step, epoch=epochs[-1].value if epochs else None)
    if is_complete or "global_step" in settings:  # both may be past the last step that has a loss
        progress.step = as_step(settings.get("global_step")) or _greatest_step(metrics)
    if not _add_total(progress, settings):
        _add_epochs(progress, settings, [each.value for each in epochs])
    latest = max((last_news(metrics[name]) for name in names), key=lambda each: each.position)
    pacing = Pacing(began=True, active=True, activity=_activity(latest))
    pacing.complete = is_complete or _is_at_last_step(progress)
    pacing.done = progress.step
    _add_times(progress, pacing, leading)
    return progress, pacing


def last_news(values: list[Logged]) -> Logged:
    """To log one value again for the same step is no progress. A run that gives no steps has 0 for each."""
    latest = values[-1]
    for each in reversed(values):
        if not each.step or (each.step, repr(each.value)) != (latest.step, repr(latest.value)):
            break
        latest = each
    return latest


def _activity(latest: Logged) -> str:
    place = f"step {latest.step}" if latest.step else f"at {latest.time}"
    return f"{place}, value {latest.value}"


def _is_of_training(name: str) -> bool:
    return _SYSTEM.isdisjoint(words_of(name)) or "loss" in name.lower()


def _is_at_last_step(progress: Progress) -> bool:
    return progress.total is not None and progress.step == progress.total


def _greatest_step(metrics: _Metrics) -> int:
    return max(values[-1].step or 0 for values in metrics.values())


def _add_total(progress: Progress, settings: dict[str, float]) -> bool:
    """A setting counts only while the run has not gone past it."""
    total = as_step(settings.get(_MAX_STEPS)) if _TRAINERS_EPOCHS in settings else None
    if not total or progress.step is None or progress.step > total:
        return False
    progress.total, progress.fraction = total, progress.step / total
    return True


def _add_epochs(progress: Progress, settings: dict[str, float], logged: list[float]) -> None:
    """A whole-numbered epoch counts as done, so that the time left is never too long."""
    planned = next((settings[name] for name in _EPOCHS if name in settings), 0)
    if not logged or not 0 < planned < _MOST_EPOCHS:
        return
    counts_from_zero = (
        logged[0] == 0 and _TRAINERS_EPOCHS not in settings and all(epoch.is_integer() for epoch in logged)
    )
    done = logged[-1] + counts_from_zero
    if done <= planned:
        progress.epochs, progress.fraction = math.ceil(planned), done / planned


def _add_times(progress: Progress, pacing: Pacing, leading: list[Logged]) -> None:
    marks = [Mark(each.time, each.step or 0) for each in leading if each.time]
    if len(marks) < 2:
        return
    gaps = sorted(after.seconds - before.seconds for before, after in pairwise(marks[-_LATEST:]))
    pacing.marks = marks[-_MOST_MARKS:]
    pacing.elapsed = max(0, marks[-1].seconds - marks[0].seconds)
    pacing.line_gap = max(0, gaps[len(gaps) // 2])
    if stretches := stretches_of(marks, _SHORTEST_STRETCH_SECONDS)[-_LATEST:]:
        progress.seconds_per_step = usual_pace(stretches)
        progress.eta_seconds = _time_left(progress, progress.seconds_per_step)


def _time_left(progress: Progress, seconds_per_step: float) -> float | None:
    if not progress.fraction or not progress.step or not (progress.total or (progress.epoch or 0) >= _EPOCH_TO_TIME):
        return None
    return seconds_per_step * progress.step * (1 / progress.fraction - 1)
