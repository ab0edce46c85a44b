"""A job's runs and their results, as the report holds them."""

import math

from msgspec import Struct

from watcher.model.results import Better, Result
from watcher.model.run import State
from watcher.model.sweep import Run


class ResultReport(Struct):
    name: str
    last: float | str | None
    best: float | str | None = None
    best_step: int | None = None
    best_epoch: float | None = None
    better: Better | None = None
    sampled: bool = False


class RunReport(Struct, kw_only=True):
    label: str | None = None
    state: State
    cause: str | None = None
    summary: str = ""
    step: int | None = None
    total: int | None = None
    loss: float | str | None = None
    results: list[ResultReport] = []
    own: bool = True  # false for a run that the log held before this job began


def result_report(result: Result) -> ResultReport:
    last, best = as_json_number(result.last), as_json_number(result.best)
    return ResultReport(result.name, last, best, result.best_step, result.best_epoch, result.better, result.sampled)


def run_report(run: Run) -> RunReport:
    return RunReport(
        label=run.label,
        state=run.state,
        cause=run.cause,
        summary=run.summary,
        step=run.step,
        total=run.total,
        loss=as_json_number(run.loss.last.value) if run.loss and run.loss.points else None,
        results=[result_report(result) for result in run.results],
        own=run.is_own,
    )


def as_json_number(value: float | None) -> float | str | None:
    """JSON has no NaN and no infinity, so those become text."""
    if value is None or math.isfinite(value):
        return value
    return str(value)
