"""Makes one `Log` of several: those that were written side by side, or one after the other."""

from msgspec.structs import replace

from watcher.model.log import EarlierRun, Failure, Finish, Log
from watcher.model.series import Numbers, Pacing, Series
from watcher.observe.logs.runs.side_by_side import match_runs

_SAME_MOMENT = 10  # seconds; files whose dates differ by less were written together
_RANKS_WAIT = 3600  # a file that fell silent so long before the others belongs to an older run


def prepend(old: Log, log: Log, distance: int) -> None:
    """Adds to `log` what its run wrote before a rotation. The old file begins `distance` bytes before the newest."""
    log.cursors += old.cursors
    first = log.earlier[0].log if log.earlier else log
    if _has_ended_before(old, first):
        ended = replace(old, cursors=[], earlier=[])
        run = EarlierRun(_id_of(old), ended, offset=0, watched=False, new=True, was_latest=True)
        log.earlier = [*old.earlier, run, *log.earlier]
        return
    log.earlier = old.earlier + log.earlier
    _continue(old, first, distance)


def _has_ended_before(old: Log, log: Log) -> bool:
    """Did one run die in the old file, and another begin in the new one?"""
    return bool(old.failure and old.failure.certain and log.numbers.pacing.began)


def _id_of(crashed: Log) -> str:
    return f"rotated {crashed.modified}"


def _continue(old: Log, log: Log, distance: int) -> None:
    _prepend_series(old.numbers, log.numbers, distance)
    log.label = log.label or old.label
    log.numbers.names = log.numbers.names or old.numbers.names
    log.outlived = log.outlived or old.outlived
    log.opening, log.ending = old.opening or log.opening, log.ending or old.ending
    if not log.numbers.pacing.began:
        log.numbers.progress, log.numbers.pacing = old.numbers.progress, old.numbers.pacing
        log.failure = log.failure or old.failure
        log.finish = log.finish or old.finish
        log.tail = log.tail or old.tail


def _prepend_series(old: Numbers, numbers: Numbers, distance: int) -> None:
    for name, series in old.series.items():
        numbers.series[name] = _joined(series, numbers.series.get(name), distance)
    for name, series in old.evaluations.items():
        numbers.evaluations[name] = _joined(series, numbers.evaluations.get(name), distance)
    others = {series.name: series for series in numbers.other_losses}
    for series in old.other_losses:
        others[series.name] = _joined(series, others.get(series.name), distance)
    numbers.other_losses = list(others.values())


def _joined(old: Series, new: Series | None, distance: int) -> Series:
    points = [replace(point, position=point.position - distance) for point in old.points]
    if not new:
        return replace(old, points=points)
    follows_on = new.follows_on and (old.follows_on or not old.sampled)
    return replace(new, points=points + new.points, sampled=old.sampled or new.sampled, follows_on=follows_on)


def combine(logs: list[Log]) -> Log:
    """Standard output often has the loss, and standard error the bar and the traceback."""
    logs = sorted(logs, key=lambda log: log.modified)
    with_runs = match_runs(logs, combine)
    failure, tail = _failure_and_tail(logs)
    combined = Log(
        modified=logs[-1].modified,
        numbers=_numbers([log.numbers for log in logs]),
        failure=failure,
        outlived=next(filter(None, (log.outlived for log in logs)), None),
        finish=_finish(logs),
        tail=tail,
        label=with_runs.label or next(filter(None, (log.label for log in logs)), None),
        resumes=any(log.resumes for log in logs),
        earlier=with_runs.earlier,
        has_unread_runs=with_runs.has_unread_runs,
        created=with_runs.created,
    )
    _gather_from_each(combined, logs)
    return combined


def _gather_from_each(combined: Log, logs: list[Log]) -> None:
    combined.opening = b"\n".join(log.opening for log in logs)
    combined.ending = b"\n".join(log.ending for log in logs)
    combined.cursors = [cursor for log in logs for cursor in log.cursors]
    combined.rewritten = any(log.rewritten for log in logs)
    combined.notes = [note for log in logs for note in log.notes]


def _numbers(parts: list[Numbers]) -> Numbers:
    """The loss comes from the log that has most of it, and the progress from the log that knows it best."""
    main = max(parts, key=_count_losses)
    leading = max(parts, key=lambda part: (part.progress.fraction is not None, part.pacing.began, part is main))
    combined = Numbers(steady_loss=main.steady_loss, progress=leading.progress, pacing=_pacing(leading, parts))
    for part in parts:
        combined.series.update(part.series)
        combined.evaluations.update(part.evaluations)
        combined.names += part.names
        if part.pacing.began or not leading.pacing.began:  # in a log without the steps, a rare one seems constant
            combined.complaints += part.complaints
        combined.other_losses += part.other_losses
        if part is not main and "loss" in part.series:
            combined.other_losses.append(part.series["loss"])
    combined.series.update(main.series)
    combined.evaluations.update(main.evaluations)
    return combined


def _count_losses(numbers: Numbers) -> int:
    loss = numbers.series.get("loss")
    return len(loss.points) if loss else 0


def _pacing(leading: Numbers, parts: list[Numbers]) -> Pacing:
    """Activity in any of the logs counts."""
    activity = " ".join(sorted(part.pacing.activity for part in parts))
    return replace(leading.pacing, activity=activity, active=any(part.pacing.active for part in parts))


def _failure_and_tail(logs: list[Log]) -> tuple[Failure | None, list[str]]:
    """The last lines come from the log that has the failure, or else from the newest that has any."""
    failures = [(log.failure, log.tail) for log in logs if log.failure and _is_current(log.failure, log, logs)]
    if failures:
        return min(failures, key=lambda found: _precedence(found[0]))
    return None, max(logs, key=lambda log: (bool(log.tail), log.modified)).tail


def _is_current(failure: Failure, log: Log, logs: list[Log]) -> bool:
    """After one rank's death the others may go on for a while, but an uncertain error is void once they do."""
    return _trained_after(log, logs) < (_RANKS_WAIT if failure.certain else _SAME_MOMENT)


def _precedence(failure: Failure) -> tuple[bool, int]:
    """The lowest is reported."""
    return not failure.certain, failure.cause.depth


def _finish(logs: list[Log]) -> Finish | None:
    """A trainer's own word comes before a hint."""
    finishes = [log.finish for log in logs if log.finish and _trained_after(log, logs) < _RANKS_WAIT]
    return min(finishes, key=lambda finish: finish.hint, default=None)


def _trained_after(log: Log, logs: list[Log]) -> float:
    """For how many seconds training went on after this log was last written."""
    trained_until = max((each.modified for each in logs if each.numbers.pacing.began), default=0)
    return trained_until - log.modified
