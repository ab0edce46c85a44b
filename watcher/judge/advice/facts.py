"""Reads the facts about a run from what a snapshot already holds."""

import re
from collections.abc import Iterable, Iterator
from typing import get_args

from watcher.jobfile.schema import Job
from watcher.judge.advice import ask_for_time, guess_at_time, signs
from watcher.judge.advice.settings import setting_names
from watcher.judge.quoting import file_named_in, lines_of, setting_named_in
from watcher.model.facts import Fact, Facts, Phase, Task
from watcher.model.log import Failure, Log
from watcher.model.runner import RunnerStatus
from watcher.model.series import Numbers, Point
from watcher.model.snapshot import Snapshot
from watcher.support.redact import shorten

_FIRST_STEPS = 20  # hardly a run saves so early
_FIRST_VALUES = 2
_UNDER_WAY_STEPS = 500
_FIRST_WITH_BF16 = (8, 0)  # the compute capability of Ampere
_LONGEST_PATH = 120
_PHASE_LINES = 200  # tracebacks may stand between the last ordinary line and the end
_BEFORE_TRAINING = ("loading", "tokenising")
_READING = r"\d[\d.:,]+(?:e[-+]\d+)?|[█▏▎▍▌▋▊▉]+ *"  # 0.4312, 2e-05, 12:30:01 or a bar, but not the 1 of [rank1]
_SIZE = r"(\d{1,6}(?:\.\d{1,3})?) ([kmg])ib"
_REQUESTED = rf"tried to allocate {_SIZE}"  # Tried to allocate 2.39 GiB
_UNUSED = rf"{_SIZE} is reserved by pytorch but unallocated"  # and 6.10 GiB is reserved by PyTorch but unallocated
_SPREAD_OF_REWARDS = r"\breward_std\W{1,4}[0.]*[1-9]"  # 'reward_std': 0.138
_MIB = {"k": 1 / 1024, "m": 1, "g": 1024}
_MUCH_UNUSED_MIB = 1024


def facts_of(job: Job, snapshot: Snapshot, failure: Failure | None = None, onset: Point | None = None) -> Facts:
    """`onset` is where the trouble began, if that was before the run's latest step."""
    text = _text_of(snapshot, failure)
    facts: Facts = dict.fromkeys(_with_implied(set(_shown_in(text)), text), "")
    if any(gpu.capability and gpu.capability < _FIRST_WITH_BF16 for gpu in snapshot.gpus):
        facts["no_bf16"] = ""
    if onset and re.search(_SPREAD_OF_REWARDS, onset.line):
        facts["rewards_differ"] = ""
    if phase := _phase(snapshot, failure):
        facts[phase] = ""
    return facts | _origin(job, failure) | _history(job, snapshot, onset) | setting_names(facts)


def _text_of(snapshot: Snapshot, failure: Failure | None) -> str:
    """The names of its metrics are all that a job with only a tracker shows, beside its command line."""
    log = snapshot.log or Log()
    parts = [*_without_repeats(lines_of(log.opening) + lines_of(log.ending)), " ".join(snapshot.numbers.names)]
    if failure:
        parts += failure.frames + failure.message
    if snapshot.process:
        parts += [member.command for member in snapshot.process.members]
    if snapshot.last_check:
        parts.append(snapshot.last_check.options)
    return "\n".join(dict.fromkeys(parts)).lower()


def _without_repeats(lines: list[str]) -> list[str]:
    """Of lines that differ only in their long numbers, the first and the last. Searching them all is slow."""
    first: dict[str, int] = {}
    last: dict[str, int] = {}
    for index, line in enumerate(lines):
        shape = re.sub(_READING, "0", line)
        first.setdefault(shape, index)
        last[shape] = index
    return [lines[index] for index in sorted({*first.values(), *last.values()})]


def _shown_in(text: str) -> Iterator[Fact]:
    yield from (fact for fact, sign in signs.SIGNS.items() if re.search(sign, text, re.MULTILINE))
    if precision := next((name for name, sign in signs.PRECISIONS if re.search(sign, text)), None):
        yield precision
    if _mebibytes(_UNUSED, text) >= max(_mebibytes(_REQUESTED, text), _MUCH_UNUSED_MIB):
        yield "fragmented"


def _with_implied(shown: set[Fact], text: str) -> set[Fact]:
    facts = set(shown)
    for fact, implied in signs.IMPLIED.items():
        if fact in facts:
            facts.add(implied)
    if facts.isdisjoint(get_args(Task)) and ("trainer" in facts or "tokeniz" in text):
        facts.add("language_model")
    return facts


def _mebibytes(pattern: str, text: str) -> float:
    match = re.search(pattern, text)
    return float(match[1]) * _MIB[match[2]] if match else 0


def _phase(snapshot: Snapshot, failure: Failure | None) -> Phase | None:
    if failure and (phase := _first_phase(signs.PHASES_BY_FRAME, ["\n".join(failure.frames)])):
        return phase
    lines = lines_of(snapshot.log.ending)[-_PHASE_LINES:] if snapshot.log else []
    phase = _first_phase(signs.PHASES_BY_LINE, reversed(lines))
    if snapshot.numbers.series.get("loss") and phase in (None, *_BEFORE_TRAINING):
        return "training"
    return phase


def _first_phase(phases: dict[Phase, str], texts: Iterable[str]) -> Phase | None:
    found = (phase for text in texts for phase, sign in phases.items() if re.search(sign, text.lower(), re.MULTILINE))
    return next(found, None)


def _origin(job: Job, failure: Failure | None) -> Facts:
    if failure and failure.library:
        origin: Facts = {
            "library": failure.library,
            "named_setting": setting_named_in(failure, job.secrets),
            "named_file": file_named_in(failure, job.secrets),
        }
        return {fact: value for fact, value in origin.items() if value}
    return {"own_code": ""} if failure and failure.own_frame else {}


def _history(job: Job, snapshot: Snapshot, onset: Point | None) -> Facts:
    numbers, facts = snapshot.numbers, Facts()
    if job.launched:
        facts["launched"] = ""
    if snapshot.runner and snapshot.runner.loses_disk:
        facts["rented"] = ""
    if _has_trained(numbers):
        facts["trained"] = ""
    if _began_at_once(numbers, onset):
        facts["at_once"] = ""
    return facts | _way_back(job, snapshot) | _time_to_ask(job, snapshot)


def _way_back(job: Job, snapshot: Snapshot) -> Facts:
    has_had_time_to_save = not _began_at_once(snapshot.numbers, None)
    if snapshot.runner and snapshot.runner.loses_disk:
        return {"may_have_pushed": ""} if has_had_time_to_save else {}
    if snapshot.checkpoints.last:
        return {"checkpoint": shorten(snapshot.checkpoints.last, _LONGEST_PATH, job.secrets)}
    return {"may_have_saved": ""} if has_had_time_to_save else {}


def _time_to_ask(job: Job, snapshot: Snapshot) -> Facts:
    runner = snapshot.runner
    if needed := _time_needed(job, snapshot):
        return {"time_to_ask": ask_for_time(needed, runner)}
    if runner and runner.time_flag and (had := _time_given(runner)):
        return {"time_to_ask": guess_at_time(had, runner)}
    return {}


def _time_given(runner: RunnerStatus) -> float | None:
    """For a job that has reached its limit, whether or not its runner names that."""
    return runner.limit or (runner.ended - runner.started if runner.started and runner.ended else None)


def _has_trained(numbers: Numbers) -> bool:
    return numbers.pacing.began or bool(numbers.series)


def _began_at_once(numbers: Numbers, onset: Point | None) -> bool:
    """Without an onset: has the run made only its first steps?"""
    place = onset or numbers.progress
    if not _has_trained(numbers):
        return True
    if (place.epoch or 0) > 1:
        return False
    if place.step is not None and place.step <= _FIRST_STEPS:
        return True
    return bool(onset and _values_before(onset, numbers) < _FIRST_VALUES and not _was_well_under_way(onset, numbers))


def _values_before(onset: Point, numbers: Numbers) -> int:
    counts = (sum(point.position < onset.position for point in series.points) for series in numbers.series.values())
    return max(counts, default=0)


def _was_well_under_way(onset: Point, numbers: Numbers) -> bool:
    """The log may begin in the middle of the run. Steps that start again with each epoch do not show that."""
    return not numbers.pacing.per_epoch and (onset.step or 0) > _UNDER_WAY_STEPS


def _time_needed(job: Job, snapshot: Snapshot) -> float | None:
    """The limit that ended the job is its runner's before the job file's."""
    runner, numbers = snapshot.runner, snapshot.numbers
    spent = numbers.pacing.elapsed or (runner.limit if runner else None) or job.deadline
    rest = _time_left(numbers, spent) if spent else None
    if not spent or rest is None:
        return None
    had = _time_given(runner) if runner and runner.time_flag else None
    return max(had or 0, spent) + rest  # the limit also pays for installing, downloading and uploading


def _time_left(numbers: Numbers, spent: float) -> float | None:
    progress = numbers.progress
    return progress.eta_seconds or (spent / progress.fraction - spent if progress.fraction else None)
