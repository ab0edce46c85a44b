"""What a job's stage and status message mean."""

import re

from watcher.model.mounts import UNREACHABLE
from watcher.model.runner import Obstacle, RunnerPhase, RunnerStatus
from watcher.observe.runners.hf_job.advice import TIME_FLAG, advice_for
from watcher.observe.runners.hf_job.records import CANCELED, COMPLETED, DELETED, ERROR, RUNNING, SCHEDULING, Record

_PHASES: dict[str, RunnerPhase] = {SCHEDULING: "pending", RUNNING: "running"}

# The wording of the messages is not documented, so it is matched loosely.
_EXIT_CODE = r"(?i)exit(?:ed with)?[ _]?(?:code|status)\W{0,3}(\d{1,3})\b"  # Job failed with exit code: 1.
_CAUSES = (
    ("host_oom", r"(?i)OOM ?Killed|memory limit exceeded"),  # Job failed with exit code: 137. Reason: OOMKilled
    ("disk_full", r"(?i)storage limit|ephemeral.{0,20}storage"),  # Workload evicted, storage limit exceeded (50G)
    ("evicted", r"(?i)\bevicted\b"),
    ("time_limit", r"(?i)^job (?:timeout|timed out)|deadline ?exceeded"),  # Job timeout
)
_NO_HARDWARE = r"(?i)schedul|capacity"  # Scheduling failure: not enough hardware capacity
_NO_IMAGE = r"(?i)image|\bpull|\bbuild"  # ErrImagePull
_NO_COMMAND = r"(?i)StartError|executable file not found|exec format error"  # Exit code: 128. Reason: StartError


def status_of(record: Record, restarts: int, has_printed: bool) -> RunnerStatus:
    """All that the record alone tells. `has_printed`: a line of its log has been seen."""
    status = RunnerStatus(
        phase=_PHASES.get(record.stage, "ended"),
        id=record.id,
        started=record.started,
        ended=record.ended if record.is_over else None,
        limit=record.limit,
        restarts=restarts,
        evidence=_evidence(record),
        time_flag=TIME_FLAG,
        loses_disk=True,
        mounts=UNREACHABLE,
        details=_details(record, restarts),
    )
    if record.stage == SCHEDULING:
        status.reason, status.has_output = record.quotable_message, False
    elif record.stage == COMPLETED:
        status.exit_code = 0
    elif record.stage == CANCELED:
        status.cause = "cancelled"
    elif record.stage == DELETED:
        status.cause, status.summary = "cancelled", "it was deleted"
    elif record.stage == ERROR:
        explain_failure(status, record.message)
        status.obstacle = None if has_printed else _why_it_never_started(record, status)
    if status.cause == "time_limit":
        status.limit = record.limit or _whole_minutes_run(record)
    status.advice = advice_for(record.flavour, knows_its_limit=bool(status.limit))
    return status


def explain_failure(status: RunnerStatus, message: str) -> None:
    status.failed = True
    status.cause = next((cause for cause, sign in _CAUSES if re.search(sign, message)), None)
    if match := re.search(_EXIT_CODE, message):
        status.exit_code = int(match[1]) or None


def _whole_minutes_run(record: Record) -> int | None:
    """In seconds. For a job that has timed out, that was its limit, whether or not the Hub names one."""
    if not record.started or not record.ended:
        return None
    return 60 * max(1, round((record.ended - record.started) / 60))


def _why_it_never_started(record: Record, status: RunnerStatus) -> Obstacle | None:
    evidence = (status.evidence,)
    if re.search(_NO_COMMAND, record.message):
        advice = "check the command's first word, and that the image has that program"
        return Obstacle("its command could not be started", advice, evidence, "file_not_found")
    if re.search(_NO_HARDWARE, record.message) or (status.cause == "time_limit" and not record.started):
        advice = "start it again, with another `--flavor` or a longer `--scheduling-timeout`"
        return Obstacle("it never started: no hardware came free", advice, evidence, "time_limit")
    if status.cause:
        return None
    if re.search(_NO_IMAGE, record.message):
        advice = "check the image's name and tag, and that it is public or its Space builds"
        return Obstacle("it never started: its image could not be had", advice, evidence, "file_not_found")
    if record.started or status.exit_code:
        return None
    return Obstacle("it failed before it printed anything", "see its page, and start it again", evidence, "exception")


def _evidence(record: Record) -> str:
    said = f" ({record.quotable_message})" if record.quotable_message else ""
    return f"the Hub: the job's stage is {record.stage}{said}"


def _details(record: Record, restarts: int) -> dict[str, object]:
    return {
        "id": f"{record.owner}/{record.id}",
        "label": record.name or None,
        "state": record.stage,
        "message": record.quotable_message or None,
        "flavor": record.flavour or None,
        "limit_seconds": record.limit,
        "restarts": restarts,
    }
