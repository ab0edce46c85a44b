"""A job as a list of runs: a sweep, a retry loop, the folds of a script or the stages of a pipeline."""

from msgspec import Struct

from watcher.model.results import Result
from watcher.model.run import State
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
    is_own: bool = True  # false for a run that the log held before this job began
