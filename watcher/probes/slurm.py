"""Slurm jobs: one squeue call for all of them, and one sacct call for those that squeue has forgotten."""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from watcher import guard
from watcher.errors import WatcherError
from watcher.model.allocation import Allocation
from watcher.probes.tree import shell_status

_GAP = "\x1f"  # names and paths may hold any printable character
_QUEUE_FIELDS = (
    *("JobID", "ArrayJobID", "ArrayTaskID", "State", "Reason", "exit_code", "RestartCnt", "NodeList"),
    *("TimeLimit", "SubmitTime", "StartTime", "EndTime", "UserName", "WorkDir", "StdOut", "StdErr", "Name"),
)
_ACCOUNT_FIELDS = ("JobID", "State", "ExitCode", "NodeList", "Timelimit", "Submit", "Start", "End", "JobName")
HANDED_ON = ("TIMEOUT", "PREEMPTED", "COMPLETED")  # the ends after which a chain is meant to go on


class Query:
    """A job id, or the name of a chain with the id of the link that was last seen."""

    def __init__(self, id: str | None, name: str | None = None) -> None:
        self.id, self.name = id, name

    def among(self, known: list[Allocation]) -> list[Allocation]:
        if self.name:
            return [job for job in known if job.name == self.name]
        return [job for job in known if job.id == self.id or job.id.startswith(f"{self.id}_")]

    def is_answered(self, known: list[Allocation]) -> bool:
        found = self.among(known)
        return bool(found) and (not self.name or not self.id or any(job.id == self.id for job in found))


def read_allocations(queries: Sequence[Query]) -> list[Allocation | guard.Failed]:
    """An answer for each query."""
    known = guard.call(partial(_queue, queries))
    if isinstance(known, guard.Failed):
        return [guard.Failed(f"squeue: {known.why}")] * len(queries)
    older: list[Allocation] | guard.Failed = []
    if missing := [query for query in queries if not query.is_answered(known)]:
        older = guard.call(partial(_accounts, missing))
    if not isinstance(older, guard.Failed):
        listed = {job.id for job in known}
        known += [job for job in older if job.id not in listed]
    answers: list[Allocation | guard.Failed] = []
    for query in queries:
        found = query.among(known)
        if not found and isinstance(older, guard.Failed):
            answers.append(guard.Failed(f"sacct: {older.why}"))
        elif not found:
            answers.append(Allocation(query.id or "", "FORGOTTEN"))
        elif query.name:
            answers.append(_current_link(found))
        elif found[0].id != query.id:
            answers.append(guard.Failed(f"job {query.id} is an array; name one task, as in `slurm: {found[0].id}`"))
        else:
            answers.append(found[0])
    return answers


def _current_link(links: list[Allocation]) -> Allocation:
    links = sorted(links, key=lambda link: [int(part) for part in re.findall(r"\d+", link.id)])
    ran = [link for link in links if not link.running and not link.waiting]
    # A successor that was cancelled in the queue says nothing about how the run ended.
    last = max(ran, key=lambda link: (link.started is not None, link.ended or 0), default=None)
    ahead = [link for link in links if link.running] + [link for link in links if link.waiting and not link.doomed]
    if not ahead:
        doomed = next((link for link in links if link.doomed), None)
        return (doomed if doomed and (not last or last.state == "COMPLETED") else last) or links[-1]
    current = ahead[0]
    chained = last and (current.submitted or 0) <= (last.ended or 0)
    broken = last if last and chained and last.started and last.state not in HANDED_ON else None
    return replace(current, has_successor=len(ahead) > 1, broken_link=broken)


def _run(*command: str, harmless: str) -> Iterator[list[str]]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SACCT_"))}
    done = subprocess.run(
        command, env={**environment, "SLURM_TIME_FORMAT": "%s"}, capture_output=True, errors="replace", check=False
    )
    if done.returncode and harmless not in done.stderr:
        raise WatcherError(done.stderr.strip().rpartition("\n")[2] or f"it exited with status {done.returncode}")
    return (line.split(_GAP) for line in done.stdout.split("\n") if _GAP in line)


def _queue(queries: Sequence[Query]) -> list[Allocation]:
    by_name = any(query.name for query in queries)
    which = ["-u", str(os.getuid())] if by_name else ["-j", ",".join(sorted({query.id or "" for query in queries}))]
    fields = ",".join(f"{field}:{_GAP}" for field in _QUEUE_FIELDS)
    rows = _run("squeue", "-h", "-r", "-a", "-t", "all", *which, "-O", fields, harmless="Invalid job id")
    return [job for row in rows for job in _from_queue(dict(zip(_QUEUE_FIELDS, row, strict=False)))]


def _from_queue(row: dict[str, str]) -> list[Allocation]:
    is_task = row["ArrayTaskID"].isdigit()
    job = Allocation(
        id=f"{row['ArrayJobID']}_{row['ArrayTaskID']}" if is_task else row["JobID"],
        state=row["State"],
        name=row["Name"],
        reason="" if row["Reason"] == "None" else row["Reason"],
        restarts=int(row["RestartCnt"]),
        nodes=row["NodeList"],
        limit=_limit(row["TimeLimit"]),
        submitted=_time(row["SubmitTime"]),
    )
    if not job.waiting and job.nodes:
        job.started = _time(row["StartTime"])
        default = "slurm-%A_%a.out" if is_task else "slurm-%j.out"
        patterns = [row["StdOut"] or default] + ([row["StdErr"]] if row["StdErr"] else [])
        job.logs = list(dict.fromkeys(_expand(pattern, row) for pattern in patterns if pattern != os.devnull))
    if not job.waiting and not job.running:
        status = int(row["exit_code"])
        job.exit_code, job.ended = _status(status >> 8 & 0xFF, status & 0x7F), _time(row["EndTime"])
    # A task answers to its own raw id as well.
    return [job, replace(job, id=row["JobID"], name="")] if is_task and row["JobID"] != row["ArrayJobID"] else [job]


def _expand(pattern: str, row: dict[str, str]) -> str:
    """sbatch's file name patterns. The host name that %N stands for is not known, so it becomes a glob."""
    task = row["ArrayTaskID"] if row["ArrayTaskID"].isdigit() else "4294967294"
    values = {"j": row["JobID"], "J": row["JobID"], "A": row["ArrayJobID"], "a": task, "n": "0", "t": "0"}
    words = {"x": row["Name"], "u": row["UserName"], "s": "batch", "N": "*", "%": "%"}
    path = re.sub(
        r"%(\d{0,2})([jJAantxusN%])",
        lambda match: words.get(match[2]) or values[match[2]].zfill(int(match[1] or 0)),
        pattern,
    )
    return os.path.join(row["WorkDir"], path)


def _accounts(queries: Sequence[Query]) -> list[Allocation]:
    if any(query.name for query in queries):  # sacct's filters narrow each other, so it is asked for all
        which = ["-u", str(os.getuid()), "-S", "now-14days"]
    else:
        which = ["-j", ",".join(sorted({query.id or "" for query in queries}))]
    command = ("sacct", "-X", "-n", "-P", f"--delimiter={_GAP}", *which, "-o", ",".join(_ACCOUNT_FIELDS))
    try:
        rows = list(_run(*command, harmless="accounting storage is disabled"))
    except FileNotFoundError:
        return []
    return [_from_accounts(dict(zip(_ACCOUNT_FIELDS, row, strict=False))) for row in rows]


def _from_accounts(row: dict[str, str]) -> Allocation:
    code, _, signal = row["ExitCode"].partition(":")
    nodes = "" if row["NodeList"] == "None assigned" else row["NodeList"]
    job = Allocation(
        id=row["JobID"],
        state=row["State"].split()[0],
        name=row["JobName"],
        nodes=nodes,
        limit=_limit(row["Timelimit"]),
        submitted=_time(row["Submit"]),
        started=_time(row["Start"]) if nodes else None,
        ended=_time(row["End"]),
    )
    if not job.running and not job.waiting:
        job.exit_code = _status(int(code), int(signal)) or (0 if job.state == "COMPLETED" else None)
    return job


def _status(code: int, signal: int) -> int:
    return code or shell_status(-signal)


def _time(text: str) -> float | None:
    return float(text) if text.isdigit() else None


def _limit(text: str) -> float | None:
    """`1-02:03:04` or `3:04`. No limit may be shown as a year."""
    if not (match := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", text)):
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds if days < 364 else None
