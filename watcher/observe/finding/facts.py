"""What is known of a job that can tell its trackers' runs from those of others."""

import math
import os
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from watcher.jobfile.schema import Job
from watcher.model.found import Found
from watcher.model.run import RunState
from watcher.model.snapshot import Snapshot
from watcher.observe import exit_file
from watcher.observe.finding import places
from watcher.observe.tree import this_machine
from watcher.support.errors import WatcherError

_MOST_COMMANDS = 8
_MOST_FOLDERS = 8


class JobFacts(Struct, kw_only=True):
    started: float | None  # with none, only a run that names one of its PIDs is taken
    since: float  # it was alive then, or began then
    ended: float = math.inf
    is_alive_here: bool = False
    cwd: str | None = None
    folders: list[str] = []  # that it was told to write in
    hosts: list[str] = []
    pids: set[int] = set()
    has_unseen_processes: bool = False  # it may have had some that no check saw
    commands: str = ""
    held: set[Path] = set()
    logs: list[str] = []
    exit_file: str | None = None  # if it was launched
    is_remote: bool = False
    known: tuple[str, ...] = ()  # what earlier checks took for its trackers


def facts_of(job: Job, snapshot: Snapshot) -> JobFacts:
    before, found = snapshot.last_check or RunState(), snapshot.found or Found()
    started = snapshot.started or (job.written if job.launched else None)
    facts = JobFacts(
        started=started,
        since=started or (snapshot.process and snapshot.process.written) or snapshot.now,
        cwd=found.cwd or before.trail.cwd,
        folders=[*found.folders, *before.trail.folders],
        hosts=[this_machine().host],
        pids={member.pid for member in before.members},
        logs=[cursor.path for cursor in snapshot.log.cursors] if snapshot.log else [],
        exit_file=job.exit_file if job.launched else None,
        known=found.trackers,
    )
    if not snapshot.live:
        facts.ended = _end(job, snapshot)
    if not snapshot.process:
        _add_remote(facts, snapshot)
    elif snapshot.process.alive:
        _add_live(facts, snapshot)
    else:
        facts.pids.add(snapshot.process.pid)
        facts.has_unseen_processes = len(before.members) != 1 or _is_a_script(before)
        facts.cwd = facts.cwd or _likely_cwd(job)
    facts.folders = list(dict.fromkeys(facts.folders))[:_MOST_FOLDERS]
    return facts


def _end(job: Job, snapshot: Snapshot) -> float:
    with suppress(OSError, WatcherError):  # the exit file's own probe reports that
        return snapshot.ended or exit_file.exited_at(job, snapshot) or math.inf
    return math.inf


def _add_remote(facts: JobFacts, snapshot: Snapshot) -> None:
    facts.is_remote = facts.has_unseen_processes = True
    if snapshot.runner:
        facts.cwd, facts.hosts = snapshot.runner.cwd or facts.cwd, snapshot.runner.hosts


def _add_live(facts: JobFacts, snapshot: Snapshot) -> None:
    members = snapshot.process.members if snapshot.process else []
    pids = [member.identity.pid for member in members]
    one_for_each_command = {member.command: member.identity.pid for member in reversed(members)}
    leaders = list(one_for_each_command.values())[-_MOST_COMMANDS:]
    facts.is_alive_here, facts.held = True, places.held_by(pids)
    facts.commands = " ".join(one_for_each_command)
    facts.pids |= set(pids)
    facts.cwd = places.cwd_of(pids[0]) or facts.cwd
    others = [cwd for cwd in map(places.cwd_of, leaders) if cwd and cwd != facts.cwd]  # a script may have run `cd`
    facts.folders = [*(folder for pid in leaders for folder in places.named_by(pid)), *others, *facts.folders]
    if inner := {each for pid in leaders for each in places.inner_pids(pid)}:
        facts.pids, facts.hosts = facts.pids | inner, []  # a container has a host name of its own too


def _is_a_script(before: RunState) -> bool:
    return any(script.endswith(".sh") for script in before.trail.scripts)


def _likely_cwd(job: Job) -> str:
    """`launch` keeps its job files in the working folder's `logs`."""
    folder = job.path.parent
    return os.fspath(folder.parent if folder.name == "logs" else folder)
