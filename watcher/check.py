"""One tick: job, observe, judge, word, deliver."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec import Struct

from watcher import heartbeat, history, outbox, report
from watcher.events import Policy
from watcher.job import Job
from watcher.memory import Keeper
from watcher.observe import observe
from watcher.outcome import Outcome
from watcher.rules import judge
from watcher.snapshot import ENDED, Snapshot


class Options(Struct, frozen=True):
    notify: str = "auto"
    state: Path | None = None
    unattended: bool = False  # nobody reads the output, so a broken job file is sent too
    wait_for_lock: float = 0


def tick(jobs: Sequence[Job], options: Options) -> list[Outcome]:
    sends, state = options.notify != "never", options.state
    with ExitStack() as locks:
        keepers = [locks.enter_context(closing(Keeper(job, state, sends, options.wait_for_lock))) for job in jobs]
        pasts = [keeper.memory.past if state else None for keeper in keepers]
        snapshots = observe(jobs, pasts, state / "gpu.lock" if state and sends else None)
        outcomes = [_judge(keeper, seen, options) for keeper, seen in zip(keepers, snapshots, strict=True)]
        mine = [outcome for outcome in outcomes if sends and not outcome.keeper.busy]
        for outcome, delivery in zip(mine, outbox.deliver([each.keeper for each in mine], _courier), strict=True):
            outcome.report.delivery, outcome.acted = delivery, True
    working = [outcome for outcome in mine if outcome.worked]
    for outcome, failure in zip(working, heartbeat.beat([each.job for each in working]), strict=True):
        outcome.missed_beat = failure
    return outcomes


def _judge(keeper: Keeper, seen: Snapshot, options: Options) -> Outcome:
    job, memory, always = keeper.job, keeper.memory, options.notify == "always"
    memory.past, memory.ticked_at = memory.past if job.errors else history.fold(job, seen), seen.now
    verdict = judge(job, seen, memory.past)
    verdict.notes += keeper.notes()
    if verdict.ending.state in ENDED:
        memory.past.ending = report.masked(verdict.ending, job)
    told, chart = report.build(job, seen, verdict)
    if not job.errors or options.unattended or options.state or always:
        patience = 3 if options.state and not keeper.trouble else 1
        outbox.post(memory.outboxes, job, verdict, told, chart, Policy(blind_ticks=patience, always=always))
    return Outcome(keeper, told)


def _courier(parcels: list[outbox.Parcel]) -> Iterator[tuple[outbox.Parcel, str | None]]:
    from watcher import delivery  # loaded only when there is something to send

    return delivery.courier(parcels)
