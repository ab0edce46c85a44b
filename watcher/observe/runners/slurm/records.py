"""Asks squeue and sacct, and makes a record of each row, whatever the release from 22.05 to 25.11."""

import re
import signal
from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct

from watcher.observe.runners.slurm import fields as read
from watcher.observe.runners.slurm.allocation import Allocation
from watcher.observe.runners.slurm.commands import SEPARATOR, release, run, split_rows
from watcher.observe.runners.slurm.log_paths import BatchJob, default_pattern, find_logs, uses
from watcher.observe.tree import shell_status
from watcher.support.errors import WatcherError

# A row that lacks one of the basic fields is unreadable. The others only add to it.
_QUEUE_BASICS = (
    *("JobID", "ArrayJobID", "ArrayTaskID", "State", "Reason", "exit_code", "RestartCnt", "NodeList"),
    *("TimeLimit", "SubmitTime", "StartTime", "EndTime", "UserName", "WorkDir", "StdOut", "StdErr", "Name"),
)
_QUEUE_FIELDS = (*_QUEUE_BASICS, "HetJobID")
_ACCOUNT_BASICS = ("JobID", "State", "ExitCode", "NodeList", "Timelimit", "Submit", "Start", "End", "JobName")
_ACCOUNT_FIELDS = (*_ACCOUNT_BASICS, "JobIDRaw")
_ACCOUNT_LOG_FIELDS = (*_ACCOUNT_FIELDS, "User", "WorkDir", "StdOut", "StdErr")  # from 24.05

# 100, the array task 100_3, the tasks 100_[4-9] that never started, or the component 100+1
_JOB_ID = re.compile(r"(?P<job>\d{1,10})(?:_(?P<task>\d{1,10})|_(?P<tasks>\[[\d,:%-]*\]?)|\+(?P<component>\d{1,3}))?")
_SLUID = re.compile(r"s[0-9A-Z]{13}")  # s0MHMAPMEVS900, the id of one start of a job

# Before 25.11, sacct takes 128 off a status, so a shell's 137 for a killed command reads as 9.
# Programs hardly ever exit with these numbers themselves, as they do with 1 (SIGHUP) and 2 (SIGINT).
_LIKELY_SIGNALS = (signal.SIGABRT, signal.SIGBUS, signal.SIGKILL, signal.SIGSEGV, signal.SIGTERM)
_WHOLE_STATUS_SINCE = (25, 11)

_Cells = dict[str, str]  # of one row, by the name of the field


class Record(Struct):
    """A row of either program. The job's id is empty if not even that could be read."""

    job: Allocation
    raw_id: int | None = None  # each task and each component has a number of its own
    array_id: int | None = None
    task: int | None = None
    unstarted_tasks: list[range] = []  # sacct has one row for all of them
    leader_id: int | None = None  # of a heterogeneous job: the component that runs the batch script
    problem: str = ""  # why the job's state is not known


def read_queue(selection: Sequence[str]) -> list[Record]:
    return _read(partial(_squeue, selection), _QUEUE_FIELDS, _QUEUE_BASICS, _from_queue)


def read_accounts(selection: Sequence[str]) -> list[Record]:
    ask = partial(_sacct, selection)
    try:
        return _read(ask, _ACCOUNT_LOG_FIELDS, _ACCOUNT_BASICS, _from_accounts)
    except FileNotFoundError:
        return []
    except WatcherError as error:
        if "Invalid field" not in str(error):
            raise
    return _read(ask, _ACCOUNT_FIELDS, _ACCOUNT_BASICS, _from_accounts)


def _squeue(selection: Sequence[str], fields: Sequence[str]) -> str:
    layout = ",".join(f"{field}:{SEPARATOR}" for field in fields)
    return run("squeue", "-h", "-r", "-a", "-t", "all", *selection, "-O", layout, harmless="Invalid job id specified")


def _sacct(selection: Sequence[str], fields: Sequence[str]) -> str:
    options = ("-X", "-n", "-P", f"--delimiter={SEPARATOR}", *selection, "-o", ",".join(fields))
    return run("sacct", *options, harmless="accounting storage is disabled")


def _read(
    ask: Callable[[Sequence[str]], str], fields: Sequence[str], basics: Sequence[str], parse: Callable[[_Cells], Record]
) -> list[Record]:
    table = split_rows(ask(fields), fields)
    rows = [dict.fromkeys(fields, "") | dict(zip(fields, cells, strict=False)) for cells in table]
    sluids = _sluids(ask, rows)
    records = [parse(row | {"SLUID": sluids.get(row["JobID"], "")}) for row in rows]
    for cells, record in zip(table, records, strict=True):
        has_extra_cells = any(cell.strip() for cell in cells[len(fields) :])
        if len(cells) < len(basics) or has_extra_cells or not record.job.id:
            record.job.name, record.problem = "", "a row of its answer cannot be read"
        else:
            record.problem = _problem(record.job)
    return records


def _sluids(ask: Callable[[Sequence[str]], str], rows: list[_Cells]) -> dict[str, str]:
    """By job id. Only recent releases have the field, so it is asked for only if a log is named after it."""
    if not uses([row.get(field, "") for row in rows for field in ("StdOut", "StdErr")], "S"):
        return {}
    try:
        lines = ask(("JobID", "SLUID")).split("\n")
    except WatcherError:
        return {}
    pairs = (line.removesuffix(SEPARATOR).partition(SEPARATOR) for line in lines)
    return {id: sluid for id, _, sluid in pairs if _SLUID.fullmatch(sluid)}


def _problem(job: Allocation) -> str:
    if not (job.waiting or job.running or job.over):
        return f"job {job.id} is in the state `{job.state}`, which watcher does not know"
    if job.state == "RUNNING" and job.started is None:  # without it the log is not read
        return f"the start time of job {job.id} cannot be read"
    return ""


def _identify(printed_id: str, job: Allocation) -> Record:
    if not (match := _JOB_ID.match(printed_id.strip())):
        return Record(job)
    number = int(match["job"])
    job.id = match[0]
    if match["task"]:
        return Record(job, array_id=number, task=int(match["task"]))
    if match["tasks"]:
        return Record(job, array_id=number, unstarted_tasks=read.task_ranges(match["tasks"]))
    if match["component"]:
        return Record(job, raw_id=number + int(match["component"]), leader_id=number)
    return Record(job, raw_id=number)


def _from_queue(row: _Cells) -> Record:
    job = Allocation(
        id="",
        state=read.text(row["State"]),
        name=row["Name"],
        reason=read.text(row["Reason"]),
        restarts=read.number(row["RestartCnt"]) or 0,
        nodes=read.text(row["NodeList"]),
        limit=read.time_limit(row["TimeLimit"]),
        submitted=read.moment(row["SubmitTime"]),
    )
    is_task = read.number(row["ArrayTaskID"]) is not None
    record = _identify(f"{row['ArrayJobID']}_{row['ArrayTaskID']}" if is_task else row["JobID"], job)
    record.raw_id = read.number(row["JobID"]) or record.raw_id
    record.leader_id = read.number(row["HetJobID"]) or record.leader_id
    if job.over:
        job.exit_code, job.ended = _exit_code(job, row["exit_code"]), read.moment(row["EndTime"])
    if _has_started(job):
        job.started = read.moment(row["StartTime"])
        _add_logs(record, _queue_patterns(row, is_task), row | {"User": row["UserName"]}, "squeue")
    return record


def _queue_patterns(row: _Cells, is_task: bool) -> list[str]:
    if row["StdErr"] == "N/A":  # up to 23.11, a job of srun or salloc: its StdOut is made up
        return []
    # Up to 23.11 the default is printed with the raw id, which is not the name of a task's or a component's log.
    printed_default = f"{row['WorkDir']}/slurm-{row['JobID']}.out"
    patterns = [row["StdOut"] or printed_default, row["StdErr"]]
    return [default_pattern(is_task) if pattern == printed_default else pattern for pattern in patterns]


def _from_accounts(row: _Cells) -> Record:
    job = Allocation(
        id="",
        state=read.text(row["State"]).partition(" ")[0],  # CANCELLED by 1001
        name=row["JobName"],
        nodes=read.text(row["NodeList"]),
        limit=read.time_limit(row["Timelimit"]),
        submitted=read.moment(row["Submit"]),
        ended=read.moment(row["End"]),
    )
    record = _identify(row["JobID"], job)
    record.raw_id = read.number(row["JobIDRaw"]) or record.raw_id
    if job.over:
        job.exit_code = _undo_offset(_exit_code(job, row["ExitCode"]))
    if _has_started(job):
        job.started = read.moment(row["Start"])
        if "StdOut" in row:
            _add_logs(record, [row["StdOut"], row["StdErr"]], row, "sacct")
    return record


def _has_started(job: Allocation) -> bool:
    """A job that was cancelled in the queue has a start time too, but no nodes."""
    return job.running or (job.over and bool(job.nodes))


def _exit_code(job: Allocation, field: str) -> int | None:
    """Slurm also prints 0 for a job that it has ended itself, which does not mean success."""
    return read.exit_status(field) or (0 if job.state == "COMPLETED" else None)


def _undo_offset(status: int | None) -> int | None:
    if status is None or status not in _LIKELY_SIGNALS:
        return status
    installed = release("sacct")
    return status if installed and installed >= _WHOLE_STATUS_SINCE else shell_status(-status)


def _add_logs(record: Record, fields: list[str], row: _Cells, program: str) -> None:
    if not (job_id := record.leader_id or record.raw_id):
        return
    job, patterns = record.job, [field for field in fields if read.text(field)]
    batch = BatchJob(
        program=program,
        job_id=job_id,
        array_id=record.array_id or job_id,
        task=record.task,
        name=job.name,
        user=row["User"],
        folder=row["WorkDir"],
        nodes=job.nodes,
        restarts=read.number(row.get("RestartCnt", "")),
        sluid=row["SLUID"] or None,
    )
    job.folder = batch.folder
    job.logs, job.requeue_renames_logs = find_logs(patterns, batch), uses(patterns, "NrS")
