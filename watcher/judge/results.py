"""A run's results: the last and the best value of each evaluation metric and reward. Pure."""

from watcher.model import meanings
from watcher.model.results import Result
from watcher.model.series import Numbers, Series


def results_of(numbers: Numbers) -> list[Result]:
    """The most important first. Each has the name of its series in `numbers.evaluations`."""
    names = sorted(numbers.evaluations, key=meanings.rank)
    return [_result(name, numbers.evaluations[name], numbers.pacing.per_epoch) for name in names]


def leading_evaluation(numbers: Numbers) -> Series | None:
    """The series of the first result."""
    if not numbers.evaluations:
        return None
    return numbers.evaluations[min(numbers.evaluations, key=meanings.rank)]


def _result(name: str, series: Series, steps_restart: bool) -> Result:
    better = meanings.better(name)
    best = series.best(better)
    if not best:
        return Result(name, series.last.value, better=better)
    step = None if steps_restart and best.epoch is not None else best.step  # each epoch has that step
    return Result(name, series.last.value, best.value, step, best.epoch, better, series.sampled)
