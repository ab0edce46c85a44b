"""Decides which checkpoints are this run's. Where that is in doubt, it names none."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from operator import attrgetter

from watcher.jobfile.schema import Job
from watcher.model.checkpoints import Checkpoints
from watcher.model.process import START_SLACK_SECONDS
from watcher.model.snapshot import Snapshot
from watcher.observe.checkpoints import folders, names, trainer_state, whole
from watcher.observe.checkpoints.clues import Clues, Effort
from watcher.observe.checkpoints.folders import Saved
from watcher.observe.checkpoints.lines import Mention
from watcher.observe.logs.reading.held import held_files
from watcher.support.errors import WatcherError

_ASSUMED_RUN_SECONDS = 3600  # where nothing says when the run began
_LAST_SAVE_SECONDS = 300  # a job may save in silence after its last line
_ONE_SAVE_SECONDS = 60  # the last and the best are written this close together
_BEING_WRITTEN_SECONDS = 30
_MOST_TRIED = 4  # of one owner's checkpoints, from the newest back
_MOST_OWNERS = 8


class CheckpointSearch:
    def __init__(self, job: Job, snapshot: Snapshot, clues: Clues, effort: Effort) -> None:
        self._snapshot, self._clues, self._effort = snapshot, clues, effort
        self._started = _known_start(job, snapshot)
        self._since = (self._started or _likely_start(snapshot)) - START_SLACK_SECONDS
        self._until = _latest_write(snapshot)

    def run(self, before: Checkpoints) -> Checkpoints:
        mentions = [mention for mention in self._clues.mentions if mention.went_on or self._has_ended_well()]
        saved = self._saved(mentions, before)
        last = self._last(saved) or self._unseen(_paths(before.last, filter(attrgetter("is_saved"), mentions)))
        return Checkpoints(last, self._best(last, saved, _paths(before.best, filter(attrgetter("is_best"), mentions))))

    def _has_ended_well(self) -> bool:
        return self._snapshot.exit_code == 0 or bool(self._snapshot.log and self._snapshot.log.finish)

    def _saved(self, mentions: list[Mention], before: Checkpoints) -> list[Saved]:
        """The run's checkpoints on the disk, the newest last. Its own word comes before a look into any folder."""
        paths = dict.fromkeys(self._clues.locate(mention.path) for mention in mentions if mention.is_saved)
        said = self._existing(filter(folders.is_checkpoint, paths))
        saved = said + self._existing(filter(None, [before.last]))
        if all(names.is_best(each.path) for each in said):
            saved_in = list(filter(_is_a_plain_folder, reversed(paths)))
            saved += self._in_folders(saved_in) or self._existing(filter(names.is_dated, saved_in))
        return sorted({*saved, *self._companions(max(saved).path)}) if saved else []

    def _companions(self, path: str) -> list[Saved]:
        """Many trainers write `last.pt` and `best.pt` too, and say nothing of them."""
        beside = [entry.path for entry in folders.entries_of(os.path.dirname(path), self._effort)]
        found = self._existing(filter(folders.is_checkpoint, filter(names.is_last_or_best, beside)))
        return list(filter(self._is_in_time, found))

    def _existing(self, paths: Iterable[str]) -> list[Saved]:
        """A start that is only guessed does not count against the job's own word."""
        found = filter(None, map(folders.on_disk, filter(os.path.isabs, paths)))
        return [
            saved for saved in found if self._is_in_time(saved) or (not self._started and saved.written < self._since)
        ]

    def _is_in_time(self, saved: Saved) -> bool:
        return self._since <= saved.written <= self._until

    def _in_folders(self, saved_in: list[str]) -> list[Saved]:
        if not self._snapshot.numbers.pacing.began and not saved_in:
            return []
        named = list(dict.fromkeys([*saved_in, *self._clues.folders]))
        for root in dict.fromkeys([*named, *self._clues.bases]):
            if own := self._own_under(root, named):
                return own
        return []

    def _own_under(self, root: str, named: list[str]) -> list[Saved]:
        """Those that are proved to be the run's, or else the only ones in a folder that the job names."""
        possible = []
        for group in self._by_owner(root):
            proof = self._proof(group)
            if proof:
                return group
            if proof is None and self._is_named(group[0].path, root, named):
                possible.append(group)
        return possible[0] if len(possible) == 1 else []

    def _by_owner(self, root: str) -> list[list[Saved]]:
        """What was saved during the run, the newest first. Jobs share folders, so it may be another's."""
        groups: dict[tuple[str, ...], list[Saved]] = defaultdict(list)
        for saved in sorted(filter(self._is_in_time, folders.under(root, self._effort)), reverse=True):
            groups[names.owner(saved.path.removeprefix(root).lstrip("/"))].append(saved)
        return list(groups.values())[:_MOST_OWNERS]

    def _proof(self, group: list[Saved]) -> bool | None:
        proofs = (self._is_of_run(saved.path) for saved in group[:_MOST_TRIED])
        return next((proof for proof in proofs if proof is not None), None)

    def _is_of_run(self, path: str) -> bool | None:
        if self._clues.version and "/version_" in path:
            return f"/{self._clues.version}/" in path
        with suppress(OSError, WatcherError, ValueError):
            return trainer_state.is_of_run(path, self._snapshot.numbers)
        return None

    def _is_named(self, path: str, root: str, named: list[str]) -> bool:
        """The folder that a job was given overrules the default in its script."""
        if root in named:
            return True
        relative = os.path.relpath(path, root)
        return not named and self._clues.scripts_name(os.path.dirname(relative) or relative)

    def _last(self, saved: list[Saved]) -> str | None:
        """Of two that one save wrote, the one to resume from is not the copy that is called the best."""
        ordered = sorted(saved, key=lambda each: each.written - names.is_best(each.path) * _ONE_SAVE_SECONDS)
        paths = [each.path for each in reversed(ordered)]
        for path, earlier in list(zip(paths, [*paths[1:], None], strict=False))[:_MOST_TRIED]:
            if self._is_whole(path, earlier) and self._is_of_run(path) is not False:
                return path
        return None

    def _best(self, last: str | None, saved: list[Saved], said: list[str]) -> str | None:
        """Trainer's word comes first, then the log's, and then a file's name."""
        options = self._existing(map(self._clues.locate, said[-1:]))
        options += [each for each in reversed(saved) if names.is_best(each.path)]
        paths = [*_best_by_trainer(last), *(each.path for each in options if folders.is_checkpoint(each.path))]
        return next(filter(self._is_whole, paths), None) or self._unseen(said)

    def _is_whole(self, path: str, earlier: str | None = None) -> bool:
        with suppress(OSError, WatcherError):
            return whole.is_whole(path, earlier) and not self._is_being_written(path)
        return False

    def _is_being_written(self, path: str) -> bool:
        if self._snapshot.now - os.path.getmtime(path) > _BEING_WRITTEN_SECONDS:
            return False
        return any(held.path.is_relative_to(path) for held in held_files(tuple(self._snapshot.pids)))

    def _unseen(self, said: list[str]) -> str | None:
        """The log's own word, for a folder that this machine does not have. What is missing from one here is gone."""
        paths = [path for path in said if names.is_weights(path) or names.is_numbered(path)]
        if not paths:
            return None
        located = self._clues.locate(paths[-1])
        return None if os.path.isabs(located) and os.path.isdir(os.path.dirname(located)) else paths[-1]


def _paths(remembered: str | None, mentions: Iterable[Mention]) -> list[str]:
    """The latest last."""
    return list(filter(None, (remembered, *(mention.path for mention in mentions))))


def _is_a_plain_folder(path: str) -> bool:
    return os.path.isabs(path) and os.path.isdir(path) and not folders.is_checkpoint(path)


def _best_by_trainer(last: str | None) -> list[str]:
    with suppress(OSError, WatcherError, ValueError):
        if last and (best := trainer_state.best(last)):
            return [best]
    return []


def _known_start(job: Job, snapshot: Snapshot) -> float | None:
    if snapshot.started:
        return snapshot.started
    return job.written if job.launched and job.written < _latest_write(snapshot) else None


def _likely_start(snapshot: Snapshot) -> float:
    last_write = snapshot.log.modified if snapshot.log else snapshot.now
    elapsed = snapshot.numbers.pacing.elapsed
    return last_write - (elapsed + _LAST_SAVE_SECONDS if elapsed else _ASSUMED_RUN_SECONDS)


def _latest_write(snapshot: Snapshot) -> float:
    """What is written after the job's end is the next job's."""
    if snapshot.live:
        return math.inf
    if snapshot.ended:
        return snapshot.ended + START_SLACK_SECONDS
    return snapshot.log.modified + _LAST_SAVE_SECONDS if snapshot.log else math.inf
