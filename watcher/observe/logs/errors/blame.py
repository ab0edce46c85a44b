"""Chooses the error that ended this run: the root, not the echo."""

from watcher.model.causes import CAUSES, EXCEPTION, Depth
from watcher.model.log import Failure
from watcher.observe.logs.errors.tracebacks import Error
from watcher.observe.logs.numbers.timeline import ProgressLine, advanced_after

_BUFFERED = 16 * 1024  # how much output can still be on its way when a process is told to stop
_EVALUATING = (" in evaluat", " in _evaluat", " in prediction_step", " in valid", " in run_eval", " in eval_")


def blame(errors: list[Error], marks: list[ProgressLine], size: int, over: bool) -> Failure | None:
    standing = [error for error in errors if _stands(error, marks, size, over)]
    if not standing:
        return None
    if all(error.cause.depth >= Depth.SYMPTOM for error in standing):
        # The other ranks may log a step or two before they notice that one has gone.
        earlier = [e for e in errors if e.traceback and advanced_after(marks, e.end) <= 2 and e not in standing]
        standing = earlier[-1:] + standing
    root = _root(_last_attempt(standing))
    return Failure(
        cause=root.cause,
        line=root.line.strip(),
        rank=root.rank,
        own_frame=root.own_frame,
        in_evaluation=any(cue in frame for frame in root.frames for cue in _EVALUATING),
        certain=any(error.certain for error in standing),
        traceback=root.traceback,
        last_word=size - standing[-1].end < 8192,
        handled=root.logged and not root.cause.alone,
        offset=root.offset,
    )


def _stands(error: Error, marks: list[ProgressLine], size: int, over: bool) -> bool:
    """An error that training outlived is not evidence, unless only the last of its output followed."""
    # One rank's death is certain, whatever the others print before they notice.
    if advanced_after(marks, error.end) <= (1 if error.uncaught and error.rank else 0):
        return True
    abrupt = error.flushed_late or (error.certain and error.cause.depth in (Depth.SIGNAL, Depth.OUTSIDE))
    abrupt = abrupt or error.cause.signal == "SIGINT"
    return over and abrupt and marks[-1].offset - error.end < _BUFFERED


def _last_attempt(errors: list[Error]) -> list[Error]:
    """A process dies only once. If the same script dies again, and not as another rank, it was started again."""
    deaths = [error for error in errors if error.uncaught and error.frames and error.cause.depth < Depth.SYMPTOM]
    summaries = [error.offset for error in errors if error.cause.depth == Depth.WRAPPER]
    for later in reversed(deaths):
        earlier = [
            e for e in deaths if e.offset < later.offset and (e.rank, e.frames[0]) == (later.rank, later.frames[0])
        ]
        if earlier and (
            max(summaries, default=0) < later.offset or any(earlier[-1].end < at < later.offset for at in summaries)
        ):
            ended = max([earlier[-1].end, *(at for at in summaries if at < later.offset)])
            return [error for error in errors if error.offset > ended]
    return errors


def _root(errors: list[Error]) -> Error:
    roots = [error for error in errors if error.cause.depth < Depth.SYMPTOM]
    sure = [error for error in roots if error.certain]
    if not sure:
        raised = [error for error in roots if error.traceback or error.cause.alone]
        echoes = [error for error in errors if error.cause.depth == Depth.SYMPTOM and error.traceback]
        candidates = raised or echoes or roots or errors
        named = [error for error in candidates if error.cause is not EXCEPTION] or candidates
        return min(reversed(named) if raised else named, key=lambda error: error.cause.depth)
    first = sure[0]
    if first.cause is EXCEPTION or first.cause.depth != Depth.ROOT:
        # A worker or a library may have said what went wrong before the main process gave up.
        for error in roots:
            near = 0 < first.offset - error.end < _BUFFERED
            if near and error.cause.depth == Depth.ROOT and (error.cause.alone or _is_workers(error, first)):
                return error
    if first.cause.depth != Depth.ROOT:  # the scheduler or the kernel may say who sent the signal
        signals = [error for error in roots if error.cause.depth != Depth.ROOT]
        return min(signals, key=lambda error: CAUSES.index(error.cause))
    return first


def _is_workers(error: Error, first: Error) -> bool:
    in_child = bool(error.frames) and error.frames[0].endswith(" in _bootstrap")
    return error.traceback and (in_child or first.cause.depth != Depth.ROOT)
