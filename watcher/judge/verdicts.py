"""From a snapshot to a verdict."""

from watcher.jobfile.schema import Job
from watcher.judge import job_status, notes
from watcher.judge.context import RuleContext
from watcher.judge.history import fold
from watcher.judge.results import leading_evaluation, results_of
from watcher.judge.rule import Rule
from watcher.judge.rules import RULES, blindness, deadlines
from watcher.model.results import Result
from watcher.model.run import ENDED, JobStatus, RunState
from watcher.model.severity import RANK
from watcher.model.snapshot import Snapshot
from watcher.model.sweep import Run
from watcher.model.verdict import Alert, Cleared, Notice, Verdict, Watch, alert_name
from watcher.support.errors import describe

_OUT_OF_TIME = "the check ran out of time before it came to this job; with --state, it goes first at the next"


def judge_safely(job: Job, snapshot: Snapshot, before: RunState) -> tuple[Verdict, RunState]:
    """The verdict, and what to keep for the next check. What could not be judged is read again then."""
    if snapshot.skipped:
        return _unjudged(job, before, _OUT_OF_TIME), before
    try:
        run = before if job.errors else fold(snapshot)
        verdict = judge(job, snapshot, run)
    except Exception as error:  # it costs only this job
        return _unjudged(job, before, describe(error)), before
    _remember(run, verdict, snapshot)
    return verdict, run


def _remember(run: RunState, verdict: Verdict, snapshot: Snapshot) -> None:
    run.limits = run.limits | {alert.key: alert.limit for alert in verdict.alerts if alert.limit}
    if verdict.judged and (snapshot.log or snapshot.tracker):
        run.open_faults = sorted({alert.rule for alert in verdict.alerts if not alert.transient})
    if verdict.job_status.state in ENDED:
        run.ending = verdict.job_status


def judge(job: Job, snapshot: Snapshot, history: RunState) -> Verdict:
    if job.errors:
        verdict = _apply([blindness.config], RuleContext(job, snapshot, JobStatus("unknown"), history))
        verdict.judged = False
        return verdict
    context = _context(job, snapshot, history)
    verdict = _apply([rule for rule in RULES if rule.id not in job.mute], context)
    verdict.results = results_of(snapshot.numbers)
    verdict.runs = _listed_runs(context, verdict.results)
    if context.runs:
        _add_what_other_runs_show(verdict, context)
    verdict.notes = list(notes.notes(context))
    verdict.time_left = deadlines.time_left(context) if context.running else None
    verdict.revived = bool(snapshot.last_check and snapshot.last_check.ending and snapshot.live)
    return verdict


def has_finished(job: Job, snapshot: Snapshot) -> bool:
    return job_status.decide(job, snapshot, snapshot.last_check or RunState()).state == "finished"


def _context(job: Job, snapshot: Snapshot, history: RunState) -> RuleContext:
    status = job_status.decide(job, snapshot, history)
    if not history.runs and not snapshot.earlier:
        return RuleContext(job, snapshot, status, history)
    from watcher.judge.sweeps import sweep  # most jobs are one run

    status, runs = sweep.judge(job, snapshot, history, status)
    return RuleContext(job, snapshot, status, history, runs)


def _add_what_other_runs_show(verdict: Verdict, context: RuleContext) -> None:
    from watcher.judge import run_alerts
    from watcher.judge.sweeps import last_trained

    run_alerts.name_the_latest(verdict.alerts, context)
    if run := last_trained.stand_in(context.job, context.runs):
        own = {result.name for result in verdict.results}
        verdict.results = [result for result in run.results if result.name not in own] + verdict.results
        verdict.trained = last_trained.numbers_of(run)


def _listed_runs(context: RuleContext, results: list[Result]) -> list[Run]:
    """The latest has all of its points, which a kept run has not."""
    runs = [Run.of(kept) for kept in context.runs]
    if context.runs and context.runs[-1].id:  # a later job writes the log
        return runs
    status, progress = context.job_status, context.numbers.progress
    if not runs:
        summary = status.summary if status.state != "finished" else ""
        label = context.log.label
        runs = [Run(label=label, state=status.state, cause=status.cause, summary=summary)]
    latest = runs[-1]
    latest.step, latest.total, latest.results = progress.step, progress.total, results
    latest.loss, latest.evaluation = context.series("loss"), leading_evaluation(context.numbers)
    return runs


def _unjudged(job: Job, history: RunState, reason: str) -> Verdict:
    """For a job that could not be looked at, or judged. No alert of its is taken to have cleared."""
    snapshot = Snapshot(0, blind={"job": reason})
    verdict = _apply([blindness.blind], RuleContext(job, snapshot, JobStatus("unknown"), history))
    verdict.judged, verdict.cleared = False, set()
    return verdict


def _apply(rules: list[Rule], context: RuleContext) -> Verdict:
    restarts = 0 if context.history.failed_attempt else context.history.restarts  # `alive` tells of those
    verdict = Verdict(context.job_status, run=context.history.run, restarts=restarts)
    for rule in rules:
        for metric, settings in rule.settings(context.job).items():
            verdict.watches[alert_name(rule.id, metric)] = Watch(_spelt(settings), rule.traits)
        for finding in _findings(rule, context):
            if isinstance(finding, Alert):
                verdict.alerts.append(finding)
            elif isinstance(finding, Notice):
                verdict.notices.append(finding)
            else:
                verdict.cleared.add(finding.key)
    verdict.alerts.sort(key=lambda alert: -RANK[alert.severity])
    return verdict


def _spelt(settings: object) -> str:
    return "" if settings is None else ascii(settings)


def _findings(rule: Rule, context: RuleContext) -> list[Alert | Notice | Cleared]:
    """One failing rule must not silence the others."""
    subject = f"the rule `{rule.id}`"
    try:
        findings = list(rule.check(context))
    except Exception as error:
        failure = [describe(error)]
        return [Alert("unknown", f"{subject} failed", evidence=failure, subject=subject, rule=blindness.blind.id)]
    for finding in findings:
        finding.rule = rule.id
    return [*findings, Cleared(subject=subject, rule=blindness.blind.id)]
