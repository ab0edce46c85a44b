"""Matches up the earlier runs of logs that were written side by side, such as standard output and standard error."""

from collections.abc import Callable

from msgspec.structs import replace

from watcher.model.log import EarlierRun, Failure, Log

_WENT_ON_SECONDS = 10


def match_runs(logs: list[Log], combine: Callable[[list[Log]], Log]) -> Log:
    """Returns the log that tells the runs apart best. Its earlier runs gain what the other logs say of them."""
    leader = max(logs, key=_knowledge_of_runs)
    for log in logs:
        if log is leader:
            continue
        if not any(each.numbers.pacing.began for each in _runs(log)):
            _hand_over_errors(log, leader)
        elif len(log.earlier) == len(leader.earlier):
            for run, other in zip(leader.earlier, log.earlier, strict=True):
                run.log = combine([run.log, other.log])
    return leader


def _runs(log: Log) -> list[Log]:
    return [*(run.log for run in log.earlier), log]


def _knowledge_of_runs(log: Log) -> tuple[bool, bool, int]:
    runs = _runs(log)
    has_totals = any(run.numbers.progress.fraction is not None for run in runs)
    return any(run.numbers.pacing.began for run in runs), has_totals, len(runs)


def _hand_over_errors(errors: Log, leader: Log) -> None:
    """A log with no steps cannot place its errors. They go, in order, to the runs that stopped soonest."""
    failed = [run for run in errors.earlier if run.log.failure]
    failures = [run.log.failure for run in failed]
    cut_short = list(filter(_is_cut_short, leader.earlier))
    if len(cut_short) > len(failures) and _is_past(errors, leader, cut_short):
        failures.append(_take_last_error(errors))
    soonest = sorted(sorted(cut_short, key=_reached)[: len(failures)], key=lambda run: run.offset)
    for run, failure in zip(soonest, failures, strict=False):
        run.log.failure = failure
    leader.earlier += failed[len(soonest) :]  # these died before their first step


def _is_cut_short(run: EarlierRun) -> bool:
    return not run.log.shows_an_end and not run.log.failure


def _take_last_error(log: Log) -> Failure | None:
    """No later check reads it again."""
    failure, log.failure = log.failure, None
    log.cursors = [replace(cursor, latest_start=cursor.offset) for cursor in log.cursors]
    return failure


def _is_past(errors: Log, leader: Log, cut_short: list[EarlierRun]) -> bool:
    """Did the last error end an earlier run, and not the latest?"""
    if not errors.failure or not errors.failure.certain or errors.failure.label:
        return False
    went_on = leader.modified - errors.modified
    is_surely_short = any(run.log.numbers.progress.fraction is not None for run in cut_short)
    return went_on > _WENT_ON_SECONDS or (went_on >= 0 and is_surely_short)


def _reached(run: EarlierRun) -> tuple[float, int]:
    progress = run.log.numbers.progress
    return progress.epoch or 0, progress.step or 0
