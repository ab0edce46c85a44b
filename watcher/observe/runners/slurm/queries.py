"""Slurm jobs: squeue is asked about all of them at once, and sacct about those that squeue has forgotten."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from watcher.observe.runners.slurm import chains
from watcher.observe.runners.slurm.allocation import Allocation
from watcher.observe.runners.slurm.records import Record, read_accounts, read_queue
from watcher.support import isolate

_CHAIN_HISTORY = "now-14days"
_IDS_A_CALL = 5000  # Linux allows 128 KiB in one argument
_LARGEST_ID = 2**31 - 1  # squeue refuses a whole list for one id above it
# Which component gives a heterogeneous job its state: the lowest. One may be cancelled just to free its nodes early.
_LIVE, _UNREADABLE, _ENDED_BY_SLURM, _FAILED, _ENDED_WELL = range(5)
_PRECEDENCE_OF_ENDS = {"FAILED": _FAILED, "COMPLETED": _ENDED_WELL, "CANCELLED": _ENDED_WELL}

_Lookup = Allocation | isolate.Failed


class Query(Struct, frozen=True):
    """A job id, or the name of a chain with the id of its job that was last seen."""

    id: str | None
    name: str | None = None


def read_allocations(queries: Sequence[Query]) -> list[_Lookup]:
    """An answer for each query."""
    index = _Index()
    own_jobs = ["-u", str(os.getuid())]
    queue_failures = _ask("squeue", read_queue, own_jobs, queries, index)
    missing = [query for query in queries if query not in queue_failures and not index.answers(query)]
    account_failures = _ask("sacct", read_accounts, [*own_jobs, "-S", _CHAIN_HISTORY], missing, index)
    return [
        queue_failures.get(query) or _answer(query, index) or account_failures.get(query) or _not_listed(query, index)
        for query in queries
    ]


class _Index:
    """The records so far, by each thing that a query may name."""

    def __init__(self) -> None:
        self.by_id: dict[str, Record] = {}
        self.by_array: dict[str, list[Record]] = defaultdict(list)
        self.by_name: dict[str, list[Record]] = defaultdict(list)
        self.without_name: list[Record] = []  # unreadable, so they may be any chain's
        self.without_id: Record | None = None  # not even its id could be read, so it may be any job's

    def add(self, records: list[Record]) -> None:
        """A job's first record counts: squeue's before sacct's, and a readable one before a broken one."""
        for record in sorted(_join_components(records), key=lambda record: bool(record.problem)):
            if record.job.id not in self.by_id:
                self._insert(record)

    def _insert(self, record: Record) -> None:
        if record.job.id:
            self.by_id[record.job.id] = record
        else:
            self.without_id = record
        if record.array_id:
            self.by_array[str(record.array_id)].append(record)
        if record.raw_id and record.raw_id != record.array_id:  # a task can be named by its own number too
            self.by_id.setdefault(str(record.raw_id), record)
        if record.problem and not record.job.name:
            self.without_name.append(record)
        elif record.leader_id in (None, record.raw_id):  # only the leading component counts as a job of a chain
            self.by_name[record.job.name].append(record)

    def find(self, id: str) -> Record | None:
        if id in self.by_id:
            return self.by_id[id]
        array, _, task = id.partition("_")
        records = self.by_array.get(array, []) if task else []
        return next((record for record in records if any(int(task) in tasks for tasks in record.unstarted_tasks)), None)

    def answers(self, query: Query) -> bool:
        if query.name and query.name not in self.by_name:
            return False
        return not query.id or bool(self.find(query.id)) or query.id in self.by_array


def _ask(
    program: str,
    read: Callable[[Sequence[str]], list[Record]],
    own_jobs: list[str],
    queries: Sequence[Query],
    index: _Index,
) -> dict[Query, isolate.Failed]:
    """Adds the program's records to the index, and returns the queries for which it failed."""
    calls = _calls(queries, own_jobs)
    failures: dict[Query, isolate.Failed] = {}
    for selection, records in isolate.calls({selection: partial(read, selection) for selection in calls}):
        if isinstance(records, isolate.Failed):
            failures |= dict.fromkeys(calls[selection], isolate.Failed(f"{program}: {records.why}"))
            continue
        for record in records:
            record.problem = record.problem and f"{program}: {record.problem}"
        index.add(records)
    return failures


def _calls(queries: Sequence[Query], own_jobs: list[str]) -> dict[tuple[str, ...], list[Query]]:
    """The options that select the jobs of each call, with the queries that it serves."""
    if any(query.name for query in queries):  # Slurm's filters narrow each other, so it is asked for all
        return {tuple(own_jobs): list(queries)}
    by_number = _by_job_number(queries)
    numbers = sorted(number for number in by_number if 0 < number <= _LARGEST_ID)
    calls: dict[tuple[str, ...], list[Query]] = {}
    for start in range(0, len(numbers), _IDS_A_CALL):
        batch = numbers[start : start + _IDS_A_CALL]
        calls["-j", ",".join(map(str, batch))] = [query for number in batch for query in by_number[number]]
    return calls


def _by_job_number(queries: Sequence[Query]) -> dict[int, list[Query]]:
    """A task is asked for by its array's number, since squeue crashes on a task far beyond the array's end."""
    by_number = defaultdict(list)
    for query in queries:
        number, _, _ = (query.id or "0").partition("_")
        by_number[int(number)].append(query)
    return by_number


def _join_components(records: list[Record]) -> list[Record]:
    """The leader of a heterogeneous job represents all of it. Each component is listed under its own number."""
    components = defaultdict(list)
    for record in records:
        if record.leader_id:
            record.job.id = str(record.raw_id)
            components[record.leader_id].append(record)
    for leader_id, parts in components.items():
        parts.sort(key=lambda part: part.raw_id or 0)
        leader = parts[0]
        if leader.raw_id == leader_id:
            job, deciding = leader.job, min(parts, key=_precedence)
            job.nodes = ",".join(dict.fromkeys(part.job.nodes for part in parts if part.job.nodes))
            job.state, job.reason, job.exit_code = deciding.job.state, deciding.job.reason, deciding.job.exit_code
            leader.problem = deciding.problem
    return records


def _precedence(component: Record) -> int:
    if component.job.running or component.job.waiting:
        return _LIVE
    if component.problem:
        return _UNREADABLE
    return _PRECEDENCE_OF_ENDS.get(component.job.state, _ENDED_BY_SLURM)


def _answer(query: Query, index: _Index) -> _Lookup | None:
    if query.name:
        return _answer_chain(index.by_name.get(query.name, []), index.without_name)
    id = query.id or ""
    if record := index.find(id):
        return isolate.Failed(record.problem) if record.problem else replace(record.job, id=id)
    if tasks := index.by_array.get(id):
        example = next((task.job.id for task in tasks if task.task is not None), f"{id}_1")
        return isolate.Failed(f"job {id} is an array; name one task, as in `slurm: {example}`")
    return None


def _not_listed(query: Query, index: _Index) -> _Lookup:
    if index.without_id:
        return isolate.Failed(index.without_id.problem)
    return Allocation(query.id or "", "FORGOTTEN")


def _answer_chain(named: list[Record], without_name: list[Record]) -> _Lookup | None:
    """A row that cannot be understood may be the chain's running job, so the chain does not count as ended."""
    current = chains.current_job([record.job for record in named if not record.problem])
    if current and current.running:
        return current
    if problem := _chain_problem(named, without_name, current):
        return isolate.Failed(problem)
    return current


def _chain_problem(named: list[Record], without_name: list[Record], current: Allocation | None) -> str | None:
    for record in named:
        if record.problem:
            return record.problem
    for record in without_name:
        if not current or chains.submission_order(record.job) > chains.submission_order(current):
            return record.problem
    return None
