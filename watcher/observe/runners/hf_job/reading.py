"""Asks the Hub about one job: first for its state, then for its log and its metrics side by side.

In that order, a job that has ended has all of its last lines in the log.
"""

import time

from watcher.jobfile.schema import Job
from watcher.model.mounts import UNREACHABLE
from watcher.model.run import RunState
from watcher.model.runner import RunnerStatus
from watcher.observe.runners.engines import Deadline
from watcher.observe.runners.hf_job import attempts, metrics, stages
from watcher.observe.runners.hf_job.api import Api
from watcher.observe.runners.hf_job.lookup import find_job
from watcher.observe.runners.hf_job.metrics import Metrics
from watcher.observe.runners.hf_job.output import add_output
from watcher.observe.runners.hf_job.records import COMPLETED, DELETED, ERROR, RUNNING, SCHEDULING, Record
from watcher.observe.runners.hf_job.replay import Replay, read_log
from watcher.observe.runners.tails import Tail
from watcher.support.errors import WatcherError

# In the runner's memory.
_OWNER = "owner"
_LACKED_METRICS = "lacked_metrics"
_HAS_LAST_LINES = "has_last_lines"

_TRACKER_IS_HERE = "`tracker` is read on this machine, and the job's own disk cannot be read"


def ask(job: Job, past: RunState | None, most_lines: int) -> RunnerStatus:
    if past and past.runner_id != _address(job)[1]:  # the job file has named another job before
        past = None
    api = Api()
    record = _find(api, job, past)
    if past and past.ending and (not record or record.stage == DELETED):
        return _as_it_ended(past)
    if not record:
        raise WatcherError(_why_not_shown(job, was_seen=bool(past)))
    status = _status(api, job, record, past, most_lines)
    if _awaits_its_last_lines(status, record, past):
        raise WatcherError(f"its stage is {record.stage}, but its log cannot be read yet: {status.unread['log']}")
    return status


def identify(job: Job, past: RunState | None) -> RunnerStatus:
    """For `init`, which needs neither the log nor the metrics."""
    if not (record := _find(Api(), job, past)):
        raise WatcherError(_why_not_shown(job, was_seen=False))
    return stages.status_of(record, restarts=0, has_printed=False)


def _address(job: Job) -> tuple[str, str]:
    """The owner, which may be empty, and the id."""
    owner, _, id = str(job.hf_job).rpartition("/")
    return owner, id


def _find(api: Api, job: Job, past: RunState | None) -> Record | None:
    owner, id = _address(job)
    if past and not owner:
        owner = past.runner_memory.get(_OWNER, "")
    return find_job(api, owner, id, [*job.secrets, api.token or ""])


def _awaits_its_last_lines(status: RunnerStatus, record: Record, past: RunState | None) -> bool:
    """An end is sent only once, so it waits one check for the log that has its cause or its results."""
    if record.stage not in (COMPLETED, ERROR) or "log" not in status.unread:
        return False
    return bool(past and past.clock and not past.ending and past.clock.wall < (record.ended or 0) <= time.time())


def _as_it_ended(past: RunState) -> RunnerStatus:
    """Deleting a job does not change how it ended."""
    kept = Tail(past.transcript.source, past, ()).unchanged() if past.transcript.source else None
    forgotten = "the job has been deleted"
    return RunnerStatus(phase="ended", id=past.runner_id, forgotten=forgotten, output=kept, mounts=UNREACHABLE)


def _why_not_shown(job: Job, was_seen: bool) -> str:
    """The Hub may answer alike for what is gone and what the token may not see, so this is never a death."""
    if was_seen:
        return f"the Hub no longer shows the job {job.hf_job}: it was deleted, or the token has lost access to it"
    return f"the Hub shows no job {job.hf_job}: check its OWNER/ID, and that the token may see that owner's jobs"


def _status(api: Api, job: Job, record: Record, past: RunState | None, most_lines: int) -> RunnerStatus:
    memory = past.runner_memory if past else {}
    seen_until = past.transcript.stamp if past else None
    if record.is_over and _HAS_LAST_LINES in memory:
        replay, sample = Replay(has_closed=True), Metrics()
    else:
        replay, sample = _read_streams(api, record, most_lines, seen_until)
    now = attempts.follow(attempts.remembered(memory), record, replay, seen_until)
    status = stages.status_of(record, now.restarts, has_printed=bool(replay.pieces or seen_until))
    status.memory = {_OWNER: record.owner, **now.as_memory()}
    if job.named_tracker:
        status.notes.append(_TRACKER_IS_HERE)
    add_output(status, record, replay, now, past)
    if record.is_over and not replay.trouble and "log" not in status.unread:
        status.memory[_HAS_LAST_LINES] = "yes"
    _add_metrics(status, sample, _has_gpus(job, record), lacked_before=_LACKED_METRICS in memory)
    return status


def _read_streams(api: Api, record: Record, most_lines: int, seen_until: float | None) -> tuple[Replay, Metrics]:
    if record.stage == SCHEDULING and not record.failures:
        return Replay(), Metrics()  # its streams would only stay silent
    if record.stage != RUNNING:
        return read_log(api, record, most_lines, seen_until), Metrics()
    with api.start(*record.route, "metrics") as call:
        patience = Deadline(metrics.PATIENCE_SECONDS)
        replay = read_log(api, record, most_lines, seen_until)
        return replay, metrics.read_metrics(api, call, patience, record.flavour)


def _has_gpus(job: Job, record: Record) -> bool:
    return job.gpus != () and not record.flavour.startswith("cpu")


def _add_metrics(status: RunnerStatus, sample: Metrics, has_gpus: bool, lacked_before: bool) -> None:
    status.gpus, status.ram = sample.gpus, sample.ram
    if not sample.trouble:
        return
    status.memory[_LACKED_METRICS] = "yes"
    if sample.may_pass and not lacked_before:
        status.notes.append(f"its VRAM and RAM were not read ({sample.trouble}): it may be starting or ending")
    else:
        status.unread["gpus" if has_gpus else "ram"] = f"the job's metrics: {sample.trouble}"
