"""Sums up a job of several runs: how each ended, which were retried, and what that makes of the job. Pure."""

from collections import Counter
from itertools import pairwise

from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.judge import job_status
from watcher.judge.run_wording import at_its_end, failed_attempts, name_of, what_befell
from watcher.judge.sweeps import ended_runs
from watcher.model.log import Log
from watcher.model.run import ENDED, JobStatus, KeptRun, RunState
from watcher.model.snapshot import Snapshot

_LATE_WRITE_SECONDS = 2  # a log that is written so long after the job's end has another writer


def judge(job: Job, snapshot: Snapshot, history: RunState, status: JobStatus) -> tuple[JobStatus, list[KeptRun]]:
    """The job's status and all of its runs. `status` is what the latest run's log and the runner say."""
    ended_runs.note(history, job, snapshot)
    runs = [replace(run) for run in history.runs]
    if history.ending and any(run.is_after_the_end for run in runs):
        return history.ending, runs
    culprit = _blame_by_label(job, snapshot, runs) or _blame_for_exit_status(job, snapshot, runs, status)
    is_summed_up = status is history.ending  # by an earlier check, so it speaks of the job and not of its latest run
    runs.append(_latest(job, snapshot, status, _is_latest_blamed(status, culprit, is_summed_up)))
    status = _despite_the_wrapper(job, snapshot, runs, status)
    _number(runs)
    _pass_on_labels(runs)
    _settle_unknown_lengths(runs, may_be_latest=status.state != "gone")
    _mark_retried(runs)
    if status.state not in ENDED or is_summed_up:
        return status, runs
    return _summed_up(status, culprit or runs[-1], runs, history), runs


def _is_latest_blamed(status: JobStatus, culprit: KeptRun | None, is_summed_up: bool) -> bool:
    return not culprit and not (is_summed_up and status.state == "gone")


def _summed_up(status: JobStatus, culprit: KeptRun, runs: list[KeptRun], history: RunState) -> JobStatus:
    if status.state == "finished":
        return replace(status, summary=_finish_summary(status, runs, history))
    return replace(culprit.status, summary=_death_summary(culprit, runs, history))


def _despite_the_wrapper(job: Job, snapshot: Snapshot, runs: list[KeptRun], status: JobStatus) -> JobStatus:
    """A loop exits with 0 whatever became of its last run. So that run is judged by its log, as the others were."""
    own, latest = [run for run in runs if run.is_own], runs[-1]
    if {latest.status.state, status.state} != {"finished"} or len(own) <= 1:
        return status
    by_its_log = _silent_death(job, snapshot)
    if not by_its_log:
        return status
    latest.status = by_its_log
    if by_its_log.state == "failed" or not any(run.went_well for run in own):
        return by_its_log
    return status


def _silent_death(job: Job, snapshot: Snapshot) -> JobStatus | None:
    """Of the latest run. One that has finished, or has merely stopped, has no evidence."""
    if not snapshot.log or snapshot.log.failure:
        return None
    status = ended_runs.status_of(job, ended_runs.as_ended(snapshot, snapshot.log))
    return status if status.evidence else None


def _number(runs: list[KeptRun]) -> None:
    for number, run in enumerate((run for run in runs if run.is_own), 1):
        run.number = number


def _blame_for_exit_status(job: Job, snapshot: Snapshot, runs: list[KeptRun], status: JobStatus) -> KeptRun | None:
    """The last run that crashed, if the job has failed and the latest run cannot be why."""
    if status.state != "failed" or not snapshot.exit_code or not _is_latest_innocent(snapshot, status):
        return None
    crashed = [run for run in runs if run.status.state == "failed" and (run.is_own or not job.launched)]
    return crashed[-1] if crashed else None


def _is_latest_innocent(snapshot: Snapshot, status: JobStatus) -> bool:
    """It was written by a later job, or it ended well and a wrapper has passed on another run's status."""
    log = snapshot.log or Log()
    if snapshot.ended and log.modified > snapshot.ended + _LATE_WRITE_SECONDS:
        return True
    return status.cause == "exception" and not log.failure and log.shows_an_end


def _blame_by_label(job: Job, snapshot: Snapshot, runs: list[KeptRun]) -> KeptRun | None:
    """The earlier run that the log's last error names. It is marked as failed."""
    log = snapshot.log or Log()
    if not log.failure or log.failure.label in (None, log.label):
        return None
    label = ended_runs.label(job, log.failure.label)
    run = next((run for run in reversed(runs) if run.label == label), None)
    if not run:
        return None
    unplaced = ended_runs.as_ended(snapshot, Log(failure=log.failure, opening=log.opening))
    run.status = job_status.failed_on(job, unplaced, log.failure)
    run.status.summary += at_its_end(run)
    return run


def _latest(job: Job, snapshot: Snapshot, status: JobStatus, is_blamed: bool) -> KeptRun:
    log = snapshot.log or Log()
    if not is_blamed:
        status = ended_runs.status_of(job, ended_runs.as_ended(snapshot, replace(log, failure=None)))
    elif log.failure and log.failure.label and status.state == "finished":
        status = job_status.failed_on(job, snapshot, log.failure)
    elif status.state == "finished":
        status = JobStatus("finished", "pruned" if log.pruned else "")
    return replace(ended_runs.describe(job, snapshot, status), is_own=True)


def _pass_on_labels(runs: list[KeptRun]) -> None:
    """A wrapper prints a label once, however often it then tries that run."""
    for run, following in pairwise(runs):
        if run.fault and not following.label and run.is_own == following.is_own:
            following.label = run.label


def _settle_unknown_lengths(runs: list[KeptRun], may_be_latest: bool) -> None:
    """Where the log gives no total, a run that came as far as any other has finished, unless it was resumed."""
    furthest = max(run.reached for run in runs)
    not_resumed = [run for run, following in pairwise(runs) if not following.resumes]
    if may_be_latest:
        not_resumed.append(runs[-1])
    for run in not_resumed:
        if _is_open_ended(run) and run.reached == furthest:
            run.status = JobStatus("finished")


def _is_open_ended(run: KeptRun) -> bool:
    has_stopped = run.status.state == "gone" and run.status.summary.startswith("stopped")
    return has_stopped and bool(run.place) and not run.has_length


def _mark_retried(runs: list[KeptRun]) -> None:
    """By the next run if that resumes, or by a later one of the same label if no other of that label has finished."""
    finishes = Counter(run.label for run in runs if run.status.state == "finished")
    later_finishes = Counter[str | None]()
    for run, following in reversed(list(pairwise(runs))):
        later_finishes[following.label] += following.status.state == "finished"
        is_sole_finish = finishes[run.label] == later_finishes[run.label] == 1
        is_repeated = is_sole_finish or (following.label == run.label and not finishes[run.label])
        is_retry = _resumes(following, run) or (is_repeated and _is_alike(run, following))
        run.is_retried = is_retry and not run.went_well and not _is_left_undone(run, following)


def _is_left_undone(run: KeptRun, following: KeptRun) -> bool:
    """What ends well with no step, such as an evaluation or a wrapper's last words, has not made up for the rest."""
    has_steps_left = bool(run.place) and (run.step is None or run.step != run.total)
    return has_steps_left and following.status.state == "finished" and not following.place


def _resumes(following: KeptRun, run: KeptRun) -> bool:
    """Another setting's run that resumes from its own checkpoint is no retry. A wrapper's `--resume` is."""
    settings = [set((each.label or "").split()) for each in (run, following) if "=" in (each.label or "")]
    return following.resumes and (len(settings) < 2 or settings[0] <= settings[1])


def _is_alike(run: KeptRun, following: KeptRun) -> bool:
    return bool(run.label) or not run.total or not following.total or run.total == following.total


def _finish_summary(status: JobStatus, runs: list[KeptRun], history: RunState) -> str:
    own = [run for run in runs if run.is_own]
    retries = sum(run.is_retried and run.fault is not None for run in own)
    after_retries = f", after {failed_attempts(retries)}" if retries else ""
    return f"{_tally(own, history) or status.summary}{after_retries}"


def _death_summary(culprit: KeptRun, runs: list[KeptRun], history: RunState) -> str:
    own = [run for run in runs if run.is_own]
    if culprit.is_own and (tally := _tally(own, history)):
        return f"{tally}; {what_befell(culprit)}"
    summary = culprit.status.summary
    if (count := sum(run.status.state == "failed" for run in own)) > 1:
        return f"{summary}; it crashed {count} times"
    return f"{name_of(culprit)}: {summary}" if culprit.label else summary


def _tally(own: list[KeptRun], history: RunState) -> str:
    """`4 of 5 runs finished`. A run and its retries count once, and a single run has no tally."""
    counted = [run for run in own if not run.is_retried]
    total = len(counted) + history.dropped_runs
    if total < 2:
        return ""
    finished = sum(run.went_well for run in counted) + history.dropped_finishes
    if history.has_unread_runs:
        return f"{finished:,} of the {total:,} runs that were read finished"
    return f"{finished:,} of {total:,} runs finished"
