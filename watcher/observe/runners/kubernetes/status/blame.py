"""Of the pods that failed together, the first gives the cause. The others' errors follow from it."""

from concurrent.futures import ThreadPoolExecutor

from watcher.jobfile.schema import Job
from watcher.model.causes import Depth
from watcher.model.runner import Output
from watcher.observe.logs.fetched_log import Request, read_ending
from watcher.observe.runners.kubernetes.memory import Blame
from watcher.observe.runners.kubernetes.pods.parts import PodExit
from watcher.observe.runners.kubernetes.status.logs import PodLogs
from watcher.support.redact import redact

_CLOSE_SECONDS = 30  # the rank that raised can take longer to exit than those that it brought down
_MOST_LOGS = 6
_KEPT_CHARACTERS = 16 * 1024
_OWN_ERROR, _UNCLEAR, _CONSEQUENCE = range(3)


def blame(exits: list[PodExit], logs: PodLogs, job: Job) -> Blame:
    in_order = sorted(exits, key=_order)
    close = [end for end in in_order if end.at - in_order[0].at <= _CLOSE_SECONDS][:_MOST_LOGS]
    with ThreadPoolExecutor(_MOST_LOGS) as threads:
        endings = list(zip(close, threads.map(logs.ending, [end.attempt for end in close]), strict=True))
    if len(endings) > 1:
        endings.sort(key=lambda each: (_kind(each[0], each[1], job), _order(each[0]), each[1].modified))
    first, ending = endings[0]
    words = ending.text.decode(errors="replace") or redact(first.message, job.secrets)
    if len(words) > _KEPT_CHARACTERS:
        words = words[-_KEPT_CHARACTERS:].partition("\n")[2]
    return Blame(first, words, exits[0].attempt.id)


def _order(end: PodExit) -> tuple[float, bool, bool]:
    """Times are whole seconds. Within one, a known cause comes first, and tidying up comes last."""
    return end.at, end.is_deletion, not end.cause


def _kind(end: PodExit, ending: Output, job: Job) -> int:
    if end.is_deletion:
        return _UNCLEAR
    if end.cause:
        return _OWN_ERROR
    failure = read_ending(ending, Request.for_job(job, over=True)).failure
    if not failure or failure.cause.depth == Depth.WRAPPER:
        return _UNCLEAR
    return _OWN_ERROR if failure.cause.depth <= Depth.OUTSIDE else _CONSEQUENCE
