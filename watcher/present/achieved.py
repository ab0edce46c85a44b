"""What a job has achieved, in words: the headline of a finish, its results, and the table of its runs."""

from collections import Counter

from watcher.model.series import Numbers
from watcher.present.runs import ResultReport, RunReport
from watcher.support import units
from watcher.support.redact import clip

_MOST_ROWS = 12
_BEST_ROWS = 3
_FAILED_ROWS = 6
_LONGEST_LABEL = 32
_LONGEST_OUTCOME = 70


def finish_summary(status: str, numbers: Numbers, seconds: float | None, runs: list[RunReport]) -> str:
    """`finished 200 steps in 3h 12m`, or `finished at step 120 of 200, in 2h` for one that has not made them all."""
    extent = _extent(numbers) if len(own_runs(runs)) <= 1 else ""
    summary = f"finished {extent}" if extent else status
    if not seconds and len(runs) <= 1:
        seconds = numbers.pacing.elapsed
    if not seconds:
        return summary
    comma = "" if extent or summary.endswith("finished") else ","
    return f"{summary}{comma} in {units.duration(seconds)}"


def _extent(numbers: Numbers) -> str:
    """`200 steps`. Empty unless this one run has made all of them."""
    progress, pacing = numbers.progress, numbers.pacing
    if pacing.fraction_at_start or not pacing.began:
        return ""
    if pacing.per_epoch or progress.step is None:
        return _counted(_epochs_made(numbers), "epoch") if pacing.complete else ""
    return _counted(progress.step, "step") if progress.step == progress.total else ""


def _epochs_made(numbers: Numbers) -> int:
    """One more than the total, where the log counts from `0/2` to `2/2`."""
    done = (numbers.pacing.done or 0) / (numbers.progress.total or 1)
    return max(numbers.progress.epochs or 0, round(done))


def _counted(count: int | None, unit: str) -> str:
    return f"{count:,} {unit}{'s' * (count > 1)}" if count else ""


def main_result(results: list[ResultReport], runs: list[RunReport]) -> str:
    """`best eval_loss 3.04 at step 20`, or for a sweep `best val_loss 0.513 with lr=4`."""
    if is_sweep(runs):
        ranked = _ranked(runs)
        return f"best {_score(runs[ranked[0]])} with {_label(runs, ranked[0])}" if ranked else ""
    if not results:
        return ""
    result = results[0]
    if result.best is None:
        return f"{result.name} {_value(result.last)}"
    return f"{_best_word(result)} {result.name} {_value(result.best)}{_place(result)}"


def best_score(runs: list[RunReport], results: list[ResultReport]) -> str:
    """`eval_loss 3.04`, of a sweep's best run, or else of the latest. Without an evaluation, the training loss."""
    scored = [run for run in own_runs(runs) if run.results] if is_sweep(runs) else []
    if scored and (ranked := _ranked(runs)):
        return _score(runs[ranked[0]])
    if scored:
        return _score(scored[-1])
    return _score(RunReport(state="unknown", results=results, loss=runs[-1].loss if runs else None))


def result_text(result: ResultReport) -> str:
    """`eval_loss 4.91 (best 3.04 at step 20)`"""
    text = f"{result.name} {_value(result.last)}"
    if result.best is None or result.best == result.last:
        return text
    return f"{text} ({_best_word(result)} {_value(result.best)}{_place(result)})"


def _best_word(result: ResultReport) -> str:
    return "best sampled" if result.sampled else "best"


def _place(result: ResultReport) -> str:
    place = units.place(result.best_step) or units.place(None, epoch=result.best_epoch)
    return f" at {place}" if place else ""


def _value(value: float | str | None) -> str:
    return "?" if value is None else units.number(value)


def own_runs(runs: list[RunReport]) -> list[RunReport]:
    return [run for run in runs if run.own]


def is_sweep(runs: list[RunReport]) -> bool:
    """Its runs stand side by side. In a retry loop, each takes the place of the one before."""
    runs = own_runs(runs)
    return any(run.state == "finished" for run in runs[:-1]) or len({run.label for run in runs} - {None}) > 1


def run_table(runs: list[RunReport]) -> list[str]:
    """A line for each run. Of many, the best, the first failures and the latest get one, and the rest are counted."""
    ranked = _ranked(runs)
    failed = [index for index, run in enumerate(runs) if run.own and run.state in ("failed", "gone")]
    by_interest = [len(runs) - 1, *ranked[:_BEST_ROWS], *failed[:_FAILED_ROWS], *ranked, *reversed(range(len(runs)))]
    shown = sorted(list(dict.fromkeys(by_interest))[:_MOST_ROWS])
    width = max(len(_label(runs, index)) for index in shown)
    rows = [f"{_label(runs, index):{width}}  {_outcome(runs[index], index in ranked[:1])}" for index in shown]
    if others := Counter(run.state for index, run in enumerate(runs) if index not in shown):
        counts = ", ".join(f"{count} {state}" for state, count in others.most_common())
        rows.append(f"and {others.total()} more: {counts}")
    return rows


def _label(runs: list[RunReport], index: int) -> str:
    return clip(runs[index].label or f"run {index + 1}", _LONGEST_LABEL)


def _outcome(run: RunReport, is_best: bool) -> str:
    text = clip(run.summary or run.state, _LONGEST_OUTCOME)
    if run.state in ("finished", "running"):
        text = f"{text}  {_score(run)}".strip()
    if is_best:
        return f"{text} (best)"
    return text if run.own else f"{text} (earlier)"


def _score(run: RunReport) -> str:
    if not run.results:
        return "" if run.loss is None or run.cause == "numerical" else f"loss {_value(run.loss)}"
    result = run.results[0]
    if result.best is None:
        return f"{result.name} {_value(result.last)}"
    return f"{result.name} {_value(result.best)}{', sampled' if result.sampled else ''}"


def _ranked(runs: list[RunReport]) -> list[int]:
    """The indexes of the job's finished runs, the best first. Empty unless several have one metric to compare."""
    finished = {
        index: run.results[0] for index, run in enumerate(runs) if run.own and run.state == "finished" and run.results
    }
    scores = {
        index: _lower_is_better(result) for index, result in finished.items() if isinstance(result.best, int | float)
    }
    if len(scores) <= 1 or len({result.name for result in finished.values()}) > 1:
        return []
    return sorted(scores, key=scores.__getitem__)


def _lower_is_better(result: ResultReport) -> float:
    best = float(result.best or 0)
    return -best if result.better == "higher" else best
