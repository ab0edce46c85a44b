"""A job as a list of runs: a sweep, a retry loop, the folds of a script or the stages of a pipeline."""

from msgspec import Struct

from watcher.model.results import Result
from watcher.model.run import KeptRun, State
from watcher.model.series import Series


class Run(Struct, kw_only=True):
    label: str | None = None  # as the log gives it: `lr=2`, `fold 3`
    state: State
    cause: str | None = None
    summary: str = ""  # how it ended, in words: `CUDA out of memory at step 19 of 50`
    step: int | None = None
    total: int | None = None
    loss: Series | None = None
    results: list[Result] = []
    evaluation: Series | None = None  # the series of the first of `results`
    is_own: bool = True  # false for a run that is not known to be this job's

    @classmethod
    def of(cls, kept: KeptRun) -> "Run":
        outcome = kept.fault or kept.status
        return cls(
            label=kept.label,
            state=kept.status.state,
            cause=outcome.cause,
            summary=outcome.summary,
            step=kept.step,
            total=kept.total,
            loss=kept.loss.restored() if kept.loss else None,
            results=kept.results,
            evaluation=kept.evaluation.restored() if kept.evaluation else None,
            is_own=kept.is_own,
        )
