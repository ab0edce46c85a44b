"""What is kept of each run after which another has begun, and whether it is known to be this job's. Pure."""

import math

from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.judge import job_status, silent_deaths
from watcher.judge.context import RuleContext, where
from watcher.judge.results import leading_evaluation, results_of
from watcher.judge.rules import nans
from watcher.model.log import EarlierRun, Log
from watcher.model.process import START_SLACK_SECONDS
from watcher.model.run import JobStatus, KeptRun, RunState
from watcher.model.runner import RunnerStatus
from watcher.model.series import KeptPoint, KeptSeries, Numbers, Pacing, Series
from watcher.model.snapshot import Snapshot
from watcher.model.tracker import EarlierTrackerRun, TrackerReading
from watcher.support import units
from watcher.support.redact import redact, shorten

MOST_RUNS = 1000
RUNS_WITH_SERIES = 24
_MOST_POINTS = 32
_MOST_RESULTS = 4
_LATE_START = 0.1  # of its length; a run whose first step is later has been resumed
_LONGEST_LABEL = 60
_LONGEST_EVIDENCE = 300


def note(history: RunState, job: Job, snapshot: Snapshot) -> None:
    """Adds the runs that this check has seen end."""
    log = snapshot.log or Log()
    runs = _still_ended(history.runs, snapshot)
    known = {run.id for run in runs}
    ended = [run for run in snapshot.earlier if run.id not in known]
    runs += [_kept(run, job, snapshot, history) for run in ended]
    history.has_unread_runs |= log.has_unread_runs
    if snapshot.last_check:
        history.turns += sum(run.was_latest or run.new for run in ended)
    history.runs = _bounded(runs, history)


def _still_ended(runs: list[KeptRun], snapshot: Snapshot) -> list[KeptRun]:
    """A tracker's run that had only seemed to end may go on."""
    going_on = snapshot.tracker.ids if snapshot.tracker else []
    return [replace(run, is_news=False) for run in runs if run.id not in going_on]


def describe(job: Job, snapshot: Snapshot, status: JobStatus) -> KeptRun:
    """The run whose log and numbers the snapshot holds."""
    log, numbers = snapshot.log or Log(), snapshot.numbers
    tracker = snapshot.tracker or TrackerReading(Numbers())
    progress, loss = numbers.progress, numbers.series.get("loss")
    run = KeptRun(
        status=status,
        label=label(job, log.label or tracker.label),
        step=progress.step,
        total=progress.total,
        epoch=progress.epoch,
        place=_place(numbers),
        has_length=progress.fraction is not None,
        resumes=log.resumes or tracker.resumes or _starts_late(numbers.pacing),
        seen_at=snapshot.now,
        results=[result for result in results_of(numbers) if math.isfinite(result.last)][:_MOST_RESULTS],
        loss=_thinned(loss),
        evaluation=_thinned(leading_evaluation(numbers)),
    )
    if alert := nans.lasting_nan(RuleContext(job, snapshot, status, RunState())):
        evidence = [shorten(line, _LONGEST_EVIDENCE, job.secrets) for line in alert.evidence]
        run.nan = JobStatus("failed", alert.summary, "numerical", evidence, alert.advice)
    return run


def label(job: Job, logged: str | None) -> str | None:
    return shorten(logged, _LONGEST_LABEL, job.secrets) if logged else None


def as_ended(snapshot: Snapshot, log: Log) -> Snapshot:
    """What a check would have seen if the job had ended with this run."""
    return Snapshot(snapshot.now, runner=RunnerStatus(phase="ended"), log=log, numbers=log.numbers)


def status_of(job: Job, ended: Snapshot) -> JobStatus:
    """How one run ended, by its own log alone."""
    log = ended.log or Log()
    if log.failure and log.failure.label:
        return job_status.failed_on(job, ended, log.failure)
    status = job_status.decide(job, ended, RunState())
    if status.state == "failed":
        status.evidence = [shorten(line, _LONGEST_EVIDENCE, job.secrets) for line in status.evidence]
        return status
    if status.state == "finished" or _has_a_last_word(ended.numbers):
        return JobStatus("finished", "pruned" if log.pruned else "")
    last_line = shorten("".join(log.tail[-1:]), _LONGEST_EVIDENCE, job.secrets)
    return silent_deaths.status_of(log, last_line) or JobStatus("gone", f"stopped{where(ended.numbers)}")


def _starts_late(pacing: Pacing) -> bool:
    """One line does not show where a run began: Lightning prints only its bar's last frame to a file."""
    return bool(pacing.lines) and pacing.fraction_at_start > _LATE_START


def _place(numbers: Numbers) -> str:
    progress = numbers.progress
    if not numbers.pacing.began:
        return ""
    if progress.step is not None and not numbers.pacing.per_epoch:
        return units.place(progress.step, None)
    return units.place(progress.step, None, progress.epoch)


def _has_a_last_word(numbers: Numbers) -> bool:
    """A run of unknown length that is evaluated only once, after its last step, has come to its end."""
    evaluation, loss = leading_evaluation(numbers), numbers.series.get("loss")
    if numbers.progress.fraction is not None or not evaluation or not loss:
        return False
    return evaluation.points[0].position > loss.last.position


def _kept(earlier: EarlierRun, job: Job, snapshot: Snapshot, history: RunState) -> KeptRun:
    ended = as_ended(snapshot, earlier.log)
    if isinstance(earlier, EarlierTrackerRun):
        ended.tracker = TrackerReading(Numbers(), end=earlier.end)
    run = describe(job, ended, status_of(job, ended))
    run.id, run.is_after_the_end = earlier.id, bool(history.ending)
    run.is_before_a_gap = earlier.is_before_a_gap
    run.is_own = run.is_news = not history.ending and _is_own(earlier, job, snapshot)
    if earlier.was_latest:
        run.told = list(history.open_faults)
    if run.nan and (run.status.state == "gone" or run.status.cause == run.nan.cause):
        run.status = run.nan
    run.status.advice = [redact(line, job.secrets) for line in run.status.advice]
    return run


def _is_own(run: EarlierRun, job: Job, snapshot: Snapshot) -> bool:
    past = snapshot.past
    if isinstance(run, EarlierTrackerRun):
        return job.launched or past is not None
    if job.launched:
        return run.watched or run.offset >= job.log_start
    return past is not None and _is_own_by_state(run, past, snapshot)


def _is_own_by_state(run: EarlierRun, past: RunState, snapshot: Snapshot) -> bool:
    if past.run and not snapshot.same_run:
        return run.new and not _may_be_of_the_job_before(run, past, snapshot.log or Log())
    return run.watched or (bool(past.run) and run.new) or _log_began_with_the_job(snapshot)


def _may_be_of_the_job_before(run: EarlierRun, past: RunState, log: Log) -> bool:
    return not past.ending and run is log.earlier[0]


def _log_began_with_the_job(snapshot: Snapshot) -> bool:
    created = snapshot.log.created if snapshot.log else None
    return bool(created and snapshot.started and created >= snapshot.started - START_SLACK_SECONDS)


def _thinned(series: Series | None) -> KeptSeries | None:
    if not series:
        return None
    stride = math.ceil(len(series.points) / _MOST_POINTS)
    points = [*series.points[:-1:stride], series.last]
    return KeptSeries(series.name, [KeptPoint.of(point) for point in points], series.source, sampled=stride > 1)


def _bounded(runs: list[KeptRun], history: RunState) -> list[KeptRun]:
    """Old runs lose their series. Of too many, the oldest that went well are only counted, and then the oldest."""
    older = [replace(run, loss=None, evaluation=None) if run.loss else run for run in runs[:-RUNS_WITH_SERIES]]
    runs = older + runs[-RUNS_WITH_SERIES:]
    excess = len(runs) - MOST_RUNS
    if excess <= 0:
        return runs
    dropped = set(sorted(range(len(older)), key=lambda index: older[index].fault is not None)[:excess])
    own = [runs[index] for index in dropped if runs[index].is_own]
    history.dropped_runs += len(own)
    history.dropped_finishes += sum(run.went_well for run in own)
    return [run for index, run in enumerate(runs) if index not in dropped]
