"""One tick: job, observe, judge, word, deliver."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec import Struct

from watcher import heartbeat, history, outbox, report
from watcher.events import Policy
from watcher.job import Job
from watcher.memory import Keeper, LastTick
from watcher.observe import observe
from watcher.report import Report
from watcher.rules import judge
from watcher.snapshot import ENDED, Snapshot


class Options(Struct, frozen=True):
    notify: str = "auto"
    state: Path | None = None
    unattended: bool = False  # nobody reads the output, so a broken job file is sent too
    wait_for_lock: float = 0


class Outcome(Struct):
    job: Job
    report: Report
    troubles: list[str] = []  # where the watcher itself failed
    settled: bool = False  # the job is over, and every target has been told


def tick(jobs: Sequence[Job], options: Options) -> list[Outcome]:
    sends = options.notify != "never"
    with ExitStack() as locks:
        keepers = [
            locks.enter_context(closing(Keeper(job, options.state, sends, options.wait_for_lock))) for job in jobs
        ]
        pasts = [keeper.memory.past if options.state else None for keeper in keepers]
        snapshots = observe(jobs, pasts, options.state / "gpu.lock" if options.state and sends else None)
        outcomes = [_judge(keeper, seen, options) for keeper, seen in zip(keepers, snapshots, strict=True)]
        mine = [
            (keeper, outcome) for keeper, outcome in zip(keepers, outcomes, strict=True) if sends and not keeper.busy
        ]
        deliveries = outbox.deliver([keeper for keeper, _ in mine], _courier)
    for (keeper, outcome), delivery in zip(mine, deliveries, strict=True):
        outcome.report.delivery = delivery
        outcome.troubles += [f"not delivered to {sent.target}: {sent.error}" for sent in delivery if not sent.sent]
        outcome.troubles += [f"the memory cannot be saved: {keeper.trouble}"] if keeper.trouble else []
        outcome.settled = outcome.report.state in ENDED and not keeper.memory.undelivered
    working = [o for _, o in mine if not o.job.errors and all(sent.sent for sent in o.report.delivery)]
    for outcome, why in zip(working, heartbeat.beat([outcome.job for outcome in working]), strict=True):
        outcome.troubles += [f"the heartbeat failed: {why}"] if why else []
    return outcomes


def _judge(keeper: Keeper, seen: Snapshot, options: Options) -> Outcome:
    job, memory = keeper.job, keeper.memory
    if not job.errors:
        memory.past = history.fold(job, seen)
    verdict = judge(job, seen, memory.past)
    if verdict.ending.state in ENDED:
        memory.past.ending = report.masked(verdict.ending, job)
    verdict.notes += keeper.notes()
    told, chart = report.build(job, seen, verdict)
    memory.last = LastTick(seen.now, told.state, told.status, told.summary, told.progress)
    if not job.errors or options.unattended or options.state or options.notify == "always":
        remembers = options.state and not keeper.trouble
        outbox.post(
            memory.outboxes,
            job,
            verdict,
            told,
            chart,
            Policy(blind_ticks=3 if remembers else 1, always=options.notify == "always"),
        )
    return Outcome(job, told)


def _courier(parcels: list[outbox.Parcel]) -> Iterator[tuple[outbox.Parcel, str | None]]:
    from watcher import delivery  # loaded only when there is something to send

    return delivery.courier(parcels)
