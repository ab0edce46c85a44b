"""Which series a chart shows: those of one run, or one for each run of a sweep."""

from collections import Counter
from collections.abc import Callable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model import meanings
from watcher.model.results import Result
from watcher.model.series import Numbers, Point, Series
from watcher.model.sweep import Run
from watcher.model.verdict import Verdict
from watcher.present.chart.shape import is_drawable

LONGEST_NAME = 24

_MOST_NAMED_CURVES = 4
_MOST_RUNS = 8
_FEWER_RUNS = (6, 4, 2)  # for long labels, which leave no room in the URL
_LOSS_SCALE, _RUNS_SCALE = "loss", "runs"


class Line(Struct):
    name: str
    series: Series
    scale: str  # lines of one scale share a y axis
    limit: float | None = None
    result: Result | None = None  # given where its best is to be marked


class Plan(Struct):
    lines: list[Line]
    subject: str = ""  # what the lines show, where their names do not say
    by_run: bool = False  # the steps of its points are the numbers of runs


def plans(job: Job, numbers: Numbers, verdict: Verdict) -> Iterator[Plan]:
    """The best plan first. The later ones are for when it has nothing to draw, or does not fit a URL."""
    if job.chart is True:
        yield from _sweep_plans(_runs_to_draw(job, verdict.runs), _named(job, numbers, verdict, ["alpha"]))
        names = _usual_names(numbers, verdict.results)
    else:
        names = list(job.curves)
    lines = _named(job, numbers, verdict, names)[:_MOST_NAMED_CURVES]
    for count in range(len(lines), 0, -1):
        yield Plan(lines[:count])


def _usual_names(numbers: Numbers, results: list[Result]) -> list[str]:
    names = [result.name for result in results if _has_values(numbers.evaluations.get(result.name))]
    if not names:
        return ["loss", "alpha"]
    if meanings.is_reward(names[0]) and _is_a_line(numbers.evaluations[names[0]]):
        return [names[0], "alpha"]  # a policy's loss says little about how it learns
    return ["loss", names[0], "alpha"]


def _named(job: Job, numbers: Numbers, verdict: Verdict, names: list[str]) -> list[Line]:
    results = {result.name: result for result in verdict.results}
    lines = []
    for name in dict.fromkeys(names):
        series = numbers.evaluations.get(name) or numbers.series.get(name)
        if series and _has_values(series):
            lines.append(_line(job, name, series, results.get(series.name)))
    return lines


def _line(job: Job, name: str, series: Series, result: Result | None) -> Line:
    if name == "alpha":
        return Line(series.name if job.names.alpha else "α", series, name, job.thresholds.alpha)
    return Line(series.name, series, _LOSS_SCALE if meanings.is_loss(name) else name, result=result)


def _has_values(series: Series | None) -> bool:
    return series is not None and any(is_drawable(point.value) for point in series.points)


def _is_a_line(series: Series | None) -> bool:
    return series is not None and sum(is_drawable(point.value) for point in series.points) > 1


def _runs_to_draw(job: Job, runs: list[Run]) -> list[Run]:
    """The job's own. Where no earlier run is known to be that, as in a bare check, different labels show a sweep."""
    own = [run for run in runs if run.is_own]
    labels = [run.label for run in runs]
    is_sweep = all(labels) and len(set(labels)) > 1
    if is_sweep and len(own) < 2 and not job.launched:
        return runs
    return own or runs


def _sweep_plans(runs: list[Run], alpha: list[Line]) -> Iterator[Plan]:
    if len(runs) < 2:
        return
    subject, lines = _a_line_for_each(runs)
    if len(lines) < 2:
        yield from _score_of_each(runs)
        return
    for count in (_MOST_RUNS, *_FEWER_RUNS):
        shown = _foremost(lines, count - len(alpha))
        share = f", {len(shown)} of {len(runs)} runs" if len(shown) < len(runs) else ""
        yield Plan([*shown, *alpha], subject + share)


def _a_line_for_each(runs: list[Run]) -> tuple[str, list[Line]]:
    """The evaluation, unless more of the runs have a training loss to show."""
    name = _shared_result(runs)
    evaluated = [line for line in _run_lines(runs, lambda run: run.evaluation) if line.series.name == name]
    trained = _run_lines(runs, lambda run: run.loss)
    is_enough = len(evaluated) >= len(trained) or (meanings.is_reward(name) and len(evaluated) > 1)
    if evaluated and is_enough:
        return name, _with_one_best(evaluated)
    return "loss", [replace(line, result=None) for line in trained]


def _run_lines(runs: list[Run], series_of: Callable[[Run], Series | None]) -> list[Line]:
    """Empty unless one of them has two points."""
    lines = []
    for number, run in enumerate(runs, start=1):
        series = series_of(run)
        if series and _has_values(series):
            lines.append(Line(_label(run, number), series, _RUNS_SCALE, result=next(iter(run.results), None)))
    return lines if any(_is_a_line(line.series) for line in lines) else []


def _shared_result(runs: list[Run]) -> str:
    names = Counter(run.results[0].name for run in runs if run.results)
    return max(names, key=names.__getitem__, default="")


def _label(run: Run, number: int) -> str:
    """What matters comes first, since a long label is cut."""
    label = run.label or f"run {number}"
    if len(label) > LONGEST_NAME:
        label = f"{number}: {label}"
    if run.loss and run.loss.points and not is_drawable(run.loss.last.value):
        return f"(NaN) {label}"
    return label


def _with_one_best(lines: list[Line]) -> list[Line]:
    winner = min(lines, key=_standing)
    return [replace(line, result=line.result if line is winner else None) for line in lines]


def _standing(line: Line) -> float:
    """Lower is better. A line with no known direction is taken for a loss."""
    values = [point.value for point in line.series.points if is_drawable(point.value)]
    return -max(values) if meanings.better(line.series.name) == "higher" else min(values)


def _foremost(lines: list[Line], count: int) -> list[Line]:
    """The latest run and the best of the others, in the order in which they ran."""
    earlier = sorted(range(len(lines) - 1), key=lambda index: _standing(lines[index]))
    return [*(lines[index] for index in sorted(earlier[: count - 1])), lines[-1]]


def _score_of_each(runs: list[Run]) -> Iterator[Plan]:
    """For trials that log one score each, and no curve."""
    name = _shared_result(runs)
    scored = [(number, run.results[0]) for number, run in enumerate(runs, start=1) if run.results]
    points = [Point(result.last, number, step=number) for number, result in scored if result.name == name]
    series = Series(name, points)
    best = series.best(meanings.better(name))
    if _is_a_line(series):
        result = Result(name, series.last.value, best.value if best else None)
        yield Plan([Line(name, series, _RUNS_SCALE, result=result)], by_run=True)
