"""A sweep script may give each run a log of its own. The one that it has left holds a run that has ended."""

from contextlib import suppress
from pathlib import Path

from watcher.jobfile.schema import Job
from watcher.model.log import EarlierRun, Log
from watcher.model.run import RunState
from watcher.observe.logs.merge import read_logs
from watcher.observe.logs.reader import Request
from watcher.support.errors import WatcherError

_ID_PREFIX = "left "


def add_left_log(log: Log, job: Job, paths: tuple[str, ...], before: RunState) -> None:
    """`log` was read from `paths`. Runs that their logs do not label are called after the files."""
    left = before.found.logs
    if left and set(left).isdisjoint(paths):
        with suppress(WatcherError):  # it has been deleted
            log.earlier = [*_runs_in(left, job, before, _label(left[0], paths[0])), *log.earlier]
    ids = [*(run.id for run in before.runs), *(run.id for run in log.earlier)]
    if others := [id.removeprefix(_ID_PREFIX).rpartition(":")[0] for id in ids if id.startswith(_ID_PREFIX)]:
        log.label = log.label or _label(paths[0], others[-1])


def _runs_in(paths: tuple[str, ...], job: Job, before: RunState, label: str) -> list[EarlierRun]:
    log = read_logs(list(paths), Request.for_job(job, over=True), before.cursors, None, False)
    if not (log.failure or log.numbers.pacing.began or log.numbers.series):  # a step that prepares the data, say
        return log.earlier
    log.label = log.label or label
    id = f"{_ID_PREFIX}{paths[0]}:{log.modified}"
    return [*log.earlier, EarlierRun(id, log, offset=0, watched=True, new=True, was_latest=not log.earlier)]


def _label(path: str, other: str) -> str:
    """`lr2` for both lr2.log and lr2/train.log, as the other run's log shows."""
    file = Path(path)
    return file.parent.name if file.name == Path(other).name else file.stem
