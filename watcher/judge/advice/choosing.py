"""Chooses the few pieces of advice that apply."""

from collections.abc import Iterator
from itertools import islice

from watcher.jobfile.schema import Job
from watcher.judge.advice import Topic
from watcher.judge.advice.facts import facts_of
from watcher.judge.advice.topics import TOPICS
from watcher.judge.diagnosis import Diagnosis
from watcher.judge.quoting import instruction_in
from watcher.model.causes import Tip, Tips
from watcher.model.facts import Fact, Facts
from watcher.model.gpu import Gpu, GpuProcess
from watcher.model.series import Point
from watcher.model.snapshot import Snapshot
from watcher.support import units
from watcher.support.redact import shorten

_MOST_PIECES = 3  # it is read on a phone
_LISTED_PROCESSES = 3
_LONGEST_COMMAND = 60


def for_failure(job: Job, snapshot: Snapshot, diagnosis: Diagnosis) -> list[str]:
    cause, failure = diagnosis.cause, diagnosis.failure
    instruction = instruction_in(failure, job.secrets) if failure and not cause.misleads else None
    told: Facts = {"instructed": ""} if instruction else {}
    on_its_runner = snapshot.runner.advice.get(cause.id, []) if snapshot.runner else []
    if on_its_runner:
        told["advised"] = ""
    pieces = diagnosis.advice or choose(cause.advice, facts_of(job, snapshot, failure) | told)
    if instruction:
        pieces = [f'the error says: "{instruction}"', *pieces]
    pieces = [*pieces[: max(1, _MOST_PIECES - len(on_its_runner))], *on_its_runner]
    if cause.id == "gpu_oom":
        return [*pieces, *islice(_other_processes(job, snapshot), _LISTED_PROCESSES)]
    return pieces


def for_topic(topic: Topic, job: Job, snapshot: Snapshot, onset: Point | None) -> list[str]:
    return choose(TOPICS[topic], facts_of(job, snapshot, onset=onset))


def choose(tips: Tips, facts: Facts) -> list[str]:
    whole = [Tip(tip) if isinstance(tip, str) else tip for tip in tips]
    return [tip.text.format(**facts) for tip in whole if _applies(tip, facts)][:_MOST_PIECES]


def _applies(tip: Tip, facts: Facts) -> bool:
    return _as_set(tip.when).issubset(facts) and _as_set(tip.unless).isdisjoint(facts)


def _as_set(named: Fact | tuple[Fact, ...]) -> set[Fact]:
    return {named} if isinstance(named, str) else set(named)


def _other_processes(job: Job, snapshot: Snapshot) -> Iterator[str]:
    if not snapshot.driver:
        return
    for gpu in snapshot.gpus or snapshot.driver.gpus:
        for user in gpu.processes or []:
            may_be_the_job = user.pid in snapshot.pids or (snapshot.live and not user.exists)
            if not may_be_the_job and not user.graphics:
                yield _also_held(job, gpu, user)


def _also_held(job: Job, gpu: Gpu, user: GpuProcess) -> str:
    words = f"GPU {gpu.index} is also held by PID {user.pid}"
    if user.command:
        words += f" ({user.user}: {shorten(user.command, _LONGEST_COMMAND, job.secrets)})"
    if user.used_bytes:
        words += f", with {units.size(user.used_bytes)}"
    return words
