"""Has the job moved since the last check? Pure."""

from watcher.model.log import Log
from watcher.model.run import RunState
from watcher.model.series import Numbers
from watcher.model.snapshot import Snapshot

_MOST_LOG_SETS = 32


def note(run: RunState, snapshot: Snapshot) -> None:
    """Bring the run's record of its progress up to this check."""
    log, numbers = snapshot.log or Log(), snapshot.numbers
    run.trained = run.trained or numbers.pacing.began
    if not numbers.pacing.active:  # as after a truncation
        run.moves = 0
        return
    logs = _logs_read(log)
    if _has_moved(run, logs, numbers):
        run.moved_at, run.moves = snapshot.now, run.moves + 1
    elif logs not in run.activities and _reads_a_new_file(log, snapshot.last_check):
        run.moved_at, run.moves = snapshot.now, 0  # a sweep's next run, or only another rank: no stall, no recovery
    else:
        run.moves = 0
    others = {key: activity for key, activity in run.activities.items() if key != logs}
    run.activities = dict([*others.items(), (logs, numbers.pacing.activity)][-_MOST_LOG_SETS:])
    run.activity, run.place = numbers.pacing.activity, _place(numbers)
    if count := _count(numbers):
        run.furthest = max(count, run.furthest or count)


def has_advanced(before: RunState, after: RunState) -> bool:
    """Is that sure enough for a recovery? One line with a count in it, such as `7/8 ranks joined`, is not."""
    return after.moves > 1 or (after.moves == 1 and (after.place != before.place or not before.trained))


def _has_moved(run: RunState, logs: str, numbers: Numbers) -> bool:
    if not run.activities:
        return numbers.pacing.activity != run.activity
    if logs in run.activities:
        return numbers.pacing.activity != run.activities[logs]
    # Other files are read now, such as another rank's. That they differ says nothing.
    count = _count(numbers)
    if count and run.furthest:
        return count > run.furthest
    return _place(numbers) != run.place


def _reads_a_new_file(log: Log, before: RunState | None) -> bool:
    known = {cursor.path for cursor in before.cursors} if before else set()
    return bool(known) and any(cursor.path not in known for cursor in log.cursors)


def _logs_read(log: Log) -> str:
    return f"{sorted({cursor.path for cursor in log.cursors})}, {len(log.unread)} unread"


def _count(numbers: Numbers) -> tuple[float, int] | None:
    epoch, step = numbers.progress.epoch, numbers.progress.step
    return None if epoch is None and step is None else (epoch or 0, step or 0)


def _place(numbers: Numbers) -> str:
    loss = numbers.series.get("loss")
    return f"{_count(numbers)}, loss {loss.last.value if loss else None}"
