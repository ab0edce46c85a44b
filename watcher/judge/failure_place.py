"""Where in its run an error is placed. Pure."""

from msgspec.structs import replace

from watcher.judge.context import where
from watcher.model.log import Log
from watcher.model.series import Numbers


def where_it_failed(log: Log | None, numbers: Numbers) -> str:
    """` at step 19 of 50`. A later stage's error is at no step, and a rank's is at that rank's own."""
    failure = log and (log.failure or log.outlived)
    if not log or not failure or not numbers.pacing.began:
        return where(numbers)
    if log.finish and not log.finish.hint and log.finish.offset < failure.offset:
        return ", after training had ended"
    if failure.step is not None:
        return where(replace(numbers, progress=replace(numbers.progress, step=failure.step)))
    return where(numbers)
