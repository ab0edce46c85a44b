"""What is known of a job that can tell its trackers' runs from those of others."""

import math
import os
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from watcher.jobfile.schema import Job
from watcher.model.found import Found
from watcher.model.log import Log
from watcher.model.mounts import SHARED, Mounts
from watcher.model.process import Member, Process
from watcher.model.run import RunState
from watcher.model.snapshot import Snapshot
from watcher.observe import exit_file
from watcher.observe.finding import places
from watcher.observe.logs.reading.source import opened
from watcher.observe.summaries import logs_a_loss
from watcher.observe.tree import this_machine
from watcher.support.errors import WatcherError

_MOST_COMMANDS = 8
_MOST_FOLDERS = 8
_MOST_LOGS = 4
_LOG_REACH = 64 * 1024  # from either end


class JobFacts(Struct, kw_only=True):
    started: float | None  # with none, only a run that names one of its PIDs is taken
    since: float  # it was alive then, or began then
    ended: float = math.inf
    live_pid: int | None = None  # of its main process, on this machine
    cwd: str | None = None
    other_cwds: list[str] = []  # of its other processes
    folders: list[str] = []  # that it was told to write in
    mounts: Mounts = SHARED  # the paths here are this machine's
    hosts: list[str] = []
    pids: set[int] = set()
    has_unseen_processes: bool = False  # it may have had some that no check saw
    commands: str = ""
    held: set[Path] = set()
    logs: list[str] = []
    log_text: str = ""  # their first and last lines
    trained_at: float = 0  # when a log that shows a loss was last written
    exit_file: str | None = None  # if it was launched
    is_remote: bool = False
    known: tuple[str, ...] = ()  # what earlier checks took for its trackers
    contested: dict[str, float] = {}  # as in `Found`

    @property
    def cwds(self) -> list[str]:
        return [*filter(None, [self.cwd]), *self.other_cwds]


def facts_of(job: Job, snapshot: Snapshot) -> JobFacts:
    facts = _from_records(job, snapshot)
    if not snapshot.live:
        facts.ended = _end(job, snapshot)
    if not snapshot.process:
        _add_remote(facts, snapshot)
    elif snapshot.process.alive:
        facts.cwd = facts.cwd or snapshot.process.cwd
        _add_live(facts, snapshot.process.members)
        facts.hosts = (snapshot.runner and snapshot.runner.hosts) or facts.hosts
    else:
        _add_ended(facts, job, snapshot.process, snapshot.last_check or RunState())
    facts.folders = list(dict.fromkeys(facts.folders))[:_MOST_FOLDERS]
    return facts


def _from_records(job: Job, snapshot: Snapshot) -> JobFacts:
    before, found = snapshot.last_check or RunState(), snapshot.found or Found()
    facts = JobFacts(
        started=snapshot.started,
        since=snapshot.started or snapshot.now,
        cwd=found.cwd or before.trail.cwd,
        folders=[*found.folders, *before.trail.folders],
        mounts=snapshot.mounts,
        hosts=[this_machine().host],
        pids={member.pid for member in before.members},
        known=found.trackers,
        contested=found.contested,
    )
    if job.launched:
        facts.exit_file = job.exit_file
    if snapshot.log:
        _add_log(facts, snapshot.log)
    if snapshot.fetched:
        facts.log_text = snapshot.fetched.text[-2 * _LOG_REACH :].decode(errors="replace")
    return facts


def _add_log(facts: JobFacts, log: Log) -> None:
    facts.logs = [cursor.path for cursor in log.cursors if os.path.isabs(cursor.path)]
    for cursor in log.cursors[:_MOST_LOGS]:
        with suppress(OSError, WatcherError), opened(Path(cursor.path)) as source:
            head_end = cursor.run_start + _LOG_REACH
            tail = source.read(max(head_end, source.size - _LOG_REACH), source.size)
            facts.log_text += (source.read(cursor.run_start, head_end) + tail).decode(errors="replace") + "\n"
    if logs_a_loss(log):
        facts.trained_at = log.modified


def _end(job: Job, snapshot: Snapshot) -> float:
    with suppress(OSError, WatcherError):  # the exit file's own probe reports that
        return snapshot.ended or exit_file.exited_at(job, snapshot) or math.inf
    return math.inf


def _add_remote(facts: JobFacts, snapshot: Snapshot) -> None:
    facts.is_remote = facts.has_unseen_processes = True
    if snapshot.runner:
        facts.cwd, facts.hosts = snapshot.runner.cwd or facts.cwd, snapshot.runner.hosts


def _add_live(facts: JobFacts, members: list[Member]) -> None:
    pids = [member.identity.pid for member in members]
    one_for_each_command = {member.command: member.identity.pid for member in reversed(members)}
    facts.live_pid, facts.held = pids[0], places.held_by(pids, facts.mounts)
    facts.commands = " ".join(one_for_each_command)
    facts.pids |= set(pids)
    facts.cwd = places.cwd_of(pids[0], facts.mounts) or facts.cwd
    for pid in list(one_for_each_command.values())[-_MOST_COMMANDS:]:
        _add_program(facts, pid)


def _add_program(facts: JobFacts, pid: int) -> None:
    facts.folders = [*places.named_by(pid, facts.mounts), *facts.folders]
    if (cwd := places.cwd_of(pid, facts.mounts)) and cwd != facts.cwd:  # a script has run `cd`
        facts.other_cwds.append(cwd)
    if inner := places.inner_pids(pid):
        facts.pids, facts.hosts = facts.pids | inner, []  # a container has a host name of its own too


def _add_ended(facts: JobFacts, job: Job, process: Process, before: RunState) -> None:
    """Where no check saw it, the file that names it says when it was alive. `launch` writes that as it starts it."""
    facts.pids |= {process.pid, *(member.identity.pid for member in process.survivors)}
    is_a_script = any(script.endswith(".sh") for script in before.trail.scripts)
    facts.has_unseen_processes = len(before.members) != 1 or is_a_script
    facts.cwd = facts.cwd or _likely_cwd(job)
    if not facts.started:
        facts.since = process.written or facts.since
        facts.started = facts.since if job.launched else None


def _likely_cwd(job: Job) -> str:
    """`launch` keeps its job files in the working folder's `logs`."""
    folder = job.path.parent
    return os.fspath(folder.parent if folder.name == "logs" else folder)
