"""What to try. Each piece of advice says when it applies, and the facts about the run decide.

A healthy check loads only this file. The facts are read, and the advice is loaded, once an alert needs them.
"""

import math
from typing import Literal

from watcher.jobfile.schema import Job
from watcher.judge.diagnosis import Diagnosis
from watcher.model.runner import RunnerStatus
from watcher.model.series import Point
from watcher.model.snapshot import Snapshot
from watcher.support import units

# What a rule can ask for advice on. `topics.py` has the advice.
Topic = Literal[
    "nan",
    "hidden_nan",
    "diverged",
    "below_zero",
    "zero_loss",
    "no_boxes",
    "zero_gradient",
    "zero_reward",
    "reward_collapse",
    "skipped_updates",
    "replaced_nans",
]

_TIME_MARGIN = 0.25


def advise(job: Job, snapshot: Snapshot, diagnosis: Diagnosis) -> list[str]:
    """For a job that has failed."""
    from watcher.judge.advice.choosing import for_failure

    return for_failure(job, snapshot, diagnosis)


def advise_on(topic: Topic, job: Job, snapshot: Snapshot, onset: Point | None = None) -> list[str]:
    """For what a rule has found. `onset` is the point at which the trouble began."""
    from watcher.judge.advice.choosing import for_topic

    return for_topic(topic, job, snapshot, onset)


def recent_error(job: Job, snapshot: Snapshot) -> list[str]:
    """As evidence: the latest line that reads like an error, if the log ends with one or soon after."""
    from watcher.judge.quoting import error_like_line

    line = error_like_line(snapshot.log.ending, job.secrets) if snapshot.log else None
    return [line] if line else []


def ask_for_time(needed: float, runner: RunnerStatus | None) -> str:
    to_ask = _as_limit(needed * (1 + _TIME_MARGIN), runner)
    return f"at its pace the run needs {units.duration(needed)}: ask for {to_ask}, which is {_TIME_MARGIN:.0%} more"


def guess_at_time(had: float, runner: RunnerStatus) -> str:
    """For a run that ran out of time, and whose pace is not known."""
    to_ask = _as_limit(2 * had, runner)
    return f"it had {units.duration(had)}, and its pace cannot be read: ask for at least {to_ask}"


def _as_limit(seconds: float, runner: RunnerStatus | None) -> str:
    minutes = math.ceil(seconds / 60)
    flag = (
        f" (`{runner.time_flag.format(minutes=minutes, seconds=minutes * 60)}`)" if runner and runner.time_flag else ""
    )
    return units.duration(minutes * 60) + flag
