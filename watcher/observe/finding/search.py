"""One search for a job's trackers."""

import os
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from watcher.jobfile.schema import Job
from watcher.model.found import Found
from watcher.model.process import START_SLACK_SECONDS
from watcher.model.snapshot import Snapshot
from watcher.observe.checkpoints.clues import is_safe
from watcher.observe.finding import places, walk
from watcher.observe.finding.facts import JobFacts, facts_of
from watcher.observe.summaries import logs_a_loss

_LISTED = 3
_IN_DOUBT = "it is not clear whose run this is, so NaN is not watched there; if it is this job's, set `tracker` to {}"
_ONE_OF_SEVERAL = "several runs may be this job's, so NaN is not watched there; set `tracker` to its own: {}"


def search(job: Job, snapshot: Snapshot) -> tuple[Found, list[str]]:
    """What to remember, and notes for the user."""
    found = snapshot.found or Found()
    if not snapshot.live:  # what vanishes while the job runs is still asked for, so that it is reported as unread
        found = replace(found, trackers=tuple(filter(_exists, found.trackers)))
        if snapshot.last_check and snapshot.last_check.ending:  # a later run is another job's
            return found, []
    facts = facts_of(job, snapshot)
    has_a_loss = logs_a_loss(snapshot.log)
    files = _candidates(facts, has_a_loss)
    found = _with_places(job, replace(found, doubtful=()), facts)
    if files:
        found = _with_runs(job, found, files, facts)
    return found, [] if has_a_loss else _notes(found.doubtful)


def _with_places(job: Job, found: Found, facts: JobFacts) -> Found:
    innermost_cwd = next(iter(_safe(job, facts.other_cwds + facts.cwds)), None)
    return replace(found, cwd=innermost_cwd, folders=_safe(job, facts.folders))


def _with_runs(job: Job, found: Found, files: list[Path], facts: JobFacts) -> Found:
    from watcher.observe.finding.ownership import select  # and with it the decoders

    selection = select(files, facts)
    return replace(
        found,
        trackers=_safe(job, selection.paths) or found.trackers,
        earlier=tuple(filter(None, (_safe(job, paths) for paths in selection.earlier))),
        doubtful=_safe(job, selection.doubtful),
        contested={path: selection.contested[path] for path in _safe(job, selection.contested)},
    )


def _safe(job: Job, paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(path for path in paths if is_safe(path, job))


def _candidates(facts: JobFacts, has_a_loss: bool) -> list[Path]:
    reach = walk.GLANCE if facts.known or has_a_loss else walk.THOROUGH
    known = [_file_of(path) for path in facts.known]
    beside_known = [os.fspath(folder) for file in known for folder in file.parents[:2]]  # where a sweep goes on
    announced = places.named_in(facts.log_text, facts.cwd or "/", facts.mounts)
    roots = [*announced, *facts.folders, *facts.cwds, *beside_known]
    held = [file for file in facts.held if walk.may_be_a_trackers(file.name)]
    files = dict.fromkeys([*held, *known, *walk.recent_files(roots, facts.since - START_SLACK_SECONDS, reach)])
    return list(filter(os.path.isfile, files))


def _file_of(run: str) -> Path:
    """A run in a database is FILE#ID, and one in MLflow's files is a folder."""
    if os.path.isdir(run):
        return Path(run, "meta.yaml")
    return Path(run if os.path.lexists(run) else run.rpartition("#")[0] or run)


def _exists(run: str) -> bool:
    return os.path.exists(run) or os.path.exists(_file_of(run))


def _notes(doubtful: tuple[str, ...]) -> list[str]:
    if not doubtful:
        return []
    note = _ONE_OF_SEVERAL if doubtful[1:] else _IN_DOUBT
    return [note.format(" or ".join(doubtful[:_LISTED]))]
