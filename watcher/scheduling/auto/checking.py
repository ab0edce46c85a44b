"""One check with `--auto`: search, write down what is new, check each job, and forget what is over."""

import os
import time
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from watcher.deliver.outcome import Outcome
from watcher.jobfile.schema import Job
from watcher.model.snapshot import Snapshot
from watcher.model.verdict import Verdict
from watcher.scheduling.auto import own_faults, settings
from watcher.scheduling.auto.register import FoundJob, Register, own_path
from watcher.scheduling.auto.search import CLUSTER, JobSearch, search, this_host
from watcher.scheduling.auto.sighting import SLURM, Key, Sighting
from watcher.state import store
from watcher.support import isolate
from watcher.tick import Options, beat, tell, tick

_COVER_SECONDS = 25


def check_found(config: Path | None, options: Options) -> list[Outcome]:
    """The outcomes that are worth showing."""
    state = Path(os.path.realpath(options.state)) if options.state else None
    options = replace(options, state=state, beats=False)
    defaults, register = settings.load(config), Register(state, writes=options.notify != "never")
    began = time.time()
    due, failures = _search(register, options)
    own = _tell_of_own_faults(defaults, failures, register, options)
    if defaults.errors:
        _take_a_first_look([entry for entry in due if entry.found_at >= began], register, options)
        return [own]
    outcomes = _check(due, defaults, register, options)
    register.forget_the_old()
    beat([own, *outcomes], state)
    return [own, *outcomes] if _has_news(own) else outcomes


def _search(register: Register, options: Options) -> tuple[list[FoundJob], dict[str, str]]:
    """The jobs that this machine has to check, and why a source could not be searched."""
    began, state = time.time(), options.state
    gpu_lock = state / "gpu.lock" if state and options.notify != "never" else None
    found = search(register.slurm_since(), gpu_lock)
    with register.opened():
        _enter(found, register, state)
    if CLUSTER not in found.failures and not register.trouble:
        register.note_slurm_asked(began)
    return _open_entries(register), found.failures


def _tell_of_own_faults(defaults: Job, failures: dict[str, str], register: Register, options: Options) -> Outcome:
    itself = replace(defaults, path=own_path(options.state or store.default_folder()), status_every=None)
    outcome = tell(itself, own_faults.verdict_on(defaults, failures), options)
    outcome.state_trouble = outcome.state_trouble or register.trouble
    return outcome


def _has_news(outcome: Outcome) -> bool:
    return bool(outcome.report.alerts or outcome.troubles or outcome.report.delivery)


def _enter(found: JobSearch, register: Register, state: Path | None) -> None:
    """Brings the register up to date."""
    sightings = _without_outer_jobs(found.sightings, _open_entries(register))
    _drop_split_scripts(sightings, register)
    seen = {sighting.key: sighting for sighting in sightings}
    unseen = [_as_last_seen(entry) for entry in _open_entries(register) if entry.key not in seen]
    covered = _covered([*sightings, *unseen], register, state)
    for sighting in (*sightings, *unseen):
        if sighting.key in covered:
            _leave_to_others(sighting, register)
        else:
            register.add(sighting)


def _open_entries(register: Register) -> list[FoundJob]:
    here = (this_host(), SLURM)
    return [
        entry for entry in register.entries.values() if entry.name and not entry.ended_at and entry.key.place in here
    ]


def _without_outer_jobs(sightings: list[Sighting], known: list[FoundJob]) -> list[Sighting]:
    """The last of a script's parallel runs stays a job of its own."""
    pids = {entry.key.pid for entry in known}
    return [each for each in sightings if each.key.pid in pids or pids.isdisjoint(each.chain)]


def _drop_split_scripts(sightings: list[Sighting], register: Register) -> None:
    """A script that has gone over to parallel runs, each with its log, gives way to them."""
    seen = {sighting.key for sighting in sightings}
    above = {pid for sighting in sightings for pid in sighting.ancestors}
    for entry in _open_entries(register):
        if entry.key not in seen and entry.key.pid in above and not register.has_pending(entry):
            register.forget(entry.key)


def _as_last_seen(entry: FoundJob) -> Sighting:
    """For a job that has ended, or has let go of its GPU."""
    members = frozenset(filter(None, [entry.key.pid]))
    return Sighting(entry.key, entry.name or "", is_live=False, members=members)


def _covered(sightings: list[Sighting], register: Register, state: Path | None) -> set[Key]:
    """If that cannot be found out, a message twice is better than none."""
    if not sightings:
        return set()
    from watcher.scheduling.auto import cover  # a machine with no training does not load it

    keys = isolate.call(partial(cover.covered, sightings, state, register.state_files()), _COVER_SECONDS)
    if isinstance(keys, isolate.Failed):
        return {sighting.key for sighting in sightings if sighting.is_launched}
    return keys


def _leave_to_others(sighting: Sighting, register: Register) -> None:
    """It is found again if they stop watching it while it runs."""
    entry = register.entries.get(sighting.key)
    if entry and (entry.ended_at or register.has_pending(entry)):
        return
    register.forget(sighting.key)
    if not sighting.is_live:
        register.end(sighting.key)


def _job(entry: FoundJob, defaults: Job, register: Register) -> Job:
    key = entry.key
    job = replace(defaults, name=entry.name or "job", path=register.path_of(entry), written=entry.found_at)
    return replace(job, pid=key.pid) if key.pid else replace(job, slurm=key.id)


def _take_a_first_look(entries: list[FoundJob], register: Register, options: Options) -> None:
    """With no settings nothing can be sent, but a process takes with it where its log is."""
    if entries:
        tick([_job(entry, Job(), register) for entry in entries], replace(options, is_worth_telling=lambda *_: False))


def _check(entries: list[FoundJob], defaults: Job, register: Register, options: Options) -> list[Outcome]:
    if not entries:
        return []
    from watcher.scheduling.auto import training

    worth_telling: dict[Path, bool] = {}

    def decide(job: Job, snapshot: Snapshot, verdict: Verdict, was_so: bool) -> bool:
        worth_telling[job.path] = training.is_worth_telling(job, snapshot, verdict, was_so)
        return worth_telling[job.path]

    outcomes = tick([_job(entry, defaults, register) for entry in entries], replace(options, is_worth_telling=decide))
    for entry, outcome in zip(entries, outcomes, strict=True):
        _note(entry, outcome, worth_telling[outcome.job.path], register)
    return [outcome for outcome in outcomes if worth_telling[outcome.job.path] or outcome.troubles]


def _note(entry: FoundJob, outcome: Outcome, is_worth_telling: bool, register: Register) -> None:
    if outcome.settled:
        if not is_worth_telling:
            register.forget(entry.key)
        register.end(entry.key)
    elif outcome.undelivered or outcome.report.state != "unknown":
        register.note_needed(entry)
