"""Which of the runs that were found are the job's. Where that is in doubt, it takes none."""

import os
import re
import time
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

import psutil
from msgspec import Struct

from watcher.model.mounts import SHARED
from watcher.model.process import START_SLACK_SECONDS
from watcher.observe.finding.facts import JobFacts
from watcher.observe.finding.rivals import Rival, rivals_of
from watcher.observe.trackers import formats, tensorboard
from watcher.observe.trackers.runs import TrackerRun, in_turn_before, latest, start_of
from watcher.observe.trackers.streams import head_of
from watcher.observe.tree import this_machine
from watcher.support.errors import WatcherError

_LAST_SAVE_SECONDS = 30  # a tracker's service may outlive the job
_TOGETHER_SECONDS = 300
_SHORTEST_NAME = 6  # a shorter one may stand in a log by chance
_MOST_EVENT_FILES = 16
_TABLE_HEADER = rb"(?:.*,)?\s*(?:epoch|step)\s*(?:,|\r?\n)"  # epoch,step,train_loss

# `own` is proved. `known`: an earlier check took it. `likely`: it began during the job, and no other job could have
# written it. `doubtful`: another could. `unseen`: its process came and went between two checks.
Claim = Literal["own", "known", "likely", "doubtful", "unseen", "foreign"]
Claimed = dict[Claim, list[TrackerRun]]


class Ownership(Struct):
    paths: list[str] = []
    doubtful: list[str] = []
    earlier: list[list[str]] = []  # as `paths`, for each of a sweep's runs before the latest
    contested: dict[str, float] = {}  # as in `Found`


def select(files: list[Path], facts: JobFacts) -> Ownership:
    """The job's latest run in each tracker. Trainer's saved state lags the most, so it is the last resort."""
    judge, whole = _Judge(facts), Ownership()
    by_format = {name: judge.claims(runs) for name, runs in _runs_among(files).items()}
    proved = [run for claimed in by_format.values() for run in claimed["own"]]
    earlier = {}
    for name, claimed in by_format.items():
        if name == "trainer_state" and whole.paths:
            continue
        part = _in_one_tracker(claimed, proved)
        whole.paths += part.paths
        whole.doubtful += part.doubtful
        if part.paths:
            earlier[name] = _earlier(claimed, part.paths, facts)
    whole.earlier, whole.contested = earlier.get(formats.best_for_a_sweep(earlier) or "", []), judge.contested
    return whole


def _earlier(claimed: Claimed, current: list[str], facts: JobFacts) -> list[list[str]]:
    proved = claimed["own"] + claimed["known"]
    first = min((run for run in proved + claimed["likely"] if run.path in current), key=start_of)
    runs = [_joined(parts) for parts in _grouped(proved + _alike(first, claimed, facts), current)]
    own = [run for run in runs if any(each.parts[0] in run.parts for each in proved)]
    return [run.parts for run in in_turn_before(first, runs, own)]


def _alike(current: TrackerRun, claimed: Claimed, facts: JobFacts) -> list[TrackerRun]:
    """The unproved runs that may have come before this one. A sweep keeps to one kind of writer."""
    alike = [run for run in claimed["likely"] if bool(run.pids) == bool(current.pids)]
    if facts.live_pid in current.pids:
        return alike
    born = _birth_of_writer(current)
    return alike + [run for run in claimed["unseen"] if run.modified <= born + START_SLACK_SECONDS]


def _birth_of_writer(run: TrackerRun) -> float:
    """A script starts the process of its next run only when the one before has ended."""
    with suppress(psutil.Error):
        return min((psutil.Process(pid).create_time() for pid in run.pids), default=0)
    return 0


def _grouped(runs: list[TrackerRun], current: list[str]) -> list[list[TrackerRun]]:
    """Those before the current one, each with the event files that belong to it."""
    groups, left = [], [run for run in runs if run.path not in current]
    while paths := _current(left):
        groups.append([run for run in left if run.path in paths])
        left = [run for run in left if run.path not in paths]
    return groups


def _joined(parts: list[TrackerRun]) -> TrackerRun:
    return tensorboard.run_of([part.files[0] for part in parts]) if parts[1:] else parts[0]


def _in_one_tracker(claimed: Claimed, proved: list[TrackerRun]) -> Ownership:
    likely = [run for run in claimed["likely"] if _fits_in(run, proved)]
    known = [run for run in claimed["known"] if not _is_outlasted(run, likely)]
    return _latest(claimed["own"] + known, likely, claimed["doubtful"])


def _fits_in(run: TrackerRun, proved: list[TrackerRun]) -> bool:
    """A job that logs to several trackers starts them together."""
    others = [each for each in proved if each.format != run.format]
    return not others or any(abs(start_of(each) - start_of(run)) < _TOGETHER_SECONDS for each in others)


def _is_outlasted(run: TrackerRun, others: list[TrackerRun]) -> bool:
    """It looked like a sweep's next run, but the one before it goes on."""
    return any(start_of(each) < start_of(run) and each.modified > run.modified + START_SLACK_SECONDS for each in others)


def _runs_among(files: list[Path]) -> dict[str, list[TrackerRun]]:
    """Two jobs may write event files in one folder, so each of those counts by itself."""
    by_format: dict[str, list[Path]] = defaultdict(list)
    for file in files:
        for name in formats.formats_of(file):
            if name != "csv_table" or re.match(_TABLE_HEADER, head_of(file)):
                by_format[name].append(file)
    found = {"tensorboard": [tensorboard.run_of([file]) for file in latest(by_format.pop("tensorboard", []))]}
    for name in filter(by_format.__contains__, formats.FORMATS):
        with suppress(OSError, WatcherError):  # any program's database may be in the folder
            found[name] = formats.load(name).runs(by_format[name])
    return found


def _latest(own: list[TrackerRun], likely: list[TrackerRun], doubtful: list[TrackerRun]) -> Ownership:
    """A run that begins while one of the job's own goes on is another job's. One that follows it may be a sweep's."""
    later = [run for run in likely + doubtful if not any(_goes_on_after(each, run) for each in own)]
    if not later:
        return Ownership(_current(own))
    last = max(later, key=start_of)
    beside = [run for run in later if _is_beside(run, last)]
    if last in likely and not beside:
        return Ownership(_current(own + list(filter(later.__contains__, likely))))
    return Ownership(_current(own), [run.path for run in (last, *beside)])


def _is_beside(run: TrackerRun, last: TrackerRun) -> bool:
    return run is not last and _goes_on_after(run, last) and not _is_one_run(run, last)


def _current(runs: list[TrackerRun]) -> list[str]:
    """The latest, with the event files that belong to it."""
    if not runs:
        return []
    last = max(runs, key=lambda run: (start_of(run), run.modified))
    if last.format != "tensorboard":
        return [last.path]
    parts = [run for run in runs if _is_one_run(run, last) or (run.pids == last.pids and _goes_on_after(run, last))]
    return sorted(run.path for run in parts)[:_MOST_EVENT_FILES]


def _is_one_run(first: TrackerRun, second: TrackerRun) -> bool:
    return first.format == "tensorboard" and len(tensorboard.runs([*first.files, *second.files])) == 1


def _goes_on_after(run: TrackerRun, other: TrackerRun) -> bool:
    return run.modified > start_of(other) + START_SLACK_SECONDS


def _is_under(run: TrackerRun, folders: list[str]) -> bool:
    return any(run.files[0].is_relative_to(folder) for folder in folders)


def _is_shared(run: TrackerRun) -> bool:
    """A database holds the runs of any number of jobs."""
    return run.path.startswith(f"{run.files[0]}#")


def _could_have_run(command: str, run: TrackerRun) -> bool:
    """Does the script that the run has recorded, if any, stand in this command line?"""
    script = os.path.basename(run.command.partition(" ")[0])
    return not script.endswith(".py") or ".py" not in command or script in command


class _Judge:
    def __init__(self, facts: JobFacts) -> None:
        self._facts = facts
        self.contested: dict[str, float] = {}

    def claims(self, runs: list[TrackerRun]) -> Claimed:
        claimed: Claimed = defaultdict(list)
        for run in runs:
            claimed[self._claim(run, runs)].append(run)
        if any(run.path in self._facts.contested for run in claimed["likely"]):  # it alone has outlived the other job
            claimed["doubtful"] = [run for run in claimed["doubtful"] if not self.contested.get(run.path)]
        return claimed

    def _claim(self, run: TrackerRun, others: list[TrackerRun]) -> Claim:
        if self._is_written_by_it(run, others) or self._is_resumed_by_it(run, others):
            return "own"
        if run.path in self._facts.known:
            return "known"
        if self._names_its_process(run):  # and that of a twin
            return "foreign" if any(self._is_theirs(run, rival) for rival in self._rivals) else "doubtful"
        if not self._facts.started or not self._is_in_time(run) or self._names_another_writer(run):
            return "foreign"
        return self._without_proof(run, others)

    def _without_proof(self, run: TrackerRun, others: list[TrackerRun]) -> Claim:
        if run.pids and not self._facts.has_unseen_processes:
            return "unseen" if self._by_elimination(run, others) == "likely" else "foreign"
        if self._is_named_in_log(run):
            return "own"
        return self._by_elimination(run, others)

    def _is_written_by_it(self, run: TrackerRun, others: list[TrackerRun]) -> bool:
        if not _is_shared(run) and self._facts.held.intersection(run.files):
            return True
        return self._names_its_process(run) and not self._has_a_twin(run, others)

    def _names_its_process(self, run: TrackerRun) -> bool:
        return bool(run.pids & self._facts.pids) and self._is_in_time(run) and self._is_from_its_host(run)

    def _has_a_twin(self, run: TrackerRun, others: list[TrackerRun]) -> bool:
        """Containers on the host's network share its name, and each has the same first PIDs."""
        if self._facts.mounts == SHARED or self._facts.hosts != [this_machine().host]:
            return False
        twins = [rival for rival in self._rivals if rival.shares_cwd and run.pids & rival.inner_pids]
        older = [twin for twin in twins if twin.started <= start_of(run) + START_SLACK_SECONDS]
        is_told_to = _is_under(run, self._facts.folders)
        return not is_told_to and not all(self._is_busy_with_another(twin, run, others) for twin in older)

    def _is_resumed_by_it(self, run: TrackerRun, others: list[TrackerRun]) -> bool:
        """It is the only run that goes on in a database which the job holds open, and no other job could write it."""
        facts, store = self._facts, run.files[0]
        if not _is_shared(run) or store not in facts.held or self._is_in_time(run):
            return False
        going_on = [
            each for each in others if store in each.files and each.modified > facts.since + START_SLACK_SECONDS
        ]
        return going_on == [run] and not any(rival.shares_cwd or store in rival.held for rival in self._rivals)

    def _is_in_time(self, run: TrackerRun) -> bool:
        facts, slack = self._facts, START_SLACK_SECONDS
        began_in_time = (facts.started or 0) - slack <= start_of(run) <= facts.ended + slack
        return began_in_time and run.modified >= facts.since - slack

    def _is_from_its_host(self, run: TrackerRun) -> bool:
        hosts = {host.partition(".")[0] for host in self._facts.hosts}
        return not hosts or not run.host or run.host.partition(".")[0] in hosts

    def _names_another_writer(self, run: TrackerRun) -> bool:
        facts = self._facts
        if run.modified > facts.ended + _LAST_SAVE_SECONDS or not _could_have_run(facts.commands, run):
            return True
        if facts.is_remote:  # a node's name need not be its host's, so that is left to `_by_elimination`
            return False
        if not self._is_from_its_host(run):
            return True
        return any(os.path.exists(f"/proc/{pid}") for pid in run.pids)

    def _is_named_in_log(self, run: TrackerRun) -> bool:
        """As in `Run data is saved locally in wandb/run-…-ab12cd34`, or `Logging results to runs/detect/train3`."""
        folder = run.files[0].parent
        names = [run.id] if run.id else [f"{folder.parent.name}/{folder.name}"]
        names += [run.name] if _is_shared(run) else []
        cues = [name for name in names if len(name) >= _SHORTEST_NAME]
        if folder.name.startswith("version_"):  # Lightning's bar ends with v_num=7
            cues.append(f"v_num={folder.name.removeprefix('version_')}")
        return any(re.search(rf"{re.escape(cue)}(?![\w/-])", self._facts.log_text) for cue in cues)

    def _by_elimination(self, run: TrackerRun, others: list[TrackerRun]) -> Claim:
        if not self._is_within_reach(run) or any(self._is_theirs(run, rival) for rival in self._rivals):
            return "foreign"
        rivals = [rival for rival in self._rivals if self._may_be_theirs(run, rival)]
        if not self._is_from_its_host(run):
            return "foreign" if rivals else "doubtful"
        if any(not self._is_busy_with_another(rival, run, others) for rival in rivals):
            self.contested[run.path] = 0
            return "doubtful"
        return self._uncontested(run)

    def _uncontested(self, run: TrackerRun) -> Claim:
        """Where another job has ended, the run is this one's only if it is written after that."""
        if run.path not in self._facts.contested:
            return "likely"
        alone_since = self.contested[run.path] = self._facts.contested[run.path] or max(run.modified, time.time())
        return "likely" if run.modified > alone_since else "doubtful"

    def _is_within_reach(self, run: TrackerRun) -> bool:
        """One that stopped long before the job's last loss is some other, shorter job's."""
        facts = self._facts
        is_near = _is_under(run, facts.folders + facts.cwds) or run.files[0] in facts.held
        return is_near and run.modified > facts.trained_at - _TOGETHER_SECONDS

    def _is_theirs(self, run: TrackerRun, rival: Rival) -> bool:
        if _is_shared(run):
            is_ours_too = run.files[0] in self._facts.held or not self._facts.live_pid
            return run.files[0] in rival.held and not is_ours_too
        is_told_to = _is_under(run, rival.folders) and not _is_under(run, self._facts.folders)
        return is_told_to or bool(rival.held.intersection(run.files))

    def _may_be_theirs(self, run: TrackerRun, rival: Rival) -> bool:
        if not rival.started - START_SLACK_SECONDS <= start_of(run) <= rival.ended + START_SLACK_SECONDS:
            return False
        if rival.command is None:
            return not _is_under(run, self._facts.folders)
        if run.pids or not _could_have_run(rival.command, run):  # a live rival's run would name it
            return False
        if run.files[0] in rival.held or _is_under(run, rival.folders):
            return True
        return rival.shares_cwd and not _is_under(run, self._facts.folders)

    def _is_busy_with_another(self, rival: Rival, run: TrackerRun, others: list[TrackerRun]) -> bool:
        """It has a run that began before this job did, and that goes on."""
        earliest = rival.started - START_SLACK_SECONDS
        theirs = [other for other in others if earliest <= start_of(other) < self._facts.since - START_SLACK_SECONDS]
        return bool(rival.started) and any(_goes_on_after(other, run) for other in theirs)

    @cached_property
    def _rivals(self) -> list[Rival]:
        return rivals_of(self._facts)
