"""The verdict as plain, masked values: what `--json` prints, what templates get, and what an outbox keeps."""

import math
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from watcher import chart as charts
from watcher.job import Job
from watcher.model.log import Log, Progress
from watcher.model.severity import Severity
from watcher.redact import clip, redact
from watcher.snapshot import Member, Snapshot, State
from watcher.verdict import Verdict

_LONGEST_TEXT = 400
_ALWAYS = ("loss", "alpha", "grad_norm")
_OWN_WORDS = ("status", "state", "severity", "rule", "cause")

T = TypeVar("T")


class AlertReport(Struct):
    rule: str
    severity: Severity
    cause: str | None
    summary: str
    evidence: list[str]
    advice: list[str]


class Child(Struct):
    pid: int
    role: str
    command: str
    depth: int


class ProcessReport(Struct):
    pid: int | None = None
    exit_code: int | None = None
    children: list[Child] = []
    command: str | None = None
    seconds: float | None = None


class SlurmReport(Struct):
    id: str
    state: str
    reason: str
    nodes: str
    limit_seconds: float | None
    restarts: int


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
    evidence: list[str] = []  # of a good end
    alerts: list[AlertReport] = []
    progress: Progress = field(default_factory=Progress)
    metrics: dict[str, float | str | None] = field(default_factory=lambda: dict.fromkeys(_ALWAYS))
    sparkline: str = ""
    alpha_limit: float | None = None
    process: ProcessReport = field(default_factory=ProcessReport)
    slurm: SlurmReport | None = None
    gpus: list[GpuReport] = []
    tail: list[str] = []
    chart_url: str | None = None
    notes: list[str] = []
    delivery: list[Delivery] = []
    file: str = ""
    checked_at: float = 0


def build(job: Job, seen: Snapshot, verdict: Verdict) -> tuple[Report, charts.Chart | None]:
    log = seen.log or Log()
    latest = {name: series.last.value for name, series in log.series.items()}
    report = Report(
        job=job.name,
        status=verdict.status,
        state=verdict.ending.state,
        summary=verdict.alerts[0].summary if verdict.alerts else verdict.ending.summary,
        evidence=verdict.ending.evidence if verdict.ending.state == "finished" else [],
        alerts=[AlertReport(a.rule, a.severity, a.cause, a.summary, a.evidence, a.advice) for a in verdict.alerts],
        progress=msgspec.structs.replace(log.progress, eta_seconds=verdict.time_left),
        metrics={name: _number(latest.get(name)) for name in (*_ALWAYS, *latest)},
        sparkline=charts.sparkline(log.series["loss"].points) if "loss" in log.series else "",
        alpha_limit=job.thresholds.alpha,
        process=_process(seen),
        gpus=[
            GpuReport(g.index, g.name, g.used_bytes, g.total_bytes, seen.vram_of_job(g), g.temperature, g.utilization)
            for g in seen.gpus
        ],
        tail=log.tail,
        notes=verdict.notes,
        checked_at=round(seen.now, 3),
    )
    if slurm := seen.allocation:
        report.slurm = SlurmReport(slurm.id, slurm.state, slurm.reason, slurm.nodes, slurm.limit, slurm.restarts)
    report = masked(report, job)
    report.file = redact(str(job.path))
    chart = charts.build(job, seen.log, next((alert.offset for alert in verdict.alerts if alert.rule == "nan"), None))
    if chart and job.quickchart:
        report.chart_url = charts.url(chart, _without_login(job.quickchart))
    return report, chart


def _number(value: float | None) -> float | str | None:
    return value if value is None or math.isfinite(value) else str(value)


def _process(seen: Snapshot) -> ProcessReport:
    def child(member: Member) -> Child:
        return Child(member.identity.pid, member.role, member.command, member.depth)

    process, ended = seen.process, seen.allocation.ended if seen.allocation else None
    until = seen.now if seen.live else ended or (seen.log.modified if seen.log else None)
    return ProcessReport(
        pid=process.pid if process else None,
        exit_code=seen.exit_code,
        children=[child(member) for member in process.members[1:] + process.survivors] if process else [],
        command=process.members[0].command if process and process.members else None,
        seconds=round(max(0, until - seen.started)) if seen.started and until else None,
    )


def masked(value: T, job: Job) -> T:
    """A struct with every text in it made safe to show or to store."""
    return msgspec.convert(_masked(msgspec.to_builtins(value), job.secrets), type(value))


def _masked(value: Any, secrets: list[str]) -> Any:
    if isinstance(value, str):
        return clip(redact(value, secrets).replace("\n", " "), _LONGEST_TEXT)
    if isinstance(value, list):
        return [_masked(item, secrets) for item in value]
    if isinstance(value, dict):
        return {key: item if key in _OWN_WORDS else _masked(item, secrets) for key, item in value.items()}
    return value


def _without_login(address: str) -> str:
    scheme, _, rest = address.partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"
