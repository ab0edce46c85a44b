"""What could not be read. Blind is not healthy."""

from watcher.jobfile.schema import AUTO
from watcher.judge.context import RuleContext
from watcher.judge.rule import Findings, rule
from watcher.model.snapshot import SERIES_PROBE
from watcher.model.verdict import Alert, Cleared, Notice, Traits

_SUBJECTS = {
    "job": "the job",
    "open_files": "the job's open files",
    "folders": "the job's folders",
    "log": "the log",
    "log_of_attempt": "the log of the attempt before",
    "more_folders": "the folders of the job's trackers",
    "terminal": "the terminal",
    "exit_code": "the exit file",
    "ram": "the RAM",
    "checkpoints": "the checkpoints",
    "volumes": "the disks",
    "artifacts": "the expected output",
    "gpus": "the GPU",
}
_IN_DOUBT = "it is not clear which run of a tracker is this job's, so NaN and stalls are not watched"
_LISTED_RUNS = 3


@rule(traits=Traits(means_unwatched=True))
def config(context: RuleContext) -> Findings:
    if context.job.errors:
        yield Alert("unknown", "the job file cannot be used", evidence=list(context.job.errors))
    else:
        yield Cleared()


@rule(traits=Traits(patient=True))
def blind(context: RuleContext) -> Findings:
    subjects = {**_SUBJECTS, "runner": context.snapshot.runner_name}
    subjects |= {probe: probe for probe in map(SERIES_PROBE.format, context.snapshot.series_cursors)}
    failures = _probe_failures(context)
    for probe, reason in failures.items():
        subject = subjects.get(probe, probe)
        yield Alert("unknown", f"cannot read {subject}", evidence=[reason], subject=subject)
    for probe in subjects.keys() - failures.keys():
        if _has_read(context, probe):
            yield Cleared(subject=subjects[probe])
    yield from _run_in_doubt(context)


def _run_in_doubt(context: RuleContext) -> Findings:
    """Only a notice, since the run may well be another job's."""
    found = context.snapshot.found
    if found and found.doubtful and context.running and not context.numbers.series and context.job.tracker == AUTO:
        yield Notice(_IN_DOUBT, list(found.doubtful[:_LISTED_RUNS]), ["set `tracker` to the path of the job's own run"])


def _has_read(context: RuleContext, probe: str) -> bool:
    """One that had no reason to fail, such as the log's once the job file names none, has shown nothing."""
    snapshot = context.snapshot
    readings = {
        "runner": snapshot.live is not None,
        "log": snapshot.log,
        "gpus": snapshot.driver or snapshot.gpus,
        "volumes": snapshot.volumes,
    }
    return bool(readings.get(probe, True))


def _probe_failures(context: RuleContext) -> dict[str, str]:
    """The probes that should have read something and did not, each with its reason."""
    failures = dict(context.snapshot.blind)
    partly = {
        "log": "; ".join(context.log.unread),
        "gpus": _unread_gpu(context),
        "runner": _unknown_to_runner(context),
        "artifacts": "; ".join(artifact.unread for artifact in context.snapshot.artifacts if artifact.unread),
    }
    failures.update({probe: reason for probe, reason in partly.items() if reason})
    if context.job_status.state != "finished":
        failures.pop("artifacts", None)
    return failures


def _unread_gpu(context: RuleContext) -> str | None:
    driver = context.snapshot.driver
    if not driver or context.job_status.state not in ("running", "unknown"):
        return None
    if driver.unread:
        return driver.unread
    if not driver.present and context.history.gpus:
        return "the NVIDIA driver has gone"
    return next((f"GPU {gpu.index}: {gpu.unread}" for gpu in context.snapshot.gpus if gpu.unread), None)


def _unknown_to_runner(context: RuleContext) -> str | None:
    runner = context.snapshot.runner
    return runner.forgotten if runner and context.job_status.state == "unknown" else None
