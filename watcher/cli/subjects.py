"""What an argument of `check` means if it is no job file: a log, a job's name, or a PID."""

import os
import re
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import psutil
from msgspec import Struct
from msgspec.structs import replace

from watcher.cli.console import warn
from watcher.cli.overview import naming
from watcher.cli.overview.known import KnownJob, known_jobs, load_each
from watcher.deliver.outcome import Outcome
from watcher.jobfile import loader, writer
from watcher.jobfile.finder import resolved
from watcher.jobfile.kinds import SCRIPT_SUFFIXES, is_a_log, is_named_as_job_file
from watcher.jobfile.schema import Job
from watcher.observe import discover
from watcher.observe.tracker_files import format_of
from watcher.support import isolate
from watcher.support.errors import WatcherError
from watcher.support.files import absolute
from watcher.tick import Options, tick

_PID = r"[1-9][0-9]{0,6}"
_PID_STAND_IN = "pid-{}"  # where the job file would be, which is what a job's state goes by


class _Subject(Struct):
    job: Job
    known: KnownJob | None = None  # if it is being watched, or has been


def check(jobs: list[Job], words: Sequence[str], config: Path | None, options: Options) -> list[Outcome]:
    """Where a word has no other meaning, its job stays, so that a broken or missing job file is reported."""
    meant = _meanings(words, {job.path for job in jobs if job.errors}, config, options.state)
    subjects = {each.job.path: each for each in (meant.get(job.path, _Subject(job)) for job in jobs)}
    groups: dict[Options, list[Job]] = {}
    for subject in subjects.values():
        job, its_options = _how_to_check(subject, options)
        groups.setdefault(its_options, []).append(job)
    outcomes = {each.job.path: each for its_options, group in groups.items() for each in tick(group, its_options)}
    return [outcomes[path] for path in subjects]


def _how_to_check(subject: _Subject, options: Options) -> tuple[Job, Options]:
    """A watched job's own checks send its messages, and only its state file knows the log of an ended process."""
    job, known = subject.job, subject.known
    if not known or not known.state.checked_at:
        return job, options
    folder = known.state_files[0].parent
    if not (options.state or options.unattended or options.notify == "always"):
        return job, replace(options, notify="never", state=folder)
    has_its_state = options.state and resolved(options.state) == resolved(folder)
    if job.log or not job.pid or has_its_state:
        return job, options
    return replace(job, log=tuple(known.latest.report.logs)), options


def _meanings(
    words: Sequence[str], unusable: set[Path], config: Path | None, state: Path | None
) -> dict[Path, _Subject]:
    """By the path at which each was looked for as a job file."""
    files = {word: partial(_look_at_file, word, unusable, config) for word in words if not is_named_as_job_file(word)}
    meant: dict[Path, _Subject] = {}
    for word, result in isolate.calls(files):
        if isinstance(result, Job):
            meant[result.path] = _Subject(result)
        elif isinstance(result, Path) and (subject := _without_a_file(word, config, state)):
            meant[result] = subject
    return meant


def _look_at_file(word: str, unusable: set[Path], config: Path | None) -> Job | Path | None:
    """The job of a log; the path, if no file is there or only a script; or None, if it stays a job file."""
    path = next((path for path in (resolved(word), absolute(word)) if path in unusable), None)
    if not path:
        return None
    if path.is_file():
        return path if path.suffix in SCRIPT_SUFFIXES else _of_log(path, config)
    is_missing = path.is_dir() or not os.path.lexists(absolute(word))
    return path if is_missing and not os.path.isabs(word) else None


def _of_log(path: Path, config: Path | None) -> Job | None:
    is_tracker = bool(format_of(path))
    if not is_tracker and not is_a_log(path):
        return None
    name = path.parent.name if is_tracker else loader.default_name(path)
    return _with_defaults(path, config, name or path.name, logs=[str(path)])


def _without_a_file(word: str, config: Path | None, state: Path | None) -> _Subject | None:
    jobs = known_jobs(also_in=state)
    if found := naming.matching(word, jobs):
        known = naming.the_one(word, found, jobs)
        return None if known.file == resolved(word) else _of_known(known, config)
    if re.fullmatch(_PID, word):
        return _of_pid(int(word), jobs, config)
    if os.sep not in word:
        warn(naming.no_such_job(word, jobs))
    return None


def _of_known(known: KnownJob, config: Path | None) -> _Subject | None:
    job = _job_of(known, config)
    return _Subject(job, known) if job else None


def _job_of(known: KnownJob, config: Path | None) -> Job | None:
    """It may have been checked by its log or its PID, with --state."""
    report = known.latest.report
    if known.file.name == _PID_STAND_IN.format(report.process.pid):
        stand_in = _with_defaults(known.file, config, known.name, report.logs, report.process.pid)
        return replace(stand_in, written=report.checked_at)
    job = load_each([known], config).get(known)
    if not job or not job.errors:
        return job
    if os.path.isfile(known.file):
        return _of_log(known.file, config) or job
    warn(f"the job file of {known.name} is gone; `watcher status {known.id}` shows what is known")
    return job


def _of_pid(pid: int, jobs: list[KnownJob], config: Path | None) -> _Subject | None:
    if psutil.pid_exists(pid) and isinstance(job := isolate.call(partial(_of_process, pid, config)), Job):
        return _Subject(job)
    if watched := [known for known in jobs if known.latest.report.process.pid == pid]:
        return _of_known(watched[0], config)
    warn(f"there is no process {pid}, and no job of that name")
    return None


def _of_process(pid: int, config: Path | None) -> Job:
    try:
        found = discover.find_job(pid)
    except WatcherError:  # another user's, whose log cannot be found
        found = discover.DiscoveredJob(pid, psutil.Process(pid).cmdline(), [], None)
    path = absolute(_PID_STAND_IN.format(found.pid))
    return _with_defaults(path, config, writer.script_name(found.command), found.logs, found.pid)


def _with_defaults(path: Path, config: Path | None, name: str, logs: list[str], pid: int | None = None) -> Job:
    """The values are put in afterwards, since a job file would take a `${` in them for a variable."""
    job = loader.load(path, config, text="log: later")
    return replace(job, name=name, log=tuple(logs), pid=pid, written=time.time())
