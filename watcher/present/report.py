"""The verdict as plain, masked values: what `--json` prints, what templates get, and what an outbox keeps."""

import os
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from watcher.jobfile.schema import RUNNER_KEYS, Job
from watcher.model.checkpoints import Checkpoints
from watcher.model.gpu import Gpu
from watcher.model.process import Member
from watcher.model.run import State
from watcher.model.series import Numbers, Progress
from watcher.model.severity import Severity
from watcher.model.snapshot import Snapshot
from watcher.model.verdict import Alert, Notice, Verdict
from watcher.present import chart as charts
from watcher.present.runs import ResultReport, RunReport, as_json_number, result_report, run_report
from watcher.support.errors import describe
from watcher.support.redact import redact, shorten

LONGEST_TEXT = 400
_ALWAYS_LISTED = ("loss", "alpha", "grad_norm")
_NEVER_MASKED = ("status", "state", "severity", "rule", "cause", "better")  # our own words, which programs read
_NEVER_CUT = ("file", "logs", "checkpoints")  # paths, which programs open
_TIME_DIGITS = 3
_MOST_WHOLE_RUNS = 24

T = TypeVar("T")


class AlertReport(Struct):
    rule: str
    severity: Severity
    cause: str | None
    summary: str
    evidence: list[str]
    advice: list[str]


class NoticeReport(Struct):
    rule: str
    summary: str
    evidence: list[str]
    advice: list[str]


class ChildReport(Struct):
    pid: int
    role: str
    command: str
    depth: int


class ProcessReport(Struct):
    pid: int | None = None
    exit_code: int | None = None
    children: list[ChildReport] = []
    command: str | None = None
    seconds: float | None = None
    started: float | None = None


class GpuReport(Struct):
    index: int
    name: str | None
    used_bytes: int | None
    total_bytes: int | None
    job_bytes: int | None
    temperature: int | None
    utilization: int | None


class Delivery(Struct):
    target: str
    sent: bool
    error: str | None = None


class Report(Struct, kw_only=True):
    schema: int = 1
    job: str
    status: Severity
    state: State
    summary: str = ""
    evidence: list[str] = []  # that the job finished well
    alerts: list[AlertReport] = []
    notices: list[NoticeReport] = []
    host: str | None = None
    logs: list[str] = []
    results: list[ResultReport] = []
    checkpoints: Checkpoints = Checkpoints()
    runs: list[RunReport] = []
    progress: Progress = field(default_factory=Progress)
    metrics: dict[str, float | str | None] = field(default_factory=lambda: dict.fromkeys(_ALWAYS_LISTED))
    sparkline: str = ""
    alpha_limit: float | None = None
    process: ProcessReport = field(default_factory=ProcessReport)
    slurm: dict[str, Any] | None = None  # a runner that gives details has a field of its name
    container: dict[str, Any] | None = None
    kubernetes: dict[str, Any] | None = None
    hf_job: dict[str, Any] | None = None
    gpus: list[GpuReport] = []
    tail: list[str] = []
    chart_url: str | None = None
    notes: list[str] = []
    delivery: list[Delivery] = []
    mute_command: str | None = None  # only in a message
    file: str = ""
    checked_at: float = 0


def runner_details(report: Report) -> dict[str, dict[str, Any]]:
    """The details of the job's runner, by its name. Empty if it gives none."""
    fields = {name: getattr(report, name, None) for name in RUNNER_KEYS}
    return {name: details for name, details in fields.items() if details and isinstance(details, dict)}


def with_less_of_many_runs(report: Report) -> Report:
    """A copy that is small enough for a state file."""
    if len(report.runs) <= _MOST_WHOLE_RUNS:
        return replace(report)
    return replace(report, runs=[replace(run, results=run.results[:1]) for run in report.runs])


def build_or_outline(job: Job, snapshot: Snapshot, verdict: Verdict) -> tuple[Report, charts.Chart | None]:
    """If the numbers or the chart cannot be put into a report, the alerts still are."""
    try:
        return build(job, snapshot, verdict)
    except Exception as error:
        outline = _outline(job, snapshot, verdict)
        outline.notes = [*outline.notes, f"the rest of the report could not be made: {describe(error)}"]
        return masked(outline, job), None


def build(job: Job, snapshot: Snapshot, verdict: Verdict) -> tuple[Report, charts.Chart | None]:
    report = _outline(job, snapshot, verdict)
    report.process = _process(snapshot)
    report.gpus = [_gpu(card, snapshot) for card in snapshot.gpus]
    if snapshot.runner and snapshot.runner.details:
        setattr(report, job.runner, snapshot.runner.details)
    if snapshot.log:
        report.tail = snapshot.log.tail
    _add_numbers(report, verdict.trained or snapshot.numbers, verdict)
    report.results = list(map(result_report, verdict.results))
    report.runs = list(map(run_report, verdict.runs))
    if report.state == "finished" and not report.alerts:
        report.summary = _finish_summary(report, snapshot.numbers)
    report = masked(report, job)
    chart = charts.build(job, snapshot.numbers, verdict)
    if chart and job.quickchart:
        report.chart_url = charts.url(chart, _without_login(job.quickchart))
    return report, chart


def _finish_summary(report: Report, numbers: Numbers) -> str:
    from watcher.present import achieved

    how_far = achieved.finish_summary(report.summary, numbers, report.process.seconds, report.runs)
    return "; ".join(filter(None, (how_far, achieved.main_result(report.results, report.runs))))


def _outline(job: Job, snapshot: Snapshot, verdict: Verdict) -> Report:
    return Report(
        job=job.name,
        status=verdict.status,
        state=verdict.job_status.state,
        summary=verdict.alerts[0].summary if verdict.alerts else verdict.job_status.summary,
        evidence=verdict.job_status.evidence if verdict.job_status.state == "finished" else [],
        alerts=[_alert(alert) for alert in verdict.alerts],
        notices=[_notice(notice) for notice in verdict.notices],
        host=_host(snapshot),
        logs=_logs(snapshot),
        checkpoints=snapshot.checkpoints,
        file=str(job.path),
        alpha_limit=job.thresholds.alpha,
        notes=verdict.notes,
        checked_at=round(snapshot.now, _TIME_DIGITS),
    )


def _alert(alert: Alert) -> AlertReport:
    evidence = list(filter(None, alert.evidence))  # a point from the state file has no line to quote
    return AlertReport(alert.rule, alert.severity, alert.cause, alert.summary, evidence, alert.advice)


def _notice(notice: Notice) -> NoticeReport:
    return NoticeReport(notice.rule, notice.summary, list(filter(None, notice.evidence)), notice.advice)


def _host(snapshot: Snapshot) -> str | None:
    """Where the job runs, which need not be where it is checked."""
    if not snapshot.is_local:
        details = snapshot.runner.details if snapshot.runner else None
        return (details or {}).get("nodes") or None
    seen = snapshot.last_check.members if snapshot.last_check and not snapshot.live else []
    return (seen and seen[0].host) or os.uname().nodename


def _logs(snapshot: Snapshot) -> list[str]:
    """Output that a runner has fetched has a name, but no path."""
    cursors = snapshot.log.cursors if snapshot.log else []
    files = [cursor.path for cursor in cursors if os.path.isabs(cursor.path)]
    return list(dict.fromkeys(files + (snapshot.tracker.paths if snapshot.tracker else [])))


def _add_numbers(report: Report, numbers: Numbers, verdict: Verdict) -> None:
    report.progress = replace(numbers.progress, eta_seconds=verdict.time_left)
    report.metrics |= {name: as_json_number(series.last.value) for name, series in numbers.series.items()}
    if "loss" in numbers.series:
        report.sparkline = charts.sparkline(numbers.series["loss"].points)


def _gpu(card: Gpu, snapshot: Snapshot) -> GpuReport:
    held = snapshot.vram_of_job(card)
    return GpuReport(card.index, card.name, card.used_bytes, card.total_bytes, held, card.temperature, card.utilization)


def _process(snapshot: Snapshot) -> ProcessReport:
    report = ProcessReport(exit_code=snapshot.exit_code, seconds=_seconds_run(snapshot), started=snapshot.started)
    if process := snapshot.process:
        report.pid = process.pid
        report.children = [_child(member) for member in process.members[1:] + process.survivors]
        if process.members:
            report.command = process.members[0].command
    return report


def _child(member: Member) -> ChildReport:
    return ChildReport(member.identity.pid, member.role, member.command, member.depth)


def _seconds_run(snapshot: Snapshot) -> int | None:
    until = _last_known_alive(snapshot)
    if not snapshot.started or not until:
        return None
    return round(max(0, until - snapshot.started))


def _last_known_alive(snapshot: Snapshot) -> float | None:
    if snapshot.live:
        return snapshot.now
    if snapshot.ended:
        return snapshot.ended
    signs = [source.modified for source in (snapshot.log, snapshot.tracker) if source]
    if snapshot.last_check:  # a check takes a sample only while the job lives
        signs += [sample.at for sample in snapshot.last_check.samples[-1:]]
    return max(filter(None, signs), default=None)


def masked(value: T, job: Job) -> T:
    """A struct with every text in it made safe to show or to store."""
    return msgspec.convert(_masked(msgspec.to_builtins(value), job.secrets), type(value))


def _masked(value: Any, secrets: list[str], is_path: bool = False) -> Any:
    if isinstance(value, str):
        return redact(value, secrets) if is_path else shorten(value, LONGEST_TEXT, secrets).replace("\n", " ")
    if isinstance(value, list):
        return [_masked(item, secrets, is_path) for item in value]
    if isinstance(value, dict):
        return {
            key: item if key in _NEVER_MASKED else _masked(item, secrets, is_path or key in _NEVER_CUT)
            for key, item in value.items()
        }
    return value


def _without_login(address: str) -> str:
    """`https://ann:secret@charts.example/a` becomes `https://charts.example/a`."""
    scheme, _, rest = address.partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"
