"""Chooses the error that ended this run. The first error is reported, not those that it caused."""

from watcher.model.causes import EXCEPTION, Depth
from watcher.model.causes.catalogue import CAUSES
from watcher.model.log import Failure
from watcher.observe.logs.errors.tracebacks import Error
from watcher.observe.logs.latest_run import LatestRun
from watcher.observe.logs.numbers.timeline import ProgressLine, advanced_after

_BUFFERED = 16 * 1024  # how much output can still be on its way when a process is stopped
_RECENT = 16 * 1024  # without state, an error so near to the end of the log is recent
_LAST_WORD = 8192  # less output than this after an error is taken to be the job's shutdown
_STEPS_BEFORE_NOTICING = 2  # that the other ranks may log after one has died


def failure_of(run: LatestRun, errors: list[Error], size: int, over: bool) -> Failure | None:
    """`size` is that of the log. With `over`, the job may have ended."""
    errors = [error for error in errors if error.offset >= run.begins]
    _note_late_output(run, errors)
    standing = [error for error in errors if _stands(error, run.progress_lines, over)]
    if not standing:
        return None
    if not any(map(_is_primary, standing)):
        standing = _first_rank_to_die(errors, standing, run.progress_lines) + standing
    return _failure(standing, size)


def recent_fatal_error(errors: list[Error], size: int, read_to: int | None) -> Failure | None:
    """Whatever followed it. `read_to` is where the last check stopped."""
    since = size - _RECENT if read_to is None else read_to
    recent = [error for error in errors if error.certain and error.end >= since]
    return _failure(recent, size) if recent else None


def _failure(errors: list[Error], size: int) -> Failure:
    error = _error_to_report(last_attempt(errors))
    return Failure(
        cause=error.cause,
        line=error.line.strip(),
        rank=error.rank,
        own_frame=error.own_frame,
        certain=any(each.certain for each in errors),
        traceback=error.traceback,
        last_word=size - errors[-1].end < _LAST_WORD,
        handled=error.logged and not error.cause.alone,
        offset=error.offset,
        message=error.messages,
        frames=error.frames,
        library=error.library,
    )


def _is_primary(error: Error) -> bool:
    """It is neither a symptom of another rank's death nor a launcher's summary."""
    return error.cause.depth < Depth.SYMPTOM


def _is_own(error: Error) -> bool:
    """It arose in the job, and did not come from outside as a signal does."""
    return error.cause.depth == Depth.ROOT


def _note_late_output(run: LatestRun, errors: list[Error]) -> None:
    """A bar is never buffered. So if it stops at an error, the lines after the error had only been waiting."""
    bars = [entry.offset for entry in run.entries if entry.bar and entry.may_be_training]
    for error in errors:
        if error.uncaught and bars and bars[-1] < error.end:
            error.flushed_late = True


def _stands(error: Error, progress_lines: list[ProgressLine], over: bool) -> bool:
    """An error does not count if training went on after it, unless those steps were only buffered output."""
    steps_after = advanced_after(progress_lines, error.end)
    if not steps_after:
        return True
    if steps_after == 1 and error.uncaught and error.rank:
        return True  # one rank's death is certain, whatever the others print before they notice
    return over and _is_abrupt(error) and progress_lines[-1].offset - error.end < _BUFFERED


def _is_abrupt(error: Error) -> bool:
    """Was it printed before the job's buffered output?"""
    if error.flushed_late or error.cause.signal == "SIGINT":
        return True
    return error.certain and error.cause.depth in (Depth.SIGNAL, Depth.OUTSIDE)


def _first_rank_to_die(errors: list[Error], standing: list[Error], lines: list[ProgressLine]) -> list[Error]:
    """The last traceback that only a few steps followed, or that was fatal and is just above, if there is one."""
    for error in reversed(errors):
        is_just_above = error.uncaught and 0 < standing[0].offset - error.end < _LAST_WORD
        is_recent = is_just_above or advanced_after(lines, error.end) <= _STEPS_BEFORE_NOTICING
        if error.traceback and is_recent and error not in standing:
            return [error]
    return []


def last_attempt(errors: list[Error]) -> list[Error]:
    """A process dies only once. If the same script dies again, and not as another rank, it was started again."""
    deaths = [error for error in errors if _is_death(error)]
    summaries = [error.offset for error in errors if error.cause.depth == Depth.WRAPPER]
    for death in reversed(deaths):
        ended = _end_of_attempt_before(death, deaths, summaries)
        if ended is not None:
            return [error for error in errors if error.offset > ended]
    return errors


def has_launcher(errors: list[Error]) -> bool:
    """Has a launcher of several ranks summed up their errors?"""
    return any(error.cause.depth == Depth.WRAPPER for error in errors)


def _is_death(error: Error) -> bool:
    return error.uncaught and bool(error.frames) and _is_primary(error)


def _end_of_attempt_before(death: Error, deaths: list[Error], summaries: list[int]) -> int | None:
    """`summaries` are the offsets at which a launcher reported a failure."""
    earlier = [other for other in deaths if other.offset < death.offset and _is_same_script(other, death)]
    if not earlier:
        return None
    ended = earlier[-1].end
    if between := [offset for offset in summaries if ended < offset < death.offset]:
        return max(between)
    # If one summary follows both deaths, they are of two ranks whose lines name no rank.
    return ended if max(summaries, default=0) < death.offset else None


def _is_same_script(one: Error, other: Error) -> bool:
    return one.rank == other.rank and one.frames[0] == other.frames[0]


def _error_to_report(errors: list[Error]) -> Error:
    primary = [error for error in errors if _is_primary(error)]
    first = next((error for error in primary if error.certain), None)
    if not first:
        return _best_guess(primary, errors)
    if _is_own(first) and first.cause is not EXCEPTION:
        return first
    return _explanation_above(first, primary) or _with_its_sender(first, primary)


def _best_guess(primary: list[Error], errors: list[Error]) -> Error:
    """No error is certain. The last that was raised is likeliest; failing that, the first symptom or mention."""
    if raised := [error for error in primary if error.traceback or error.cause.alone]:
        return _nearest_to_the_cause(raised[::-1])
    symptoms = [error for error in errors if error.cause.depth == Depth.SYMPTOM and error.traceback]
    return _nearest_to_the_cause(symptoms or primary or errors)


def _nearest_to_the_cause(errors: list[Error]) -> Error:
    """One that the catalogue knows comes before a plain exception."""
    return min(errors, key=lambda error: (error.cause is EXCEPTION, error.cause.depth))


def _explanation_above(first: Error, primary: list[Error]) -> Error | None:
    """A worker or a library may have said what went wrong before the main process gave up."""
    for error in primary:
        is_just_above = 0 < first.offset - error.end < _BUFFERED
        if is_just_above and _is_own(error) and (error.cause.alone or _is_from_a_worker(error, first)):
            return error
    return None


def _is_from_a_worker(error: Error, first: Error) -> bool:
    in_child = bool(error.frames) and error.frames[0].endswith(" in _bootstrap")  # multiprocessing's entry point
    return error.traceback and (in_child or not _is_own(first))


def _with_its_sender(first: Error, primary: list[Error]) -> Error:
    """If the job got a signal, a line from the scheduler or the kernel may say why."""
    if _is_own(first):
        return first
    from_outside = [error for error in primary if not _is_own(error)]
    return min(from_outside, key=lambda error: CAUSES.index(error.cause))
