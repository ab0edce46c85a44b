"""One search for a job's trackers."""

import os
from pathlib import Path

from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model.found import Found
from watcher.model.process import START_SLACK_SECONDS
from watcher.model.snapshot import Snapshot
from watcher.observe.checkpoints.clues import is_safe
from watcher.observe.finding import walk
from watcher.observe.finding.facts import JobFacts, facts_of

_LISTED = 3
_IN_DOUBT = "it is not clear whose run this is, so NaN is not watched there; if it is this job's, set `tracker` to {}"
_ONE_OF_SEVERAL = "several runs may be this job's, so NaN is not watched there; set `tracker` to its own: {}"


def search(job: Job, snapshot: Snapshot) -> tuple[Found, list[str]]:
    """What to remember, and notes for the user."""
    found = snapshot.found or Found()
    if snapshot.last_check and snapshot.last_check.ending and not snapshot.live:  # a later run is another job's
        return replace(found, trackers=tuple(filter(_exists, found.trackers))), []
    facts = facts_of(job, snapshot)
    has_a_loss = snapshot.log and "loss" in snapshot.log.numbers.series
    paths, doubtful = _select(facts, walk.GLANCE if facts.known or has_a_loss else walk.THOROUGH)

    def safe(paths: list[str]) -> tuple[str, ...]:
        return tuple(path for path in paths if is_safe(path, job))

    cwd = facts.cwd if facts.cwd and is_safe(facts.cwd, job) else None
    # What has vanished while the job runs is still asked for, so that the check says that it cannot be read.
    trackers = safe(paths) or tuple(path for path in facts.known if snapshot.live or _exists(path))
    is_worth_a_note = doubtful and not has_a_loss
    return Found(found.logs, trackers, cwd, safe(facts.folders)), [_note(doubtful)] if is_worth_a_note else []


def _select(facts: JobFacts, reach: walk.Reach) -> tuple[list[str], list[str]]:
    known = [_file_of(path) for path in facts.known]
    beside_known = [os.fspath(folder) for file in known for folder in file.parents[:2]]  # where a sweep goes on
    roots = [*facts.folders, *filter(None, [facts.cwd]), *beside_known]
    held = [file for file in facts.held if walk.may_be_a_trackers(file.name)]
    files = dict.fromkeys([*held, *known, *walk.recent_files(roots, facts.since - START_SLACK_SECONDS, reach)])
    if not (existing := list(filter(os.path.isfile, files))):
        return [], []
    from watcher.observe.finding.ownership import select  # and with it the decoders

    selection = select(existing, facts)
    return selection.paths, selection.doubtful


def _file_of(run: str) -> Path:
    """A run in a database is FILE#ID, and one in MLflow's files is a folder."""
    if os.path.isdir(run):
        return Path(run, "meta.yaml")
    return Path(run if os.path.lexists(run) else run.rpartition("#")[0] or run)


def _exists(run: str) -> bool:
    return os.path.exists(run) or os.path.exists(_file_of(run))


def _note(doubtful: list[str]) -> str:
    return (_ONE_OF_SEVERAL if doubtful[1:] else _IN_DOUBT).format(" or ".join(doubtful[:_LISTED]))
