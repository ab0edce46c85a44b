"""Has the job moved since the last check? Pure."""

from watcher.model.log import Log
from watcher.model.run import RunState
from watcher.model.series import Numbers
from watcher.model.snapshot import Snapshot
from watcher.support.timing import Mark, rising

_MOST_LOG_SETS = 32


def note(run: RunState, snapshot: Snapshot) -> None:
    """Bring the run's record of its progress up to this check."""
    log, numbers = snapshot.log or Log(), snapshot.numbers
    run.trained = run.trained or numbers.pacing.began
    if not numbers.pacing.active:  # as after a truncation
        run.moves = 0
        return
    logs = _logs_read(log)
    _count_move(run, snapshot, logs)
    others = {key: activity for key, activity in run.activities.items() if key != logs}
    run.activities = dict([*others.items(), (logs, numbers.pacing.activity)][-_MOST_LOG_SETS:])
    run.activity, run.place = numbers.pacing.activity, _place(numbers)


def _count_move(run: RunState, snapshot: Snapshot, logs: str) -> None:
    if _has_only_gained_a_tracker(run, snapshot):
        written = snapshot.tracker and snapshot.tracker.modified
        run.moved_at, run.moves = max(run.moved_at or 0, min(written or 0, snapshot.now)), 0
    elif _has_moved(run, logs, snapshot.numbers):
        run.moved_at, run.moves = snapshot.now, run.moves + 1
    elif run.activities and logs not in run.activities and _looks_different(run, snapshot):
        # It may be a sweep's next run, or only another rank's log. That is neither a stall nor a recovery.
        run.moved_at, run.moves = snapshot.now, 0
    else:
        run.moves = 0


def has_advanced(before: RunState, after: RunState) -> bool:
    """Is that sure enough for a recovery? One line with a count in it, such as `7/8 ranks joined`, is not."""
    return after.moves > 1 or (after.moves == 1 and (after.place != before.place or not before.trained))


def marks_of_checks(run: RunState) -> list[Mark]:
    return rising([Mark(sample.at, sample.done) for sample in run.samples if sample.done is not None])


def _has_only_gained_a_tracker(run: RunState, snapshot: Snapshot) -> bool:
    """It is looked for once the log is still. That it has been found is no movement."""
    before = snapshot.last_check
    is_new = bool(before and not before.found.trackers and run.found.trackers)
    return is_new and snapshot.numbers.pacing.activity.startswith(f"{run.activity}; ")


def _has_moved(run: RunState, logs: str, numbers: Numbers) -> bool:
    """Only the same files can be compared."""
    before = run.activities.get(logs) if run.activities else run.activity
    return before is not None and numbers.pacing.activity != before


def _looks_different(run: RunState, snapshot: Snapshot) -> bool:
    """Does it show another step or loss than at the last check, or a file that was not read then?"""
    known = {cursor.path for cursor in snapshot.last_check.cursors} if snapshot.last_check else set()
    read = {cursor.path for cursor in snapshot.log.cursors} if snapshot.log else set()
    return _place(snapshot.numbers) != run.place or not read <= known


def _logs_read(log: Log) -> str:
    return f"{sorted({cursor.path for cursor in log.cursors})}, {len(log.unread)} unread"


def _place(numbers: Numbers) -> str:
    progress, loss = numbers.progress, numbers.series.get("loss")
    return f"epoch {progress.epoch}, step {progress.step}, loss {loss.last.value if loss else None}"
