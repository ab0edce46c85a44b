"""Which of the runs that were found are the job's. Where that is in doubt, it takes none."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

from msgspec import Struct

from watcher.model.process import START_SLACK_SECONDS
from watcher.observe.finding.facts import JobFacts
from watcher.observe.finding.rivals import Rival, rivals_of
from watcher.observe.trackers import formats, tensorboard
from watcher.observe.trackers.runs import TrackerRun, latest
from watcher.observe.trackers.streams import head_of
from watcher.support.errors import WatcherError

_LAST_SAVE_SECONDS = 30  # a tracker's service may outlive the job
_TOGETHER_SECONDS = 300
_SHORTEST_NAME = 6  # a shorter one may stand in a log by chance
_MOST_EVENT_FILES = 16
_TABLE_HEADER = rb"(?:.*,)?\s*(?:epoch|step)\s*(?:,|\r?\n)"  # epoch,step,train_loss

# `own` is proved. `known`: an earlier check took it. `likely`: it began during the job, and no other job could have
# written it. `doubtful`: another could.
Claim = Literal["own", "known", "likely", "doubtful", "foreign"]
Claimed = dict[Claim, list[TrackerRun]]


class Selection(Struct):
    paths: list[str] = []
    doubtful: list[str] = []


def select(files: list[Path], facts: JobFacts) -> Selection:
    """The job's latest run in each tracker. Trainer's saved state lags the most, so it is the last resort."""
    judge, whole = _Judge(facts), Selection()
    by_format = {name: judge.claims(runs) for name, runs in _runs_among(files).items()}
    proved = [run for claimed in by_format.values() for run in claimed["own"]]
    for name, claimed in by_format.items():
        if name == "trainer_state" and whole.paths:
            continue
        part = _in_one_tracker(claimed, proved)
        whole.paths += part.paths
        whole.doubtful += part.doubtful
    return whole


def _in_one_tracker(claimed: Claimed, proved: list[TrackerRun]) -> Selection:
    likely = [run for run in claimed["likely"] if _fits_in(run, proved)]
    known = [run for run in claimed["known"] if not _is_outlasted(run, likely)]
    return _latest(claimed["own"] + known, likely, claimed["doubtful"])


def _fits_in(run: TrackerRun, proved: list[TrackerRun]) -> bool:
    """A job that logs to several trackers starts them together."""
    others = [each for each in proved if each.format != run.format]
    return not others or any(abs(_start(each) - _start(run)) < _TOGETHER_SECONDS for each in others)


def _is_outlasted(run: TrackerRun, others: list[TrackerRun]) -> bool:
    """It looked like a sweep's next run, but the one before it goes on."""
    return any(_start(each) < _start(run) and each.modified > run.modified + START_SLACK_SECONDS for each in others)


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


def _latest(own: list[TrackerRun], likely: list[TrackerRun], doubtful: list[TrackerRun]) -> Selection:
    """A run that begins while one of the job's own goes on is another job's. One that follows it may be a sweep's."""
    later = [run for run in likely + doubtful if not any(_goes_on_after(each, run) for each in own)]
    if not later:
        return Selection(_current(own))
    last = max(later, key=_start)
    beside = [run for run in later if _is_beside(run, last)]
    if last in likely and not beside:
        return Selection(_current(own + list(filter(later.__contains__, likely))))
    return Selection(_current(own), [run.path for run in (last, *beside)])


def _is_beside(run: TrackerRun, last: TrackerRun) -> bool:
    return run is not last and _goes_on_after(run, last) and not _is_one_run(run, last)


def _current(runs: list[TrackerRun]) -> list[str]:
    """The latest, with the event files that belong to it."""
    if not runs:
        return []
    last = max(runs, key=lambda run: (_start(run), run.modified))
    if last.format != "tensorboard":
        return [last.path]
    parts = [run for run in runs if _is_one_run(run, last) or (run.pids == last.pids and _goes_on_after(run, last))]
    return sorted(run.path for run in parts)[:_MOST_EVENT_FILES]


def _is_one_run(first: TrackerRun, second: TrackerRun) -> bool:
    return first.format == "tensorboard" and len(tensorboard.runs([*first.files, *second.files])) == 1


def _goes_on_after(run: TrackerRun, other: TrackerRun) -> bool:
    return run.modified > _start(other) + START_SLACK_SECONDS


def _start(run: TrackerRun) -> float:
    return run.started or run.modified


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

    def claims(self, runs: list[TrackerRun]) -> Claimed:
        claimed: Claimed = defaultdict(list)
        for run in runs:
            claimed[self._claim(run, runs)].append(run)
        return claimed

    def _claim(self, run: TrackerRun, others: list[TrackerRun]) -> Claim:
        if self._is_written_by_it(run):
            return "own"
        if run.path in self._facts.known:
            return "known"
        if not self._facts.started or not self._is_in_time(run) or self._names_another_writer(run):
            return "foreign"
        if self._is_named_in_log(run):
            return "own"
        return self._by_elimination(run, others)

    def _is_written_by_it(self, run: TrackerRun) -> bool:
        if not _is_shared(run) and self._facts.held.intersection(run.files):
            return True
        return bool(run.pids & self._facts.pids) and self._is_in_time(run) and self._is_from_its_host(run)

    def _is_in_time(self, run: TrackerRun) -> bool:
        facts, slack = self._facts, START_SLACK_SECONDS
        began_in_time = (facts.started or 0) - slack <= _start(run) <= facts.ended + slack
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
        is_alive = any(os.path.exists(f"/proc/{pid}") for pid in run.pids)
        return bool(run.pids) and (is_alive or not facts.has_unseen_processes)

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
        is_contested = any(not self._is_busy_with_another(rival, run, others) for rival in rivals)
        return "doubtful" if is_contested else "likely"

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
        if not rival.started - START_SLACK_SECONDS <= _start(run) <= rival.ended + START_SLACK_SECONDS:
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
        theirs = [other for other in others if earliest <= _start(other) < self._facts.since - START_SLACK_SECONDS]
        return bool(rival.started) and any(_goes_on_after(other, run) for other in theirs)

    @cached_property
    def _rivals(self) -> list[Rival]:
        return rivals_of(self._facts)
