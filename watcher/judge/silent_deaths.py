"""A run that died with no error of its own. One that stops early on purpose evaluates, saves or says so. Pure."""

import re

from watcher.judge.context import where
from watcher.judge.results import leading_evaluation
from watcher.model.causes import EXCEPTION
from watcher.model.log import Log
from watcher.model.run import JobStatus, KeptRun
from watcher.model.series import Numbers

_WRAPPER_SAYS_IT_FAILED = (
    # lr=2 FAILED, or: Attempt 3 crashed. But neither `upload failed` nor `0 failed`.
    r"(?i)(?:^|=\S+|\b(?:run|attempt|trial|fold|training|job|script)(?: #?\d+)?)\W*(?:failed|crashed|died)\W*$"
    r"|\b(?:exit(?:ed with)?|return)[ _]?(?:code|status)\W{1,3}[1-9]"  # exit code: 1
)
_LINES_LEFT = 2  # more than so many progress lines were still to come
_CUT_OFF = "cut off"
_NO_TRACE = "a kill by the kernel (out of memory) leaves no trace in the log: see `dmesg -T`"


def status_of(log: Log, last_line: str) -> JobStatus | None:
    """Of a run that has not finished. `last_line` is the log's, masked."""
    place = where(log.numbers)
    if re.search(_WRAPPER_SAYS_IT_FAILED, last_line):
        return JobStatus("failed", f"it failed{place}", EXCEPTION.id, [last_line])
    if _has_steps_left(log.numbers) and _ends_on_a_step(log):
        return JobStatus("gone", f"{_CUT_OFF}{place}, with no error", evidence=[last_line], advice=[_NO_TRACE])
    return None


def was_cut_off(run: KeptRun) -> bool:
    return run.status.state == "gone" and run.status.summary.startswith(_CUT_OFF)


def _has_steps_left(numbers: Numbers) -> bool:
    """In the midst of an epoch, since a run may stop early at the end of any."""
    progress, lines = numbers.progress, numbers.pacing.lines
    if not (progress.step and progress.total and progress.fraction and lines) or progress.step >= progress.total:
        return False
    return 1 - progress.fraction > _LINES_LEFT * progress.fraction / lines


def _ends_on_a_step(log: Log) -> bool:
    progress, evaluation = log.numbers.progress, leading_evaluation(log.numbers)
    if evaluation and evaluation.last.step == progress.step and not log.numbers.pacing.per_epoch:
        return False
    return any(re.search(rf"(?<!\d)0*{progress.step} ?/ ?{progress.total}(?!\d)", line) for line in log.tail[-1:])
