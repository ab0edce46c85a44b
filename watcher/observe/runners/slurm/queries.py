"""Slurm jobs: squeue is asked about all of them at once, and sacct about those that squeue has forgotten."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from watcher.observe.runners.slurm.allocation import Allocation
from watcher.observe.runners.slurm.records import Record, read_accounts, read_queue
from watcher.support import isolate

HANDED_ON = ("TIMEOUT", "PREEMPTED", "COMPLETED")  # the ends after which a chain is meant to go on
_CHAIN_HISTORY = "now-14days"
_IDS_A_CALL = 5000  # Linux allows 128 KiB in one argument
_LARGEST_ID = 2**31 - 1  # squeue refuses a whole list for one id above it

Answer = Allocation | isolate.Failed


class Query(Struct, frozen=True):
    """A job id, or the name of a chain with the id of the link that was last seen."""

    id: str | None
    name: str | None = None


def read_allocations(queries: Sequence[Query]) -> list[Answer]:
    """An answer for each query."""
    known = _Known()
    own_jobs = ["-u", str(os.getuid())]
    queue_failures = _ask("squeue", read_queue, own_jobs, queries, known)
    missing = [query for query in queries if query not in queue_failures and not known.answers(query)]
    account_failures = _ask("sacct", read_accounts, [*own_jobs, "-S", _CHAIN_HISTORY], missing, known)
    return [
        queue_failures.get(query) or _answer(query, known) or account_failures.get(query) or _not_listed(query, known)
        for query in queries
    ]


class _Known:
    """The records so far, by each thing that a query may name."""

    def __init__(self) -> None:
        self.by_id: dict[str, Record] = {}
        self.by_array: dict[str, list[Record]] = defaultdict(list)
        self.by_name: dict[str, list[Record]] = defaultdict(list)
        self.nameless: list[Record] = []  # unreadable, so they may be any chain's
        self.anonymous: Record | None = None  # not even its id could be read, so it may be any job's

    def add(self, records: list[Record]) -> None:
        """The first record of a job counts, so squeue's comes before sacct's, and a sound one before a broken one."""
        for record in sorted(_join_components(records), key=lambda record: bool(record.problem)):
            if record.job.id not in self.by_id:
                self._index(record)

    def _index(self, record: Record) -> None:
        if record.job.id:
            self.by_id[record.job.id] = record
        else:
            self.anonymous = record
        if record.array_id:
            self.by_array[str(record.array_id)].append(record)
        if record.raw_id and record.raw_id != record.array_id:  # a task answers to its own number as well
            self.by_id.setdefault(str(record.raw_id), record)
        if record.problem and not record.job.name:
            self.nameless.append(record)
        elif record.leader_id in (None, record.raw_id):  # a further component is no link of a chain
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
    known: _Known,
) -> dict[Query, isolate.Failed]:
    """Adds the program's records to what is known, and returns the queries for which it failed."""
    calls = _calls(queries, own_jobs)
    failures: dict[Query, isolate.Failed] = {}
    for selection, records in isolate.calls({selection: partial(read, selection) for selection in calls}):
        if isinstance(records, isolate.Failed):
            failures |= dict.fromkeys(calls[selection], isolate.Failed(f"{program}: {records.why}"))
            continue
        for record in records:
            record.problem = record.problem and f"{program}: {record.problem}"
        known.add(records)
    return failures


def _calls(queries: Sequence[Query], own_jobs: list[str]) -> dict[tuple[str, ...], list[Query]]:
    """The options that select the jobs of each call, with the queries that it serves."""
    if any(query.name for query in queries):  # Slurm's filters narrow each other, so it is asked for all
        return {tuple(own_jobs): list(queries)}
    # A task is asked for by its array: squeue crashes on a task far beyond the array's end.
    by_number: dict[int, list[Query]] = defaultdict(list)
    for query in queries:
        by_number[int((query.id or "0").partition("_")[0])].append(query)
    numbers = sorted(number for number in by_number if 0 < number <= _LARGEST_ID)
    batches = (numbers[start : start + _IDS_A_CALL] for start in range(0, len(numbers), _IDS_A_CALL))
    return {
        ("-j", ",".join(map(str, batch))): [query for number in batch for query in by_number[number]]
        for batch in batches
    }


def _join_components(records: list[Record]) -> list[Record]:
    """The leader of a heterogeneous job stands for all of it. Each component goes by its own number."""
    components = defaultdict(list)
    for record in records:
        if record.leader_id:
            record.job.id = str(record.raw_id)
            components[record.leader_id].append(record)
    for leader_id, parts in components.items():
        parts.sort(key=lambda part: part.raw_id or 0)
        leader = parts[0]
        if leader.raw_id == leader_id:
            job, telling = leader.job, min(parts, key=_weight)
            job.nodes = ",".join(dict.fromkeys(part.job.nodes for part in parts if part.job.nodes))
            job.state, job.reason, job.exit_code = telling.job.state, telling.job.reason, telling.job.exit_code
            leader.problem = telling.problem
    return records


def _weight(component: Record) -> int:
    """The lowest gives the whole job its state. A component may be cancelled to free its nodes early."""
    if component.job.running or component.job.waiting:
        return 0
    if component.problem:
        return 1
    return {"FAILED": 3, "COMPLETED": 4, "CANCELLED": 4}.get(component.job.state, 2)


def _answer(query: Query, known: _Known) -> Answer | None:
    if query.name:
        return _answer_chain(known.by_name.get(query.name, []), known.nameless)
    id = query.id or ""
    if record := known.find(id):
        return isolate.Failed(record.problem) if record.problem else replace(record.job, id=id)
    if tasks := known.by_array.get(id):
        example = next((task.job.id for task in tasks if task.task is not None), f"{id}_1")
        return isolate.Failed(f"job {id} is an array; name one task, as in `slurm: {example}`")
    return None


def _not_listed(query: Query, known: _Known) -> Answer:
    if known.anonymous:
        return isolate.Failed(known.anonymous.problem)
    return Allocation(query.id or "", "FORGOTTEN")


def _answer_chain(named: list[Record], nameless: list[Record]) -> Answer | None:
    """A row that cannot be understood may be the link that is running, so the chain has then not ended."""
    links = [record.job for record in named if not record.problem]
    current = _current_link(links) if links else None
    if current and current.running:
        return current
    doubts = [record for record in named if record.problem]
    doubts += [record for record in nameless if not current or _order(record.job) > _order(current)]
    return isolate.Failed(doubts[0].problem) if doubts else current


def _order(link: Allocation) -> list[float]:
    return [int(part) for part in re.findall(r"\d{1,10}", link.id)] or [math.inf]


def _current_link(links: list[Allocation]) -> Allocation:
    links = sorted(links, key=_order)
    # A successor that was cancelled in the queue says nothing about how the run ended.
    ended = [link for link in links if link.over]
    last = max(ended, key=lambda link: (link.started is not None, link.ended or 0), default=None)
    ahead = [link for link in links if link.running] + [link for link in links if link.waiting and not link.doomed]
    if not ahead:
        return _final_link(links, last)
    current, *successors = ahead
    return replace(current, has_successor=bool(successors), broken_link=last if _broke(last, current) else None)


def _final_link(links: list[Allocation], last: Allocation | None) -> Allocation:
    """A link that failed says more than the successor which can never start because of it."""
    if last and last.state != "COMPLETED":
        return last
    return next((link for link in links if link.doomed), last or links[-1])


def _broke(last: Allocation | None, current: Allocation) -> bool:
    """Did the last link end badly, with the current one already queued behind it?"""
    if not last or not last.started or last.state in HANDED_ON:
        return False
    return (current.submitted or 0) <= (last.ended or 0)
